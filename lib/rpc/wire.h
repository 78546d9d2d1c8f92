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
	/* From the server: its final message on a call is one of the first two. */
	MSG_REPLY,
	MSG_FAILURE,
	MSG_WAIT,     /* there is no room for the request */
	MSG_INVITE,   /* send the request again */
	MSG_WANT,     /* send the call's payload as DATA */
	MSG_LET_GO,   /* a cancelled call's memory will not be touched again */
	MSG_DRAINING, /* no more requests will start */
	MSG_SETTLED,  /* nothing of an earlier session runs any more */
	/* Both have a struct server_run as their arguments. */
	MSG_INQUIRY, /* from the client: has this run ended? */
	MSG_ENDED,   /* from the server: it has. There is no other answer. */
	MSG_SIZE,    /* from the server: send the request again, with memory for this reply */
	MSG_LIST,    /* from the client: send the directory of methods */
	MSG_NAMES,   /* from the server: the next part of that */
	/* Streams. */
	MSG_ITEM,   /* from the server: a message, or the next part of a long one */
	MSG_END,    /* from the server: there are no more */
	MSG_READ,   /* from the client: how far it has read, and how far the server may send */
	MSG_CLOSE,  /* from the client: forget the stream */
	MSG_CLOSED, /* from the server: the latest CLOSE that has arrived */
	MSG_TLS,    /* either way, in the handshake: the next part of a flight */
	/* The link's conduit: see transport/conduit.h. */
	MSG_CONDUIT, /* from the server: connect it, with the token in the arguments */
	MSG_PULL,    /* from the server: its receives for this chunk are posted, so send it */
	MSG_PUSH,    /* from the server: post receives for this chunk of the reply */
	MSG_READY,   /* from the client: it has posted so many more of those */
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
	WIRE_URGENT = 1 << 4,   /* acknowledge it at once */
	WIRE_SUMMED = 1 << 5,   /* `checksum` is that of a payload which passes no frame */
	WIRE_RECOUNT = 1 << 6,  /* what was written of the reply by WRITE must be sent again */
	WIRE_ONCE = 1 << 7,     /* the reply overwrites the payload, so the call cannot run again */
	/* These use the same bits again, in messages of one type. */
	WIRE_UNASKED = 1 << 2,   /* PONG: it answers no PING, but reports progress */
	WIRE_CONTEXT = 1 << 2,   /* REQUEST: a struct wire_context precedes the arguments */
	WIRE_ANY_REPLY = 1 << 3, /* REQUEST: the reply may be longer than `reply_max`, after SIZE */
	WIRE_TEXT = 1 << 6,      /* REPLY: the arguments are an error text, with its NUL */
	WIRE_STREAM = 1 << 7,    /* REPLY: the call has become a stream */
	WIRE_REWIND = 1 << 6,    /* READ: send again all that follows this position */
	WIRE_LAST = 1 << 6,      /* TLS: the flight ends with this part */
	WIRE_ABRUPT = 1 << 6,    /* END: the messages before it have been dropped */
	WIRE_VOID = 1 << 6,      /* READY: the call of these pieces is over, so send them empty */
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
	union {
		uint32_t sequence;
		uint32_t position; /* ITEM, END, READ: in the bytes of a stream's ITEMs */
	};
	uint16_t method;
	uint16_t args_len;
	union {
		uint32_t payload_len;
		uint32_t measure; /* FAILURE: a size or a rate that explains the error, or 0 */
		uint32_t end;    /* WANT: the offset at which to stop, or 0 for the payload's end */
		uint32_t pieces; /* READY */
	};
	union {
		uint32_t checksum;
		uint32_t total; /* ITEM, NAMES: the length of the whole of which this is a part */
		uint32_t
			window; /* READ: no ITEM may start so many bytes past `position`, or more */
		int32_t verdict; /* END: Gyre's own error, or 0 */
		uint32_t limit;  /* FAILURE: what `measure` was held against */
		uint32_t grain;  /* PULL, PUSH */
	};
	union {
		uint32_t reply_max; /* REQUEST */
		int32_t status;     /* REPLY, ITEM, END */
		int32_t error;      /* FAILURE */
		uint32_t offset;    /* DATA, WANT, NAMES, PULL, PUSH */
	};
	union {
		struct {
			uint32_t time_left; /* REQUEST */
			uint32_t sent_at;   /* REQUEST: by the client's clock */
		};
		uint64_t reader; /* ITEM, END, READ, CLOSE: the client's id for the stream */
	};
};

