/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping SPDK's memory registered with Gyre, so that RDMA uses a bdev's buffers in place. */
#include <spdk/env.h>
#include <spdk/util.h>

#include "internal.h"

/* A failure costs a copy, so it must not fail the allocation that SPDK is making. */
static void update(struct gyre *gyre, bool add, uintptr_t start, uintptr_t end)
{
	if (start >= end)
		return;

	int error = add ? gyre_memory_register(gyre, (void *)start, end - start)
			: gyre_memory_unregister(gyre, (void *)start);

	if (error && add)
		SPDK_WARNLOG("gyre: RDMA will copy some of SPDK's memory: %s\n", gyre_last_error());
	else if (error && error != -ENOENT)
		SPDK_ERRLOG("gyre: SPDK frees memory that is in use: %s\n", gyre_last_error());
}

static int notify(void *arg, struct spdk_mem_map *map, enum spdk_mem_map_notify_action action,
		  void *address, size_t length)
{
	const struct memory *memory = arg;
	bool add = action == SPDK_MEM_MAP_NOTIFY_REGISTER;
	uintptr_t start = (uintptr_t)address;
	uintptr_t pool = (uintptr_t)memory->pool.iov_base;

	update(memory->gyre, add, start, spdk_min(start + length, pool));
	update(memory->gyre, add, spdk_max(start, pool + memory->pool.iov_len), start + length);
	return 0;
}

int memory_follow(struct memory *memory)
{
	static const struct spdk_mem_map_ops ops = { .notify_cb = notify };

	memory->map = spdk_mem_map_alloc(0, &ops, memory);
	return memory->map ? 0 : refuse(-ENOMEM, "cannot allocate a map of SPDK's memory");
}

void memory_forget(struct memory *memory)
{
	spdk_mem_map_free(&memory->map);
}
