/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link's conduit: a second connection, which moves bulk payloads in place and needs no remote
 * access. The receiver posts receives that point at the destination, and only then tells the
 * sender, in a message on the link, to send. The server decides what moves, a *chunk* at a time.
 *
 * Both ends cut a chunk into *pieces* at the multiples of its *grain*, which is small enough for
 * the memory of either. A piece is one message and one receive. Receives are used in order and
 * cannot be withdrawn, so every piece is sent: if its call is over at the client, it is *void*, and
 * its message is empty. Memory that waits for a stopped peer comes back when the link is ended.
 *
 * A conduit is made when a payload first needs it. The server sends a token, the client connects
 * with that, and a void piece from the client opens the conduit. Until a conduit has been given a
 * chunk, its failure leaves the link working.
 *
 * This part is the same for any fabric, and runs on the link's reactor.
 */
#pragma once

#include "env/timer.h"
#include "mem/vector.h"
#include "transport/flight.h"

struct hold;
struct link;

/* The bounds of a grain, which is a power of two and is given as its logarithm. */
#define GRAIN_MIN 12U
#define GRAIN_MAX 20U

/* A shorter payload is a few frames, which cost less to copy than a conduit's messages take. */
#define CONDUIT_BYTES_MIN (16U << 10)

/* The most pieces that a server has under way in each direction. It is part of the protocol. */
#define CONDUIT_PIECES 63U
/* The server may see pieces end before the client does, so a client may know of twice as many. */
#define CONDUIT_RING 128U

enum conduit_state {
	CONDUIT_NONE,    /* No payload has needed it yet. */
	CONDUIT_AWAITED, /* The server has sent the token, and its payloads wait for the conduit. */
	CONDUIT_OPENING, /* The conduit is being connected, and no payload waits for that. */
	CONDUIT_OPEN,    /* The conduit takes chunks. */
	CONDUIT_FAILED,  /* The conduit could not be had, and the link goes on without one. */
	CONDUIT_STATES,
};

enum conduit_way {
	CONDUIT_IN,
	CONDUIT_OUT,
	CONDUIT_WAYS
};

/* Whoever knows it may connect a link's conduit, once. */
struct conduit_token {
	uint8_t bytes[16];
};

/* A run of a payload, as both ends know it. */
struct chunk {
	uint32_t offset; /* in the payload */
	uint32_t length;
	uint8_t grain;
};

/* Where this end has a payload's bytes. */
struct chunk_memory {
	struct vector *vector; /* NULL if the call is over */
	uint32_t start;        /* the offset in the payload at which the vector begins */
	struct hold *hold;
};

struct piece {
	struct vector *vector; /* NULL if it is void */
	struct hold *hold;     /* or NULL */
	uint32_t at;           /* in the vector */
	uint32_t length;
	bool signalled; /* a send that is to have a completion, which stands for all before it */
};

/* The pieces of one direction. */
struct piece_queue {
	/*
	 * Positions in `ring`, which count up and wrap. Pieces are added, then posted, and retired
	 * when they have completed. The receiver clears a piece by saying that it has posted it, so
	 * `cleared` follows `posted` on the way in, and leads it on the way out.
	 */
	uint32_t added, cleared, posted, retired;
	uint32_t moving; /* the bytes from `retired` to `added` */
	uint32_t stalls; /* the calls of conduit_count_stall() since a piece was last retired */
	struct flight flight;
	struct piece ring[CONDUIT_RING];
};

static inline struct piece *piece_at(struct piece_queue *queue, uint32_t position)
{
	return &queue->ring[position % CONDUIT_RING];
}

/* What a transport does for a conduit. */
struct conduit_ops {
	/* How many of `length` bytes from `at` fit one piece; 0 if they are unregistered. */
	uint32_t (*reach)(struct link *link, enum conduit_way way, struct vector *vector,
			  uint32_t at, uint32_t length);
	/* On a client: connects with the token. conduit_adopt() or conduit_fail() follows. */
	void (*dial)(struct link *link);
	/* Posts `count` pieces from position `first` on, or fails the link or the conduit. */
	void (*post)(struct link *link, enum conduit_way way, uint32_t first, uint32_t count);
};

struct conduit {
	const struct conduit_ops *ops; /* NULL if either end of the link cannot have one */
	enum conduit_state state;
	bool is_server;
	bool used;                  /* it has been given a chunk */
	bool delivered;             /* a piece of a chunk has completed */
	bool blocked;               /* the link is to be pumped after the next completion */
	uint32_t depth;             /* the pieces that can be posted in each direction */
	struct piece_queue *queues; /* one for each way, in the transport's memory; or NULL */
	struct timer patience;      /* ends CONDUIT_AWAITED */
	struct conduit_token token; /* a server's transport sets it before link_connected() */
};

/* For the link's owner. */

/* The largest grain that suits some memory, or 0 if that is better moved as frames. */
uint8_t conduit_grain(struct link *link, enum conduit_way way, struct chunk_memory memory);

/* On a server that has sent the token: the link is pumped when the wait is over. */
void conduit_await(struct link *link);

/* On a client that has got the token. False if it has had one before. */
bool conduit_dial(struct link *link, const struct conduit_token *token);

/* On a server: shortens a chunk to what may start now. At 0 bytes, the link is pumped later. */
void conduit_limit(struct link *link, enum conduit_way way, struct chunk *chunk);

/*
 * Adds a chunk that lies inside the memory, and posts what it can. The receiver must then clear the
 * pieces, unless `cleared` says that the message which names the chunk does so. False if the chunk
 * is malformed, or is more than a server may have under way.
 */
bool conduit_add(struct link *link, enum conduit_way way, struct chunk chunk,
		 struct chunk_memory memory, bool cleared);

/* The next pieces that a receiver has to clear, which are all void or all not. */
struct clearance {
	uint32_t pieces;
	bool is_void;
};

/* On the receiver: what is to be said next, and that it has been. */
struct clearance conduit_next_clearance(struct link *link);
void conduit_note_cleared(struct link *link, struct clearance clearance);

/* On the sender: sends the pieces. False if it has not that many waiting. */
bool conduit_clear(struct link *link, struct clearance clearance);

/* For a periodic timer: at how many calls in a row pieces have waited and none has moved. */
uint32_t conduit_count_stall(struct conduit *conduit);

/* Whether it has had chunks and has moved none, as one would that opens but does not work. */
static inline bool conduit_is_suspect(const struct conduit *conduit)
{
	return conduit->used && !conduit->delivered;
}

/* For the transport, while the link is open. */

/*
 * The conduit has zeroed queues and can post: a server's a receive, ahead of accepting, and a
 * client's a send.
 */
void conduit_adopt(struct link *link, bool is_server, struct piece_queue queues[CONDUIT_WAYS],
		   uint32_t depth);

/* The next receive has completed with so many bytes; or the next signalled send has. */
void conduit_received(struct link *link, uint32_t length);
void conduit_sent(struct link *link);

/* Gives the conduit up, and with it the link if it has been given a chunk. */
void conduit_fail(struct link *link, int error, const char *cause) __attribute__((cold));

/* Once the link has ended, and nothing touches the pieces' memory: drops their holds. */
void conduit_abandon(struct link *link);

void conduit_verify(const struct conduit *conduit);
