/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Shortcuts for the usual message, which is *flat*: all that it has set are single numbers, strings
 * and bytes. protobuf-c walks a message twice to pack it and twice to unpack it, and checking it
 * would be a third walk. Any other message is left to those, as is one with a fault.
 */
#include "flat.h"

#include "records.h"

#define FIELDS_MAX       64U                                   /* the bits of a mask */
#define RECORD_BYTES_MAX (PREFIX_BYTES_MAX + VARINT_BYTES_MAX) /* without a string or bytes */

static inline bool store_string(char **member, struct span span, struct bump *memory)
{
	char *to = bump_take(memory, (size_t)(span.end - span.at) + 1);

	if (!to)
		return false;
	for (*member = to; span.at < span.end; span.at++) {
		if ((int8_t)*span.at <= 0)
			return false;
		*to++ = (char)*span.at;
	}
	*to = '\0';
	return true;
}

static inline bool store_bytes(ProtobufCBinaryData *member, struct span span, struct bump *memory)
{
	size_t length = (size_t)(span.end - span.at);

	*member = (ProtobufCBinaryData){ length, length ? bump_take(memory, length) : NULL };
	return length == 0 || (member->data && memcpy(member->data, span.at, length));
}

static inline bool store(void *member, const Field *field, const struct record *record,
			 const struct span *span, struct bump *memory)
{
	uint64_t wide = record->value;
	uint32_t narrow = (uint32_t)wide;

	switch (field->type) {
	case PROTOBUF_C_TYPE_MESSAGE:
		return false;
	case PROTOBUF_C_TYPE_STRING:
		return store_string(member, bytes_of(record, span), memory);
	case PROTOBUF_C_TYPE_BYTES:
		return store_bytes(member, bytes_of(record, span), memory);
	case PROTOBUF_C_TYPE_SINT64:
		wide = (wide >> 1) ^ -(wide & 1);
		/* fall through */
	case PROTOBUF_C_TYPE_INT64:
	case PROTOBUF_C_TYPE_UINT64:
	case PROTOBUF_C_TYPE_SFIXED64:
	case PROTOBUF_C_TYPE_FIXED64:
	case PROTOBUF_C_TYPE_DOUBLE:
		return memcpy(member, &wide, sizeof(wide));
	case PROTOBUF_C_TYPE_BOOL:
		narrow = wide != 0;
		break;
	case PROTOBUF_C_TYPE_SINT32:
		narrow = (narrow >> 1) ^ -(narrow & 1);
		break;
	default:
		break;
	}
	return memcpy(member, &narrow, sizeof(narrow));
}

static inline bool has_required(const Type *type, uint64_t present)
{
	for (unsigned i = 0; i < type->n_fields; i++) {
		if (unlikely(type->fields[i].label == PROTOBUF_C_LABEL_REQUIRED) &&
		    !(present >> i & 1))
			return false;
	}
	return true;
}

void *flat_decode(const Type *type, const void *bytes, size_t length, struct bump *memory)
{
	struct span span = { bytes, (const uint8_t *)bytes + length };
	struct bump rest = *memory;
	char *message = bump_take(&rest, type->sizeof_message);
	uint64_t present = 0;

	if (!message || !type->message_init || type->n_fields > FIELDS_MAX)
		return NULL;
	type->message_init((ProtobufCMessage *)message);
	while (span.at < span.end) {
		struct record record;
		const Field *field =
			read_record(&span, &record) ? find_field(type, record.number) : NULL;

		if (unlikely(!field || field->label == PROTOBUF_C_LABEL_REPEATED ||
			     (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) ||
			     record.wire_type != wire_type_of(field) ||
			     !store(message + field->offset, field, &record, &span, &rest)))
			return NULL;
		if (field->quantifier_offset)
			*(protobuf_c_boolean *)(message + field->quantifier_offset) = true;
		if (field->label == PROTOBUF_C_LABEL_REQUIRED)
			present |= UINT64_C(1) << (field - type->fields);
	}
	if (!has_required(type, present))
		return NULL;
	*memory = rest;
	return message;
}

size_t flat_size_bound(const ProtobufCMessage *message)
{
	const Type *type = message->descriptor;
	size_t bound = (size_t)type->n_fields * RECORD_BYTES_MAX;

	for (unsigned i = 0; i < type->n_fields; i++) {
		const Field *field = &type->fields[i];
		const char *quantifier = (const char *)message + field->quantifier_offset;
		const void *member = (const char *)message + field->offset;

		if (field->label == PROTOBUF_C_LABEL_REPEATED) {
			if (*(const size_t *)quantifier > 0)
				return SIZE_MAX;
		} else if (wire_type_of(field) != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
			   ((field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) &&
			    *(const uint32_t *)quantifier != field->id)) {
			continue;
		} else if (field->type == PROTOBUF_C_TYPE_BYTES) {
			bound += MIN(((const ProtobufCBinaryData *)member)->len, UINT32_MAX);
		} else if (*(char *const *)member) {
			if (field->type == PROTOBUF_C_TYPE_MESSAGE)
				return SIZE_MAX;
			bound += strlen(*(char *const *)member);
		}
	}
	return message->n_unknown_fields ? SIZE_MAX : bound;
}
