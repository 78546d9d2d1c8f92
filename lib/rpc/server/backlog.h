/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A stream's backlog: the ITEMs that its reader has not acknowledged, as they go on the wire, in a
 * chain of blocks. A position counts their bytes from the stream's start, and wraps around.
 *
 * The blocks are the shard's own, so streams take nothing from calls. Each stream can always have
 * one block. Its further blocks are shared ones, of which the shard has stream_bytes.
 */
#pragma once

#include "rpc/wire.h"

/* A stream that is so far ahead of its reader takes no more. */
#define BACKLOG_BYTES (128U << 10)

struct block {
	struct block *next;
	uint32_t start; /* the position of its first byte */
	uint32_t used;
	_Alignas(8) uint8_t bytes[HEAD_MAX]; /* whole ITEMs */
};

/* A shard's blocks. */
struct block_store {
	struct block *all;
	struct block *free; /* a stack */
	uint32_t touched;   /* only so many have ever been used */
	uint32_t in_use;
	uint32_t shared; /* how many of those are not their stream's first */
	uint32_t shared_max;
};

struct backlog {
	struct block_store *store;
	uint32_t *session_shared; /* counts the shared blocks of the session's streams */
	struct block *first, *last;
	struct block *cursor; /* no later than the block that `sent` lies in; NULL for the first */
	uint32_t blocks;
	uint32_t acked, sent, written;
};

/* `store->all` is the caller's to free. */
int block_store_init(struct block_store *store, uint32_t streams, size_t shared_bytes);

/* What keeps a message from being added. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_READER,  /* The stream has a backlog, and may not run further ahead. */
	OBSTACLE_SESSION, /* Its session's other streams have as many blocks as a session may. */
	OBSTACLE_SHARD,   /* The shared blocks are in use, or others wait for them. */
};

/* While `contended`, a stream gets no shared block. */
enum obstacle backlog_obstacle(const struct backlog *backlog, uint32_t args_len,
			       uint32_t payload_len, bool contended);

/* Adds a message that fits. `header` has what all of its ITEMs share. */
void backlog_append(struct backlog *backlog, struct wire_header header, const void *args,
		    struct vector *payload);

/* The ITEM at `sent`, or NULL if there is none. */
const struct wire_header *backlog_next(struct backlog *backlog);

/*
 * Frees what lies before a position; and with `rewind`, sends the rest again. False if the reader
 * cannot be at that position.
 */
bool backlog_acknowledge(struct backlog *backlog, uint32_t position, bool rewind);

/* Moves a backlog of two blocks into one, if it fits. Returns whether it has. */
bool backlog_compact(struct backlog *backlog);

static inline void backlog_drop(struct backlog *backlog)
{
	backlog_acknowledge(backlog, backlog->written, true);
}
