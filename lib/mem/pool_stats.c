/* SPDX-License-Identifier: BSD-3-Clause */

/* The pool's statistics. */
#include "mem/pool.h"

#include <unistd.h>

static struct gyre_pool_class_stats count_class(struct pool *pool, enum buffer_class kind)
{
	const struct pool_class *set = &pool->classes[kind];
	struct gyre_pool_class_stats stats = {
		.buffer_bytes = set->bytes,
		.total = set->count,
		.free = pool_available(pool, NULL, kind),
	};

	for (unsigned part = 0; part < pool->slab.layout.count; part++) {
		const struct shelf *shelf = &set->shelves[part];

		for (uint32_t i = 0; i < shelf->count; i++)
			stats.application +=
				atomic_load_explicit(&shelf->buffers[i].lent, memory_order_relaxed);
	}
	return stats;
}

static void count_parts(const struct pool *pool, struct gyre_pool_stats *stats)
{
	stats->node_count = pool->slab.layout.count;
	for (unsigned i = 0; i < stats->node_count; i++) {
		struct gyre_pool_node_stats *node = &stats->nodes[i];

		node->node = pool->slab.layout.parts[i].node;
		node->bytes = pool->slab.layout.parts[i].length;
		for (unsigned kind = 0; kind < BUFFER_CLASSES; kind++)
			node->borrowed += pool->classes[kind].shelves[i].borrowed;
	}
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
	struct pool_count count = {
		.pool = pool,
		.stats.hugepages = pool->slab.page_bytes > (size_t)getpagesize(),
		.stats.page_bytes = pool->slab.page_bytes,
	};

	count_parts(pool, &count.stats);
	control_call(pool->control, count_buffers, &count);
	return count.stats;
}
