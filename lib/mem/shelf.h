/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A shelf: the buffers of one class in one part of the pool, and so on one NUMA node. What its
 * rte_mempool hands out are descriptors, so that the buffers themselves stay aligned and waste
 * nothing on headers.
 */
#pragma once

#include "mem/buffer.h"

struct rte_mempool;

struct shelf {
	struct rte_mempool *mempool;
	struct buffer *buffers;
	uint8_t *base;
	uint32_t bytes; /* the size of each buffer */
	uint32_t count;
	/* How many buffers it has handed out because a nearer shelf was empty. */
	_Atomic uint64_t borrowed;
};

/* How much of a DPDK heap the shelves of `count` buffers take. */
size_t shelf_heap_bytes(size_t count);

/* Fills a shelf whose `base`, `bytes` and `count` are set. `socket` names a DPDK heap. */
int shelf_init(struct shelf *shelf, enum buffer_class kind, int socket);

/* The shelf may be all zeros, or one for which shelf_init() has failed. */
void shelf_fini(struct shelf *shelf);
