/* SPDX-License-Identifier: BSD-3-Clause */

/* The memory that is registered with devices: the pool, and what the application has registered. */
#include "mem/regions.h"

#include <stdlib.h>

#include <rte_rcu_qsbr.h>

#include "env/error.h"

struct region_table {
	size_t count;
	struct region *by_address[];
};

static struct region_table *table_new(size_t count)
{
	struct region_table *table = calloc(1, sizeof(*table) + count * sizeof(struct region *));

	if (table)
		table->count = count;
	return table;
}

int regions_init(struct regions *regions, const struct slab *slab)
{
	*regions = (struct regions){
		.pool = { .base = slab->base, .length = slab->length },
		.table = table_new(0),
		.readers = aligned_alloc(RTE_CACHE_LINE_SIZE,
					 rte_rcu_qsbr_get_memsize(REGION_READERS)),
	};
	if (!regions->table || !regions->readers)
		return fail(-ENOMEM, "cannot allocate the table of registered memory");
	return rte_rcu_qsbr_init(regions->readers, REGION_READERS) ? -EINVAL : 0;
}

void regions_fini(struct regions *regions)
{
	struct region_table *table = regions->table;

	for (size_t i = 0; table && i < table->count; i++)
		free(table->by_address[i]);
	free(table);
	free(regions->readers);
}

/* The index of the first region that ends after `address`. */
static size_t search(const struct region_table *table, const void *address)
{
	size_t low = 0;
	size_t high = table->count;

	while (low < high) {
		size_t middle = (low + high) / 2;
		const struct region *region = table->by_address[middle];

		if ((uintptr_t)region->base + region->length <= (uintptr_t)address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool overlaps(const struct region *region, const void *address, size_t length)
{
	return (uintptr_t)address < (uintptr_t)region->base + region->length &&
	       (uintptr_t)region->base < (uintptr_t)address + length;
}

/* Publishes a table, and returns the old one once no reactor is inside a lookup that saw it. */
static struct region_table *swap_table(struct regions *regions, struct region_table *table)
{
	struct region_table *old = atomic_exchange(&regions->table, table);

	rte_rcu_qsbr_check(regions->readers, rte_rcu_qsbr_start(regions->readers), true);
	tsan_acquire(regions->readers);
	return old;
}

static int attach(struct region *region, struct region_device *device)
{
	return device->attach(device, region->base, region->length, &region->key[device->index]);
}

static int detach(struct region *region, struct region_device *device)
{
	void **key = &region->key[device->index];
	int error = *key ? device->detach(device, *key) : 0;

	if (!error)
		*key = NULL;
	return error;
}

static int detach_everywhere(struct regions *regions, struct region *region)
{
	int error = 0;

	for (unsigned i = 0; i < REGION_DEVICES && !error; i++)
		error = regions->devices[i] ? detach(region, regions->devices[i]) : 0;
	return error;
}

/* Attaches a region to each device that lacks it. Returns the last error, if any device refuses. */
static int attach_everywhere(struct regions *regions, struct region *region)
{
	int error = 0;

	for (unsigned i = 0; i < REGION_DEVICES; i++) {
		if (regions->devices[i] && !region->key[i])
			error = attach(region, regions->devices[i]) ?: error;
	}
	return error;
}

int regions_add(struct regions *regions, void *address, size_t length)
{
	struct region_table *old = regions->table;
	size_t at = search(old, address);

	if (!address || length == 0 || length > UINTPTR_MAX - (uintptr_t)address)
		return fail(-EINVAL, "%zu bytes at %p are no memory to register", length, address);
	if (overlaps(&regions->pool, address, length) ||
	    (at < old->count && overlaps(old->by_address[at], address, length)))
		return fail(-EEXIST, "%zu bytes at %p overlap memory that is registered already",
			    length, address);

	struct region_table *table = table_new(old->count + 1);
	struct region *region = table ? malloc(sizeof(*region)) : NULL;

	if (!region) {
		free(table);
		return fail(-ENOMEM, "cannot grow the table of registered memory");
	}
	*region = (struct region){ .base = address, .length = length };

	int error = attach_everywhere(regions, region);

	if (error) {
		detach_everywhere(regions, region);
		free(region);
		free(table);
		return error;
	}
	for (size_t i = 0; i < old->count; i++)
		table->by_address[i + (i >= at)] = old->by_address[i];
	table->by_address[at] = region;
	free(swap_table(regions, table));
	return 0;
}

int regions_remove(struct regions *regions, void *address)
{
	struct region_table *old = regions->table;
	size_t at = search(old, address);

	if (at == old->count || old->by_address[at]->base != address)
		return fail(-ENOENT, "no registered memory starts at %p", address);

	struct region *region = old->by_address[at];
	struct region_table *table = table_new(old->count - 1);

	if (!table)
		return fail(-ENOMEM, "cannot copy the table of registered memory");
	for (size_t i = 0; i < table->count; i++)
		table->by_address[i] = old->by_address[i + (i >= at)];
	swap_table(regions, table);

	if (detach_everywhere(regions, region) != 0) {
		/* The links of a device that refuses to take it back will copy this memory. */
		attach_everywhere(regions, region);
		free(swap_table(regions, old));
		return fail(-EBUSY, "the memory at %p is lent to a call; wait for it", address);
	}
	free(region);
	free(old);
	return 0;
}

int regions_add_device(struct regions *regions, struct region_device *device)
{
	struct region_table *table = regions->table;

	for (device->index = 0; regions->devices[device->index];) {
		if (++device->index == REGION_DEVICES)
			return fail(-ENOSPC, "a runtime can use %u RDMA devices", REGION_DEVICES);
	}
	regions->devices[device->index] = device;

	int error = attach(&regions->pool, device);

	for (size_t i = 0; i < table->count && !error; i++)
		error = attach(table->by_address[i], device);
	if (error)
		regions_remove_device(regions, device);
	return error;
}

static void forget(struct region *region, struct region_device *device)
{
	detach(region, device);
	region->key[device->index] = NULL; /* detach() can fail on a device that was removed */
}

void regions_remove_device(struct regions *regions, struct region_device *device)
{
	struct region_table *table = regions->table;

	forget(&regions->pool, device);
	for (size_t i = 0; i < table->count; i++)
		forget(table->by_address[i], device);
	regions->devices[device->index] = NULL;
}

void regions_add_reader(struct regions *regions, unsigned reader)
{
	rte_rcu_qsbr_thread_register(regions->readers, reader);
}

void regions_remove_reader(struct regions *regions, unsigned reader)
{
	rte_rcu_qsbr_thread_unregister(regions->readers, reader);
}

static void *key_within(const struct region *region, unsigned device, struct iovec *piece)
{
	uintptr_t offset = (uintptr_t)piece->iov_base - (uintptr_t)region->base;

	if (offset >= region->length)
		return NULL;
	piece->iov_len = MIN(piece->iov_len, region->length - offset);
	return region->key[device];
}

void *regions_find(struct regions *regions, unsigned reader, const struct region_device *device,
		   struct iovec *piece)
{
	void *key = key_within(&regions->pool, device->index, piece);

	if (key)
		return key;

	/* Online for this lookup alone, so that a writer never waits for a reactor's next turn. */
	rte_rcu_qsbr_thread_online(regions->readers, reader);

	const struct region_table *table = atomic_load(&regions->table);
	size_t at = search(table, piece->iov_base);

	if (at < table->count)
		key = key_within(table->by_address[at], device->index, piece);
	tsan_release(regions->readers);
	rte_rcu_qsbr_thread_offline(regions->readers, reader);
	return key;
}
