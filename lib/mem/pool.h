/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The pool: one slab, cut into small and large buffers. The slab has a part on each NUMA node that
 * has reactors, and each part a shelf of either class. A buffer comes from the nearest shelf that
 * has one, and always goes back to its own. So the pool is empty only when every shelf is.
 *
 * A reactor that finds the pool empty says which class it waits for. That closes the reactors'
 * caches for as long as any reactor waits, and freeing a buffer has the waiting reactors try again.
 */
#pragma once

#include <gyre/stats.h>

#include "env/control.h"
#include "mem/heap.h"
#include "mem/shelf.h"

struct rte_mempool_cache;

/* The buffers of one size. */
struct pool_class {
	uint32_t bytes; /* the size of each buffer */
	uint32_t count;
	atomic_uint waiting_caches;      /* those whose reactor waits for a buffer of this class */
	struct heap heap;                /* where the shelves' mempools are allocated */
	struct shelf shelves[PARTS_MAX]; /* one for each part of the slab */
};

/* One reactor's access to the pool. */
struct pool_cache {
	struct pool *pool;
	struct rte_mempool_cache *small;
	/* In front of `small`, the buffer that was freed last, or NULL. The statistics read it. */
	_Atomic(struct buffer *) latest;
	/* The shelf of all that `small` and `latest` hold. NULL closes the cache. */
	struct shelf *keeps;
	unsigned part;      /* of the slab: the nearest to `node` */
	atomic_int node;    /* where the reactor runs; any thread may read it */
	atomic_uint cached; /* a copy of how many buffers `small` holds, for the statistics */
	unsigned awaited;   /* a bit for each class that the reactor waits for */
	struct inbox *inbox;
	struct job recall; /* closes the cache, and calls `retry` if the reactor waits */
	void (*retry)(struct pool_cache *cache);
	LIST_ENTRY(pool_cache) entry;
	bool may_move; /* to another node, since the machine has several */
	bool joined;   /* it is in the pool's list of caches */
};

/* The part of the pool that belongs to the control thread. */
struct pool_on_control {
	LIST_HEAD(, pool_cache) caches;
	uint32_t set_aside; /* unused small buffers that devices keep for their next links */
};

/* Every member but the last is set by pool_init(), and then any thread may use it. */
struct pool {
	struct pool_class classes[BUFFER_CLASSES];
	struct slab slab;
	uint8_t by_distance[PARTS_MAX][PARTS_MAX]; /* for each part, all parts, the nearest first */
	struct control *control;
	struct job recall_all; /* posts every cache's `recall` */

	struct pool_on_control on_control;
};

/* `cores` are those of the runtime's own reactors. */
int pool_init(struct pool *pool, struct control *control, const struct gyre_opts *opts,
	      const struct core_list *cores);
void pool_fini(struct pool *pool);

/*
 * Never on the control thread. These take the lock of DPDK's heap, and a host holds that lock while
 * it has the control thread register the memory by which the heap has grown.
 */
int pool_cache_init(struct pool_cache *cache, struct pool *pool, struct inbox *inbox,
		    void (*retry)(struct pool_cache *cache));
void pool_cache_fini(struct pool_cache *cache);

/* On the control thread. */
void pool_cache_join(struct pool_cache *cache);
void pool_cache_leave(struct pool_cache *cache);

/* The cache's reactor now runs on `node`. On that reactor, or before its first turn. */
void pool_cache_move(struct pool_cache *cache, int node);

/* On the cache's reactor, now and then: the host or the kernel may have moved it. */
static inline void pool_cache_follow(struct pool_cache *cache)
{
	if (cache->may_move)
		pool_cache_move(cache, node_of_caller());
}

/* Any thread: `cache` is the calling reactor's, or NULL. Getting returns NULL if none is free. */
struct buffer *pool_get(struct pool *pool, struct pool_cache *cache, enum buffer_class kind);
void pool_put(struct pool *pool, struct pool_cache *cache, struct buffer *buffer);

/* Any thread: pool_get() on behalf of a reactor that runs on `node`. */
struct buffer *pool_get_on(struct pool *pool, int node, enum buffer_class kind);

static inline bool pool_is_awaited(const struct pool *pool, enum buffer_class kind)
{
	return atomic_load_explicit(&pool->classes[kind].waiting_caches, memory_order_relaxed) > 0;
}

static inline struct buffer *pool_cache_latest(const struct pool_cache *cache)
{
	return atomic_load_explicit(&cache->latest, memory_order_relaxed);
}

/* pool_get() and pool_put() for a reactor and a small buffer. They are quick for the latest. */
static inline struct buffer *pool_get_small(struct pool_cache *cache)
{
	struct buffer *buffer = pool_cache_latest(cache);

	if (unlikely(!buffer))
		return pool_get(cache->pool, cache, BUFFER_SMALL);
	atomic_store_explicit(&cache->latest, NULL, memory_order_relaxed);
	buffer_change_user(buffer);
	return buffer;
}

static inline void pool_put_small(struct pool_cache *cache, struct buffer *buffer)
{
	if (likely(!pool_cache_latest(cache) && buffer->shelf == cache->keeps))
		atomic_store_explicit(&cache->latest, buffer, memory_order_relaxed);
	else
		pool_put(cache->pool, cache, buffer);
}

/* pool_get() for the application: marks the buffer as lent, and returns its data. */
void *pool_lend(struct pool *pool, struct pool_cache *cache, enum buffer_class kind);

/* Takes all of `count` large buffers, or none. */
bool pool_get_large(struct pool *pool, struct pool_cache *cache, struct iovec *iov, uint32_t count);
void pool_put_large(struct pool *pool, struct pool_cache *cache, const struct iovec *iov,
		    uint32_t count);

/* Like pool_get_large(), for buffers that any reactor may come to use: as many from each node. */
bool pool_get_large_evenly(struct pool *pool, struct iovec *iov, uint32_t count);

/* How many are free for this caller, at this moment. */
uint32_t pool_available(struct pool *pool, struct pool_cache *cache, enum buffer_class kind);

/* The buffer that starts at `data`, or NULL. */
struct buffer *pool_find(struct pool *pool, const void *data);

/* Sets the classes that a reactor waits for, as a bit for each. 0 ends its wait. */
void pool_set_awaited(struct pool_cache *cache, unsigned classes);

/* Whether another reactor than the cache's waits for buffers of that class. */
static inline bool pool_is_awaited_elsewhere(const struct pool_cache *cache, enum buffer_class kind)
{
	return atomic_load_explicit(&cache->pool->classes[kind].waiting_caches,
				    memory_order_relaxed) > (cache->awaited >> kind & 1);
}

/* Has the waiting reactors try again, because memory of class `kind` has come free. */
void pool_announce(struct pool *pool, struct pool_cache *cache, enum buffer_class kind);

/* Has every reactor empty its cache, and try again if it waits for buffers. */
void pool_recall(struct pool *pool);

/* Any thread. It waits for the control thread, which has the list of caches. */
struct gyre_pool_stats pool_stats(struct pool *pool);
