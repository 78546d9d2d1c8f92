/* SPDX-License-Identifier: BSD-3-Clause */

/* Says what the input held, and which checks it was too thin for. */
#include "findings.h"

#define GAPS_NAMED_MAX 3

static const char *count(struct fabric *fabric, guint number, const char *noun, const char *plural)
{
	return arena_format(&fabric->arena, "%u %s%s", number, noun, number == 1 ? "" : plural);
}

static void note_totals(struct fabric *fabric)
{
	const struct node *node;
	guint switches = 0, ports = 0;

	list_for_each(node, fabric->nodes) {
		switches += node->kind == NODE_SWITCH;
		ports += node->kind == NODE_ADAPTER ? node->ports->len : 0;
	}
	note(fabric, "Found %s, %s, %s, %s and %s.", count(fabric, fabric->hosts->len, "host", "s"),
	     count(fabric, ports, "adapter port", "s"),
	     count(fabric, fabric->addresses->len, "address", "es"),
	     count(fabric, switches, "switch", "es"),
	     count(fabric, fabric->links->len, "link", "s"));
}

static const char *describe_origin(struct fabric *fabric, const void *item)
{
	const struct host *host = item;

	return arena_format(&fabric->arena, "%s from %s", host->name, host->origin);
}

static bool is_unnamed(const void *host)
{
	return ((const struct host *)host)->origin;
}

static bool is_ownerless(const void *item)
{
	const struct node *node = item;

	return node->kind == NODE_ADAPTER && !node->host;
}

static bool is_unlisted(const void *item)
{
	const struct node *node = item;

	return node->kind == NODE_SWITCH && node->open;
}

static bool in_service(const struct port *port)
{
	return port->node->kind == NODE_ADAPTER && port->state != STATE_DOWN;
}

static bool lacks_state(const void *port)
{
	return in_service(port) && ((const struct port *)port)->state == STATE_UNKNOWN;
}

static bool lacks_addresses(const void *port)
{
	return in_service(port) && ((const struct port *)port)->addressed == UNKNOWN;
}

static bool lacks_cabling(const void *item)
{
	const struct port *port = item;

	return in_service(port) && !port->link;
}

static bool lacks_rate(const void *item)
{
	const struct port *port = item;

	return in_service(port) && !port->link && port->gbps <= 0;
}

static bool lacks_port(const void *item)
{
	const struct netdev *netdev = item;

	return netdev->checked && !netdev->port;
}

static bool lacks_mtu(const void *item)
{
	const struct netdev *netdev = item;

	return netdev->checked && netdev->addresses->len && !netdev->mtu;
}

static bool lacks_subnet(const void *item)
{
	const struct address *address = item;

	return address->netdev->checked && !address->subnet;
}

static bool is_masked(const void *item)
{
	const struct address *address = item;

	return address->netdev->checked && address->masked;
}

static GPtrArray *where(struct fabric *fabric, const GPtrArray *items, bool (*test)(const void *))
{
	GPtrArray *chosen = arena_list(&fabric->arena);
	void *item;

	list_for_each(item, items)
		if (test(item))
			g_ptr_array_add(chosen, item);
	return chosen;
}

/* A gap is often the same for every port, and then an example says enough. */
static void note_gap(struct fabric *fabric, const GPtrArray *items, bool (*test)(const void *),
		     describe_fn *describe, const char *lead)
{
	const GPtrArray *chosen = where(fabric, items, test);

	if (chosen->len > GAPS_NAMED_MAX)
		note(fabric, "%s: %s and %u more.", lead, describe(fabric, chosen->pdata[0]),
		     chosen->len - 1);
	else
		note_items(fabric, lead, chosen, describe);
}

static const char *describe_address(struct fabric *fabric, const void *address)
{
	return ((const struct address *)address)->text;
}

static void note_gaps(struct fabric *fabric)
{
	note_gap(
		fabric, fabric->ports, lacks_state, describe_port,
		"Not checked for link-down or no-subnet-manager, for want of a state (add ibstat)");
	note_gap(fabric, fabric->ports, lacks_rate, describe_port,
		 "Not checked for link-degraded, for want of a rate (add ibstat or iblinkinfo)");
	note_gap(fabric, fabric->ports, lacks_cabling, describe_port,
		 "Not checked for subnet-split, for want of the cabling (on InfiniBand, add "
		 "iblinkinfo)");
	note_gap(fabric, fabric->ports, lacks_addresses, describe_port,
		 "Not checked for no-address, duplicate-address, mtu-mismatch or subnet-split, for "
		 "want of netdevs and addresses (add ibdev2netdev and ip addr)");
	note_gap(fabric, fabric->netdevs, lacks_port, describe_netdev,
		 "Not checked for subnet-split or for faults of the port, which is not known (add "
		 "ibdev2netdev)");
	note_gap(fabric, fabric->netdevs, lacks_mtu, describe_netdev,
		 "Not checked for mtu-mismatch, for want of an MTU (add ip addr)");
	note_gap(fabric, fabric->addresses, lacks_subnet, describe_address,
		 "Not checked for subnet-split or mtu-mismatch, for want of a legible subnet");
	note_gap(fabric, fabric->addresses, is_masked, describe_address,
		 "Not checked for duplicate-address, and taken to agree in their masked parts");
}

/* Hints of faults, where the input lacks what would prove them. */
static void note_suspicions(struct fabric *fabric)
{
	GPtrArray *subnets = subnets_of(fabric), *managed_apart = arena_list(&fabric->arena),
		  *subnet;
	const struct address *address;
	const struct port *port;
	void *mtu = NULL;

	list_for_each(subnet, subnets) {
		void *manager = NULL;

		list_for_each(address, subnet) {
			port = address->netdev->port;
			if (port && !port->link && port->state == STATE_ACTIVE && port->sm_lid)
				cell_claim(&manager, GUINT_TO_POINTER(port->sm_lid));
		}
		address = subnet->pdata[0];
		if (manager == AMBIGUOUS)
			g_ptr_array_add(managed_apart, (void *)address->subnet);
	}
	note_list(fabric,
		  "These subnets may be split, as their ports name different subnet managers",
		  managed_apart);
	list_for_each(port, fabric->ports)
		if (port->mtu && in_service(port) && port->addressed == UNKNOWN)
			cell_claim(&mtu, GUINT_TO_POINTER(port->mtu));
	if (mtu == AMBIGUOUS)
		note(fabric,
		     "The ports differ in active_mtu, which matters if they share a subnet.");
}

void note_coverage(struct fabric *fabric)
{
	note_totals(fabric);
	note_items(fabric,
		   "Could not attribute some output to a host (put the prompt, or a line "
		   "\"=== HOST ===\", before it)",
		   where(fabric, fabric->hosts, is_unnamed), describe_origin);
	note_items(fabric, "Could not attribute these adapters to a host",
		   where(fabric, fabric->nodes, is_ownerless), describe_node);
	note_items(fabric, "The input shows only some of the cables of",
		   where(fabric, fabric->nodes, is_unlisted), describe_node);
	note_suspicions(fabric);
	note_gaps(fabric);
}