/* The most that one message can carry inline. */
#define WIRE_PART_MAX (HEAD_MAX - (uint32_t)sizeof(struct wire_header))

/* Of a request that is traced, is a child, or asks for a stream. */
struct wire_context {
	uint64_t trace_id;
	uint64_t reader;   /* or 0 */
	uint8_t class_min; /* the class above its parent's, or 0 */
	uint8_t unused[7];
};

/* A directory is a row of these, sorted by name. Each is followed by its name and a NUL. */
struct wire_method {
	uint16_t number;
	uint16_t flags; /* as in struct gyre_method_info */
};

#define WIRE_DIRECTORY_MAX (GYRE_METHODS * (sizeof(struct wire_method) + GYRE_NAME_MAX))

/* Of a request whose payload, or whose reply, may be bulk. */
struct wire_extension {
	uint32_t received; /* bytes of the reply that the client has counted on earlier links */
	uint32_t reserved;
	uint8_t count[DIRECTIONS];
	uint8_t grain[DIRECTIONS]; /* at which the conduit may move memory that has no segments */
	uint8_t unused[4];
	struct remote_segment segments[];
};

static_assert(sizeof(struct wire_header) == 32, "the header is part of the protocol");
static_assert(sizeof(struct wire_extension) == 16, "the extension is part of the protocol");
static_assert(sizeof(struct wire_header) + sizeof(struct wire_extension) +
			      sizeof(struct wire_context) +
			      SEGMENTS_MAX * sizeof(struct remote_segment) + GYRE_ARGS_MAX +
			      BODY_MIN <=
		      HEAD_MAX,
	      "the longest request fits a head");

/* A message whose lengths have been checked. Its pointers lead into its frame. */
struct message {
	const struct wire_header *header;
	const struct wire_extension *extension; /* or NULL */
	const void *args;
	const void *payload; /* inline, or the body; NULL if it is bulk, and has yet to move */
	const struct wire_context *context; /* or NULL */
};

static inline uint32_t wire_extension_len(unsigned segments)
{
	return (uint32_t)(sizeof(struct wire_extension) + segments * sizeof(struct remote_segment));
}

/* A payload of this size travels in the head, behind the arguments. */
static inline bool wire_is_inline(size_t payload_len)
{
	return payload_len < BODY_MIN;
}

/* How much of a payload travels as the frame's body: all of it, or none if it is inline or bulk. */
static inline uint32_t wire_body_len(uint32_t payload_len, uint32_t eager_bytes)
{
	return wire_is_inline(payload_len) || payload_len > eager_bytes ? 0 : payload_len;
}

/* The length of a head that has no extension, with the payload if that is inline. */
static inline size_t wire_head_len(size_t args_len, size_t payload_len)
{
	return sizeof(struct wire_header) + align8(args_len) +
	       (wire_is_inline(payload_len) ? align8(payload_len) : 0);
}

/*
 * The one parser: reads the message at `*offset`, and moves past it. False if it does not fit its
 * frame. `is_short` is a constant, which is true only for wire_read_short() and then saves work.
 */
static ALWAYS_INLINE bool wire_read_as(const struct frame *frame, size_t *offset,
				       struct message *message, bool is_short)
{
	const struct wire_header *header = (const void *)(frame->head + *offset);
	uint64_t args_at = *offset + sizeof(*header);

	if (unlikely((!is_short && args_at > frame->head_len) || header->args_len > GYRE_ARGS_MAX))
		return false;
	message->header = header;
	message->extension = NULL;
	message->context = NULL;
	if (!is_short && (header->flags & WIRE_EXTENDED)) {
		if (args_at + sizeof(*message->extension) > frame->head_len)
			return false;
		message->extension = (const void *)(frame->head + args_at);

		unsigned segments = message->extension->count[0] + message->extension->count[1];

		args_at += wire_extension_len(segments);
		if (segments > SEGMENTS_MAX)
			return false;
	}
	if (!is_short && header->type == MSG_REQUEST && (header->flags & WIRE_CONTEXT)) {
		message->context = (const void *)(frame->head + args_at);
		args_at += sizeof(*message->context);
	}

