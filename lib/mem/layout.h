/* SPDX-License-Identifier: BSD-3-Clause */

/* How the pool's memory is divided among NUMA nodes. */
#pragma once

#include "env/nodes.h"
#include "support/core_list.h"

#define PARTS_MAX GYRE_POOL_NODES_MAX

/* A stretch of the pool that lies on one node. */
struct part {
	size_t offset;
	size_t length;
	int node; /* GYRE_NODE_ANY, for an only part that is wherever the kernel puts it */
};

/* The parts follow each other without a gap, so that one registration covers them all. */
struct layout {
	size_t length;
	unsigned count;
	struct part parts[PARTS_MAX];
};

/* One part, on no certain node. */
struct layout layout_whole(size_t length);

/*
 * A part for each node that supplies some of `cores`, in proportion to their number. If the list
 * pins no reactor, the cores are those that the process may use.
 */
struct layout layout_for_cores(size_t length, const struct core_list *cores);

/* The parts that some memory has already. */
struct layout layout_of_memory(const void *base, size_t length);

/* Whether the parts have nodes to be put on, among several. */
static inline bool layout_is_placed(const struct layout *layout)
{
	return nodes_are_several() && layout->parts[0].node != GYRE_NODE_ANY;
}

/*
 * Moves the borders between the parts so that no page has two parts, if the pool begins `*lead`
 * bytes into its first page. False if that leaves a part too short.
 */
bool layout_fit_pages(struct layout *layout, size_t page_bytes, size_t *lead);

/* The index of the part that is nearest to a node. */
unsigned layout_nearest(const struct layout *layout, int node);
