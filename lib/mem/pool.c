/* SPDX-License-Identifier: BSD-3-Clause */

/* The pool: one slab, cut into small and large buffers. */
#include "mem/pool.h"

#include <stdio.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_mempool.h>

#include <gyre/memory.h>

#include "env/error.h"

#define CACHE_MAX 32U

/* The objects are only read, so they may share cache lines. */
#define MEMPOOL_FLAGS                                                                              \
	(RTE_MEMPOOL_F_NO_IOVA_CONTIG | RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_CACHE_ALIGN)
/* The most that the stack or the ring driver takes for each object. */
#define DRIVER_BYTES 16U

/* A mempool object only points to its descriptor, which can then be found by address too. */
static void link_object(struct rte_mempool *mempool, void *arg, void *object, unsigned index)
{
	struct pool_class *set = arg;

	*(struct buffer **)object = &set->buffers[index];
	set->buffers[index].object = object;
}

static int fill_mempool(struct pool_class *set)
{
	static atomic_uint serial;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "gyre-%u", atomic_fetch_add(&serial, 1));

	size_t each = rte_mempool_calc_obj_size(sizeof(struct buffer *), MEMPOOL_FLAGS, NULL) +
		      DRIVER_BYTES;
	int error = heap_init(&set->heap, name, set->count * each);

	if (error)
		return error;
	set->mempool = rte_mempool_create_empty(name, set->count, sizeof(struct buffer *), 0, 0,
						set->heap.socket, MEMPOOL_FLAGS);
	/* Some releases of DPDK pick the ring driver here already, and say EINVAL without it. */
	if (!set->mempool && rte_errno != EINVAL)
		return fail(-ENOMEM, "DPDK cannot create a mempool: %s", rte_strerror(rte_errno));

	/* In the lock-free stack a preempted thread delays nobody. Not every host links it. */
	if (!set->mempool || (rte_mempool_set_ops_byname(set->mempool, "lf_stack", NULL) != 0 &&
			      rte_mempool_set_ops_byname(set->mempool, "ring_mp_mc", NULL) != 0))
		return fail(-ENOTSUP, "DPDK has no mempool driver; install librte_mempool_ring, or "
				      "link it with --whole-archive");
	if (rte_mempool_populate_default(set->mempool) != (int)set->count)
		return fail(-ENOMEM,
			    "DPDK's heap lacks %zu KiB to keep track of %u buffers; give the EAL "
			    "more memory, or lower pool_bytes",
			    set->count * each / 1024 + 1, set->count);
	rte_mempool_obj_iter(set->mempool, link_object, set);
	return 0;
}

static int class_init(struct pool *pool, enum buffer_class kind, size_t offset, uint32_t bytes,
		      size_t count)
{
	struct pool_class *set = &pool->classes[kind];

	set->base = pool->slab.base + offset;
	set->bytes = bytes;
	set->count = (uint32_t)count;
	set->buffers = calloc(count, sizeof(*set->buffers));
	if (!set->buffers)
		return fail_errno("cannot allocate the pool's descriptors");
	for (size_t i = 0; i < count; i++) {
		set->buffers[i].data = set->base + i * bytes;
		set->buffers[i].kind = kind;
	}
	return fill_mempool(set);
}

static void recall_all(struct job *job)
{
	struct pool *pool = container_of(job, struct pool, recall_all);
	struct pool_cache *cache;

	LIST_FOREACH(cache, &pool->on_control.caches, entry)
		inbox_post(cache->inbox, &cache->recall);
}

int pool_init(struct pool *pool, struct control *control, const struct gyre_opts *opts)
{
	uint32_t small_bytes = opts->eager_bytes + PAGE_BYTES;
	size_t large_count = opts->pool_bytes * (100 - opts->small_percent) / 100 / GYRE_BUFFER_MAX;
	size_t split = large_count * GYRE_BUFFER_MAX;

	*pool = (struct pool){ .control = control, .recall_all.run = recall_all };

	/* The least pool at the least small_percent still has a small buffer. */
	if (large_count == 0)
		return fail(-EINVAL,
			    "the pool has no space for large buffers; raise pool_bytes to %u MiB, "
			    "or lower small_percent",
			    howmany(GYRE_BUFFER_MAX * 100, (100 - opts->small_percent) << 20));

	int error = 0;

	if (opts->pool_memory)
		pool->slab = (struct slab){ opts->pool_memory, opts->pool_bytes, .lent = true };
	else
		error = slab_map(&pool->slab, opts->pool_bytes, opts->hugepages);
	if (!error)
		error = class_init(pool, BUFFER_LARGE, 0, GYRE_BUFFER_MAX, large_count);
	if (!error)
		error = class_init(pool, BUFFER_SMALL, split, small_bytes,
				   (opts->pool_bytes - split) / small_bytes);
	return error;
}

void pool_fini(struct pool *pool)
{
	for (unsigned kind = 0; kind < BUFFER_CLASSES; kind++) {
		rte_mempool_free(pool->classes[kind].mempool);
		heap_fini(&pool->classes[kind].heap);
		free(pool->classes[kind].buffers);
	}
	slab_unmap(&pool->slab);
}

static void note_cached(struct pool_cache *cache)
{
	atomic_store_explicit(&cache->cached, cache->small->len, memory_order_relaxed);
}

static void put_unannounced(struct pool *pool, struct buffer *buffer,
			    struct rte_mempool_cache *through)
{
	struct pool_class *set = &pool->classes[buffer->kind];

	tsan_release(set);
	rte_mempool_generic_put(set->mempool, &buffer->object, 1, through);
}