	bool is_inline = is_short || (header->flags & WIRE_INLINE);
	uint64_t payload_at = args_at + align8(header->args_len);
	uint64_t next = payload_at + (is_inline ? align8(header->payload_len) : 0);

	if (unlikely(next > frame->head_len))
		return false;
	/* A body belongs to the one message in its frame. */
	if (!is_short && frame->body_len > 0 && (*offset != 0 || next != frame->head_len))
		return false;
	message->args = frame->head + args_at;
	message->payload = is_inline ? frame->head + payload_at : frame->body;
	*offset = next;
	return true;
}

bool wire_read(const struct frame *frame, size_t *offset, struct message *message);

/* Whether a header has that type and that value of WIRE_INLINE, and no rare flag. */
static ALWAYS_INLINE bool wire_is_usual(const struct wire_header *header, enum message_type type,
					unsigned is_inline)
{
	const unsigned unusual = type == MSG_REQUEST ? WIRE_CONTEXT : WIRE_TEXT | WIRE_STREAM;
	const unsigned mask = (WIRE_INLINE | WIRE_EXTENDED | unusual) << 8 | UINT8_MAX;

	return (header->type_and_flags & mask) == (is_inline << 8 | type);
}

/*
 * A short message is a REQUEST or a REPLY with an inline payload and nothing unusual, as most are.
 * This reads one of that type. False, with `*offset` as it was, if there is anything else.
 */
static ALWAYS_INLINE bool wire_read_short(const struct frame *frame, size_t *offset,
					  enum message_type type, struct message *message)
{
	const struct wire_header *header = (const void *)(frame->head + *offset);

	return likely(frame->body_len == 0 && *offset + sizeof(*header) <= frame->head_len &&
		      wire_is_usual(header, type, WIRE_INLINE) &&
		      wire_is_inline(header->payload_len) &&
		      wire_read_as(frame, offset, message, true));
}

/* Reads a frame that holds one short message of that type and no other. False for any other. */
static ALWAYS_INLINE bool wire_read_sole(const struct frame *frame, enum message_type type,
					 struct message *message)
{
	size_t end = 0;

	return wire_read_short(frame, &end, type, message) && likely(end == frame->head_len);
}

/*
 * Reads a frame with a body whose message, of that type, has nothing unusual either, and whose
 * payload is that body. False for any other frame.
 */
static ALWAYS_INLINE bool wire_read_eager(const struct frame *frame, enum message_type type,
					  uint32_t eager_bytes, struct message *message)
{
	const struct wire_header *header = (const void *)frame->head;

	*message = (struct message){ .header = header, .args = header + 1, .payload = frame->body };
	return frame->body && frame->head_len >= sizeof(*header) &&
	       wire_is_usual(header, type, 0) && header->args_len <= GYRE_ARGS_MAX &&
	       frame->head_len == sizeof(*header) + align8(header->args_len) &&
	       frame->body_len == header->payload_len && !wire_is_inline(frame->body_len) &&
	       frame->body_len <= eager_bytes;
}

/* Whether a REQUEST or a REPLY has its payload where one of its size belongs. */
bool wire_payload_suits_size(const struct wire_header *header, const struct frame *frame,
			     uint32_t eager_bytes);

/* Takes `length` bytes at `*at`, more than 0, padded with zeros so that no stale byte goes out. */
static inline uint8_t *wire_pad(uint8_t **at, size_t length)
{
	uint8_t *start = *at;

	*at += align8(length);
	memset(*at - 8, 0, 8);
	return start;
}

/* What follows the header of a message that is being written. */
struct wire_parts {
	const void *args;
	size_t args_len;
	struct vector *payload;
	size_t payload_len;
	struct hold *hold; /* for a payload that the link does not copy */
};

