/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A link is a sealed memfd with a ring for each direction, and a Unix socket in the abstract
 * namespace, which passes the memfd, wakes a peer that sleeps, and reports its death. Neither has
 * a name in any file system, so nothing outlives the processes.
 *
 * The peer can write all of the memory at any time. So sizes and positions are private, and what
 * is read from it is copied before it is checked.
 */
#pragma once

#include "transport/shm/shm.h"
#include "transport/socket/socket.h"

#define RING_BYTES (512U << 10)
#define CHUNK_MAX  EAGER_MAX
#define LINE_PAIR  128U /* CPUs fetch cache lines in pairs */

/*
 * A frame in a ring: this, the head, and the body from the next cache line. The stamp is written
 * last, and is the record's position plus a random number, so that the reader polls the very line
 * that brings the message, and nobody has to clear the ring.
 */
struct record {
	_Atomic uint64_t stamp;
	_Atomic uint32_t head_len; /* or RECORD_WRAP */
	_Atomic uint32_t body_len;
};

#define RECORD_WRAP UINT32_MAX

struct ring_signals {
	_Alignas(LINE_PAIR) _Atomic uint64_t consumed;
	_Alignas(LINE_PAIR) atomic_uint reader_asleep;
	atomic_uint writer_blocked;
};

struct shared_memory {
	uint64_t salt;
	struct ring_signals signals[DIRECTIONS];
	_Alignas(PAGE_BYTES) uint8_t ring[DIRECTIONS][RING_BYTES];
};

struct ring {
	uint8_t *data;
	struct ring_signals *signals;
	uint64_t position;
	uint64_t consumed; /* as last read by the writer, or as last published by the reader */
};

struct shm_link {
	struct socket_link socket;
	struct source source;
	struct ring in;
	struct ring out;
	uint64_t salt;
	uint32_t blocked_on; /* bytes of room that the owner waits for */
	bool published;      /* since the last flush */
	bool armed;
	bool hung_up;
	struct shared_memory *memory;
	struct job hang_up;
	/*
	 * The open frame's head. It is copied in at one go, as the reader pulls at the first line.
	 */
	_Alignas(16) uint8_t head[PACK_MAX];
};

static inline struct shm_link *shm_link_of(struct link *link)
{
	return container_of(link, struct shm_link, socket.link);
}

/* ring.c */
extern const struct source_ops shm_source_ops;
bool ring_open(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t ring_attach(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold);
void ring_flush(struct link *link);