static void empty_cache(struct pool_cache *cache)
{
	struct buffer *latest =
		atomic_exchange_explicit(&cache->latest, NULL, memory_order_relaxed);

	if (latest)
		put_unannounced(cache->pool, latest, NULL);
	else if (cache->small->len == 0)
		return;
	rte_mempool_cache_flush(cache->small, cache->pool->classes[BUFFER_SMALL].mempool);
	note_cached(cache);
	pool_announce(cache->pool, cache, BUFFER_SMALL);
}

static void on_recall(struct job *job)
{
	struct pool_cache *cache = container_of(job, struct pool_cache, recall);

	if (!cache->joined)
		return;
	empty_cache(cache);
	if (cache->awaited)
		cache->retry(cache);
}

int pool_cache_init(struct pool_cache *cache, struct pool *pool, struct inbox *inbox,
		    void (*retry)(struct pool_cache *cache))
{
	uint32_t size = MIN(CACHE_MAX, pool->classes[BUFFER_SMALL].count / 32 + 1);

	*cache = (struct pool_cache){
		.pool = pool,
		.small = rte_mempool_cache_create(size, SOCKET_ID_ANY),
		.inbox = inbox,
		.recall.run = on_recall,
		.retry = retry,
	};
	cache->keeps_latest = cache->small && cache->small->size > 0;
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
	empty_cache(cache);
	cache->joined = false;
}

/* The mempool cache to use. It is NULL while any reactor waits for small buffers. */
static struct rte_mempool_cache *usable_cache(struct pool_class *set, struct pool_cache *cache,
					      enum buffer_class kind)
{
	if (!cache || kind != BUFFER_SMALL)
		return NULL;
	if (likely(atomic_load_explicit(&set->waiting_caches, memory_order_relaxed) == 0))
		return cache->small;
	empty_cache(cache);
	return NULL;
}

struct buffer *pool_get(struct pool *pool, struct pool_cache *cache, enum buffer_class kind)
{
	struct pool_class *set = &pool->classes[kind];
	struct rte_mempool_cache *through = usable_cache(set, cache, kind);
	void *object;

	if (unlikely(rte_mempool_generic_get(set->mempool, &object, 1, through) != 0))
		return NULL;
	if (through)
		note_cached(cache);
	tsan_acquire(set);

	struct buffer *buffer = *(struct buffer **)object;

	buffer_change_user(buffer);
	return buffer;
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
	struct rte_mempool_cache *through = usable_cache(&pool->classes[kind], cache, kind);

	put_unannounced(pool, buffer, through);
	if (through)
		note_cached(cache);
	else
		pool_announce(pool, cache, kind);
}

bool pool_get_large(struct pool *pool, struct pool_cache *cache, struct iovec *iov, uint32_t count)
{
	/* Count first: giving back a partial take would wake this reactor for another failure. */
	if (pool_available(pool, cache, BUFFER_LARGE) < count)
		return false;
	for (uint32_t i = 0; i < count; i++) {
		struct buffer *buffer = pool_get(pool, cache, BUFFER_LARGE);

		if (!buffer) {
			pool_put_large(pool, cache, iov, i);
			return false;
		}
		iov[i] = (struct iovec){ buffer->data, GYRE_BUFFER_MAX };
	}
	return true;
}

void pool_put_large(struct pool *pool, struct pool_cache *cache, const struct iovec *iov,
		    uint32_t count)
{
	/* The mempool is a stack, so the next taker gets them in order, and often contiguous. */
	for (uint32_t i = count; i > 0; i--)
		put_unannounced(pool, pool_find(pool, iov[i - 1].iov_base), NULL);
	if (count > 0)
		pool_announce(pool, cache, BUFFER_LARGE);
}

uint32_t pool_available(struct pool *pool, struct pool_cache *cache, enum buffer_class kind)
{
	uint32_t cached =
		cache && kind == BUFFER_SMALL ? cache->small->len + !!pool_cache_latest(cache) : 0;

	return rte_mempool_avail_count(pool->classes[kind].mempool) + cached;
}

struct buffer *pool_find(struct pool *pool, const void *data)
{
	for (unsigned kind = 0; kind < BUFFER_CLASSES; kind++) {
		struct pool_class *set = &pool->classes[kind];
		uintptr_t offset = (uintptr_t)data - (uintptr_t)set->base;

		if (offset < (uintptr_t)set->count * set->bytes)
			return offset % set->bytes == 0 ? &set->buffers[offset / set->bytes] : NULL;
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

static struct gyre_pool_class_stats count_class(struct pool *pool, enum buffer_class kind)
{
	const struct pool_class *set = &pool->classes[kind];
	struct gyre_pool_class_stats stats = {
		.buffer_bytes = set->bytes,
		.total = set->count,
		.free = pool_available(pool, NULL, kind),
	};

	for (uint32_t i = 0; i < set->count; i++)
		stats.application +=
			atomic_load_explicit(&set->buffers[i].lent, memory_order_relaxed);
	return stats;
}

struct pool_count {
	struct pool *pool;
	struct gyre_pool_stats stats;
};

static int count_buffers(void *arg)
{
	struct pool_count *count = arg;
	struct pool_cache *cache;

	count->stats.small = count_class(count->pool, BUFFER_SMALL);
	count->stats.large = count_class(count->pool, BUFFER_LARGE);
	count->stats.small.free += count->pool->on_control.set_aside;
	LIST_FOREACH(cache, &count->pool->on_control.caches, entry)
		count->stats.small.free += cache->cached + !!pool_cache_latest(cache);
	return 0;
}

struct gyre_pool_stats pool_stats(struct pool *pool)
{
	struct pool_count count = { .pool = pool, .stats.hugepages = pool->slab.hugepages };

	control_call(pool->control, count_buffers, &count);
	return count.stats;
}
