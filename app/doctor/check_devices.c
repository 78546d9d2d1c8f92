/* SPDX-License-Identifier: BSD-3-Clause */

/* Describes the RDMA ports, and sorts them into those in use, spares, and faulty ones. */
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include <gyre/gyre.h>

#include "checkup.h"

static const char *kind_of(const struct port *port)
{
	if (port->lacks_rc)
		return "without reliable connections";
	if (port->iwarp)
		return "iWARP";
	return port->ethernet ? "RoCE" : "InfiniBand";
}

static void describe(struct checkup *checkup, const struct port *port)
{
	const struct netdev *netdev;
	const char *text;

	checkup_fact(checkup, "state", "%s (%s), %s", survey_port_state(port), port->physical,
		     kind_of(port));
	if (port->state >= IBV_PORT_INIT && *port->rate)
		checkup_fact(checkup, "rate", "%s", port->rate);
	if (port->state == IBV_PORT_ACTIVE && !port->ethernet && !port->lacks_rc)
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
	if (port->foreign_gids)
		checkup_fact(checkup, "other GIDs", "%u, of netdevs outside this network namespace",
			     port->foreign_gids);
}

static bool is_in_use(const struct port *port)
{
	return port->state == IBV_PORT_ACTIVE && survey_has_address(port) && !port->lacks_rc;
}

/* Beside a port that is in use, one that Gyre has no way to use is a spare and no fault. */
static void check_port(struct checkup *checkup, const struct port *port, GString *spares)
{
	if (checkup->ports_in_use->len && (port->lacks_rc || !survey_has_address(port))) {
		g_string_append_printf(spares, "%s%s (%s)", spares->len ? ", " : "", port->name,
				       port->lacks_rc ? "no reliable connections" : "no address");
	} else if (port->lacks_rc) {
		report_unsupported(checkup, port);
	} else {
		check_link(checkup, port);
		check_verbs(checkup, port);
	}
}

static const char *first_netdev_with_address(const struct survey *survey)
{
	const struct netdev *netdev;

	list_for_each(netdev, survey->netdevs)
		if (!(netdev->flags & IFF_LOOPBACK) && netdev->addresses->len)
			return netdev->name;
	return "NETDEV";
}

static void report_no_rdma(struct checkup *checkup)
{
	struct survey *survey = checkup->survey;

	if (survey->unreadable->len || access(SYSFS_NET, F_OK) < 0)
		checkup_finding(checkup, STOPS, "no-rdma", "mount /sys, and let this user read it",
				"No RDMA port can be read in " SYSFS_RDMA ".");
	else if (survey->own_network && access(SYSFS_RDMA, F_OK) < 0)
		checkup_finding(checkup, STOPS, "no-rdma",
				"load the adapter's driver on the host, if it has an adapter",
				"The kernel has no RDMA driver loaded, so no container can have a "
				"device; tcp:// and shm:// work without one.");
	else if (survey->own_network)
		checkup_finding(
			checkup, STOPS, "no-rdma",
			"rdma dev set DEVICE netns NAMESPACE\n"
			"# on the host; for a pod, the RDMA CNI plugin does this\n"
			"# if rdma dev lists nothing on the host, load the adapter's driver there",
			"This network namespace has no RDMA device; tcp:// and shm:// work without "
			"one. Either the host has none, or it keeps each device in one namespace, "
			"and \"rdma system\" says \"netns exclusive\".");
	else
		checkup_finding(
			checkup, STOPS, "no-rdma",
			survey_format(survey,
				      "modprobe rdma_rxe && rdma link add rxe0 type rxe netdev %s",
				      first_netdev_with_address(survey)),
			"This host has no RDMA device; tcp:// and shm:// work without one. If it "
			"has an adapter, load its driver. If not, Soft-RoCE gives RDMA over any "
			"Ethernet netdev.");
}

/* The last word is the library's, which has the connection manager bind this host's addresses. */
static void check_binding(struct checkup *checkup)
{
	char host[GYRE_ADDRESS_MAX];

	if (gyre_rdma_host(host, sizeof(host)) < 0)
		checkup_finding(checkup, STOPS, "no-address",
				"compare rdma link with ip address, and see dmesg",
				"The connection manager binds no IP address to an active port.");
}

void check_devices(struct checkup *checkup)
{
	const GPtrArray *ports = checkup->survey->ports;
	g_autoptr(GString) spares = g_string_new(NULL);
	bool connectable = false;
	struct port *port;

	if (!ports->len) {
		report_no_rdma(checkup);
		return;
	}
	list_for_each(port, ports)
		if (is_in_use(port))
			g_ptr_array_add(checkup->ports_in_use, port);
	list_for_each(port, ports) {
		checkup->subject = port->name;
		describe(checkup, port);
		check_port(checkup, port, spares);
		connectable |= !port->lacks_rc;
	}
	if (connectable)
		check_connection_manager(checkup);
	if (spares->len)
		checkup_note(checkup,
			     "Gyre cannot use these ports, which are taken for spares: %s.",
			     spares->str);
	if (!checkup_count(checkup, STOPS))
		check_binding(checkup);
}
