/* SPDX-License-Identifier: BSD-3-Clause */

/* Forges through the transports' own writers, so it needs no framing code of its own. */
#include "forger.h"

#include "rpc/client/channel.h"
#include "rpc/server/server.h"
#include "transport/shm/internal.h"
#include "transport/tcp/internal.h"

struct link *link_to_server(struct gyre_channel *channel)
{
	return channel->link;
}

struct link *link_to_client(struct gyre_session *session)
{
	return session->link;
}

static bool open_frame(struct link *link, uint32_t head_len, uint32_t body_len)
{
	/* A forger's frames may be as long as any, however young the link. */
	if (link && strcmp(link->transport->scheme, "tcp") == 0)
		tcp_link_of(link)->out.quota.bytes = QUOTA_MAX;
	return link && link->state == LINK_OPEN && link->transport->open(link, head_len, body_len);
}

/* Mostly the sound value; else one beside it, or another length, or any number. */
static uint32_t perhaps_wrong(struct choices *choices, uint32_t sound)
{
	uint32_t any = 0;

	switch (choose(choices, 32)) {
	case 1:
		return sound + 1;
	case 2:
		return sound - 1;
	case 3:
	case 4:
		return choose_length(choices);
	case 5:
		for (size_t i = 0; i < sizeof(any); i++)
			any = any << 8 | choose_byte(choices);
		return any;
	default:
		return sound;
	}
}

static uint8_t choose_type(struct choices *choices, bool to_server)
{
	static const uint8_t others[DIRECTIONS][5] = {
		[TO_SERVER] = { MSG_READ, MSG_READ, MSG_READ, MSG_CLOSE, MSG_LIST },
		[TO_CLIENT] = { MSG_SIZE, MSG_WANT, MSG_NAMES, MSG_ITEM, MSG_END },
	};

	switch (choose(choices, 8)) {
	case 0:
		return (uint8_t)choose(choices, MSG_CLOSED + 2);
	case 1:
	case 2:
		return to_server ? MSG_REQUEST : MSG_REPLY;
	case 3:
	case 4:
		return others[to_server ? TO_SERVER : TO_CLIENT]
			     [choose(choices, RTE_DIM(others[0]))];
	default:
		return MSG_DATA;
	}
}

/* One of the channel's readers, in whatever state; or a blank. */
static const struct reader *choose_reader(struct choices *choices, const struct readers *readers)
{
	static const struct reader none;

	return readers->count > 0 ? readers->all[choose(choices, readers->count)] : &none;
}

/* For NAMES, and for the messages of a stream. */
static void describe_part(struct choices *choices, struct wire_header *header,
			  const struct reader *reader)
{
	uint32_t total =
		reader->bundle ? (uint32_t)reader->bundle->shown.length : choose_length(choices);

	header->reader = reader->id;
	header->position = perhaps_wrong(choices, reader->position);
	header->flags = choose(choices, 2) ? 0 : WIRE_REWIND; /* which in END is WIRE_ABRUPT */
	if (header->type == MSG_ITEM || header->type == MSG_NAMES) {
		header->flags = WIRE_INLINE;
		header->payload_len = MIN(total - (reader->bundle ? reader->filled : 0), BODY_MIN);
	} else if (header->type != MSG_READ) {
		total = 0; /* it is the verdict */
	}
	header->total = perhaps_wrong(choices, total);
}

/* Writes a header that is sound by itself, and returns the length of the body that it needs. */
static uint32_t describe(struct choices *choices, struct wire_header *header,
			 const struct link *link, const struct gyre_session *session,
			 const struct reader *reader)
{
	*header = (struct wire_header){ .type = choose_type(choices, link != session->link) };
	header->slot = (uint16_t)choose(choices, SCRIPT_SLOTS);
	header->sequence = session->slots[header->slot].sequence;
	if (header->type == MSG_DATA)
		return choose_length(choices);
	if (header->type >= MSG_NAMES)
		describe_part(choices, header, reader);
	if (header->type == MSG_SIZE || header->type == MSG_WANT)
		header->payload_len = choose_length(choices); /* which in WANT is its end */
	if (header->type != MSG_REQUEST && header->type != MSG_REPLY)
		return 0;

	header->payload_len = choose_length(choices);
	header->flags = header->payload_len < BODY_MIN ? WIRE_INLINE : 0;
	if (header->type == MSG_REQUEST) {
		header->sequence += choose(choices, 4) > 0;
		header->method =
			(uint16_t)choose(choices, SCRIPT_STREAM + 2); /* the last is unknown */
		header->reply_max = choose_length(choices);
		header->time_left = UINT32_MAX / 4;
		header->sent_at = (uint32_t)(gyre_now() >> WIRE_TICK_SHIFT);
		if (MAX(header->payload_len, header->reply_max) > link->eager_bytes)
			header->flags |= WIRE_EXTENDED;
		if (choose(choices, 2))
			header->flags |=
				(uint8_t)choose(choices, 16) & (WIRE_CONTEXT | WIRE_ANY_REPLY);
	} else if (choose(choices, 4) == 0) {
		header->flags |= choose_byte(choices) & (WIRE_TEXT | WIRE_STREAM);
	}
	return wire_body_len(header->payload_len, link->eager_bytes);
}

