/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping a stream's messages until its reader has them, and sharing the memory for that. */
#include "rpc/server/backlog.h"

#include <stdlib.h>

/* Of the shared blocks, what all streams may use to run ahead of their readers; and one session's.
 */
#define AHEAD_PART         2U
#define SESSION_AHEAD_PART 8U
/* What the streams of one session may have in all, unless that is a single message. */
#define SESSION_PART 2U
/* A message of more than BACKLOG_BYTES leaves this part of them to shorter ones. */
#define SHORT_PART 8U

/* The blocks are not cleared, so that their pages stay untouched until they are needed. */
int block_store_init(struct block_store *store, uint32_t streams, size_t shared_bytes)
{
	*store = (struct block_store){ .shared_max = (uint32_t)(shared_bytes / HEAD_MAX) };
	store->all = malloc(((size_t)streams + store->shared_max) * sizeof(*store->all));
	return store->all ? 0
			  : fail(-ENOMEM, "cannot allocate the memory for streams; lower "
					  "max_streams or stream_bytes");
}

/* A message that one block can hold is never split, so that its reader need not copy it. */
static uint32_t blocks_for(const struct backlog *backlog, uint32_t args_len, uint32_t payload_len)
{
	size_t bytes = align8(args_len) + align8(payload_len);

	if (backlog->last && backlog->last->used + bytes <= WIRE_PART_MAX)
		return 0;
	return MAX((uint32_t)howmany(bytes, WIRE_PART_MAX), 1);
}

enum obstacle backlog_obstacle(const struct backlog *backlog, uint32_t args_len,
			       uint32_t payload_len, bool contended)
{
	const struct block_store *store = backlog->store;
	uint32_t more = blocks_for(backlog, args_len, payload_len) - (backlog->blocks == 0);
	uint32_t max = store->shared_max, own = *backlog->session_shared;

	if (backlog->written - backlog->acked >= BACKLOG_BYTES)
		return OBSTACLE_READER;
	if (more == 0)
		return OBSTACLE_NONE;
	if (backlog->blocks > 0)
		return contended || store->shared + more > max / AHEAD_PART ||
				       own + more > max / SESSION_AHEAD_PART
			       ? OBSTACLE_READER
			       : OBSTACLE_NONE;
	/* The second half is for one message of each session, so a few slow ones cannot fill it. */
	if (own > 0 && (own + more > max / SESSION_PART || store->shared >= max / AHEAD_PART))
		return OBSTACLE_SESSION;
	if (payload_len > BACKLOG_BYTES)
		max -= max / SHORT_PART;
	return contended || store->shared + more > max ? OBSTACLE_SHARD : OBSTACLE_NONE;
}

static void add_block(struct backlog *backlog)
{
	struct block_store *store = backlog->store;
	struct block *block = store->free ?: &store->all[store->touched++];

	if (store->free)
		store->free = block->next;
	store->in_use++;
	block->next = NULL;
	block->start = backlog->written;
	block->used = 0;
	if (backlog->blocks++ == 0) {
		backlog->first = block;
	} else {
		backlog->last->next = block;
		store->shared++;
		++*backlog->session_shared;
	}
	backlog->last = block;
}

static void free_first_block(struct backlog *backlog)
{
	struct block_store *store = backlog->store;
	struct block *block = backlog->first;

	backlog->first = block->next;
	if (backlog->cursor == block)
		backlog->cursor = NULL;
	if (--backlog->blocks == 0) {
		backlog->last = NULL;
	} else {
		store->shared--;
		--*backlog->session_shared;
	}
	block->next = store->free;
	store->free = block;
	store->in_use--;
}

void backlog_append(struct backlog *backlog, struct wire_header header, const void *args,
		    struct vector *payload)
{
	bool needs_block = blocks_for(backlog, header.args_len, payload->length) > 0;
	uint32_t at = 0;

	header.total = payload->length;
	do {
		if (needs_block)
			add_block(backlog);

		struct block *block = backlog->last;

		header.position = backlog->written;
		header.payload_len = MIN(payload->length - at,
					 WIRE_PART_MAX - (uint32_t)align8(header.args_len));

		uint32_t length =
			wire_write_part(block->bytes + block->used, header, args, payload, at);

		block->used += length;
		backlog->written += length;
		at += header.payload_len;
		header.args_len = 0;
	} while (at < payload->length);
}

const struct wire_header *backlog_next(struct backlog *backlog)
{
	if (backlog->sent == backlog->written)
		return NULL;

	struct block *block = backlog->cursor ?: backlog->first;

	while (backlog->sent - block->start >= block->used)
		block = block->next;
	backlog->cursor = block;
	return (const void *)(block->bytes + (backlog->sent - block->start));
}

/* Whether an ITEM of the first block starts at the position. */
static bool starts_item(const struct block *block, uint32_t position)
{
	uint32_t at = 0;

	while (at < position - block->start)
		at += wire_part_len((const void *)(block->bytes + at));
	return at == position - block->start;
}

bool backlog_compact(struct backlog *backlog)
{
	struct block *first = backlog->first, *last = backlog->last;

	if (backlog->blocks != 2 || backlog->written - backlog->acked > HEAD_MAX ||
	    !starts_item(first, backlog->acked))
		return false;

	uint32_t length = last->start - backlog->acked;

	memmove(last->bytes + length, last->bytes, last->used);
	memcpy(last->bytes, first->bytes + first->used - length, length);
	last->start -= length;
	last->used += length;
	free_first_block(backlog);
	return true;
}

bool backlog_acknowledge(struct backlog *backlog, uint32_t position, bool rewind)
{
	uint32_t advance = position - backlog->acked;

	if (advance > backlog->written - backlog->acked)
		return false;
	/* A reader is ahead of `sent` if it has had ITEMs that were sent before a rewind. */
	rewind |= advance > backlog->sent - backlog->acked;
	while (backlog->first && position - backlog->first->start >= backlog->first->used)
		free_first_block(backlog);

	bool valid = !rewind || !backlog->first || starts_item(backlog->first, position);

	backlog->acked = valid ? position : backlog->first->start;
	if (rewind) {
		backlog->sent = backlog->acked;
		backlog->cursor = NULL;
	}
	return valid;
}
