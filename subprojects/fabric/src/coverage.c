/* SPDX-License-Identifier: BSD-3-Clause */

/* Says what the input held, what could not be attributed, and what looks suspect. */
#include "findings.h"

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
	note(fabric, "Read the output of %s. Found %s, %s, %s, %s and %s.",
	     fabric->tools->len ? enumerate(fabric, fabric->tools, describe_text) : "no tool",
	     count(fabric, fabric->hosts->len, "host", "s"),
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

/* The kernel shows a container all RoCE ports, whether or not it has a netdev on them. */
static bool may_be_out_of_reach(const void *item)
{
	const struct port *port = item;

	return port->node->host && port->node->host->container && port_in_service(port) &&
	       port->layer == LAYER_ETHERNET && !port->netdevs->len && !port->gids && !port->faulty;
}

static bool is_unlisted(const void *item)
{
	const struct node *node = item;

	return node->kind == NODE_SWITCH && node->open;
}

bool port_in_service(const struct port *port)
{
	return port->node->kind == NODE_ADAPTER && port->state != STATE_DOWN;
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
	note_items(fabric,
		   "These RoCE ports show no netdev in their container, and cannot work unless a "
		   "macvlan or the like gives them a GID there",
		   where(fabric, fabric->ports, may_be_out_of_reach), describe_port);
	list_for_each(port, fabric->ports)
		if (port->mtu && port_in_service(port) && port->addressed == UNKNOWN)
			cell_claim(&mtu, GUINT_TO_POINTER(port->mtu));
	if (mtu == AMBIGUOUS)
		note(fabric,
		     "The ports differ in active_mtu, which matters if they share a subnet.");
}

void note_coverage(struct fabric *fabric)
{
	if (fabric->hosts->len > 1)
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
	note_totals(fabric);
}