/* Returns the head's length. The payload is all SENT_BYTE, and so are most arguments. */
static uint32_t write_head(struct choices *choices, uint8_t *head, struct wire_header header,
			   const struct reader *reader)
{
	struct wire_extension extension = { .received = perhaps_wrong(choices, 0) };
	uint32_t length = sizeof(header);

	header.flags ^= choose(choices, 8) == 1 ? 1U << choose(choices, 8) : 0;
	header.args_len = choose(choices, 4) == 1 ? (uint16_t)choose(choices, 32) : 0;
	header.payload_len = perhaps_wrong(choices, header.payload_len);
	header.offset = perhaps_wrong(choices, header.offset);
	memset(head, SENT_BYTE, HEAD_MAX);
	memcpy(head, &header, sizeof(header));
	if (header.flags & WIRE_EXTENDED) {
		unsigned way = choose(choices, DIRECTIONS);

		extension.count[way] = (uint8_t)perhaps_wrong(choices, 0);
		memcpy(head + length, &extension, sizeof(extension));
		length += wire_extension_len(extension.count[0] + extension.count[1]);
	}
	if (header.type == MSG_REQUEST && (header.flags & WIRE_CONTEXT) && length < HEAD_MAX / 2) {
		struct wire_context context = { .reader = choose(choices, 2) ? reader->id : 0 };

		context.class_min = (uint8_t)perhaps_wrong(choices, 0);
		memcpy(head + length, &context, sizeof(context));
		length += sizeof(context);
	}
	if (header.args_len > 0 && length < HEAD_MAX / 2 && choose(choices, 4) > 0)
		head[length + header.args_len - 1] = '\0'; /* the end of a text */
	if (!(header.flags & WIRE_INLINE) ||
	    (header.type < MSG_NAMES && !wire_is_inline(header.payload_len)))
		header.payload_len = 0;
	length += wire_part_len(&header) - sizeof(header);
	length = perhaps_wrong(choices, length) & ~7U;
	return MIN(MAX(length, 8), HEAD_MAX);
}

void forge_message(struct choices *choices, struct link *link, struct gyre_channel *channel,
		   struct gyre_session *session)
{
	static uint8_t body[SCRIPT_PAYLOAD_MAX];
	struct iovec all = { body, sizeof(body) };
	struct vector vector = { .iov = &all, .length = sizeof(body) };
	struct wire_header header;
	uint8_t head[HEAD_MAX];

	if (!link)
		return;
	if (body[0] != SENT_BYTE)
		memset(body, SENT_BYTE, sizeof(body));

	const struct reader *reader = choose_reader(choices, &channel->readers);
	uint32_t body_len = describe(choices, &header, link, session, reader);
	uint32_t head_len = write_head(choices, head, header, reader);

	body_len = perhaps_wrong(choices, body_len) % (SCRIPT_PAYLOAD_MAX + 1);
	if (!open_frame(link, head_len, body_len))
		return;
	link->tx = mempcpy(link->tx, head, head_len);
	if (body_len > 0)
		link->transport->attach(link, &vector, 0, body_len, NULL);
	link->transport->flush(link);
}

void forge_bytes(struct choices *choices, struct link *link)
{
	uint32_t lengths[2] = { perhaps_wrong(choices, 8 * choose(choices, 12)) };
	uint8_t bytes[LINE_PAIR - sizeof(uint64_t)] = { 0 };
	size_t length = 1 + choose(choices, sizeof(bytes));

	lengths[1] = perhaps_wrong(choices, choose_length(choices));
	memcpy(bytes, lengths, sizeof(lengths));
	for (size_t i = sizeof(lengths); i < length; i++)
		bytes[i] = choose_byte(choices);
	if (!open_frame(link, 0, 0))
		return;
	if (strcmp(link->transport->scheme, "shm") == 0) {
		struct shm_link *shm = shm_link_of(link);
		struct record *record = (struct record *)shm->out.at;

		memcpy(shm->out.at + sizeof(record->stamp), bytes, sizeof(bytes));
		record->stamp = shm->out.stamp;
		ring_advance(&shm->out, LINE_PAIR);
		shm->unannounced = true;
	} else {
		send(socket_link_of(link)->source.fd, bytes, length, MSG_NOSIGNAL);
	}
	link->transport->flush(link);
}
