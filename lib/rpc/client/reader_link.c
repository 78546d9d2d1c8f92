/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel's readers on its link: taking ITEM, END and CLOSED, and sending READ and CLOSE. */
#include "rpc/client/channel.h"

/*
 * Whether a message is the reader's next, and is wanted now. What a pause drops is sent for
 * nothing, so the window then shrinks to half of what the reader took in its last run.
 */
static bool may_take(struct reader *reader, const struct wire_header *header)
{
	if (header->position != reader->position)
		return false;
	if (reader->paused) {
		if (reader->position != reader->resumed_at)
			reader->window = MIN((reader->position - reader->resumed_at) / 2 + 1,
					     READER_WINDOW_MAX);
		reader->resumed_at = reader->position;
		reader->rewind = true;
	}
	return !reader->paused;
}

static void deliver_whole(struct reader *reader, const struct message *message)
{
	const struct wire_header *header = message->header;
	struct iovec bytes = { (void *)message->payload, header->payload_len };
	struct bundle borrowed;
	struct gyre_result result = {
		.outcome = GYRE_RAN,
		.status = header->status,
		.args = message->args,
		.args_len = header->args_len,
		.payload = message->payload,
		.payload_len = header->payload_len,
		.buffers = bundle_borrow(&borrowed, &reader->channel->config.reactor->gyre->pool,
					 &bytes),
	};

	reader->messages++;
	reader->on_message(&result, reader->arg);
}

static void deliver_parts(struct reader *reader)
{
	struct bundle *bundle = reader->bundle;
	struct gyre_result result = {
		.outcome = GYRE_RAN,
		.status = reader->status,
		.args = reader->args,
		.args_len = reader->args_len,
		.payload = bundle_flat(bundle),
		.payload_len = bundle->shown.length,
		.buffers = &bundle->shown,
	};

	reader->bundle = NULL;
	reader->messages++;
	reader->on_message(&result, reader->arg);
	bundle_put(bundle);
}

static void take_part(struct reader *reader, const struct message *message)
{
	const struct wire_header *header = message->header;
	struct gyre_reactor *reactor = reader->channel->config.reactor;
	struct vector memory;

	if (!reader->bundle) {
		reader->bundle = bundle_new(&reactor->gyre->pool, &reactor->cache, header->total);
		reader->filled = 0;
		reader->status = header->status;
		reader->args_len = header->args_len;
		memcpy(reader->args, message->args, header->args_len);
	}
	if (!reader->bundle) {
		reader_interrupt(reader, -ENOMEM, "there was no memory for a message");
		return;
	}
	vector_init_range(&memory, reader->bundle->iov, header->total, reader->filled, 0);
	vector_write(&memory, reader->filled, message->payload, header->payload_len);
	reader->filled += header->payload_len;
	if (reader->filled == header->total)
		deliver_parts(reader);
}

static bool continues_stream(const struct reader *reader, const struct wire_header *header)
{
	uint32_t filled = reader->bundle ? reader->filled : 0;

	return (header->flags & (WIRE_INLINE | WIRE_EXTENDED)) == WIRE_INLINE &&
	       (reader->bundle ? header->total == reader->bundle->shown.length
			       : header->total <= reader->channel->session.terms.max_payload) &&
	       header->payload_len <= header->total - filled;
}

static void take_item(struct reader *reader, const struct message *message)
{
	const struct wire_header *header = message->header;
	uint32_t length = wire_part_len(header);

	if (!may_take(reader, header))
		return;
	if (!continues_stream(reader, header)) {
		wire_violation(reader->channel->link, "it sent a part that fits no message");
		return;
	}
	reader->position += length;
	reader->window = MIN(reader->window + length, READER_WINDOW_MAX);
	reader_send_read(reader);
	if (likely(!reader->bundle && header->payload_len == header->total))
		deliver_whole(reader, message);
	else
		take_part(reader, message);
}

static const char *cause_of(int verdict)
{
	if (verdict == -ENOBUFS)
		return "this reader took nothing, and the server needed the stream's memory for "
		       "others";
	return verdict == -ESHUTDOWN ? SERVER_DRAINS : "the server has given the stream up";
}

static void take_end(struct reader *reader, const struct message *message)
{
	const struct wire_header *header = message->header;
	struct link *link = reader->channel->link;
	struct gyre_result result = { .outcome = GYRE_RAN, .status = header->status, .args = "" };

	if (!(header->flags & WIRE_ABRUPT) && !may_take(reader, header))
		return;
	if (header->verdict || reader->bundle || (header->flags & WIRE_ABRUPT)) {
		result.error = wire_error(header->verdict);
		result.cause = cause_of(result.error);
	}
	if (header->args_len > 0 && !(result.text = wire_read_text(link, header, message->args)))
		return;
	reader_end(reader, &result);
}

static void take_closed(struct readers *readers, uint32_t number)
{
	struct reader *reader;

	while ((reader = TAILQ_FIRST(&readers->queues[READER_CLOSED])) &&
	       (int32_t)(number - reader->close_number) >= 0)
		reader_move(reader, READER_FREE);
}

void readers_take_message(struct readers *readers, const struct message *message)
{
	const struct wire_header *header = message->header;
	struct reader *reader = readers_find(readers, header->reader, STATES(READER_OPEN));

	if (header->type == MSG_CLOSED)
		take_closed(readers, header->sequence);
	else if (reader && header->type == MSG_ITEM)
		take_item(reader, message);
	else if (reader)
		take_end(reader, message);
}

static bool send_read(struct reader *reader, struct link *link)
{
	struct wire_header header = {
		.type = MSG_READ,
		.flags = reader->rewind ? WIRE_REWIND : 0,
		.position = reader->position,
		.window = reader->paused ? 0 : reader->window,
		.reader = reader->id,
	};

	if (!wire_send(link, header, NULL))
		return false;
	reader->rewind = reader->owes_read = false;
	return true;
}

bool readers_pump(struct readers *readers, struct link *link)
{
	struct reader *reader;

	while ((reader = TAILQ_FIRST(&readers->queues[READER_CLOSING]))) {
		struct wire_header header = {
			.type = MSG_CLOSE,
			.sequence = readers->closes + 1,
			.verdict = reader->error,
			.reader = reader->id,
		};

		if (!wire_send(link, header, NULL))
			return false;
		reader->close_number = ++readers->closes;
		reader_move(reader, READER_CLOSED);
	}
	while ((reader = TAILQ_FIRST(&readers->queues[READER_OPEN]))) {
		if (!send_read(reader, link))
			return false;
		TAILQ_REMOVE(&readers->queues[READER_OPEN], reader, entry);
	}
	readers->have_messages = false;
	return true;
}
