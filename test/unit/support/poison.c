/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Poisons free buffers from inside DPDK's mempool driver, so that the library under test is the one
 * that ships. The two DPDK functions here are weak, and give way if DPDK is linked statically.
 */
#include "poison.h"

#include <dlfcn.h>
#include <wchar.h>

#include <rte_mempool.h>

#include "mem/shelf.h"
#include "pattern.h"

static atomic_bool disabled, bypassing_caches;
static rte_mempool_enqueue_t real_enqueue[RTE_MEMPOOL_MAX_OPS_IDX];

void poison_bypass_caches(void)
{
	bypassing_caches = true;
}

void poison_enable(bool enable)
{
	disabled = !enable;
}

/*
 * The pool has by now told ThreadSanitizer that the buffer has changed hands, so these writes must
 * pass unseen. No sanitizer stands in front of wmemset().
 */
__attribute__((no_sanitize("thread"))) static void poison(struct buffer *buffer, size_t bytes)
{
	wmemset((wchar_t *)buffer->data, (wchar_t)(POISON_BYTE * 0x01010101U),
		bytes / sizeof(wchar_t));
	buffer->mark.length = 0; /* or the library would take the bytes for its last owner's */
}

static int poison_and_enqueue(struct rte_mempool *mempool, void *const *objects, unsigned count)
{
	const struct shelf *shelf =
		strncmp(mempool->name, "gyre-", 5) ? NULL : mempool->pool_config;

	for (unsigned i = 0; shelf && !disabled && i < count; i++)
		poison(*(struct buffer **)objects[i], shelf->bytes);
	return real_enqueue[mempool->ops_index](mempool, objects, count);
}

/* The pool calls this once for each new mempool, with its struct shelf as the argument. */
__attribute__((weak)) uint32_t rte_mempool_obj_iter(struct rte_mempool *mp,
						    rte_mempool_obj_cb_t *obj_cb, void *obj_cb_arg)
{
	typeof(rte_mempool_obj_iter) *real = dlsym(RTLD_NEXT, __func__);
	struct rte_mempool_ops_table *drivers = dlsym(RTLD_DEFAULT, "rte_mempool_ops_table");
	struct rte_mempool_ops *driver = &drivers->ops[mp->ops_index];

	if (strncmp(mp->name, "gyre-", 5) == 0)
		mp->pool_config = obj_cb_arg; /* which the ring and stack drivers do not use */
	if (driver->enqueue != poison_and_enqueue) {
		real_enqueue[mp->ops_index] = driver->enqueue;
		driver->enqueue = poison_and_enqueue;
	}
	return real(mp, obj_cb, obj_cb_arg);
}

__attribute__((weak)) struct rte_mempool_cache *rte_mempool_cache_create(uint32_t size,
									 int socket_id)
{
	typeof(rte_mempool_cache_create) *real = dlsym(RTLD_NEXT, __func__);
	struct rte_mempool_cache *cache = real(size, socket_id);

	if (cache && bypassing_caches)
		cache->size = cache->flushthresh = 0;
	return cache;
}
