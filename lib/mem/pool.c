/* SPDX-License-Identifier: BSD-3-Clause */

/* The pool: one slab, cut into small and large buffers. */
#include "mem/pool.h"

#include <rte_mempool.h>

#include <gyre/memory.h>

#include "env/error.h"

#define CACHE_MAX 32U

static unsigned part_count(const struct pool *pool)
{
	return pool->slab.layout.count;
}

/* How many large buffers the pool has in its first `length` bytes. */
static size_t large_within(const struct gyre_opts *opts, size_t length)
{
	return length * (100 - opts->small_percent) / 100 / GYRE_BUFFER_MAX;
}

static void add_shelf(struct pool_class *set, unsigned part, uint8_t *base, size_t count)
{
	set->shelves[part] =
		(struct shelf){ .base = base, .bytes = set->bytes, .count = (uint32_t)count };
	set->count += (uint32_t)count;
}

/* A part has its large buffers first, and small ones in the rest. */
static void cut_part(struct pool *pool, unsigned index, const struct gyre_opts *opts)
{
	struct pool_class *small = &pool->classes[BUFFER_SMALL];
	const struct part *part = &pool->slab.layout.parts[index];
	uint8_t *base = pool->slab.base + part->offset;
	size_t large_count =
		large_within(opts, part->offset + part->length) - large_within(opts, part->offset);
	size_t split = large_count * GYRE_BUFFER_MAX;

	add_shelf(&pool->classes[BUFFER_LARGE], index, base, large_count);
	add_shelf(small, index, base + split, (part->length - split) / small->bytes);
}

/* Sorts the parts by their distance from one of them, which comes first. */
static void rank_parts(struct pool *pool, unsigned from)
{
	const struct part *parts = pool->slab.layout.parts;
	uint8_t *order = pool->by_distance[from];

	for (unsigned i = 0; i < part_count(pool); i++) {
		unsigned next = (from + i) % part_count(pool), at = i;
		int distance = node_distance(parts[from].node, parts[next].node);

		for (; at > 0 &&
		       node_distance(parts[from].node, parts[order[at - 1]].node) > distance;
		     at--)
			order[at] = order[at - 1];
		order[at] = (uint8_t)next;
	}
}

static int class_init(struct pool *pool, enum buffer_class kind)
{
	struct pool_class *set = &pool->classes[kind];
	int error = heap_init(&set->heap, shelf_heap_bytes(set->count));

	for (unsigned i = 0; i < part_count(pool) && !error; i++)
		error = shelf_init(&set->shelves[i], kind, set->heap.socket);
	return error;
}

static void recall_all(struct job *job)
{
	struct pool *pool = container_of(job, struct pool, recall_all);
	struct pool_cache *cache;

	LIST_FOREACH(cache, &pool->on_control.caches, entry)
		inbox_post(cache->inbox, &cache->recall);
}

int pool_init(struct pool *pool, struct control *control, const struct gyre_opts *opts,
	      const struct core_list *cores)
{
	*pool = (struct pool){
		.classes[BUFFER_SMALL].bytes = opts->eager_bytes + PAGE_BYTES,
		.classes[BUFFER_LARGE].bytes = GYRE_BUFFER_MAX,
		.control = control,
		.recall_all.run = recall_all,
	};

	/* The least pool at the least small_percent still has a small buffer. */
	if (large_within(opts, opts->pool_bytes) == 0)
		return fail(-EINVAL,
			    "the pool has no space for large buffers; raise pool_bytes to %u MiB, "
			    "or lower small_percent",
			    howmany(GYRE_BUFFER_MAX * 100, (100 - opts->small_percent) << 20));

	int error = 0;

	if (opts->pool_memory)
		slab_borrow(&pool->slab, opts->pool_memory, opts->pool_bytes);
	else
		error = slab_map(&pool->slab, layout_for_cores(opts->pool_bytes, cores),
				 opts->hugepages);
	if (error)
		return error;
	for (unsigned i = 0; i < part_count(pool); i++) {
		cut_part(pool, i, opts);
		rank_parts(pool, i);
	}
	return class_init(pool, BUFFER_LARGE) ?: class_init(pool, BUFFER_SMALL);
}

void pool_fini(struct pool *pool)
{
	for (unsigned kind = 0; kind < BUFFER_CLASSES; kind++) {
		for (unsigned i = 0; i < part_count(pool); i++)
			shelf_fini(&pool->classes[kind].shelves[i]);
		heap_fini(&pool->classes[kind].heap);
	}
	slab_unmap(&pool->slab);
}

static void note_cached(struct pool_cache *cache)
{
	atomic_store_explicit(&cache->cached, cache->small->len, memory_order_relaxed);
}

static inline struct buffer *take_from(struct shelf *shelf, struct rte_mempool_cache *through)
{
	void *object;

	if (unlikely(rte_mempool_generic_get(shelf->mempool, &object, 1, through) != 0))
		return NULL;
	tsan_acquire(shelf);

	struct buffer *buffer = *(struct buffer **)object;

	buffer_change_user(buffer);
	return buffer;
}

