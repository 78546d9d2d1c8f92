/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a shelf's descriptors and its mempool. */
#include "mem/shelf.h"

#include <stdio.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_mempool.h>

#include "env/error.h"

/* The objects are only read, so they may share cache lines. */
#define MEMPOOL_FLAGS                                                                              \
	(RTE_MEMPOOL_F_NO_IOVA_CONTIG | RTE_MEMPOOL_F_NO_SPREAD | RTE_MEMPOOL_F_NO_CACHE_ALIGN)
/* The most that the stack or the ring driver takes for each object. */
#define DRIVER_BYTES 16U

size_t shelf_heap_bytes(size_t count)
{
	return count * (rte_mempool_calc_obj_size(sizeof(struct buffer *), MEMPOOL_FLAGS, NULL) +
			DRIVER_BYTES);
}

/* A mempool object only points to its descriptor, which can then be found by address too. */
static void link_object(struct rte_mempool *mempool, void *arg, void *object, unsigned index)
{
	struct shelf *shelf = arg;

	*(struct buffer **)object = &shelf->buffers[index];
	shelf->buffers[index].object = object;
}

static int fill_mempool(struct shelf *shelf, int socket)
{
	static atomic_uint serial;
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "gyre-%u", atomic_fetch_add(&serial, 1));
	shelf->mempool = rte_mempool_create_empty(name, shelf->count, sizeof(struct buffer *), 0, 0,
						  socket, MEMPOOL_FLAGS);
	/* Some releases of DPDK pick the ring driver here already, and say EINVAL without it. */
	if (!shelf->mempool && rte_errno != EINVAL)
		return fail(-ENOMEM, "DPDK cannot create a mempool: %s", rte_strerror(rte_errno));

	/* In the lock-free stack a preempted thread delays nobody. Not every host links it. */
	if (!shelf->mempool ||
	    (rte_mempool_set_ops_byname(shelf->mempool, "lf_stack", NULL) != 0 &&
	     rte_mempool_set_ops_byname(shelf->mempool, "ring_mp_mc", NULL) != 0))
		return fail(-ENOTSUP, "DPDK has no mempool driver; install librte_mempool_ring, or "
				      "link it with --whole-archive");
	if (rte_mempool_populate_default(shelf->mempool) != (int)shelf->count)
		return fail(-ENOMEM,
			    "DPDK's heap lacks %zu KiB to keep track of %u buffers; give the EAL "
			    "more memory, or lower pool_bytes",
			    shelf_heap_bytes(shelf->count) / 1024 + 1, shelf->count);
	rte_mempool_obj_iter(shelf->mempool, link_object, shelf);
	return 0;
}

int shelf_init(struct shelf *shelf, enum buffer_class kind, int socket)
{
	shelf->buffers = calloc(shelf->count, sizeof(*shelf->buffers));
	if (!shelf->buffers)
		return fail_errno("cannot allocate the pool's descriptors");
	for (size_t i = 0; i < shelf->count; i++) {
		shelf->buffers[i].data = shelf->base + i * shelf->bytes;
		shelf->buffers[i].shelf = shelf;
		shelf->buffers[i].kind = kind;
	}
	return fill_mempool(shelf, socket);
}

void shelf_fini(struct shelf *shelf)
{
	rte_mempool_free(shelf->mempool);
	free(shelf->buffers);
}
