/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * NUMA nodes: where a core, a device or a page is. Any thread. Where the kernel does not tell, the
 * answer is GYRE_NODE_ANY. A machine with one node answers 0, and is not asked again.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <gyre/stats.h>

bool nodes_are_several(void);

/* `core` may be any number, such as GYRE_CORE_ANY. */
int node_of_core(int core);

/* The node of the core that is running the calling thread. */
int node_of_caller(void);

/* `folder` is in sysfs and has a `device` link, as /sys/class/infiniband/mlx5_0 does. */
int node_of_device(const char *folder);

/* A page that has never been touched is on no node. */
int node_of_page(const void *address);

/* The firmware's figure for the cost of reaching `to` from `from`. Less is nearer. */
int node_distance(int from, int to);

/*
 * The node that is to supply the memory of a core on `node`: the nearest that has memory which the
 * process may use. GYRE_NODE_ANY if the process may not choose, or has a policy that chooses.
 */
int node_for_memory(int node);

/* Has an untouched range take its pages from `node`, and from others only if that has none. */
bool node_prefer(int node, void *base, size_t length);

/* Touches a page, and returns its node. Where a load would raise SIGBUS, it gives GYRE_NODE_ANY. */
int node_touch_page(void *address);
