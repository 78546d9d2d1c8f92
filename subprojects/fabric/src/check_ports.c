/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds ports that cannot carry traffic: link-down, netdev-down and no-address. */
#include "findings.h"

struct port_check {
	struct fabric *fabric;
	struct table *index;
	GPtrArray *spares;
	GPtrArray *doubtful;
	GPtrArray *idle;        /* netdevs that are down, on ports that may not be */
	GPtrArray *unaddressed; /* ports without an address, which may be down */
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

static void **addressed_port(struct port_check *check, const struct host *host)
{
	return table_cell(check->index, "addressed %p", (void *)host);
}

static void **stalled_port(struct port_check *check, const struct host *host)
{
	return table_cell(check->index, "stalled %p", (void *)host);
}

static void **running_netdev(struct port_check *check, const struct host *host)
{
	return table_cell(check->index, "running %p", (void *)host);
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
		return "the input shows no other port of that host that is up";
	if (port_was_active(port))
		return "it was active earlier";
	if (port->addressed == NO)
		return NULL;
	if (port_has_signal(port))
		return "its cable is connected";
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

static void advise_down(struct fabric *fabric, struct finding *finding, const struct port *port)
{
	if (disabled_netdev(port))
		advise_enabling(fabric, finding, disabled_netdev(port));
	else if (port_has_signal(port) && port->layer == LAYER_ETHERNET)
		finding_repair(fabric, finding,
			       "The physical link is up. Bring up the port's netdev; for a virtual "
			       "function, run on its host: ip link set PF vf N state auto");
	else if (port_has_signal(port))
		finding_repair(
			fabric, finding,
			"The physical link is up, as it is for a virtual function that is held "
			"down. On its host, give the function a node and a port GUID, and the "
			"policy Follow (ip link set PF vf N state auto). Enable virtualisation "
			"in the subnet manager (virt_enabled 2).");
	else
		finding_repair(fabric, finding,
			       "Check its cable, and that the ports at both ends are enabled.");
	if (port->advice)
		finding_repair(fabric, finding, "mlxlink says: %s.", port->advice);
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
	advise_down(fabric, finding, port);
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

/* Without its port's state, a netdev that is down may be switched off or lack a link. */
static void advise_stopped(struct fabric *fabric, struct finding *finding,
			   const struct netdev *netdev)
{
	const struct port *port = netdev->port;

	finding_add_host(fabric, finding, netdev->host);
	finding_blame(fabric, finding, netdev->port);
	if (netdev->enabled != YES)
		advise_enabling(fabric, finding, netdev);
	if (netdev->enabled == NO)
		return;
	if (port && port->state == STATE_ACTIVE)
		finding_repair(
			fabric, finding,
			"Its port is active. If it stays down, check that the subnet manager "
			"puts the port in its partition, with IPoIB allowed.");
	else
		finding_repair(fabric, finding, "If it stays down, check its cable%s.",
			       tool_is_given(fabric, "ibstat") ? "" : ", and its port with ibstat");
}

/* Gyre reaches a port through its netdev, so one of a host's must be up. */
static void check_stopped(struct port_check *check, struct netdev *netdev)
{
	struct fabric *fabric = check->fabric;
	const struct port *port = netdev->port;
	bool state_known = port && port->state != STATE_UNKNOWN;

	if (netdev->addresses->len)
		advise_stopped(fabric,
			       finding_new(fabric, "link-down", "%s has an address, but %s.",
					   describe_netdev(fabric, netdev),
					   netdev->enabled == NO ? "is switched off" : "is down"),
			       netdev);
	else if (*running_netdev(check, netdev->host) || (port && port->faulty))
		g_ptr_array_add(check->idle, netdev);
	else
		advise_stopped(
			fabric,
			finding_new(fabric, "netdev-down",
				    "%s is down, and the input shows no other RDMA netdev of "
				    "that host that is up.%s",
				    describe_netdev(fabric, netdev),
				    state_known ? "" : " The state of its port is unknown."),
			netdev);
}

/* For what the port's own state does not explain, and where the port is not known. */
static void check_netdev(struct port_check *check, struct netdev *netdev)
{
	const struct port *port = netdev->port;
	bool explained = port ? port->state == STATE_DOWN || port->state == STATE_INIT
			      : *stalled_port(check, netdev->host) != NULL;

	if (!netdev->checked || explained)
		return;

	/* A full listing has netdevs without a cable, which need have nothing to do with RDMA. */
	bool unrelated =
		!port && !netdev->infiniband && netdev->addresses_listed && !netdev->addressed;

	if (netdev->running == NO && !(unrelated && *running_netdev(check, netdev->host)))
		check_stopped(check, netdev);
	else if (!port && netdev->infiniband && netdev->running == YES && !netdev->addressed &&
		 netdev->addresses_listed && !netdev->parent && netdev->enslaved != YES)
		report_no_address(check->fabric, netdev, describe_netdev(check->fabric, netdev));
}

static void check_address(struct port_check *check, struct port *port)
{
	struct fabric *fabric = check->fabric;
	const struct netdev *netdev = port->netdevs->len ? port->netdevs->pdata[0] : NULL;

	if (port->addressed != NO || (!is_up(port) && netdev && netdev->running == NO))
		return;
	/* A GID table lists the spare ports too, and does not say which are down. */
	if (!is_up(port) && *addressed_port(check, port->node->host))
		g_ptr_array_add(check->unaddressed, port);
	else if (netdev)
		report_no_address(fabric, netdev, describe_cabled(fabric, port));
	else
		report_no_gid(fabric, port);
}

void check_ports(struct fabric *fabric)
{
	struct port_check check = { fabric,
				    arena_table(&fabric->arena),
				    arena_list(&fabric->arena),
				    arena_list(&fabric->arena),
				    arena_list(&fabric->arena),
				    arena_list(&fabric->arena) };
	struct netdev *netdev;
	struct port *port;

	list_for_each(port, fabric->ports) {
		if (port->node->host && is_up(port))
			*working_port(&check, port->node->host) = *working_twin(&check, port) =
				port;
		if (port->addressed == YES)
			*addressed_port(&check, port->node->host) = port;
	}
	list_for_each(port, fabric->ports) {
		if (!port->node->host)
			continue;
		if (port->state == STATE_DOWN)
			check_down(&check, port);
		else
			check_address(&check, port);
		if (port->state == STATE_INIT || (port->state == STATE_DOWN && port->faulty))
			*stalled_port(&check, port->node->host) = port;
	}
	list_for_each(netdev, fabric->netdevs)
		if (netdev->checked && netdev->running == YES)
			*running_netdev(&check, netdev->host) = netdev;
	list_for_each(netdev, fabric->netdevs)
		check_netdev(&check, netdev);
	note_items(fabric, "Took these ports, which are down and have no address, for spares",
		   check.spares, describe_port);
	note_items(fabric, "These ports are down, but nothing shows that they should be up",
		   check.doubtful, describe_port);
	note_items(fabric,
		   "These ports have no IP address, which is a fault unless they are spares",
		   check.unaddressed, describe_port);
	note_items(fabric, "These netdevs are down, which does not mean that their ports are",
		   check.idle, describe_netdev);
}
