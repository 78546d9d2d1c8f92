/* SPDX-License-Identifier: BSD-3-Clause */

/* The messages in a frame. doc/protocol.md describes them; this is their layout. */
#pragma once

#include "transport/transport.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The wire is little-endian, as is every CPU that DPDK runs on."
#endif

#define WIRE_VERSION_MIN 1U
#define WIRE_VERSION_MAX 1U

/* A shorter payload is copied into the head. From here on it is the frame's body. */
#define BODY_MIN 512U

/* Times on the wire count in units of 1024 ns. */
#define WIRE_TICK_SHIFT 10

enum message_type {
	/* The handshake. */
	MSG_HELLO = 1,
	MSG_CHALLENGE,
	MSG_PROOF,
	MSG_WELCOME,
	MSG_REFUSE,
	/* Either way. */
	MSG_PING,
	MSG_PONG,
	MSG_DATA, /* a chunk of a bulk payload */
	/* From the client. */
	MSG_REQUEST,
	MSG_CANCEL,
	MSG_ACK,
	MSG_BYE,
	/* From the server: its last word on a call is one of the first two. */
	MSG_REPLY,
	MSG_FAILURE,
	MSG_WAIT,     /* there is no room for the request */
	MSG_INVITE,   /* send it again */
	MSG_WANT,     /* send its payload as DATA */
	MSG_LET_GO,   /* a cancelled call's memory will not be touched again */
	MSG_DRAINING, /* no more requests will start */
	MSG_SETTLED,  /* nothing of an earlier session runs any more */
	/* Both have a struct server_run as their arguments. */
	MSG_INQUIRY, /* from the client: has this run ended? */
	MSG_ENDED,   /* from the server: it has. There is no other answer. */
};

/* One run of a server, from gyre_server_create() until none of its handlers is at work. */
struct server_run {
	uint64_t incarnation;
	uint64_t place; /* where it can be seen to have ended, or 0: see env/presence.h */
};

enum message_flag {
	WIRE_INLINE = 1 << 0,   /* the payload follows the arguments */
	WIRE_EXTENDED = 1 << 1, /* a struct wire_extension follows the header */
	WIRE_RAN = 1 << 2,      /* the handler has run for this call */
	WIRE_KEPT = 1 << 3,     /* acknowledge this reply */
	WIRE_URGENT = 1 << 4,   /* and do so at once */
	WIRE_SUMMED = 1 << 5,   /* `checksum` is that of a payload which moves by READ or WRITE */
	WIRE_RECOUNT = 1 << 6,  /* what was written of the reply by WRITE must be sent again */
};

struct wire_header {
	union {
		struct {
			uint8_t type;
			uint8_t flags;
		};
		uint16_t type_and_flags; /* to check both at once */
	};
	uint16_t slot;
	uint32_t sequence;
	uint16_t method;
	uint16_t args_len;
	uint32_t payload_len;
	uint32_t checksum;
	union {
		uint32_t reply_max; /* REQUEST */
		int32_t status;     /* REPLY */
		int32_t error;      /* FAILURE */
		uint32_t offset;    /* DATA, WANT */
	};
	uint32_t time_left; /* REQUEST */
	uint32_t sent_at;   /* REQUEST: by the client's clock */
};

/* Of a request whose payload, or whose reply, may be bulk. */
struct wire_extension {
	uint32_t received; /* bytes of the reply that came as DATA on earlier links */
	uint32_t reserved;
	uint8_t count[DIRECTIONS];
	uint8_t unused[6];
	struct remote_segment segments[];
};

static_assert(sizeof(struct wire_header) == 32, "the header is part of the protocol");
static_assert(sizeof(struct wire_extension) == 16, "and so is the extension");
static_assert(sizeof(struct wire_header) + sizeof(struct wire_extension) +
			      SEGMENTS_MAX * sizeof(struct remote_segment) + GYRE_ARGS_MAX +
			      BODY_MIN <=
		      HEAD_MAX,
	      "the longest request fits a head");

/* A message whose lengths have been checked against its frame. It points into that. */
struct message {
	const struct wire_header *header;
	const struct wire_extension *extension; /* or NULL */
	const void *args;
	const void *payload; /* inline, or the body; NULL if it is bulk */
};