static inline void put_unannounced(struct buffer *buffer, struct rte_mempool_cache *through)
{
	tsan_release(buffer->shelf);
	rte_mempool_generic_put(buffer->shelf->mempool, &buffer->object, 1, through);
}

/* Empties a cache, which then keeps nothing until open_cache(). */
static void close_cache(struct pool_cache *cache)
{
	struct shelf *shelf = &cache->pool->classes[BUFFER_SMALL].shelves[cache->part];
	struct buffer *latest =
		atomic_exchange_explicit(&cache->latest, NULL, memory_order_relaxed);

	cache->keeps = NULL;
	if (latest)
		put_unannounced(latest, NULL);
	else if (cache->small->len == 0)
		return;
	rte_mempool_cache_flush(cache->small, shelf->mempool);
	note_cached(cache);
	pool_announce(cache->pool, cache, BUFFER_SMALL);
}

/* Lets a cache keep buffers, unless a reactor waits. One that begins to wait later recalls it. */
static void open_cache(struct pool_cache *cache)
{
	if (cache->joined && cache->small->size > 0 && !pool_is_awaited(cache->pool, BUFFER_SMALL))
		cache->keeps = &cache->pool->classes[BUFFER_SMALL].shelves[cache->part];
}

static void on_recall(struct job *job)
{
	struct pool_cache *cache = container_of(job, struct pool_cache, recall);

	if (!cache->joined)
		return;
	close_cache(cache);
	if (cache->awaited)
		cache->retry(cache);
}

int pool_cache_init(struct pool_cache *cache, struct pool *pool, struct inbox *inbox,
		    void (*retry)(struct pool_cache *cache))
{
	int node = node_of_caller();
	uint32_t size =
		MIN(CACHE_MAX, pool->classes[BUFFER_SMALL].count / part_count(pool) / 32 + 1);

	*cache = (struct pool_cache){
		.pool = pool,
		.small = rte_mempool_cache_create(size, SOCKET_ID_ANY),
		.inbox = inbox,
		.recall.run = on_recall,
		.retry = retry,
		.node = node,
		.part = layout_nearest(&pool->slab.layout, node),
		.may_move = nodes_are_several(),
	};
	return cache->small ? 0 : fail(-ENOMEM, "DPDK's heap has no space for a reactor's cache");
}

void pool_cache_fini(struct pool_cache *cache)
{
	rte_mempool_cache_free(cache->small);
}

void pool_cache_join(struct pool_cache *cache)
{
	LIST_INSERT_HEAD(&cache->pool->on_control.caches, cache, entry);
	cache->joined = true;
}

void pool_cache_leave(struct pool_cache *cache)
{
	LIST_REMOVE(cache, entry);
	pool_set_awaited(cache, 0);
	close_cache(cache);
	cache->joined = false;
}

void pool_cache_move(struct pool_cache *cache, int node)
{
	unsigned part = layout_nearest(&cache->pool->slab.layout, node);

	atomic_store_explicit(&cache->node, node, memory_order_relaxed);
	if (part != cache->part)
		close_cache(cache);
	cache->part = part;
}

/* The part that is nearest to the caller. */
static unsigned home_of(const struct pool *pool, const struct pool_cache *cache)
{
	if (cache)
		return cache->part;
	return part_count(pool) > 1 ? layout_nearest(&pool->slab.layout, node_of_caller()) : 0;
}

/* Takes a buffer from one part, or else from the nearest that has one. It bypasses the caches. */
static struct buffer *take_near(struct pool *pool, unsigned home, enum buffer_class kind)
{
	struct shelf *shelves = pool->classes[kind].shelves;
	struct buffer *buffer = take_from(&shelves[home], NULL);

	for (unsigned i = 1; unlikely(!buffer) && i < part_count(pool); i++) {
		buffer = take_from(&shelves[pool->by_distance[home][i]], NULL);
		if (buffer)
			atomic_fetch_add_explicit(&buffer->shelf->borrowed, 1,
						  memory_order_relaxed);
	}
	return buffer;
}

struct buffer *pool_get_on(struct pool *pool, int node, enum buffer_class kind)
{
	return take_near(pool, layout_nearest(&pool->slab.layout, node), kind);
}

struct buffer *pool_get(struct pool *pool, struct pool_cache *cache, enum buffer_class kind)
{
	if (cache && kind == BUFFER_SMALL) {
		if (unlikely(!cache->keeps))
			open_cache(cache);

		struct buffer *buffer =
			likely(cache->keeps) ? take_from(cache->keeps, cache->small) : NULL;

		if (likely(buffer)) {
			note_cached(cache);
			return buffer;
		}
	}
	return take_near(pool, home_of(pool, cache), kind);
}

