/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks that this host has an RDMA port that is up, has an address, and can be opened. */
#include <errno.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include "checkup.h"

#define RDMA_CM       "/dev/infiniband/rdma_cm"
#define BEST_MTU      4096
#define BEST_LINK_MTU 4200 /* the largest RDMA MTU, plus RoCE's headers */

static bool has_address(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (netdev->addresses->len)
			return true;
	return false;
}

static void describe(struct checkup *checkup, const struct port *port)
{
	const char *ethernet = port->iwarp ? "iWARP" : "RoCE", *text;
	const struct netdev *netdev;

	checkup_fact(checkup, "state", "%s (%s), %s", survey_port_state(port), port->physical,
		     port->ethernet ? ethernet : "InfiniBand");
	if (port->state >= IBV_PORT_INIT && *port->rate)
		checkup_fact(checkup, "rate", "%s", port->rate);
	if (port->state == IBV_PORT_ACTIVE && !port->ethernet)
		checkup_fact(checkup, "LID", "%u, from the subnet manager at %u", port->lid,
			     port->sm_lid);
	if (port->mtu)
		checkup_fact(checkup, "RDMA MTU", "%u", port->mtu);
	list_for_each(netdev, port->netdevs) {
		g_autoptr(GString) addresses = g_string_new(NULL);

		list_for_each(text, netdev->addresses)
			g_string_append_printf(addresses, ", %s", text);
		checkup_fact(checkup, survey_format(checkup->survey, "netdev %s", netdev->name),
			     "%s, MTU %u%s", netdev->flags & IFF_RUNNING ? "up" : "down",
			     netdev->mtu, addresses->len ? addresses->str : ", no address");
	}
	list_for_each(text, port->gids)
		checkup_fact(
			checkup,
			survey_format(checkup->survey, "GID %.*s", (int)strcspn(text, " "), text),
			"%s", strchr(text, ' ') + 1);
}

static const struct netdev *switched_off(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (!(netdev->flags & IFF_UP) && (netdev->addresses->len || !has_address(port)))
			return netdev;
	return NULL;
}

static void report_down(struct checkup *checkup, const struct port *port)
{
	const struct netdev *off = switched_off(port);

	if (off && (port->ethernet || port->state == IBV_PORT_ACTIVE))
		checkup_finding(checkup, STOPS, "link-down",
				survey_format(checkup->survey, "ip link set %s up", off->name),
				"The netdev %s of %s is switched off.", off->name,
				checkup->subject);
	else
		checkup_finding(checkup, STOPS, "link-down",
				"check the cable, and that the port at its other end is enabled",
				"%s is down (%s).", checkup->subject, port->physical);
}

static void report_no_address(struct checkup *checkup, const struct port *port)
{
	const struct netdev *netdev = port->netdevs->len ? port->netdevs->pdata[0] : NULL;

	if (netdev)
		checkup_finding(
			checkup, STOPS, "no-address",
			survey_format(checkup->survey, "ip address add ADDRESS/PREFIX dev %s",
				      (netdev->master ? netdev->master : netdev)->name),
			"%s has no IP address, and Gyre connects by address.", checkup->subject);
	else
		checkup_finding(checkup, STOPS, "no-address",
				port->ethernet ? "run in the network namespace that has the netdev"
					       : "modprobe ib_ipoib",
				"%s has no netdev, and so no IP address.", checkup->subject);
}

static void check_access(struct checkup *checkup, const struct port *port)
{
	if (port->open_error == ENODEV)
		checkup_finding(checkup, STOPS, "no-verbs",
				"modprobe ib_uverbs; apt-get install ibverbs-providers  "
				"# a container also needs /dev/infiniband",
				"The kernel has %s, but libibverbs does not find it.",
				checkup->subject);
	else if (port->open_error)
		checkup_finding(checkup, STOPS, "no-verbs", "chmod a+rw /dev/infiniband/uverbs*",
				"%s cannot be opened: %s.", checkup->subject,
				strerror(port->open_error));
}

static void check_mtu(struct checkup *checkup, const struct port *port)
{
	const struct netdev *netdev = port->netdevs->len ? port->netdevs->pdata[0] : NULL;

	if (port->ethernet && !port->iwarp && netdev && port->mtu && port->mtu < BEST_MTU)
		checkup_finding(
			checkup, SLOWS, "small-mtu",
			survey_format(checkup->survey,
				      "ip link set %s mtu %d  # on every host and switch of "
				      "the subnet, or on none",
				      netdev->name, BEST_LINK_MTU),
			"%s sends packets of %u bytes, not %d, as %s has an MTU of %u.",
			checkup->subject, port->mtu, BEST_MTU, netdev->name, netdev->mtu);
}

/* With another port that works, one without an address is a spare. */
static void check_port(struct checkup *checkup, const struct port *port, bool spares_allowed)
{
	if (!has_address(port) && spares_allowed) {
		checkup_note(checkup, "%s has no address, and is taken for a spare.",
			     checkup->subject);
		return;
	}
	if (port->state == IBV_PORT_INIT || port->state == IBV_PORT_ARMED)
		checkup_finding(checkup, STOPS, "no-subnet-manager",
				"systemctl enable --now opensm  # on one host of this fabric",
				"The link of %s is up, but no subnet manager has activated it.",
				checkup->subject);
	else if (port->state < IBV_PORT_INIT || switched_off(port))
		report_down(checkup, port);
	if (!has_address(port))
		report_no_address(checkup, port);
	check_access(checkup, port);
	check_mtu(checkup, port);
}

static void report_no_rdma(struct checkup *checkup)
{
	const struct netdev *netdev;
	const char *name = NULL;

	list_for_each(netdev, checkup->survey->netdevs)
		if (!name && !(netdev->flags & IFF_LOOPBACK) && netdev->addresses->len)
			name = netdev->name;
	checkup_finding(
		checkup, STOPS, "no-rdma",
		survey_format(checkup->survey,
			      "modprobe rdma_rxe && rdma link add rxe0 type rxe netdev %s",
			      name ? name : "NETDEV"),
		"This host has no RDMA device; tcp:// and shm:// work without one. If it has "
		"an adapter, load its driver. If not, Soft-RoCE gives RDMA over any Ethernet "
		"netdev.");
}

void check_devices(struct checkup *checkup)
{
	const GPtrArray *ports = checkup->survey->ports;
	const struct port *port;
	bool one_works = false;

	if (!ports->len) {
		report_no_rdma(checkup);
		return;
	}
	if (access(RDMA_CM, R_OK | W_OK) < 0)
		checkup_finding(checkup, STOPS, "no-rdma-cm",
				errno == ENOENT ? "modprobe rdma_ucm" : "chmod a+rw " RDMA_CM,
				"Gyre connects through " RDMA_CM ": %s.", strerror(errno));
	list_for_each(port, ports)
		one_works |= port->state == IBV_PORT_ACTIVE && has_address(port);
	list_for_each(port, ports) {
		checkup->subject =
			survey_format(checkup->survey, "%s port %u", port->device, port->number);
		describe(checkup, port);
		check_port(checkup, port, one_works);
		check_resources_near(checkup, port);
		check_congestion(checkup, port);
	}
}
