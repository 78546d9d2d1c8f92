/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * protobuf-c does the decoding, but a message is checked first. protobuf-c gives no cause for a
 * failure, and would accept three things that it must not see:
 *
 * - Nesting without end, which overflows its stack.
 * - A string with a NUL. It would be cut short there, so that two keys could pass for one.
 * - A second occurrence of an embedded message. It would merge the two, and lose fields in that.
 */
#include "decode.h"

#include "records.h"

#define SEEN_BITS 256U

/* Which fields a message has had so far, by their index. With many fields, several share a bit. */
struct seen {
	uint64_t bits[SEEN_BITS / 64];
};

__attribute__((cold)) static int malformed(const Type *type, const Field *field, const char *fault)
{
	return fail(-EBADMSG, "%s%s%s %s", type->name, field ? "." : "", field ? field->name : "",
		    fault);
}

static bool has_record(struct span span, uint32_t number)
{
	for (struct record record; read_record(&span, &record);) {
		if (record.number == number)
			return true;
	}
	return false;
}

/* A record of another wire type than its field's is right only if it packs whole numbers. */
static int check_packed(const Type *type, const Field *field, const struct record *record,
			const struct span *rest)
{
	unsigned element = wire_type_of(field);
	uint64_t value;

	if (record->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED ||
	    field->label != PROTOBUF_C_LABEL_REPEATED)
		return malformed(type, field, "was sent as another type");
	for (struct span span = bytes_of(record, rest); span.at < span.end;) {
		if (element == PROTOBUF_C_WIRE_TYPE_VARINT
			    ? !read_varint(&span, VARINT_BYTES_MAX, &value)
			    : !skip(&span, element == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8))
			return malformed(type, field, "has a packed number that is cut short");
	}
	return 0;
}

/* Skips a character that is not ASCII, if it is one that RFC 3629 allows. */
static bool skip_multibyte(struct span *span)
{
	static const uint32_t lowest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const uint8_t *bytes = span->at;
	unsigned length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
	uint32_t character = bytes[0] & (0x7fU >> length);

	if (bytes[0] < 0xc0 || bytes[0] > 0xf7 || !skip(span, length))
		return false;
	for (unsigned i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return false;
		character = character << 6 | (bytes[i] & 0x3f);
	}
	return character >= lowest[length] && character <= 0x10ffff &&
	       (character < 0xd800 || character > 0xdfff);
}

static inline int check_string(const Type *type, const Field *field, struct span span)
{
	/* Only proto3 has this default, and only proto3 demands UTF-8. */
	bool is_proto3 = field->default_value == protobuf_c_empty_string;

	while (span.at < span.end) {
		if (likely((int8_t)*span.at > 0) || (*span.at && !is_proto3))
			span.at++;
		else if (*span.at == 0)
			return malformed(type, field, "has a NUL, which a C string cannot hold");
		else if (!skip_multibyte(&span))
			return malformed(type, field, "is a string, but not UTF-8");
	}
	return 0;
}

/* Notes a field, and returns whether the records `before` this one have it too. */
static bool is_repetition(struct seen *seen, const Type *type, const Field *field,
			  struct span before)
{
	size_t bit = (size_t)(field - type->fields) % SEEN_BITS;
	bool may_be = seen->bits[bit / 64] >> bit % 64 & 1;

	seen->bits[bit / 64] |= UINT64_C(1) << bit % 64;
	return may_be && has_record(before, field->id);
}

static int check(const Type *type, struct span span, unsigned level)
{
	const uint8_t *start = span.at;
	struct seen seen = { 0 };

	while (span.at < span.end) {
		struct span before = { start, span.at };
		struct record record;
		int error = 0;

		if (unlikely(!read_record(&span, &record)))
			return malformed(type, NULL,
					 "is cut short, or has bytes that are no field");

		const Field *field = find_field(type, record.number);

		if (!field)
			continue;
		if (unlikely(record.wire_type != wire_type_of(field)))
			error = check_packed(type, field, &record, &span);
		else if (field->type == PROTOBUF_C_TYPE_STRING)
			error = check_string(type, field, bytes_of(&record, &span));
		else if (field->type != PROTOBUF_C_TYPE_MESSAGE)
			continue;
		else if (level == GYRE_PROTO_NESTING_MAX)
			error = malformed(type, field, "is nested more than 100 deep");
		else if (field->label != PROTOBUF_C_LABEL_REPEATED &&
			 is_repetition(&seen, type, field, before))
			error = malformed(type, field, "occurs twice, and is not repeated");
		else
			error = check(field->descriptor, bytes_of(&record, &span), level + 1);
		if (unlikely(error))
			return error;
	}
	return 0;
}

/* For a message that has passed check(). protobuf-c does not miss a field that has a default. */
static int check_required(const Type *type, struct span span)
{
	for (const Field *field = type->fields;
	     type->n_fields && field < type->fields + type->n_fields; field++) {
		if (field->label == PROTOBUF_C_LABEL_REQUIRED && !field->default_value &&
		    !has_record(span, field->id))
			return malformed(type, field, "is required, but missing");
	}
	for (struct record record; read_record(&span, &record);) {
		const Field *field = find_field(type, record.number);

		if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
		    check_required(field->descriptor, bytes_of(&record, &span)))
			return -EBADMSG;
	}
	return 0;
}

struct allocation {
	struct bump memory;
	bool has_overflowed;
};

static void *allocate(void *arg, size_t size)
{
	struct allocation *allocation = arg;
	void *taken = bump_take(&allocation->memory, size);

	if (unlikely(!taken))
		allocation->has_overflowed = true;
	return taken;
}

static void leave(void *arg, void *pointer)
{
}

int decode_any(const Type *type, const void *bytes, size_t length, struct bump *memory,
	       void **message)
{
	struct span span = { bytes, (const uint8_t *)bytes + length };
	struct allocation allocation = { .memory = *memory };
	ProtobufCAllocator allocator = { allocate, leave, &allocation };

	if (unlikely(check(type, span, 0)))
		return -EBADMSG;
	*message = protobuf_c_message_unpack(type, &allocator, length, bytes);
	*memory = allocation.memory;
	if (likely(*message))
		return 0;
	if (allocation.has_overflowed)
		return -ENOBUFS;
	return check_required(type, span) ?: malformed(type, NULL, "cannot be decoded");
}