void *pool_lend(struct pool *pool, struct pool_cache *cache, enum buffer_class kind)
{
	struct buffer *buffer =
		cache && kind == BUFFER_SMALL ? pool_get_small(cache) : pool_get(pool, cache, kind);

	if (!buffer)
		return NULL;
	atomic_store_explicit(&buffer->lent, true, memory_order_relaxed);
	return buffer->data;
}

void pool_put(struct pool *pool, struct pool_cache *cache, struct buffer *buffer)
{
	enum buffer_class kind = buffer->kind;

	assume(buffer->shelf); /* and so it is not the `keeps` of a closed cache */
	if (cache && unlikely(!cache->keeps))
		open_cache(cache);
	if (cache && buffer->shelf == cache->keeps) {
		put_unannounced(buffer, cache->small);
		note_cached(cache);
	} else {
		put_unannounced(buffer, NULL);
		pool_announce(pool, cache, kind);
	}
}

/* Takes the first buffers from the part `first`, and moves evenly on through `spread` parts. */
static inline bool take_large(struct pool *pool, struct pool_cache *cache, struct iovec *iov,
			      uint32_t count, unsigned first, unsigned spread)
{
	/* Count first: giving back a partial take would wake this reactor for another failure. */
	if (pool_available(pool, cache, BUFFER_LARGE) < count)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		struct buffer *buffer = take_near(pool, first + i * spread / count, BUFFER_LARGE);

		if (!buffer) {
			pool_put_large(pool, cache, iov, i);
			return false;
		}
		iov[i] = (struct iovec){ buffer->data, GYRE_BUFFER_MAX };
	}
	return true;
}

bool pool_get_large(struct pool *pool, struct pool_cache *cache, struct iovec *iov, uint32_t count)
{
	return take_large(pool, cache, iov, count, home_of(pool, cache), 0);
}

bool pool_get_large_evenly(struct pool *pool, struct iovec *iov, uint32_t count)
{
	return take_large(pool, NULL, iov, count, 0, part_count(pool));
}

void pool_put_large(struct pool *pool, struct pool_cache *cache, const struct iovec *iov,
		    uint32_t count)
{
	/* The mempool is a stack, so the next taker gets them in order, and often contiguous. */
	for (uint32_t i = count; i > 0; i--)
		put_unannounced(pool_find(pool, iov[i - 1].iov_base), NULL);
	if (count > 0)
		pool_announce(pool, cache, BUFFER_LARGE);
}

uint32_t pool_available(struct pool *pool, struct pool_cache *cache, enum buffer_class kind)
{
	uint32_t count =
		cache && kind == BUFFER_SMALL ? cache->small->len + !!pool_cache_latest(cache) : 0;

	for (unsigned i = 0; i < part_count(pool); i++)
		count += rte_mempool_avail_count(pool->classes[kind].shelves[i].mempool);
	return count;
}

struct buffer *pool_find(struct pool *pool, const void *data)
{
	for (unsigned i = 0; i < part_count(pool); i++) {
		for (unsigned kind = 0; kind < BUFFER_CLASSES; kind++) {
			struct shelf *shelf = &pool->classes[kind].shelves[i];
			uintptr_t offset = (uintptr_t)data - (uintptr_t)shelf->base;

			if (offset >= (uintptr_t)shelf->count * shelf->bytes)
				continue;
			return offset % shelf->bytes ? NULL
						     : &shelf->buffers[offset / shelf->bytes];
		}
	}
	return NULL;
}

void pool_set_awaited(struct pool_cache *cache, unsigned classes)
{
	unsigned begun = classes & ~cache->awaited;
	unsigned ended = cache->awaited & ~classes;

	for (unsigned kind = 0; kind < BUFFER_CLASSES; kind++) {
		if (begun & (1U << kind))
			atomic_fetch_add(&cache->pool->classes[kind].waiting_caches, 1);
		if (ended & (1U << kind))
			atomic_fetch_sub(&cache->pool->classes[kind].waiting_caches, 1);
	}
	cache->awaited = classes;

	/* A buffer that was freed before its owner could see us waiting was not announced. */
	if (begun & (1U << BUFFER_SMALL))
		pool_recall(cache->pool);
	else if (begun)
		inbox_post(cache->inbox, &cache->recall);
}

void pool_announce(struct pool *pool, struct pool_cache *cache, enum buffer_class kind)
{
	rte_smp_mb(); /* either we see a reactor waiting, or its next try sees the buffer */

	unsigned others =
		atomic_load_explicit(&pool->classes[kind].waiting_caches, memory_order_relaxed);

	if (cache && (cache->awaited & (1U << kind))) {
		inbox_post(cache->inbox, &cache->recall);
		others--;
	}
	if (others > 0)
		pool_recall(pool);
}

/* Through the control thread, which alone knows which reactors exist. */
void pool_recall(struct pool *pool)
{
	control_post(pool->control, &pool->recall_all);
}
