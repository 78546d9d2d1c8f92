/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * shm://name: rings in shared memory, between processes of one user.
 *
 * A link is a sealed memfd with a ring for each direction, and a Unix socket in the abstract
 * namespace, which passes the memfd, wakes a peer that sleeps, and reports its death. Neither has
 * a name in any file system, so nothing outlives the processes.
 *
 * The peer can write all of the memory at any time. So sizes and positions are private, and what
 * is read from it is copied before it is checked.
 */
#pragma once

#include "transport/check.h"
#include "transport/shm/bulk.h"
#include "transport/socket/socket.h"

#define RING_BYTES (512U << 10)
#define CHUNK_MAX  EAGER_MAX
#define LINE_PAIR  128UL /* CPUs fetch cache lines in pairs */

/*
 * A frame in a ring: this, the head, and the body from the next cache line. The stamp is written
 * last, and is the record's position plus a random number, so that the reader polls the very line
 * that brings the message, and nobody has to clear the ring. On a checked link the check ends the
 * head, and counts in its length.
 */
struct record {
	_Atomic uint64_t stamp;
	_Atomic uint64_t lengths; /* the head's, or RECORD_WRAP; and in the upper half the body's */
};

#define RECORD_WRAP     UINT32_MAX
#define RECORD_HEAD_MAX (PACK_MAX + (uint32_t)sizeof(struct frame_check))

/*
 * How much of a head lies in a record's first cache line, first two and first three. A frame is
 * short if it has no body and no more head than that, and is then copied in whole lines.
 */
#define FIRST_LINE (CACHE_LINE - (uint32_t)sizeof(struct record))
#define FIRST_PAIR (FIRST_LINE + CACHE_LINE)
#define SHORT_HEAD (FIRST_PAIR + CACHE_LINE)

/* Frames that are not too long let the peer start on the first messages while we write the next. */
#define PACK_BYTES  2048U
#define PACK_RECORD record_len(PACK_BYTES + (uint32_t)sizeof(struct frame_check), 0)

/* The reader says how far it is once this much is done, not for each frame. */
#define PUBLISH_BYTES (RING_BYTES / 8)

static_assert(PUBLISH_BYTES + 2 * (CHUNK_MAX + PACK_MAX + 2 * LINE_PAIR) <= RING_BYTES,
	      "a ring that has been read has space for any frame, wherever it wraps");

struct ring_signals {
	_Alignas(LINE_PAIR) _Atomic uint64_t consumed; /* bytes that the reader is done with */
	_Alignas(LINE_PAIR) atomic_uint reader_asleep;
	atomic_uint writer_blocked;
};

struct shared_memory {
	uint64_t salt;
	struct ring_signals signals[DIRECTIONS];
	_Alignas(PAGE_BYTES) uint8_t ring[DIRECTIONS][RING_BYTES];
};

struct ring {
	uint8_t *at;    /* the next record */
	uint64_t stamp; /* and its stamp */
	/* Up to here a writer is known to have space, and a reader need not publish `consumed`. */
	uint8_t *stop;
	struct ring_signals *signals;
	uint8_t *data;
};

struct shm_link {
	struct socket_link socket;
	struct ring in, out;
	size_t short_max; /* the longest head for the fast paths; 0 on a checked link */
	union {
		struct {
			uint32_t blocked_on; /* the space in `out` that the owner waits for, or 0 */
			bool armed;   /* the peer has been told that this side may be asleep */
			bool hung_up; /* the peer has closed its socket */
			bool announce_late; /* waking the peer is left to the end of this poll */
		};
		uint64_t deferred_work; /* not 0 if any of those four is set */
	};
	bool unannounced; /* published frames may still need a sleeping peer to be woken */
	/* The range beyond `out.at` whose cache lines ring_claim() has yet to take. */
	uint32_t claim_start, claim_length;
	uint32_t last_excess; /* by how much the last long record exceeded LINE_PAIR */
	struct bulk bulk;
	uint64_t armed_at; /* when the link was last armed; 0 if never */
	uint64_t salt;     /* the random number in every stamp */
	struct shared_memory *memory;
	struct job hang_up;
	/* A short frame that is being delivered, with the private copy of its head. */
	struct frame short_frame;
	_Alignas(16) uint8_t short_head[SHORT_HEAD];
	/* The open frame's head, which ring_publish() copies into the ring at one go. */
	_Alignas(16) uint8_t head[RECORD_HEAD_MAX];
};

static inline struct shm_link *shm_link_of(const struct link *link)
{
	return container_of(link, struct shm_link, socket.link);
}

static inline uint32_t body_offset(uint32_t head_len)
{
	return RTE_ALIGN_CEIL((uint32_t)sizeof(struct record) + head_len, CACHE_LINE);
}

static inline uint32_t record_len(uint32_t head_len, uint32_t body_len)
{
	return RTE_ALIGN_CEIL(body_offset(head_len) + body_len, LINE_PAIR);
}

static inline uint32_t bytes_to_end(const struct ring *ring)
{
	return RING_BYTES - (uint32_t)(ring->at - ring->data);
}

static inline void ring_advance(struct ring *ring, uint32_t length)
{
	ring->at += length;
	ring->stamp += length;
}

/* read.c */
extern const struct source_ops read_source_ops;
