/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The memory that is registered with devices: the pool, and what the application has registered.
 * The control thread changes it. Reactors look addresses up without a lock, in a table that is
 * replaced whole.
 */
#pragma once

#include <stdatomic.h>

#include "mem/slab.h"

#define REGION_DEVICES 32U
#define REGION_READERS 1024U

struct rte_rcu_qsbr;
struct region_table;

/* A device with which every region is registered. A key is its handle for one, such as an MR. */
struct region_device {
	int (*attach)(struct region_device *device, void *address, size_t length, void **key);
	int (*detach)(struct region_device *device, void *key); /* -EBUSY while a peer can use it */
	unsigned index; /* in `regions.devices`, and in each region's `key` */
};

struct region {
	uint8_t *base;
	size_t length;
	void *key[REGION_DEVICES];
};

struct regions {
	struct region pool;
	_Atomic(struct region_table *) table;
	struct rte_rcu_qsbr *readers;
	struct region_device *devices[REGION_DEVICES];
};

int regions_init(struct regions *regions, const struct slab *slab);
void regions_fini(struct regions *regions);

/* On the control thread. A reader is a reactor, by its index. */
int regions_add(struct regions *regions, void *address, size_t length);
int regions_remove(struct regions *regions, void *address);
int regions_add_device(struct regions *regions, struct region_device *device);
void regions_remove_device(struct regions *regions, struct region_device *device);
void regions_add_reader(struct regions *regions, unsigned reader);
void regions_remove_reader(struct regions *regions, unsigned reader);

/*
 * On reactor number `reader`: the device's key for the memory that `piece` starts in, or NULL. It
 * shortens the piece to the end of that region.
 */
void *regions_find(struct regions *regions, unsigned reader, const struct region_device *device,
		   struct iovec *piece);