static inline uint32_t wire_extension_len(unsigned segments)
{
	return (uint32_t)(sizeof(struct wire_extension) + segments * sizeof(struct remote_segment));
}

/* Reads the message at `*offset`, and moves past it. False if it does not fit its frame. */
static inline bool wire_read(const struct frame *frame, uint32_t *offset, struct message *message)
{
	const struct wire_header *header = (const void *)(frame->head + *offset);
	uint64_t end = (uint64_t)*offset + sizeof(*header);

	if (unlikely(end > frame->head_len || header->args_len > GYRE_ARGS_MAX))
		return false;
	message->header = header;
	message->extension = NULL;
	if (unlikely(header->flags & WIRE_EXTENDED)) {
		if (end + sizeof(*message->extension) > frame->head_len)
			return false;
		message->extension = (const void *)(frame->head + end);

		unsigned segments = message->extension->count[0] + message->extension->count[1];

		end += wire_extension_len(segments);
		if (segments > SEGMENTS_MAX)
			return false;
	}

	uint64_t payload_at = end + align8(header->args_len);
	bool is_inline = header->flags & WIRE_INLINE;
	uint64_t next = payload_at + (is_inline ? (header->payload_len + 7ULL) & ~7ULL : 0);

	if (unlikely(next > frame->head_len))
		return false;
	/* A body belongs to the one message in its frame. */
	if (frame->body_len > 0 && (*offset != 0 || next != frame->head_len))
		return false;
	message->args = frame->head + end;
	message->payload = is_inline ? frame->head + payload_at : frame->body;
	*offset = (uint32_t)next;
	return true;
}

/* A short message is a request or a reply with an inline payload and no extension, as most are. */
static inline size_t wire_short_len(size_t args_len, size_t payload_len)
{
	return sizeof(struct wire_header) + RTE_ALIGN_CEIL(args_len, 8) +
	       RTE_ALIGN_CEIL(payload_len, 8);
}

/*
 * Reads the short message that starts the `left` bytes at `at`, in a frame without a body. Returns
 * its length; or 0, which leaves the message to wire_read().
 */
static inline size_t wire_read_short(const uint8_t *at, size_t left, enum message_type type,
				     struct message *message)
{
	const struct wire_header *header = (const void *)at;
	const unsigned mask = (WIRE_INLINE | WIRE_EXTENDED) << 8 | UINT8_MAX;

	if (unlikely(left < sizeof(*header) ||
		     (header->type_and_flags & mask) != (WIRE_INLINE << 8 | type) ||
		     header->payload_len >= BODY_MIN || header->args_len > GYRE_ARGS_MAX))
		return 0;

	size_t payload_at = wire_short_len(header->args_len, 0);
	size_t length = payload_at + RTE_ALIGN_CEIL((size_t)header->payload_len, 8);

	if (unlikely(length > left))
		return 0;
	*message = (struct message){ header, NULL, header + 1, at + payload_at };
	return length;
}

/* The same for a frame that is one short message and no more. */
static inline bool wire_read_lone(const struct frame *frame, enum message_type type,
				  struct message *message)
{
	size_t length = wire_read_short(frame->head, frame->head_len, type, message);

	return likely(length > 0 && length == frame->head_len && frame->body_len == 0);
}

/* Reads a frame that is a request or a reply with an eager body. False leaves it to wire_read(). */
static inline bool wire_read_eager(const struct link *link, const struct frame *frame,
				   enum message_type type, struct message *message)
{
	const struct wire_header *header = (const void *)frame->head;

	if (unlikely(frame->head_len < sizeof(*header) || header->type != type ||
		     (header->flags & (WIRE_INLINE | WIRE_EXTENDED)) ||
		     header->args_len > GYRE_ARGS_MAX ||
		     frame->head_len != wire_short_len(header->args_len, 0) ||
		     header->payload_len != frame->body_len || frame->body_len < BODY_MIN ||
		     frame->body_len > link->eager_bytes || !frame->body))
		return false;
	*message = (struct message){ header, NULL, header + 1, frame->body };
	return true;
}

