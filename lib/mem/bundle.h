/* SPDX-License-Identifier: BSD-3-Clause */

/* A bundle: the memory behind a struct gyre_buffers, which any thread can free. */
#pragma once

#include <gyre/memory.h>

#include "mem/pool.h"

struct bundle {
	struct gyre_buffers shown;
	struct pool *pool;
	atomic_uint users;    /* 0 if it only points into a frame */
	uint32_t large_count; /* the large buffers of the pool that `iov` names */
	struct iovec *iov;
	struct buffer *small; /* holds this struct, and a short payload; NULL on the heap */
	struct buffer *table; /* holds `iov`, if that is too long to follow this struct */
};

/* Memory for `length` bytes, with one user; or NULL. `cache` is the calling reactor's, or NULL. */
struct bundle *bundle_from_pool(struct pool *pool, struct pool_cache *cache, uint32_t length);
struct bundle *bundle_from_heap(uint32_t length);

/* From the pool if that has enough, and else from the heap. */
struct bundle *bundle_new(struct pool *pool, struct pool_cache *cache, uint32_t length);

/* Shows only the first `length` bytes. */
void bundle_trim(struct bundle *bundle, size_t length);

/* Its bytes if they are in one piece, or NULL. */
static inline const void *bundle_flat(const struct bundle *bundle)
{
	return bundle->shown.count == 1 ? bundle->iov->iov_base : NULL;
}

/* Drops one user. `bundle` may be NULL. */
void bundle_put(struct bundle *bundle);

/* Shows bytes that are somebody else's. Keeping them makes a copy in `pool`. */
static inline const struct gyre_buffers *bundle_borrow(struct bundle *bundle, struct pool *pool,
						       const struct iovec *bytes)
{
	bundle->shown = (struct gyre_buffers){ bytes, 1, bytes->iov_len };
	bundle->pool = pool;
	atomic_init(&bundle->users, 0);
	return &bundle->shown;
}
