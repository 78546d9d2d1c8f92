/* SPDX-License-Identifier: BSD-3-Clause */

/* The simulated machine has one NUMA node, so that a seed runs alike on any real one. */
#include "env/nodes.h"

bool nodes_are_several(void)
{
	return false;
}

int node_of_core(int core)
{
	return 0;
}

int node_of_caller(void)
{
	return 0;
}

int node_of_page(const void *address)
{
	return 0;
}

int node_distance(int from, int to)
{
	return 0;
}

int node_for_memory(int node)
{
	return 0;
}

bool node_prefer(int node, void *base, size_t length)
{
	return true;
}

int node_touch_page(void *address)
{
	return 0;
}
