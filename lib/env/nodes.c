/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * NUMA nodes, through libnuma. Its functions that set a policy print when they fail, so those are
 * left aside for its plain wrappers of the system calls.
 */
#include "env/nodes.h"

#include <limits.h>
#include <numa.h>
#include <numaif.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "env/log.h"
#include "env/sysfs.h"
#include "env/util.h"

#define NODE_LIMIT 1024U /* the most that Linux can be built for */

struct node_set {
	unsigned long words[NODE_LIMIT / LONG_BIT];
};

/* The system calls want one more than the number of bits in a set. */
#define MAXNODE (NODE_LIMIT + 1)

static pthread_once_t surveyed = PTHREAD_ONCE_INIT;
static int16_t core_nodes[CPU_SETSIZE];
static bool several;

/* libnuma fills its tables on their first use, and without a lock. */
static void survey(void)
{
	several = numa_max_node() > 0;
	if (!several)
		return;
	for (int core = 0; core < CPU_SETSIZE; core++)
		core_nodes[core] = (int16_t)MAX(numa_node_of_cpu(core), GYRE_NODE_ANY);
	numa_distance(0, 0);
}

bool nodes_are_several(void)
{
	pthread_once(&surveyed, survey);
	return several;
}

int node_of_core(int core)
{
	if (!nodes_are_several())
		return 0;
	return core >= 0 && core < CPU_SETSIZE ? core_nodes[core] : GYRE_NODE_ANY;
}

int node_of_caller(void)
{
	return node_of_core(sched_getcpu());
}

int node_of_device(const char *folder)
{
	if (!nodes_are_several())
		return 0;
	return (int)sysfs_number(GYRE_NODE_ANY, "%s/device/numa_node", folder);
}

int node_of_page(const void *address)
{
	int node = GYRE_NODE_ANY;

	if (!nodes_are_several())
		return 0;
	move_pages(0, 1, (void **)&address, NULL, &node, 0);
	return MAX(node, GYRE_NODE_ANY);
}

int node_distance(int from, int to)
{
	if (from == to)
		return 0;
	return (from >= 0 && to >= 0 ? numa_distance(from, to) : 0) ?: INT_MAX;
}

static bool set_has(const struct node_set *set, int node)
{
	return set->words[node / LONG_BIT] >> node % LONG_BIT & 1;
}

static void notice_refusal(void)
{
	static atomic_bool noticed;
	int error = errno;

	if (!atomic_exchange(&noticed, true))
		log_line(GYRE_LOG_NOTICE,
			 "the pool cannot be placed on its reactors' NUMA nodes: %s; in a "
			 "container, allow mbind and get_mempolicy, as CAP_SYS_NICE does",
			 strerror(error));
}

/* The cpuset's nodes, which all have memory; and of those, the ones that numactl has bound. */
static bool find_usable(struct node_set *usable)
{
	struct node_set bound;
	int policy;

	if (get_mempolicy(NULL, usable->words, MAXNODE, NULL, MPOL_F_MEMS_ALLOWED) != 0 ||
	    get_mempolicy(&policy, bound.words, MAXNODE, NULL, 0) != 0 ||
	    mbind(NULL, 0, MPOL_DEFAULT, NULL, 0, 0) != 0) {
		notice_refusal();
		return false;
	}
	for (size_t i = 0; i < RTE_DIM(bound.words) && policy == MPOL_BIND; i++)
		usable->words[i] &= bound.words[i];
	return policy == MPOL_DEFAULT || policy == MPOL_LOCAL || policy == MPOL_BIND;
}

int node_for_memory(int node)
{
	struct node_set usable;
	int nearest = GYRE_NODE_ANY;

	if (!nodes_are_several())
		return 0;
	if (node < 0 || !find_usable(&usable))
		return GYRE_NODE_ANY;
	for (int each = 0; each <= numa_max_node(); each++) {
		if (set_has(&usable, each) &&
		    (nearest < 0 || node_distance(node, each) < node_distance(node, nearest)))
			nearest = each;
	}
	return nearest;
}

bool node_prefer(int node, void *base, size_t length)
{
	struct node_set only = { 0 };

	/* With MPOL_BIND, a node that ran out would bring SIGBUS or the OOM killer. */
	only.words[node / LONG_BIT] = 1UL << node % LONG_BIT;
	return mbind(base, length, MPOL_PREFERRED, only.words, MAXNODE, 0) == 0;
}

int node_touch_page(void *address)
{
	int node;

	if (get_mempolicy(&node, NULL, 0, address, MPOL_F_NODE | MPOL_F_ADDR) != 0)
		return GYRE_NODE_ANY;
	return node;
}
