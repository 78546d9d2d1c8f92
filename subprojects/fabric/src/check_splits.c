/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds subnet-split: an IP subnet whose ports lie on islands that no cable joins. Its home is the
 * island with most of them, so that the fewest cables move. Two strays of one host that each sit
 * where the other belongs make a swap.
 */
#include "findings.h"

struct split {
	GPtrArray *shares; /* lists of addresses, one for each island */
	GPtrArray *home;   /* one of those */
	bool straddled;    /* a host has ports in it on two islands, which no swap can mend */
};

struct planner {
	struct fabric *fabric;
	struct table *index;
};

static struct port *port_of(const struct address *address)
{
	return address->netdev->port;
}

static struct island *island_of(const GPtrArray *share)
{
	return port_of(share->pdata[0])->island;
}

static void count_cables(struct planner *planner)
{
	const struct port *port;

	list_for_each(port, planner->fabric->ports) {
		void **count = table_cell(planner->index, "cables %p", (void *)port->node->host);

		*count = GUINT_TO_POINTER(GPOINTER_TO_UINT(*count) + (port->link != NULL));
	}
}

/* In a tie, the host with most cables is left alone. The same host wins in each of its subnets. */
static bool outranks(struct planner *planner, const struct host *a, const struct host *b)
{
	guint cables_a = GPOINTER_TO_UINT(table_find(planner->index, "cables %p", (void *)a));
	guint cables_b = GPOINTER_TO_UINT(table_find(planner->index, "cables %p", (void *)b));

	return cables_a != cables_b ? cables_a > cables_b : g_strcmp0(a->name, b->name) < 0;
}

static void choose_home(struct planner *planner, struct split *split)
{
	const struct host *best = NULL;
	const struct address *address;
	GPtrArray *share;

	list_for_each(share, split->shares) {
		list_for_each(address, share) {
			const struct host *host = address->netdev->host;
			void **seen =
				table_cell(planner->index, "on %p %p", (void *)split, (void *)host);

			cell_claim(seen, share);
			split->straddled |= *seen == AMBIGUOUS;
			if (!best || share->len > split->home->len ||
			    (share->len == split->home->len && outranks(planner, host, best))) {
				split->home = share;
				best = host;
			}
		}
	}
}

/* Two islands may be one, if the input leaves out a part of each. */
static bool is_certain(const GPtrArray *shares)
{
	const GPtrArray *share;

	list_for_each(share, shares)
		if (!island_of(share)->open)
			return true;
	return false;
}

/* Records where each port of the subnet belongs. Returns NULL unless the subnet is split. */
static struct split *find_split(struct planner *planner, GPtrArray *subnet, GPtrArray *unsure)
{
	struct groups shares = groups_new(&planner->fabric->arena);
	struct address *address;
	GPtrArray *share;

	list_for_each(address, subnet)
		if (port_of(address) && port_of(address)->island)
			groups_add(&shares, address, "%u", port_of(address)->island->number);
	if (!shares.lists->len)
		return NULL;
	if (shares.lists->len > 1 && !is_certain(shares.lists)) {
		g_ptr_array_add(unsure, (void *)((struct address *)subnet->pdata[0])->subnet);
		return NULL;
	}

	struct split *split = arena_alloc(&planner->fabric->arena, sizeof(*split));

	split->shares = shares.lists;
	choose_home(planner, split);
	list_for_each(share, split->shares)
		list_for_each(address, share)
			cell_claim(
				table_cell(planner->index, "belongs %p", (void *)port_of(address)),
				split->straddled ? island_of(share) : island_of(split->home));
	return split->shares->len > 1 ? split : NULL;
}

/* AMBIGUOUS if the port's subnets pull it different ways. */
static struct island *destination(struct planner *planner, const struct port *port)
{
	return table_find(planner->index, "belongs %p", (void *)port);
}

static void **swap_of(struct planner *planner, const struct port *port)
{
	return table_cell(planner->index, "swap %p", (void *)port);
}

static GPtrArray *waiting(struct planner *planner, const struct host *host,
			  const struct island *from, const struct island *to)
{
	void **cell = table_cell(planner->index, "waiting %p %u %u", (void *)host, from->number,
				 to->number);

	return *cell ? *cell : (*cell = arena_list(&planner->fabric->arena));
}

static void pair_strays(struct planner *planner)
{
	struct port *port;

	list_for_each(port, planner->fabric->ports) {
		const struct island *to = destination(planner, port);

		if (!to || to == AMBIGUOUS || to == port->island)
			continue;

		GPtrArray *opposite = waiting(planner, port->node->host, to, port->island);

		if (!opposite->len) {
			g_ptr_array_add(waiting(planner, port->node->host, port->island, to), port);
			continue;
		}

		struct port *other = g_ptr_array_remove_index(opposite, opposite->len - 1);

		/* The earlier port is named first, whichever subnet's finding tells of the swap. */
		*swap_of(planner, port) = *swap_of(planner, other) = arena_format(
			&planner->fabric->arena, "On %s, swap the cables of %s and %s.",
			port->node->host->name, describe_cabled(planner->fabric, other),
			describe_cabled(planner->fabric, port));
	}
}

static void advise(struct planner *planner, struct finding *finding, const struct address *stray)
{
	struct fabric *fabric = planner->fabric;
	struct port *port = port_of(stray);
	const struct island *to = destination(planner, port);
	const char *swap = *swap_of(planner, port);

	if (swap)
		finding_repair(fabric, finding, "%s", swap);
	else if (to == AMBIGUOUS)
		finding_repair(fabric, finding,
			       "Take %s off %s: the port also serves a subnet of another fabric.",
			       stray->text, describe_holder(fabric, stray));
	else
		finding_repair(fabric, finding, "Move the cable of %s over to %s.",
			       describe_cabled(fabric, port), to->name);
}

static const char *describe_share(struct fabric *fabric, const void *share)
{
	return arena_format(&fabric->arena, "%s has %s", island_of(share)->name,
			    enumerate(fabric, share, describe_holder));
}

static void report(struct planner *planner, const struct split *split)
{
	struct fabric *fabric = planner->fabric;
	const struct address *address = split->home->pdata[0];
	const GPtrArray *share;
	struct finding *finding = finding_new(
		fabric, "subnet-split", "Subnet %s lies on %u fabrics that no cable joins: %s.",
		address->subnet, split->shares->len,
		contrast(fabric, split->shares, describe_share));

	list_for_each(share, split->shares) {
		list_for_each(address, share) {
			finding_add_host(fabric, finding, address->netdev->host);
			if (share == split->home)
				continue;
			finding_blame(fabric, finding, port_of(address));
			if (!split->straddled)
				advise(planner, finding, address);
		}
	}
	if (split->straddled)
		finding_repair(
			fabric, finding,
			"Give each fabric a subnet of its own, or cable the fabrics together.");
}

void check_splits(struct fabric *fabric)
{
	struct planner planner = { fabric, arena_table(&fabric->arena) };
	GPtrArray *splits = arena_list(&fabric->arena), *unsure = arena_list(&fabric->arena);
	GPtrArray *subnets = subnets_of(fabric), *subnet;
	struct split *split;

	count_cables(&planner);
	list_for_each(subnet, subnets) {
		split = find_split(&planner, subnet, unsure);
		if (split)
			g_ptr_array_add(splits, split);
	}
	pair_strays(&planner);
	list_for_each(split, splits)
		report(&planner, split);
	note_list(fabric,
		  "These subnets may be split, but the input leaves out switches that could join "
		  "their parts",
		  unsure);
}