/* Whether a request or a reply has its payload where one of its size belongs. */
static inline bool wire_payload_in_place(const struct wire_header *header,
					 const struct frame *frame, uint32_t eager_bytes)
{
	if (header->flags & WIRE_INLINE)
		return header->payload_len < BODY_MIN && frame->body_len == 0;
	if (header->payload_len > eager_bytes)
		return frame->body_len == 0;
	return header->payload_len >= BODY_MIN && frame->body_len == header->payload_len &&
	       frame->body;
}

/* What a request or a reply adds to the head besides its header, and to the body. */
static inline uint32_t wire_inline_len(uint32_t args_len, uint32_t payload_len)
{
	return align8(args_len) + (payload_len < BODY_MIN ? align8(payload_len) : 0);
}

static inline uint32_t wire_body_len(uint32_t payload_len, uint32_t eager_bytes)
{
	return payload_len >= BODY_MIN && payload_len <= eager_bytes ? payload_len : 0;
}

/* Room for `length` bytes at `*at`, padded with zeros so that no stale byte goes to the peer. */
static inline uint8_t *wire_pad(uint8_t **at, uint32_t length)
{
	uint8_t *start = *at;

	*at += align8(length);
	if (unlikely(length % 8 != 0))
		memset(*at - 8, 0, 8);
	return start;
}

/* Writes bytes, so padded. Returns their end. */
static ALWAYS_INLINE uint8_t *wire_put(uint8_t *at, const void *bytes, uint32_t length)
{
	move_bytes(wire_pad(&at, length), bytes, length);
	return at;
}

/* Writes the arguments, and `length` bytes of payload. Returns their end. */
static ALWAYS_INLINE uint8_t *wire_write_inline(uint8_t *at, const void *args, uint32_t args_len,
						struct vector *payload, uint32_t length)
{
	if (args_len > 0)
		at = wire_put(at, args, args_len);
	if (likely(length > 0))
		vector_read(payload, 0, wire_pad(&at, length), length);
	return at;
}

/* Ends a request or a reply that was reserved on the link, and is written up to `at`. */
static inline void wire_finish(struct link *link, uint8_t *at, const void *args, uint32_t args_len,
			       struct vector *payload, struct hold *hold)
{
	link->tx = wire_write_inline(at, args, args_len, payload,
				     payload->length < BODY_MIN ? payload->length : 0);
	if (wire_body_len(payload->length, link->eager_bytes) > 0)
		link->transport->attach(link, payload, 0, payload->length, hold);
}

/* Whether a message with this payload as its body is worth offering to wire_send_at_once(). */
static inline bool wire_may_send_at_once(const struct link *link, uint32_t args_len,
					 const struct vector *payload)
{
	return link->flush_follows && link->transport->send_at_once &&
	       link_has_room(link, wire_short_len(args_len, 0)) &&
	       wire_body_len(payload->length, link->eager_bytes) > 0 &&
	       payload->iov->iov_len >= payload->length;
}

/* Its header has been written at `tx`. False if it has to wait for the pump after all. */
static inline bool wire_send_at_once(struct link *link, const void *args, uint32_t args_len,
				     const struct vector *payload, struct hold *hold)
{
	struct iovec body = { payload->iov->iov_base, payload->length };

	wire_write_inline(link->tx + sizeof(struct wire_header), args, args_len, NULL, 0);
	return link->transport->send_at_once(link, (uint32_t)wire_short_len(args_len, 0), body,
					     hold);
}

/* Sends a message that is all header. False if the link is full. */
bool wire_send(struct link *link, struct wire_header header);

/*
 * Sends a message of each type whose bit is set, and clears that. INQUIRY and ENDED name `run`.
 * False if the link is full.
 */
bool wire_send_words(struct link *link, uint32_t *owed, const struct server_run *run);

/* Reads the run of an INQUIRY or an ENDED. If there is none, it fails the link and returns false.
 */
bool wire_read_run(struct link *link, const struct message *message, struct server_run *run);

/* Fails a link whose peer has broken the protocol. */
void wire_violation(struct link *link, const char *what);

/* A peer's error code, or -EPROTO if it is none. */
int wire_error(int32_t error);
