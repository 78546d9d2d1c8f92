/* SPDX-License-Identifier: BSD-3-Clause */

/* Taking a request's memory from the pool or from a reserve, and giving it back. */
#include "rpc/server/buffers.h"

#include <stdlib.h>

static_assert(sizeof(struct bulk_page) <= PAGE_BYTES, "it fits a small buffer's last page");
static_assert(GYRE_PAYLOAD_MAX / GYRE_BUFFER_MAX * sizeof(struct iovec) <= GYRE_BUFFER_MAX,
	      "the longest table fits a large buffer");

struct bulk_page *buffers_bulk_page(const struct buffers *buffers, const struct gyre *gyre)
{
	return (void *)(buffers->small->data + gyre->opts.eager_bytes);
}

static void put_large(struct buffers *buffers, struct gyre_reactor *reactor, uint32_t count)
{
	pool_put_large(&reactor->gyre->pool, &reactor->cache, buffers->iov, count);
	if (buffers->table)
		reactor_put(reactor, buffers->table);
	reactor_put(reactor, buffers->small);
}

static bool take_large(struct buffers *buffers, struct gyre_reactor *reactor)
{
	struct pool *pool = &reactor->gyre->pool;
	uint32_t count = buffers->need.count;
	bool long_table = count > RTE_DIM(((struct bulk_page *)0)->iov);

	/* Looking first keeps a failed try from announcing buffers, and so causing the next one. */
	if (pool_available(pool, &reactor->cache, BUFFER_LARGE) < count + long_table)
		return false;
	buffers->small = reactor_get_small(reactor);
	if (!buffers->small)
		return false;
	buffers->table = long_table ? pool_get(pool, &reactor->cache, BUFFER_LARGE) : NULL;
	buffers->iov = buffers->table ? (struct iovec *)buffers->table->data
				      : buffers_bulk_page(buffers, reactor->gyre)->iov;
	if ((buffers->table || !long_table) &&
	    pool_get_large(pool, &reactor->cache, buffers->iov, count))
		return true;
	put_large(buffers, reactor, 0);
	return false;
}

static bool take_reserve(struct buffers *buffers, struct pool *pool, struct reserve *reserve)
{
	if (!reserve || atomic_exchange(&reserve->claimed, true))
		return false;
	buffers->reserve = reserve;
	buffers->small = reserve->small;
	buffers->iov = reserve->large;
	buffer_change_user(reserve->small);
	for (uint32_t i = 0; i < reserve->large_count; i++) {
		reserve->large[i].iov_len = GYRE_BUFFER_MAX;
		buffer_change_user(pool_find(pool, reserve->large[i].iov_base));
	}
	return true;
}

static bool take_from_pool(struct buffers *buffers, struct gyre_reactor *reactor)
{
	if (buffers->need.tier == TIER_LARGE)
		return take_large(buffers, reactor);
	buffers->small = reactor_get_small(reactor);
	return buffers->small != NULL;
}

unsigned buffers_lacking(struct gyre_reactor *reactor, enum tier tier)
{
	bool small = tier == TIER_SMALL ||
		     pool_available(&reactor->gyre->pool, &reactor->cache, BUFFER_SMALL) == 0;

	return (unsigned)small << BUFFER_SMALL | (unsigned)(tier == TIER_LARGE) << BUFFER_LARGE;
}

bool buffers_take(struct buffers *buffers, struct gyre_reactor *reactor, struct need need,
		  bool may_use_pool, struct reserve *reserve)
{
	bool large = need.tier == TIER_LARGE;

	buffers->need = need;
	buffers->count = need.count;
	buffers->cleared = 0;
	buffers->inline_user = 0;
	buffers->reserve = NULL;
	if (!(may_use_pool && take_from_pool(buffers, reactor)) &&
	    !take_reserve(buffers, &reactor->gyre->pool, reserve)) {
		buffers->need.count = 0;
		return false;
	}
	buffers->scarce = large || buffers->reserve;
	if (large) {
		buffers->iov[need.count - 1].iov_len = (need.bytes - 1) % GYRE_BUFFER_MAX + 1;
	} else {
		buffers->iov = &buffers->only;
		buffers->only = (struct iovec){ buffers->small->data, need.bytes };
	}
	return true;
}

void buffers_release(struct buffers *buffers, struct gyre_reactor *reactor)
{
	if (unlikely(buffers->reserve)) {
		buffers->reserve->small = buffers->small; /* a link may have exchanged it */
		buffers->reserve->claimed = false;
		for (enum buffer_class kind = 0; kind < BUFFER_CLASSES; kind++)
			pool_announce(&reactor->gyre->pool, &reactor->cache, kind);
	} else if (buffers->need.tier == TIER_SMALL) {
		reactor_put(reactor, buffers->small);
	} else {
		put_large(buffers, reactor, buffers->count);
	}
	buffers->need.count = 0;
	buffers->reserve = NULL;
	buffers->scarce = false;
}

/* What a link receives into a buffer is covered by no mark. */
void buffers_exchange(struct buffers *buffers, struct link *link)
{
	buffers->small->mark.length = 0;
	buffers->small = link->transport->exchange(link, buffers->small);
	buffers->small->mark.length = 0;
	buffers->only.iov_base = buffers->small->data;
	buffers->cleared = 0;
}

void buffers_clear(struct buffers *buffers, struct pool *pool, uint64_t owner, uint32_t own)
{
	buffers->cleared = buffers->need.bytes;
	if (own >= buffers->need.bytes)
		return;
	if (buffers->need.tier == TIER_INLINE) {
		memset((uint8_t *)buffers->only.iov_base + own, 0, buffers->need.bytes - own);
	} else if (buffers->need.tier == TIER_SMALL) {
		buffer_clear_for(buffers->small, owner, own, buffers->need.bytes);
	} else {
		for (uint32_t i = 0; i < buffers->count; i++, own -= MIN(own, GYRE_BUFFER_MAX)) {
			uint32_t length = (uint32_t)buffers->iov[i].iov_len;

			buffer_clear_for(pool_find(pool, buffers->iov[i].iov_base), owner,
					 MIN(own, length), length);
		}
	}
}

uint64_t buffers_pool_bytes(struct need need, const struct pool *pool)
{
	if (need.count == 0)
		return 0;
	return pool->classes[BUFFER_SMALL].bytes +
	       (need.tier == TIER_LARGE ? (uint64_t)need.count * GYRE_BUFFER_MAX : 0);
}

int buffers_fill_reserve(struct reserve *reserve, struct pool *pool, size_t bytes)
{
	uint32_t count = bytes > EAGER_MIN ? (uint32_t)howmany(bytes, GYRE_BUFFER_MAX) : 0;

	reserve->small = pool_get(pool, NULL, BUFFER_SMALL);
	reserve->large = calloc(count + 1, sizeof(*reserve->large));
	if (!reserve->small || !reserve->large ||
	    !pool_get_large_evenly(pool, reserve->large, count))
		return -ENOMEM;
	reserve->large_count = count;
	return 0;
}

void buffers_empty_reserve(struct reserve *reserve, struct pool *pool)
{
	if (reserve->small)
		pool_put(pool, NULL, reserve->small);
	pool_put_large(pool, NULL, reserve->large, reserve->large_count);
	free(reserve->large);
}
