/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A DPDK heap for the mempools of one large class of buffers. The heap of the EAL that Gyre starts
 * has a fixed size, which is chosen before any but the first pool is known.
 */
#pragma once

#include "mem/slab.h"

struct heap {
	char name[32];    /* empty if DPDK has no such heap */
	int socket;       /* the id by which DPDK's allocators know it */
	struct slab slab; /* its memory */
};

/* Finds a place for `bytes`: a new heap, or the EAL's, whose `socket` is SOCKET_ID_ANY. */
int heap_init(struct heap *heap, size_t bytes);

/* All that was allocated from it has been freed. It takes a heap of zeros, or whose init failed. */
void heap_fini(struct heap *heap);
