/* SPDX-License-Identifier: BSD-3-Clause */

/* Derives what no single tool shows: the port under each address, and the island of each port. */
#include "join.h"

#include <string.h>

#include "findings.h"
#include "reader.h"

#define STACK_DEPTH 6 /* a bridge on a VLAN on a bond on a partition still fits */

/* Works where no tool that maps ports to netdevs was run. */
static void find_port(struct fabric *fabric, struct netdev *netdev)
{
	struct port *port = port_by_guid(fabric, netdev->guid);
	const struct node *namesake = adapter_find(fabric, netdev->host, netdev->name);

	if (port && !port->node->host)
		node_set_host(port->node, netdev->host);
	if (port && port->node->host != netdev->host && !netdev->host->origin)
		port = NULL;
	if (!port && namesake && namesake->ports->len == 1)
		port = namesake->ports->pdata[0];
	if (port)
		port_add_netdev(port, netdev);
}

/* A RoCE port's GIDs are the addresses of its netdevs, whether or not the input names those. */
static void join_gids(struct fabric *fabric, struct table *holders, struct port *port)
{
	struct host *host = port->node->host;
	const char *text;

	list_for_each(text, port->gids) {
		struct netdev *netdev = table_find(holders, "%p %s", (void *)host, text);

		if (!netdev && port->netdevs->len)
			netdev = port->netdevs->pdata[0];
		if (!netdev)
			netdev = netdev_get(fabric, host,
					    arena_format(&fabric->arena, "netdev of %s/%u",
							 port->node->name, port->number));
		if (!netdev->port)
			port_add_netdev(port, netdev);
		if (!netdev->addresses_listed)
			address_add(fabric, netdev, text, "");
	}
}

/* ifconfig shows neither a VLAN's parent nor a member's bond. */
static void find_stacking(struct fabric *fabric, struct host *host)
{
	void *bond = NULL;
	struct netdev *netdev;

	list_for_each(netdev, host->netdevs)
		if (netdev->is_bond)
			cell_claim(&bond, netdev);
	list_for_each(netdev, host->netdevs) {
		const char *dot = strrchr(netdev->name, '.');

		if (!netdev->master && netdev->enslaved == YES && bond != AMBIGUOUS)
			netdev->master = bond;
		if (!netdev->parent && dot) {
			g_autofree char *name =
				g_strndup(netdev->name, (size_t)(dot - netdev->name));

			netdev->parent = netdev_find(fabric, host, name);
		}
	}
}

/* Moves the port one step up the stack, and the fact of an address one step down. */
static void propagate(struct netdev *netdev)
{
	struct netdev *parent = netdev->parent, *master = netdev->master;

	netdev->addressed |= netdev->addresses->len > 0;
	if (parent) {
		parent->addressed |= netdev->addressed;
		netdev->infiniband |= parent->infiniband;
		if (!netdev->port)
			netdev->port = parent->port;
	}
	if (master) {
		netdev->addressed |= master->addressed;
		master->infiniband |= netdev->infiniband;
		if (netdev->port && (!master->port || master->port->state == STATE_DOWN))
			master->port = netdev->port;
	}
}

/* Container bridges and the like have the same address on every host, and carry no RDMA. */
static void choose_checked(struct host *host)
{
	static struct pattern private = {
		.source =
			"^(?:lo$|docker|virbr|br-|veth|cni|cali|flannel|kube|lx[cd]|podman|tun|tap|"
			"dummy|nodelocal|usb|idrac|tmfifo|enx|enp\\w*u\\d)"
	};
	struct netdev *netdev;
	bool mapped = false;

	list_for_each(netdev, host->netdevs)
		mapped |= netdev->port || netdev->infiniband;
	list_for_each(netdev, host->netdevs)
		netdev->checked = netdev->port || netdev->infiniband ||
				  (!mapped && !text_match(&private, netdev->name, NULL));
}

/* Whether the host has an address on a bond or a bridge whose members the input does not show. */
static bool has_unexplained_master(const struct host *host)
{
	static struct pattern master = { .source = "^(?:bond|team|br\\d|vmbr)" };
	const struct netdev *netdev;

	list_for_each(netdev, host->netdevs)
		if (netdev->addressed && !netdev->port &&
		    (netdev->is_bond || text_match(&master, netdev->name, NULL)))
			return true;
	return false;
}

static bool lacks_address(const struct netdev *netdev, bool unexplained_master)
{
	if (!netdev->addresses_listed)
		return false;
	if (netdev->master)
		return netdev->master->addresses_listed;
	return netdev->enslaved == NO || (netdev->enslaved == UNKNOWN && !unexplained_master);
}

