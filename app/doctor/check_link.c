/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks that packets can reach a port: its link, its netdev's address and GID, and its MTU. */
#include <net/if.h>
#include <string.h>

#include "checkup.h"

#define BEST_MTU      4096
#define BEST_LINK_MTU 4200 /* the largest RDMA MTU, plus RoCE's headers */

#define ROCE_UDP_PORT_IN_HEX "12B7"

#define USE_THE_HOSTS_NETWORK                                                                      \
	"run in the host's network: hostNetwork in a pod, or --network host in Docker"
#define GIVE_A_NETDEV                                                                              \
	USE_THE_HOSTS_NETWORK                                                                      \
	"\n# or give this namespace a netdev on the port: SR-IOV, or macvlan (RoCE), or IPoIB"

static const struct netdev *switched_off(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (!(netdev->flags & IFF_UP) &&
		    (netdev->addresses->len || !survey_has_address(port)))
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
				"The netdev %s of %s is switched off.", off->name, port->name);
	else if (port->state >= IBV_PORT_ACTIVE)
		checkup_finding(checkup, STOPS, "link-down",
				"see dmesg; on InfiniBand, check the manager's partitions",
				"%s is active, but its netdev has no carrier.", port->name);
	else if (!strcmp(port->physical, "LinkUp"))
		checkup_finding(
			checkup, STOPS, "link-down",
			"for a virtual function, set its state and its GUIDs on the host, and "
			"turn on the subnet manager's virtualisation",
			"%s is down, though its physical link is up.", port->name);
	else
		checkup_finding(checkup, STOPS, "link-down",
				"check the cable, and that the port at its other end is enabled",
				"%s is down (%s).", port->name, port->physical);
}

static void report_no_address(struct checkup *checkup, const struct port *port)
{
	const struct netdev *netdev = port->netdevs->len ? port->netdevs->pdata[0] : NULL;

	if (netdev)
		checkup_finding(checkup, STOPS, "no-address",
				survey_format(checkup->survey,
					      "ip address add ADDRESS/PREFIX dev %s",
					      (netdev->master ? netdev->master : netdev)->name),
				"%s has no IP address, and Gyre connects by address.", port->name);
	else if (checkup->survey->own_network || port->ethernet)
		checkup_finding(checkup, STOPS, "no-address", GIVE_A_NETDEV,
				"%s has no netdev in this network namespace, and so no IP address.",
				port->name);
	else
		checkup_finding(checkup, STOPS, "no-address", "modprobe ib_ipoib",
				"%s has no netdev, and so no IP address.", port->name);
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
			"%s sends packets of %u bytes, not %d, as %s has an MTU of %u.", port->name,
			port->mtu, BEST_MTU, netdev->name, netdev->mtu);
}

/* Soft-RoCE receives on a UDP socket, which Linux 6.12 opens in the host's namespace alone. */
static void check_soft_roce(struct checkup *checkup, const struct port *port)
{
	struct survey *survey = checkup->survey;

	if (!survey->own_network ||
	    strcmp(survey_read(survey, SYSFS_RDMA "/%s/node_desc", port->device), "rxe") != 0 ||
	    strstr(survey_read(survey, "/proc/net/udp"), ":" ROCE_UDP_PORT_IN_HEX " "))
		return;
	checkup_finding(checkup, STOPS, "unsupported-device", USE_THE_HOSTS_NETWORK,
			"%s is Soft-RoCE, which receives nothing in this network namespace.",
			port->name);
}

static void check_state(struct checkup *checkup, const struct port *port)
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
		 (survey_has_address(port) && !has_running_address(port)))
		report_down(checkup, port);
	else if (survey_has_address(port) && lacks_gid(checkup->survey, port))
		checkup_finding(
			checkup, STOPS, "no-address",
			"see dmesg: the GID table may be full, or RoCE turned off for the device",
			"%s has no GID for any IP address of its netdev.", port->name);
}

void check_link(struct checkup *checkup, const struct port *port)
{
	check_state(checkup, port);
	if (survey_has_address(port))
		check_soft_roce(checkup, port);
	else
		report_no_address(checkup, port);
	check_mtu(checkup, port);
}
