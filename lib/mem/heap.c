/* SPDX-License-Identifier: BSD-3-Clause */

/* A DPDK heap for the mempools of one large class of buffers. */
#include "mem/heap.h"

#include <stdatomic.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_malloc.h>

#include "env/eal.h"
#include "env/error.h"
#include "env/util.h"

/* DPDK allows only about 30 heaps, so needs up to this size share the EAL's. */
#define SHARED_MAX ((size_t)4 << 20)
/* For the mempools' own structs, and the allocator's headers. */
#define OVERHEAD ((size_t)1 << 20)

int heap_init(struct heap *heap, size_t bytes)
{
	static atomic_uint serial;
	char name[sizeof(heap->name)];

	*heap = (struct heap){ .socket = SOCKET_ID_ANY };

	/* A host sizes its own heap, and would map any new one into its devices. */
	if (bytes <= SHARED_MAX || eal_is_the_hosts())
		return 0;

	int error = slab_map(&heap->slab, layout_whole(bytes + OVERHEAD), GYRE_HUGEPAGES_NEVER);

	if (error)
		return error;
	snprintf(name, sizeof(name), "gyre-%u", atomic_fetch_add(&serial, 1));
	if (rte_malloc_heap_create(name) == 0) {
		snprintf(heap->name, sizeof(heap->name), "%s", name);
		heap->socket = rte_malloc_heap_get_socket(name);
		if (rte_malloc_heap_memory_add(name, heap->slab.base, heap->slab.length, NULL, 0,
					       PAGE_BYTES) == 0)
			return 0;
	}
	return fail(-ENOMEM, "DPDK cannot add a heap for another large pool: %s",
		    rte_strerror(rte_errno));
}

void heap_fini(struct heap *heap)
{
	if (heap->name[0]) {
		rte_malloc_heap_memory_remove(heap->name, heap->slab.base, heap->slab.length);
		rte_malloc_heap_destroy(heap->name);
	}
	slab_unmap(&heap->slab);
}
