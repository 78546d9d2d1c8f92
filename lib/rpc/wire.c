/* SPDX-License-Identifier: BSD-3-Clause */

/* The parts of writing and checking messages that are off the fast path. */
#include "rpc/wire.h"

bool wire_read(const struct frame *frame, size_t *offset, struct message *message)
{
	return wire_read_as(frame, offset, message, false);
}

bool wire_payload_suits_size(const struct wire_header *header, const struct frame *frame,
			     uint32_t eager_bytes)
{
	if (header->flags & WIRE_INLINE)
		return wire_is_inline(header->payload_len) && frame->body_len == 0;
	if (header->payload_len > eager_bytes)
		return frame->body_len == 0;
	return !wire_is_inline(header->payload_len) && frame->body_len == header->payload_len &&
	       frame->body;
}

bool wire_send(struct link *link, struct wire_header header, const void *args)
{
	struct wire_parts parts = { .args = args, .args_len = header.args_len };
	struct wire_header *at = wire_begin(link, WIRE_IN_PUMP, 0, parts);

	if (!at)
		return false;
	*at = header;
	wire_end(link, WIRE_IN_PUMP, (uint8_t *)(at + 1), parts);
	return true;
}

uint32_t wire_write_part(void *to, struct wire_header header, const void *args,
			 struct vector *payload, uint32_t at)
{
	uint8_t *end = (uint8_t *)to + sizeof(header);

	header.flags |= WIRE_INLINE;
	*(struct wire_header *)to = header;
	if (header.args_len > 0)
		move_bytes(wire_pad(&end, header.args_len), args, header.args_len);
	if (header.payload_len > 0)
		vector_read(payload, at, wire_pad(&end, header.payload_len), header.payload_len);
	return wire_part_len(&header);
}

uint32_t wire_cut_text(char to[GYRE_TEXT_MAX], const char *text)
{
	size_t length = strnlen(text, GYRE_TEXT_MAX - 1);

	/* A character has up to three bytes of the form 10xxxxxx behind its first. */
	for (unsigned i = 0; i < 3 && (text[length] & 0xc0) == 0x80; i++)
		length--;
	memcpy(to, text, length);
	to[length] = '\0';
	return (uint32_t)length + 1;
}

const char *wire_read_text(struct link *link, const struct wire_header *header, const void *args)
{
	if (memchr(args, '\0', header->args_len))
		return args;
	wire_violation(link, "an error text has no end");
	return NULL;
}

bool wire_send_pending(struct link *link, uint64_t *pending, const struct server_run *run)
{
	for (; *pending; *pending &= *pending - 1) {
		struct wire_header header = { .type = (uint8_t)__builtin_ctzll(*pending) };

		if (header.type == MSG_PROGRESS)
			header = (struct wire_header){ .type = MSG_PONG, .flags = WIRE_UNASKED };
		if (header.type == MSG_INQUIRY || header.type == MSG_ENDED)
			header.args_len = sizeof(*run);
		if (!wire_send(link, header, run))
			return false;
	}
	return true;
}

bool wire_read_run(struct link *link, const struct message *message, struct server_run *run)
{
	if (message->header->args_len < sizeof(*run)) {
		wire_violation(link, "a message about a run names none");
		return false;
	}
	memcpy(run, message->args, sizeof(*run));
	return true;
}

void wire_violation(struct link *link, const char *what)
{
	link_fail(link, -EPROTO, "the peer broke the protocol: %s", what);
}

int wire_error(int32_t error)
{
	return error < 0 && error >= -ERRNO_MAX ? error : -EPROTO;
}
