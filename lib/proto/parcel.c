/* SPDX-License-Identifier: BSD-3-Clause */

#include "parcel.h"

#include "flat.h"

/* Writes into segments, one after the other. They must be long enough. */
struct writer {
	ProtobufCBuffer buffer;
	const struct iovec *segment;
	size_t offset;
};

static void write_bytes(ProtobufCBuffer *buffer, size_t length, const uint8_t *bytes)
{
	struct writer *writer = (struct writer *)buffer;

	while (length > 0) {
		size_t part = MIN(length, writer->segment->iov_len - writer->offset);

		memcpy((char *)writer->segment->iov_base + writer->offset, bytes, part);
		bytes += part;
		length -= part;
		writer->offset += part;
		if (writer->offset == writer->segment->iov_len) {
			writer->segment++;
			writer->offset = 0;
		}
	}
}

static int refuse_type(const ProtobufCMessageDescriptor *type)
{
	return fail(-EBADMSG, "the message is no %s; a message must start as its type's __INIT",
		    type->name);
}

int parcel_begin(struct parcel *parcel, const ProtobufCMessageDescriptor *type, const void *message)
{
	parcel->message = message;
	parcel->payload = NULL;
	parcel->long_len = parcel->args_len = parcel->payload_count = 0;
	if (!message)
		return 0;
	if (unlikely(parcel->message->descriptor != type))
		return refuse_type(type);

	size_t length = flat_size_bound(message);

	if (length > GYRE_ARGS_MAX)
		length = protobuf_c_message_get_packed_size(message);
	if (likely(length <= GYRE_ARGS_MAX)) {
		parcel->args_len = protobuf_c_message_pack(message, parcel->args);
		return 0;
	}
	if (length > GYRE_PAYLOAD_MAX)
		return fail(-EMSGSIZE, "the %s has %zu bytes, and no payload can have over %u",
			    type->name, length, GYRE_PAYLOAD_MAX);

	struct long_mark mark = { .message_len = (uint32_t)length };

	parcel->long_len = length;
	parcel->args_len = sizeof(mark);
	memcpy(parcel->args, &mark, sizeof(mark));
	return 0;
}

int parcel_fill(struct parcel *parcel, struct scratch *scratch, const struct iovec *attachment,
		size_t count, bool copies)
{
	size_t lent_count = copies ? 0 : count;
	size_t own_len = (copies ? iov_length(attachment, count) : 0) + parcel->long_len;
	size_t payload_count = lent_count + scratch_segments(own_len);

	if (payload_count == 0)
		return 0;

	struct iovec *payload = scratch_take(scratch, payload_count * sizeof(*payload));

	if (!payload || scratch_spread(scratch, own_len, payload + lent_count))
		return -ENOMEM;

	struct writer writer = { .buffer.append = write_bytes, .segment = payload + lent_count };

	for (size_t i = 0; i < count; i++) {
		if (copies)
			write_bytes(&writer.buffer, attachment[i].iov_len, attachment[i].iov_base);
		else
			payload[i] = attachment[i];
	}
	if (parcel->long_len)
		protobuf_c_message_pack_to_buffer(parcel->message, &writer.buffer);
	parcel->payload = payload;
	parcel->payload_count = payload_count;
	return 0;
}

int layout_read(struct layout *layout, const void *args, size_t args_len, size_t payload_len,
		size_t max_message)
{
	*layout = (struct layout){ args_len ? args : "", args_len, payload_len };
	if (unlikely(args_len > 0 && *(const char *)args == 0)) {
		struct long_mark mark = { 0 };

		memcpy(&mark, args, MIN(args_len, sizeof(mark)));
		if (args_len != sizeof(mark) || mark.zero || mark.message_len == 0 ||
		    mark.message_len > payload_len)
			return fail(-EBADMSG,
				    "its arguments are neither a message nor the mark of one");
		*layout = (struct layout){ NULL, mark.message_len, payload_len - mark.message_len };
	}
	if (unlikely(layout->message_len > max_message))
		return fail(-EMSGSIZE, "its message has %zu bytes, and max_message is %zu",
			    layout->message_len, max_message);
	return 0;
}
