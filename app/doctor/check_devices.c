/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks that this host has an RDMA port that is up, has an address, and is of a kind for Gyre. */
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include <gyre/gyre.h>

#include "checkup.h"

#define BEST_MTU      4096
#define BEST_LINK_MTU 4200 /* the largest RDMA MTU, plus RoCE's headers */

#define ROCE_UDP_PORT_IN_HEX "12B7"

#define USE_THE_HOSTS_NETWORK                                                                      \
	"run in the host's network: hostNetwork in a pod, or --network host in Docker"
#define GIVE_A_NETDEV                                                                              \
	USE_THE_HOSTS_NETWORK                                                                      \
	"\n# or give this namespace a netdev on the port: SR-IOV, or macvlan (RoCE), or IPoIB"

static bool has_address(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (netdev->addresses->len)
			return true;
	return false;
}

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

static const struct netdev *switched_off(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (!(netdev->flags & IFF_UP) && (netdev->addresses->len || !has_address(port)))
			return netdev;
	return NULL;
}

/* Whether a netdev of the port has both an address and a carrier. */
static bool has_running_address(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (netdev->addresses->len && netdev->flags & IFF_RUNNING)
			return true;
	return false;
}

static void report_down(struct checkup *checkup, const struct port *port)
{
	const struct netdev *off = switched_off(port);

	if (off && (port->ethernet || port->state == IBV_PORT_ACTIVE))
		checkup_finding(checkup, STOPS, "link-down",
				survey_format(checkup->survey, "ip link set %s up", off->name),
				"The netdev %s of %s is switched off.", off->name,
				checkup->subject);
	else if (port->state >= IBV_PORT_ACTIVE)
		checkup_finding(checkup, STOPS, "link-down",
				"see dmesg; on InfiniBand, check the manager's partitions",
				"%s is active, but its netdev has no carrier.", checkup->subject);
	else if (!strcmp(port->physical, "LinkUp"))
		checkup_finding(
			checkup, STOPS, "link-down",
			"for a virtual function, set its state and its GUIDs on the host, and "
			"turn on the subnet manager's virtualisation",
			"%s is down, though its physical link is up.", checkup->subject);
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
	else if (checkup->survey->own_network || port->ethernet)
		checkup_finding(checkup, STOPS, "no-address", GIVE_A_NETDEV,
				"%s has no netdev in this network namespace, and so no IP address.",
				checkup->subject);
	else
		checkup_finding(checkup, STOPS, "no-address", "modprobe ib_ipoib",
				"%s has no netdev, and so no IP address.", checkup->subject);
}

/* Of the ports under a bond, only the one that carries its traffic has GIDs for its addresses. */
static bool lacks_gid(const struct survey *survey, const struct port *port)
{
	const struct netdev *netdev;
	const struct port *other;

	list_for_each(other, survey->ports)
		list_for_each(netdev, port->netdevs)
			if (other->has_address_gid &&
			    g_ptr_array_find(other->netdevs, netdev, NULL))
				return false;
	return port->ethernet && !port->iwarp;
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

/* Soft-RoCE receives on a UDP socket, which Linux 6.12 opens only in the host's network namespace.
 */
static void check_soft_roce(struct checkup *checkup, const struct port *port)
{
	struct survey *survey = checkup->survey;

	if (!survey->own_network || !has_address(port) ||
	    strcmp(survey_read(survey, SYSFS_RDMA "/%s/node_desc", port->device), "rxe") != 0 ||
	    strstr(survey_read(survey, "/proc/net/udp"), ":" ROCE_UDP_PORT_IN_HEX " "))
		return;
	checkup_finding(checkup, STOPS, "unsupported-device", USE_THE_HOSTS_NETWORK,
			"%s is Soft-RoCE, which receives nothing in this network namespace.",
			port->name);
}

static void check_link(struct checkup *checkup, const struct port *port)
{
	bool initializing = port->state == IBV_PORT_INIT || port->state == IBV_PORT_ARMED;

	if (initializing && port->sm_lid)
		checkup_finding(checkup, STOPS, "no-subnet-manager",
				"read the log of that manager for why it leaves the port out",
				"The link of %s is up, but the subnet manager at LID %u has not "
				"activated it.",
				port->name, port->sm_lid);
	else if (initializing)
		checkup_finding(checkup, STOPS, "no-subnet-manager",
				"systemctl enable --now opensm  # on one host of this fabric",
				"The link of %s is up, but no subnet manager has activated it.",
				port->name);
	else if (port->state < IBV_PORT_INIT || switched_off(port) ||
		 (has_address(port) && !has_running_address(port)))
		report_down(checkup, port);
	else if (has_address(port) && lacks_gid(checkup->survey, port))
		checkup_finding(
			checkup, STOPS, "no-address",
			"see dmesg: the GID table may be full, or RoCE turned off for the device",
			"%s has no GID for any IP address of its netdev.", port->name);
	if (!has_address(port))
		report_no_address(checkup, port);
}

static bool is_in_use(const struct port *port)
{
	return port->state == IBV_PORT_ACTIVE && has_address(port) && !port->lacks_rc;
}

/* Beside a port that is in use, one that Gyre has no way to use is a spare and no fault. */
static void check_port(struct checkup *checkup, const struct port *port, GString *spares)
{
	if (checkup->ports_in_use->len && (port->lacks_rc || !has_address(port))) {
		g_string_append_printf(spares, "%s%s (%s)", spares->len ? ", " : "", port->name,
				       port->lacks_rc ? "no reliable connections" : "no address");
	} else if (port->lacks_rc) {
		report_unsupported(checkup, port);
	} else {
		check_link(checkup, port);
		check_verbs(checkup, port);
		check_soft_roce(checkup, port);
		check_mtu(checkup, port);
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
	else if (survey->own_network)
		checkup_finding(
			checkup, STOPS, "no-rdma",
			"rdma dev set DEVICE netns NAMESPACE  # on the host; in a pod, by the RDMA "
			"CNI",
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
			"has "
			"an adapter, load its driver. If not, Soft-RoCE gives RDMA over any "
			"Ethernet "
			"netdev.");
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
