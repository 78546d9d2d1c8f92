/* SPDX-License-Identifier: BSD-3-Clause */

/* Walking the fields of a packed message. A function that returns false has met malformed bytes. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "util.h"

#define VARINT_BYTES_MAX 10
#define PREFIX_BYTES_MAX 5 /* of a tag or a length */

typedef ProtobufCMessageDescriptor Type;
typedef ProtobufCFieldDescriptor Field;

struct span {
	const uint8_t *at, *end;
};

/* One occurrence of a field. */
struct record {
	uint32_t number;
	unsigned wire_type;
	uint64_t value; /* the number, or the length of the bytes */
};

/* Of a record with a length, which has just been read from `span`. */
static inline struct span bytes_of(const struct record *record, const struct span *span)
{
	return (struct span){ span->at - record->value, span->at };
}

static ALWAYS_INLINE bool read_varint(struct span *span, unsigned max_bytes, uint64_t *value)
{
	if (likely(span->at < span->end && *span->at < 0x80)) {
		*value = *span->at++;
		return true;
	}
	*value = 0;
	for (unsigned shift = 0; shift < 7 * max_bytes && span->at < span->end; shift += 7) {
		*value |= (uint64_t)(*span->at & 0x7f) << shift;
		if (*span->at++ < 0x80) /* the tenth byte has room for one bit */
			return shift < 63 || span->at[-1] <= 1;
	}
	return false;
}

static inline bool skip(struct span *span, uint64_t length)
{
	if (unlikely(length > (uint64_t)(span->end - span->at)))
		return false;
	span->at += length;
	return true;
}

static ALWAYS_INLINE bool read_fixed(struct span *span, size_t size, uint64_t *value)
{
	*value = 0;
	return skip(span, size) && memcpy(value, span->at - size, size);
}

static ALWAYS_INLINE bool read_record(struct span *span, struct record *record)
{
	uint64_t tag;

	if (!read_varint(span, PREFIX_BYTES_MAX, &tag) || tag > UINT32_MAX || tag >> 3 == 0)
		return false;
	record->number = (uint32_t)tag >> 3;
	record->wire_type = tag & 7;
	switch (record->wire_type) {
	case PROTOBUF_C_WIRE_TYPE_VARINT:
		return read_varint(span, VARINT_BYTES_MAX, &record->value);
	case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
		return read_varint(span, PREFIX_BYTES_MAX, &record->value) &&
		       skip(span, record->value);
	case PROTOBUF_C_WIRE_TYPE_64BIT:
		return read_fixed(span, 8, &record->value);
	case PROTOBUF_C_WIRE_TYPE_32BIT:
		return read_fixed(span, 4, &record->value);
	default:
		return false;
	}
}

static inline unsigned wire_type_of(const Field *field)
{
	/* All others are varints. */
	static const uint8_t wire_types[PROTOBUF_C_TYPE_MESSAGE + 1] = {
		[PROTOBUF_C_TYPE_SFIXED32] = PROTOBUF_C_WIRE_TYPE_32BIT,
		[PROTOBUF_C_TYPE_FIXED32] = PROTOBUF_C_WIRE_TYPE_32BIT,
		[PROTOBUF_C_TYPE_FLOAT] = PROTOBUF_C_WIRE_TYPE_32BIT,
		[PROTOBUF_C_TYPE_SFIXED64] = PROTOBUF_C_WIRE_TYPE_64BIT,
		[PROTOBUF_C_TYPE_FIXED64] = PROTOBUF_C_WIRE_TYPE_64BIT,
		[PROTOBUF_C_TYPE_DOUBLE] = PROTOBUF_C_WIRE_TYPE_64BIT,
		[PROTOBUF_C_TYPE_STRING] = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
		[PROTOBUF_C_TYPE_BYTES] = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
		[PROTOBUF_C_TYPE_MESSAGE] = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
	};

	return wire_types[field->type];
}

/* Fields are sorted by number, and mostly numbered from 1 without a gap. */
static inline const Field *find_field(const Type *type, uint32_t number)
{
	if (likely(number <= type->n_fields && type->fields[number - 1].id == number))
		return &type->fields[number - 1];
	return protobuf_c_message_descriptor_get_field(type, number);
}
