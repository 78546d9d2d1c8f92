/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The machine's supply of hugepages. vm.nr_hugepages and /proc/meminfo are about the default size
 * alone, which may be either, so all here goes by the folders of each size.
 */
#include "mem/hugepages.h"

#include <stdio.h>

#include "env/error.h"
#include "env/sysfs.h"

/* The hugepages of one size, on one node or on the whole machine. */
struct supply {
	char folder[80];
	long total;
	long free; /* and not reserved by any process, which a node's folder does not tell */
};

struct reason {
	char text[CAUSE_MAX / 2];
};

static struct supply supply_of(size_t page_bytes, int node)
{
	struct supply supply;

	if (node == GYRE_NODE_ANY)
		snprintf(supply.folder, sizeof(supply.folder),
			 "/sys/kernel/mm/hugepages/hugepages-%zukB", page_bytes >> 10);
	else
		snprintf(supply.folder, sizeof(supply.folder),
			 "/sys/devices/system/node/node%d/hugepages/hugepages-%zukB", node,
			 page_bytes >> 10);
	supply.total = sysfs_number(0, "%s/nr_hugepages", supply.folder);
	supply.free = sysfs_number(0, "%s/free_hugepages", supply.folder) -
		      sysfs_number(0, "%s/resv_hugepages", supply.folder);
	return supply;
}

static const char *size_name(size_t page_bytes)
{
	return page_bytes == HUGEPAGE_1G ? "1 GiB" : "2 MiB";
}

/* Writes the reason, if a node or the machine has too few pages for `length` bytes. */
static bool is_short(struct reason *reason, size_t length, size_t page_bytes, int node)
{
	struct supply supply = supply_of(page_bytes, node);
	long needed = (long)howmany(length, page_bytes);
	char where[32] = "";

	if (supply.free >= needed)
		return false;
	if (node != GYRE_NODE_ANY)
		snprintf(where, sizeof(where), " on node %d", node);
	snprintf(reason->text, sizeof(reason->text),
		 "%ld hugepages of %s%s and %ld are free; to add them: echo %ld >%s/nr_hugepages",
		 needed, size_name(page_bytes), where, supply.free,
		 supply.total + needed - supply.free, supply.folder);
	return true;
}

static struct reason explain_size(struct layout layout, size_t page_bytes)
{
	struct reason reason;
	size_t lead;

	if (!layout_fit_pages(&layout, page_bytes, &lead))
		return (struct reason){ "to be larger, for 1 GiB pages on each of its nodes" };
	for (unsigned i = 0; i < layout.count && layout_is_placed(&layout); i++) {
		if (is_short(&reason, layout.parts[i].length, page_bytes, layout.parts[i].node))
			return reason;
	}
	if (!is_short(&reason, lead + layout.length, page_bytes, GYRE_NODE_ANY))
		snprintf(reason.text, sizeof(reason.text),
			 "%zu hugepages of %s, which are free, but not for this process; raise its "
			 "cgroup's hugetlb limit, or widen its cpuset",
			 howmany(lead + layout.length, page_bytes), size_name(page_bytes));
	return reason;
}

int hugepages_explain(const struct layout *layout, bool tried_1g)
{
	struct reason small = explain_size(*layout, HUGEPAGE_2M);

	if (supply_of(HUGEPAGE_1G, GYRE_NODE_ANY).total == 0)
		return fail(-ENOMEM, "the pool needs %s", small.text);
	if (!tried_1g)
		return fail(-ENOMEM,
			    "the pool needs %s. Below %zu MiB it takes one of 1 GiB "
			    "only with GYRE_HUGEPAGES_REQUIRED",
			    small.text, POOL_MIN_FOR_1G >> 20);
	return fail(-ENOMEM, "the pool needs %s. Or it needs %s", small.text,
		    explain_size(*layout, HUGEPAGE_1G).text);
}
