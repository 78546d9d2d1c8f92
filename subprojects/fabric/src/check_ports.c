/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds ports that cannot carry traffic: link-down, no-subnet-manager and no-address. */
#include "findings.h"

struct port_check {
	struct fabric *fabric;
	struct table *index;
	GPtrArray *spares;
	GPtrArray *doubtful;
};

static bool is_up(const struct port *port)
{
	return port->state == STATE_ACTIVE || port->state == STATE_INIT ||
	       (port->state == STATE_UNKNOWN && port->link);
}

static void **working_port(struct port_check *check, const struct host *host)
{
	return table_cell(check->index, "working %p", (void *)host);
}

static void **stalled_port(struct port_check *check, const struct host *host)
{
	return table_cell(check->index, "stalled %p", (void *)host);
}

static void **working_twin(struct port_check *check, const struct port *port)
{
	return table_cell(check->index, "twin %u %s", port->number, port->node->name);
}

/* Many adapters have a port to spare. Returns the reason to think that this is not one. */
static const char *sign_of_use(struct port_check *check, const struct port *port)
{
	const struct port *twin = *working_twin(check, port);

	if (port->addressed == YES)
		return "it carries an address";
	if (!*working_port(check, port->node->host))
		return "the host has no other port that is up";
	if (port->addressed == NO)
		return NULL;
	if (port->lid)
		return "it still has a LID from when it was up";
	if (twin)
		return arena_format(&check->fabric->arena, "the same port is up on %s",
				    twin->node->host->name);
	return NULL;
}

static const struct netdev *disabled_netdev(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (netdev->enabled == NO && netdev->addressed)
			return netdev;
	return NULL;
}

static void advise_enabling(struct fabric *fabric, struct finding *finding,
			    const struct netdev *netdev)
{
	finding_repair(fabric, finding, "On %s, run: ip link set %s up", netdev->host->name,
		       netdev->name);
}

static void check_down(struct port_check *check, struct port *port)
{
	struct fabric *fabric = check->fabric;
	const char *sign = sign_of_use(check, port);

	if (!sign) {
		g_ptr_array_add(port->addressed == NO ? check->spares : check->doubtful, port);
		return;
	}

	struct finding *finding = finding_new(
		fabric, "link-down", "%s is down%s, and %s.", describe_cabled(fabric, port),
		port->physical ? arena_format(&fabric->arena, " (%s)", port->physical) : "", sign);

	finding_blame(fabric, finding, port);
	if (disabled_netdev(port))
		advise_enabling(fabric, finding, disabled_netdev(port));
	else
		finding_repair(fabric, finding,
			       "Check its cable, and that the ports at both ends are enabled.");
}

static void report_no_address(struct fabric *fabric, const struct netdev *netdev, const char *what)
{
	struct finding *finding =
		finding_new(fabric, "no-address", "%s is up, but has no IP address.", what);

	finding_add_host(fabric, finding, netdev->host);
	finding_blame(fabric, finding, netdev->port);
	finding_repair(fabric, finding, "On %s, run: ip address add ADDRESS/PREFIX dev %s",
		       netdev->host->name, (netdev->master ? netdev->master : netdev)->name);
}

static void report_stopped(struct fabric *fabric, const struct netdev *netdev)
{
	struct finding *finding = finding_new(
		fabric, "link-down", "%s has an address, but %s.", describe_netdev(fabric, netdev),
		netdev->enabled == NO ? "is switched off" : "is down");

	finding_add_host(fabric, finding, netdev->host);
	finding_blame(fabric, finding, netdev->port);
	if (netdev->enabled == NO)
		advise_enabling(fabric, finding, netdev);
	else
		finding_repair(fabric, finding, "Run ibstat on %s, to see the state of its port.",
			       netdev->host->name);
}

/* For what the port's own state does not explain, and where the port is not known. */
static void check_netdev(struct port_check *check, const struct netdev *netdev)
{
	const struct port *port = netdev->port;
	bool explained = port ? port->state == STATE_DOWN || port->state == STATE_INIT
			      : *stalled_port(check, netdev->host) != NULL;

	if (!netdev->checked || explained)
		return;
	if (netdev->addresses->len && netdev->running == NO)
		report_stopped(check->fabric, netdev);
	else if (!port && netdev->infiniband && netdev->running == YES && !netdev->addressed &&
		 netdev->addresses_listed && !netdev->parent && netdev->enslaved != YES)
		report_no_address(check->fabric, netdev, describe_netdev(check->fabric, netdev));
}

static void report_unmanaged(struct fabric *fabric, GPtrArray *ports)
{
	struct port *port;
	struct finding *finding =
		finding_new(fabric, "no-subnet-manager",
			    "No subnet manager has activated these ports, whose links are up: %s.",
			    enumerate(fabric, ports, describe_cabled));

	finding_repair(
		fabric, finding,
		"Start opensm on a host of that fabric, or the manager in one of its switches. "
		"One opensm serves one port: opensm -B -g PORT_GUID");
	list_for_each(port, ports)
		finding_blame(fabric, finding, port);
}

static void check_managers(struct fabric *fabric)
{
	struct groups islands = groups_new(&fabric->arena);
	struct port *port;
	GPtrArray *ports;

	list_for_each(port, fabric->ports) {
		const struct port *peer = port_peer(port);

		if (port->state != STATE_INIT || port->layer == LAYER_ETHERNET)
			continue;
		/* A cable to a switch is named once, from the adapter's end if it has one. */
		if (peer && port->node->kind == NODE_SWITCH &&
		    (peer->node->kind != NODE_SWITCH || port->link->ends[1] == port))
			continue;
		groups_add(&islands, port, "%p", (void *)port->island);
	}
	list_for_each(ports, islands.lists)
		report_unmanaged(fabric, ports);
}

void check_ports(struct fabric *fabric)
{
	struct port_check check = { fabric, arena_table(&fabric->arena), arena_list(&fabric->arena),
				    arena_list(&fabric->arena) };
	const struct netdev *netdev;
	struct port *port;

	list_for_each(port, fabric->ports) {
		if (port->node->host && is_up(port))
			*working_port(&check, port->node->host) = *working_twin(&check, port) =
				port;
	}
	list_for_each(port, fabric->ports) {
		if (!port->node->host)
			continue;
		if (port->state == STATE_DOWN)
			check_down(&check, port);
		else if (port->addressed == NO && (is_up(port) || port->state == STATE_UNKNOWN))
			report_no_address(fabric, port->netdevs->pdata[0],
					  describe_cabled(fabric, port));
		if (port->state == STATE_INIT || (port->state == STATE_DOWN && port->faulty))
			*stalled_port(&check, port->node->host) = port;
	}
	check_managers(fabric);
	list_for_each(netdev, fabric->netdevs)
		check_netdev(&check, netdev);
	note_items(fabric, "Took these ports, which are down and have no address, for spares",
		   check.spares, describe_port);
	note_items(fabric, "These ports are down, but nothing shows that they should be up",
		   check.doubtful, describe_port);
}