/* An Ethernet port is down with its netdev. An InfiniBand port can be active under one that is. */
static void settle_state(struct fabric *fabric, struct port *port)
{
	const struct netdev *netdev;
	bool running = false, stopped = false;
	unsigned moment = 0;

	list_for_each(netdev, port->netdevs) {
		running |= netdev->running == YES;
		stopped |= netdev->running == NO;
		moment = MAX(moment, netdev->change_moment);
	}
	if (port->state != STATE_UNKNOWN && moment <= port->state_moment)
		return;
	if (running && port->state != STATE_ACTIVE) {
		port_set_state(fabric, port, STATE_ACTIVE, moment);
	} else if (!running && stopped && port->layer != LAYER_INFINIBAND &&
		   port->state != STATE_DOWN) {
		port_set_state(fabric, port, STATE_DOWN, moment);
		port->physical = NULL;
	}
}

/* A netdev that was down with its port may have come up with it. IPoIB can be off on its own. */
static void forget_outdated(struct netdev *netdev)
{
	const struct port *port = netdev->port;

	if (port && port->state == STATE_ACTIVE && netdev->running == NO &&
	    netdev->seen_moment < port->change_moment &&
	    !(netdev->infiniband && netdev->enabled == NO))
		netdev->running = netdev->enabled = UNKNOWN;
}

static void settle_port(struct fabric *fabric, struct port *port, bool unexplained_master)
{
	static struct pattern ethernet = { .source = "^en[opsPx]\\d" };
	const struct netdev *netdev;
	bool all_lack = port->netdevs->len > 0;

	list_for_each(netdev, port->netdevs) {
		if (netdev->addressed)
			port->addressed = YES;
		if (netdev->infiniband)
			port->layer = LAYER_INFINIBAND;
		else if (!port->layer && !port->link && !port->lid && port->state != STATE_INIT &&
			 text_match(&ethernet, netdev->name, NULL))
			port->layer = LAYER_ETHERNET;
		if (port->gbps <= 0)
			port->gbps = netdev->gbps;
		all_lack &= lacks_address(netdev, unexplained_master);
	}
	if (port->addressed != YES && (all_lack || (port->gids_listed && !port->gids->len)))
		port->addressed = NO;
	settle_state(fabric, port);
}

static void join_host(struct fabric *fabric, struct host *host)
{
	static struct pattern ipoib = { .source = "^ib[\\dops]" };
	struct netdev *netdev;
	struct node *adapter;
	struct port *port;

	find_stacking(fabric, host);
	list_for_each(netdev, host->netdevs)
		netdev->infiniband |= text_match(&ipoib, netdev->name, NULL);
	for (int step = 0; step < STACK_DEPTH; step++)
		list_for_each(netdev, host->netdevs)
			propagate(netdev);
	choose_checked(host);

	bool unexplained_master = has_unexplained_master(host);

	list_for_each(adapter, host->adapters)
		list_for_each(port, adapter->ports)
			settle_port(fabric, port, unexplained_master);
	list_for_each(netdev, host->netdevs)
		forget_outdated(netdev);
}

void join_netdevs(struct fabric *fabric)
{
	struct table *holders = arena_table(&fabric->arena);
	const struct address *address;
	struct netdev *netdev;
	struct host *host;
	struct port *port;

	list_for_each(address, fabric->addresses)
		*table_cell(holders, "%p %s", (void *)address->netdev->host, address->text) =
			address->netdev;
	list_for_each(port, fabric->ports)
		if (port->gids)
			join_gids(fabric, holders, port);
	list_for_each(netdev, fabric->netdevs)
		if (!netdev->port)
			find_port(fabric, netdev);
	list_for_each(host, fabric->hosts)
		join_host(fabric, host);
}

static struct island *island_new(struct fabric *fabric)
{
	struct island *island = arena_alloc(&fabric->arena, sizeof(*island));

	island->switches = arena_list(&fabric->arena);
	g_ptr_array_add(fabric->islands, island);
	island->number = fabric->islands->len;
	return island;
}

/* Breadth first. Only switches forward: an adapter with two ports joins nothing. */
static void flood(struct fabric *fabric, struct node *start)
{
	struct island *island = start->island = island_new(fabric);
	struct node *node;
	struct port *port;

	g_ptr_array_add(island->switches, start);
	list_for_each(node, island->switches) {
		island->open |= node->open;
		list_for_each(port, node->ports) {
			struct port *peer = port_peer(port);

			port->island = island;
			if (!peer)
				continue;
			peer->island = island;
			if (peer->node->kind == NODE_SWITCH && !peer->node->island) {
				peer->node->island = island;
				g_ptr_array_add(island->switches, peer->node);
			}
		}
	}
	island->name = island->switches->len == 1
			       ? start->name
			       : arena_format(&fabric->arena, "the fabric of %s", start->name);
}

void join_islands(struct fabric *fabric)
{
	struct node *node;
	struct link *link;

	list_for_each(node, fabric->nodes)
		if (node->kind == NODE_SWITCH && !node->island)
			flood(fabric, node);
	list_for_each(link, fabric->links) {
		if (link->ends[0]->island)
			continue;

		struct island *island = island_new(fabric);

		link->ends[0]->island = link->ends[1]->island = island;
		island->name = arena_format(&fabric->arena, "the direct cable of %s",
					    describe_port(fabric, link->ends[0]));
	}
}
