/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds mtu-mismatch and duplicate-address. */
#include <string.h>

#include "findings.h"

GPtrArray *subnets_of(struct fabric *fabric)
{
	struct groups subnets = groups_new(&fabric->arena);
	struct table *seen = arena_table(&fabric->arena);
	struct address *address;

	list_for_each(address, fabric->addresses) {
		if (!address->subnet || !address->netdev->checked)
			continue;

		void **cell = table_cell(seen, "%p %s", (void *)address->netdev, address->subnet);

		if (!*cell)
			groups_add(&subnets, *cell = address, "%s", address->subnet);
	}
	return subnets.lists;
}

static void blame_holder(struct fabric *fabric, struct finding *finding, struct address *address)
{
	finding_add_host(fabric, finding, address->netdev->host);
	finding_blame(fabric, finding, address->netdev->port);
}

typedef unsigned mtu_fn(const struct address *address);

static unsigned netdev_mtu(const struct address *address)
{
	return address->netdev->mtu;
}

static unsigned verbs_mtu(const struct address *address)
{
	return address->netdev->port ? address->netdev->port->mtu : 0;
}

/* The value that most have; the larger one if that is a tie. */
static GPtrArray *usual_mtu(GPtrArray *values, mtu_fn *mtu)
{
	GPtrArray *usual = values->pdata[0], *alike;

	list_for_each(alike, values)
		if (alike->len > usual->len ||
		    (alike->len == usual->len && mtu(alike->pdata[0]) > mtu(usual->pdata[0])))
			usual = alike;
	return usual;
}

static void advise_mtu(struct fabric *fabric, struct finding *finding, const struct netdev *netdev,
		       mtu_fn *mtu, unsigned usual)
{
	if (mtu == netdev_mtu)
		finding_repair(fabric, finding, "On %s, run: ip link set %s mtu %u",
			       netdev->host->name, netdev->name, usual);
	else
		finding_repair(fabric, finding, "On %s, give %s the MTU that its peers have.",
			       netdev->host->name, netdev->name);
}

static bool check_mtu(struct fabric *fabric, GPtrArray *subnet, mtu_fn *mtu, const char *what)
{
	struct groups values = groups_new(&fabric->arena);
	GPtrArray *parts = arena_list(&fabric->arena), *alike;
	struct address *address;

	list_for_each(address, subnet)
		if (mtu(address))
			groups_add(&values, address, "%u", mtu(address));
	if (values.lists->len < 2)
		return false;
	list_for_each(alike, values.lists)
		g_ptr_array_add(parts,
				arena_format(&fabric->arena, "%u on %s", mtu(alike->pdata[0]),
					     enumerate(fabric, alike, describe_holder)));
	address = subnet->pdata[0];

	GPtrArray *usual = usual_mtu(values.lists, mtu);
	struct finding *finding =
		finding_new(fabric, "mtu-mismatch", "In subnet %s the %s is %s.", address->subnet,
			    what, contrast(fabric, parts, describe_text));

	list_for_each(address, subnet) {
		if (!mtu(address) || mtu(address) == mtu(usual->pdata[0]))
			continue;
		blame_holder(fabric, finding, address);
		advise_mtu(fabric, finding, address->netdev, mtu, mtu(usual->pdata[0]));
	}
	list_for_each(address, usual)
		finding_add_host(fabric, finding, address->netdev->host);
	return true;
}

/*
 * A host may hold an address twice on one port: on a bond and on its member, say. A container on
 * the host's network shows the host's own netdev.
 */
static bool are_rivals(const struct netdev *a, const struct netdev *b)
{
	if (a->host->container != b->host->container && !strcmp(a->name, b->name))
		return false;
	return a->host != b->host || (a->port && b->port && a->port != b->port);
}

static void check_holders(struct fabric *fabric, GPtrArray *holders, GPtrArray *unsure)
{
	const struct address *first = holders->pdata[0], *named = NULL;
	bool shared = false, certain = false;
	struct address *address;

	/* Output without a host's name may be a second view of a host that has one. */
	list_for_each(address, holders) {
		shared |= are_rivals(first->netdev, address->netdev);
		if (address->netdev->host->origin)
			continue;
		named = named ? named : address;
		certain |= are_rivals(named->netdev, address->netdev);
	}
	if (!certain || first->masked) {
		if (shared)
			g_ptr_array_add(unsure, (void *)first->text);
		return;
	}

	struct finding *finding =
		finding_new(fabric, "duplicate-address", "%s is on %s.", first->text,
			    enumerate(fabric, holders, describe_holder));

	finding_repair(fabric, finding,
		       "Keep it on one of them, and give the others new addresses.");
	list_for_each(address, holders)
		blame_holder(fabric, finding, address);
}

void check_addresses(struct fabric *fabric)
{
	struct groups holders = groups_new(&fabric->arena);
	GPtrArray *subnets = subnets_of(fabric), *unsure = arena_list(&fabric->arena), *group;
	struct address *address;

	list_for_each(group, subnets)
		if (!check_mtu(fabric, group, netdev_mtu, "MTU"))
			check_mtu(fabric, group, verbs_mtu, "RDMA path MTU");
	list_for_each(address, fabric->addresses)
		if (address->netdev->checked)
			groups_add(&holders, address, "%s", address->text);
	list_for_each(group, holders.lists)
		check_holders(fabric, group, unsure);
	note_list(fabric,
		  "These addresses appear twice, but are masked or on unnamed hosts, so may be no "
		  "duplicates",
		  unsure);
}
