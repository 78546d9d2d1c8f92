/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding the memory for a payload whose size has just become known, and giving it back. */
#include "mem/bundle.h"

#include <stdlib.h>

#include "mem/vector.h"

/* The struct lies in the last page of its small buffer, and so many segments fit behind it. */
#define NEAR_SEGMENTS ((PAGE_BYTES - sizeof(struct bundle)) / sizeof(struct iovec))

static size_t segments_for(size_t length)
{
	return MAX(howmany(length, GYRE_BUFFER_MAX), 1);
}

void bundle_trim(struct bundle *bundle, size_t length)
{
	size_t count = segments_for(length);

	bundle->iov[count - 1].iov_len = length - (count - 1) * GYRE_BUFFER_MAX;
	bundle->shown = (struct gyre_buffers){ bundle->iov, count, length };
}

static bool take_large(struct bundle *bundle, struct pool_cache *cache, uint32_t count)
{
	if (count > NEAR_SEGMENTS) {
		bundle->table = pool_get(bundle->pool, cache, BUFFER_LARGE);
		if (!bundle->table)
			return false;
		bundle->iov = (struct iovec *)bundle->table->data;
	}
	if (!pool_get_large(bundle->pool, cache, bundle->iov, count))
		return false;
	bundle->large_count = count;
	return true;
}

struct bundle *bundle_from_pool(struct pool *pool, struct pool_cache *cache, uint32_t length)
{
	uint32_t eager_bytes = pool->classes[BUFFER_SMALL].bytes - PAGE_BYTES;
	struct buffer *small = pool_get(pool, cache, BUFFER_SMALL);

	if (!small)
		return NULL;

	struct bundle *bundle = (struct bundle *)(small->data + eager_bytes);

	*bundle = (struct bundle){
		.pool = pool, .users = 1, .iov = (struct iovec *)(bundle + 1), .small = small
	};
	bundle->iov->iov_base = small->data;
	if (length > eager_bytes && !take_large(bundle, cache, (uint32_t)segments_for(length))) {
		bundle_put(bundle);
		return NULL;
	}
	bundle_trim(bundle, length);
	return bundle;
}

struct bundle *bundle_from_heap(uint32_t length)
{
	size_t count = segments_for(length);
	size_t front = roundup(sizeof(struct bundle) + count * sizeof(struct iovec), PAGE_BYTES);
	struct bundle *bundle = aligned_alloc(PAGE_BYTES, front + roundup(length, PAGE_BYTES));

	if (!bundle)
		return NULL;
	*bundle = (struct bundle){ .users = 1, .iov = (struct iovec *)(bundle + 1) };
	for (size_t i = 0; i < count; i++)
		bundle->iov[i] = (struct iovec){ (uint8_t *)bundle + front + i * GYRE_BUFFER_MAX,
						 GYRE_BUFFER_MAX };
	bundle_trim(bundle, length);
	return bundle;
}

struct bundle *bundle_new(struct pool *pool, struct pool_cache *cache, uint32_t length)
{
	return bundle_from_pool(pool, cache, length) ?: bundle_from_heap(length);
}

void bundle_put(struct bundle *bundle)
{
	if (!bundle || bundle->users == 0 || --bundle->users > 0)
		return;
	if (!bundle->small) {
		free(bundle);
		return;
	}
	pool_put_large(bundle->pool, NULL, bundle->iov, bundle->large_count);
	if (bundle->table)
		pool_put(bundle->pool, NULL, bundle->table);
	pool_put(bundle->pool, NULL, bundle->small);
}

const struct gyre_buffers *gyre_buffers_keep(const struct gyre_buffers *buffers)
{
	struct bundle *bundle = (struct bundle *)buffers;

	if (!bundle)
		return NULL;
	if (bundle->users > 0) {
		bundle->users++;
		return buffers;
	}
	bundle = bundle_new(bundle->pool, NULL, (uint32_t)buffers->length);
	if (!bundle)
		return NULL;
	copy_bytes(bundle->iov->iov_base, buffers->iov->iov_base, buffers->length);
	return &bundle->shown;
}

void gyre_buffers_free(const struct gyre_buffers *buffers)
{
	bundle_put((struct bundle *)buffers);
}

size_t gyre_buffers_read(const struct gyre_buffers *buffers, size_t offset, void *to, size_t length)
{
	struct vector vector;

	if (!buffers)
		return 0;
	length = vector_init_range(&vector, buffers->iov, buffers->length, offset, length);
	vector_read(&vector, (uint32_t)offset, to, (uint32_t)length);
	return length;
}
