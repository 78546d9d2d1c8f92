/* SPDX-License-Identifier: BSD-3-Clause */

/* Says in one note which checks the input was too thin for, and what would fill each gap. */
#include "findings.h"

#define HOSTS_NAMED_MAX 3

struct gap {
	const char *codes;
	const char *lack;
	const char *tools[2]; /* that show it; the first is advised if the input has neither */
	/* One of these three says whether an item lacks it. */
	bool (*of_host)(const struct host *host);
	bool (*of_port)(const struct port *port);
	bool (*of_netdev)(const struct netdev *netdev);
};

static bool lacks_ports(const struct host *host)
{
	const struct node *adapter;

	list_for_each(adapter, host->adapters)
		if (adapter->ports->len)
			return false;
	return !host->portless;
}

static bool lacks_state(const struct port *port)
{
	return port->state == STATE_UNKNOWN;
}

static bool lacks_rate(const struct port *port)
{
	return !port->link && port->gbps <= 0;
}

static bool lacks_ib_counters(const struct port *port)
{
	return !port->counted && port->layer != LAYER_ETHERNET;
}

static bool lacks_ethernet_counters(const struct port *port)
{
	return !port->counted && port->layer == LAYER_ETHERNET;
}

static bool lacks_cabling(const struct port *port)
{
	return !port->link && port->layer != LAYER_ETHERNET;
}

static bool is_ethernet(const struct port *port)
{
	return port->layer == LAYER_ETHERNET;
}

static bool lacks_netdev(const struct port *port)
{
	return !port->netdevs->len && !port->gids_listed;
}

static bool lacks_addresses(const struct port *port)
{
	return port->netdevs->len && port->addressed == UNKNOWN;
}

static bool lacks_mtu(const struct netdev *netdev)
{
	return netdev->addresses->len && !netdev->mtu;
}

static bool lacks_subnet(const struct netdev *netdev)
{
	const struct address *address;

	list_for_each(address, netdev->addresses)
		if (!address->subnet)
			return true;
	return false;
}

static bool is_masked(const struct netdev *netdev)
{
	const struct address *address;

	list_for_each(address, netdev->addresses)
		if (address->masked)
			return true;
	return false;
}

static const struct gap gaps[] = {
	{ "ports", "none shown", { "ibstat", "ibstatus" }, .of_host = lacks_ports },
	{ "link-down", "port state unknown", { "ibstat", "ibstatus" }, .of_port = lacks_state },
	{ "link-degraded", "no rate", { "ibstat", "ibstatus" }, .of_port = lacks_rate },
	{ "link-errors",
	  "no counters",
	  { "perfquery", "ibqueryerrors" },
	  .of_port = lacks_ib_counters },
	{ "link-errors on Ethernet",
	  "no counters",
	  { "ethtool -S", "collect" },
	  .of_port = lacks_ethernet_counters },
	{ "subnet-split",
	  "no cabling",
	  { "iblinkinfo", "ibnetdiscover" },
	  .of_port = lacks_cabling },
	{ "Ethernet cabling", "no tool shows it", .of_port = is_ethernet },
	{ "addresses",
	  "no netdev known",
	  { "ibdev2netdev", "show_gids" },
	  .of_port = lacks_netdev },
	{ "addresses", "none listed", { "ip addr", "ifconfig" }, .of_port = lacks_addresses },
	{ "mtu-mismatch", "no MTU", { "ip link", "ifconfig" }, .of_netdev = lacks_mtu },
	{ "subnets", "no legible prefix", { "ip addr", "ifconfig" }, .of_netdev = lacks_subnet },
	{ "duplicate-address", "addresses masked", .of_netdev = is_masked },
};

static bool has_gap(const struct host *host, const struct gap *gap)
{
	const struct netdev *netdev;
	const struct node *adapter;
	const struct port *port;

	list_for_each(adapter, host->adapters)
		list_for_each(port, adapter->ports)
			if (gap->of_port && port_in_service(port) && gap->of_port(port))
				return true;
	list_for_each(netdev, host->netdevs)
		if (gap->of_netdev && netdev->checked && gap->of_netdev(netdev))
			return true;
	return gap->of_host && gap->of_host(host);
}

/* A gap that all hosts have needs no names, and a few names say enough of one that many have. */
static const char *describe_where(struct fabric *fabric, const GPtrArray *hosts)
{
	if (hosts->len == fabric->hosts->len)
		return "";
	if (hosts->len > HOSTS_NAMED_MAX)
		return arena_format(&fabric->arena, " on %s and %u more",
				    describe_host(fabric, hosts->pdata[0]), hosts->len - 1);
	return arena_format(&fabric->arena, " on %s", enumerate(fabric, hosts, describe_host));
}

static void advise(struct fabric *fabric, const struct gap *gap, GPtrArray *advised)
{
	for (size_t i = 0; i < G_N_ELEMENTS(gap->tools); i++)
		if (gap->tools[i] && tool_is_given(fabric, gap->tools[i]))
			return;
	if (gap->tools[0] &&
	    !g_ptr_array_find_with_equal_func(advised, gap->tools[0], g_str_equal, NULL))
		g_ptr_array_add(advised, (void *)gap->tools[0]);
}

void note_gaps(struct fabric *fabric)
{
	GPtrArray *parts = arena_list(&fabric->arena), *advised = arena_list(&fabric->arena);
	struct host *host;

	for (const struct gap *gap = gaps; gap < gaps + G_N_ELEMENTS(gaps); gap++) {
		GPtrArray *hosts = arena_list(&fabric->arena);

		list_for_each(host, fabric->hosts)
			if (has_gap(host, gap))
				g_ptr_array_add(hosts, host);
		if (!hosts->len)
			continue;
		g_ptr_array_add(parts, arena_format(&fabric->arena, "%s%s (%s)", gap->codes,
						    describe_where(fabric, hosts), gap->lack));
		advise(fabric, gap, advised);
	}
	if (parts->len)
		note(fabric, "Not checked: %s%s%s.", enumerate(fabric, parts, describe_text),
		     advised->len ? ". Add " : "", enumerate(fabric, advised, describe_text));
}
