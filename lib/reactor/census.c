/* SPDX-License-Identifier: BSD-3-Clause */

/* Counting the pool's buffers, on the control thread, which has the list of caches. */
#include <gyre/stats.h>

#include "env/sized.h"
#include "reactor/runtime.h"

struct census {
	struct pool *pool;
	struct gyre_pool_stats stats;
};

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

static int take_census(void *arg)
{
	struct census *census = arg;
	struct pool_cache *cache;

	census->stats.hugepages = census->pool->slab.hugepages;
	census->stats.small = count_class(census->pool, BUFFER_SMALL);
	census->stats.large = count_class(census->pool, BUFFER_LARGE);
	census->stats.small.free += census->pool->on_control.set_aside;
	LIST_FOREACH(cache, &census->pool->on_control.caches, entry)
		census->stats.small.free += cache->cached;
	return 0;
}

void gyre_pool_stats(struct gyre *gyre, struct gyre_pool_stats *stats, size_t size)
{
	struct census census = { .pool = &gyre->pool };

	control_call(gyre->control, take_census, &census);
	sized_export(stats, size, &census.stats, sizeof(census.stats));
}