/* When a message is written. Each writer takes this as a constant. */
enum wire_moment {
	WIRE_AT_ONCE, /* at any time, if it is short and fits the frame that the link has open */
	WIRE_BODY_AT_ONCE, /* at any time, in a frame of its own whose body is its payload */
	WIRE_IN_PUMP,      /* in the link's pump, whatever its shape */
};

/* wire_is_inline() for a message that is being written, which its moment may settle. */
static ALWAYS_INLINE bool wire_is_inline_at(enum wire_moment moment, size_t payload_len)
{
	return moment == WIRE_IN_PUMP ? wire_is_inline(payload_len) : moment == WIRE_AT_ONCE;
}

/*
 * Starts a REQUEST or a REPLY, with up to `extension_len` bytes of extension and context. Returns
 * the place of its header, or NULL if it cannot be written now. Nothing is taken before wire_end().
 */
static ALWAYS_INLINE struct wire_header *wire_begin(struct link *link, enum wire_moment moment,
						    uint32_t extension_len, struct wire_parts parts)
{
	size_t head_len = wire_head_len(parts.args_len, parts.payload_len) + extension_len;

	if (moment != WIRE_AT_ONCE)
		return (void *)link_reserve(
			link, (uint32_t)head_len,
			wire_body_len((uint32_t)parts.payload_len, link->eager_bytes));
	if (unlikely(!wire_is_inline(parts.payload_len) || !link_has_space(link, head_len)))
		return NULL;
	assume(link->tx);
	return (void *)link->tx;
}

/* Ends a message that is written up to `at`, with its arguments and any payload but a bulk one. */
static ALWAYS_INLINE void wire_end(struct link *link, enum wire_moment moment, uint8_t *at,
				   struct wire_parts parts)
{
	uint32_t length = (uint32_t)parts.payload_len;
	bool is_inline = wire_is_inline_at(moment, length);

	if (parts.args_len > 0)
		move_args(wire_pad(&at, parts.args_len), parts.args, parts.args_len);
	if (is_inline && likely(length > 0))
		vector_read(parts.payload, 0, wire_pad(&at, parts.payload_len), length);
	link->tx = at;
	if (moment != WIRE_IN_PUMP)
		link_note_appended(link);
	if (moment == WIRE_BODY_AT_ONCE ||
	    (moment == WIRE_IN_PUMP && wire_body_len(length, link->eager_bytes) > 0))
		link->transport->attach(link, parts.payload, 0, length, parts.hold);
}

/* Sends a message that has no payload. False if the link is full. */
bool wire_send(struct link *link, struct wire_header header, const void *args);

/* Writes a message with an inline payload of any size at `to`, and returns its length. */
uint32_t wire_write_part(void *to, struct wire_header header, const void *args,
			 struct vector *payload, uint32_t at);

static inline uint32_t wire_part_len(const struct wire_header *header)
{
	return (uint32_t)(sizeof(*header) + align8(header->args_len) + align8(header->payload_len));
}

/* Cuts an error text to GYRE_TEXT_MAX, between two UTF-8 characters. Returns its size with a NUL.
 */
uint32_t wire_cut_text(char to[GYRE_TEXT_MAX], const char *text);

/* The text in a message's arguments. If that lacks its NUL, it fails the link and returns NULL. */
const char *wire_read_text(struct link *link, const struct wire_header *header, const void *args);

/* A set of the messages that concern no one call, such as PING, which wait for the link's pump. */
#define WIRE_PENDING(type) (UINT64_C(1) << (type))
/* No message has type 0. In such a set it stands for a PONG with WIRE_UNASKED. */
#define MSG_PROGRESS 0

/*
 * Sends those in the set, and takes them out of it. INQUIRY and ENDED name `run`. False if the link
 * is full.
 */
bool wire_send_pending(struct link *link, uint64_t *pending, const struct server_run *run);

/* Reads the run of an INQUIRY or an ENDED. Without one, it fails the link and returns false. */
bool wire_read_run(struct link *link, const struct message *message, struct server_run *run);

/* Fails a link whose peer has broken the protocol. */
void wire_violation(struct link *link, const char *what) __attribute__((cold));

/* A peer's error code, or -EPROTO if it is none. */
int wire_error(int32_t error);
