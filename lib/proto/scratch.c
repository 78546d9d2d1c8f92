/* SPDX-License-Identifier: BSD-3-Clause */

#include "scratch.h"

#include <stdlib.h>

struct block {
	struct block *next;
	bool is_pooled;
	alignas(8) char bytes[];
};

#define SEGMENT_BYTES (GYRE_BUFFER_MAX - sizeof(struct block))

static struct block *pooled_block(const struct scratch *scratch, size_t *size)
{
	void *buffer;

	if (!scratch->gyre || *size > GYRE_BUFFER_MAX ||
	    gyre_buffer_alloc(scratch->gyre, if_current(scratch->reactor), *size, &buffer))
		return NULL;
	*size = *size <= SMALL_BUFFER_BYTES ? SMALL_BUFFER_BYTES : *size;
	return buffer;
}

void *scratch_take(struct scratch *scratch, size_t size)
{
	void *taken = scratch->blocks ? bump_take(&scratch->rest, size) : NULL;

	if (taken)
		return taken;

	size_t block_size = sizeof(struct block) + bump_size(size);
	struct block *pooled = pooled_block(scratch, &block_size);
	struct block *block = pooled ?: malloc(block_size);

	if (unlikely(!block)) {
		gyre_fail(-ENOMEM, "there is no memory for %zu bytes of a typed call", size);
		return NULL;
	}
	*block = (struct block){ .next = scratch->blocks, .is_pooled = pooled != NULL };
	scratch->blocks = block;
	scratch->rest = (struct bump){ block->bytes + bump_size(size), (char *)block + block_size };
	return block->bytes;
}

size_t scratch_segments(size_t length)
{
	return howmany(length, SEGMENT_BYTES);
}

int scratch_spread(struct scratch *scratch, size_t length, struct iovec *iov)
{
	for (; length > 0; length -= iov++->iov_len) {
		iov->iov_len = MIN(length, SEGMENT_BYTES);
		iov->iov_base = scratch_take(scratch, iov->iov_len);
		if (!iov->iov_base)
			return -ENOMEM;
	}
	return 0;
}

void scratch_free(const struct scratch *scratch)
{
	struct gyre *gyre = scratch->gyre;
	struct gyre_reactor *reactor = if_current(scratch->reactor);

	for (struct block *block = scratch->blocks, *next; block; block = next) {
		next = block->next;
		if (block->is_pooled)
			gyre_buffer_free(gyre, reactor, block);
		else
			free(block);
	}
}
