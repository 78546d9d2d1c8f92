/* SPDX-License-Identifier: BSD-3-Clause */

/* The RDMA ports for a survey, and which of this network namespace's netdevs belong to each. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ether.h>
#include <string.h>

#include "survey_parts.h"

#define IPOIB_ADDRESS_LENGTH (20 * 3 - 1) /* as text */

static void attach(struct port *port, struct netdev *netdev)
{
	if (netdev && !g_ptr_array_find(port->netdevs, netdev, NULL))
		g_ptr_array_add(port->netdevs, netdev);
}

/* A RoCE GID is an IP address of its netdev, or the link-local one that the MAC address gives. */
static bool is_roce_gid_of(const struct netdev *netdev, const struct in6_addr *gid)
{
	char text[INET6_ADDRSTRLEN];
	struct ether_addr mac;

	if (IN6_IS_ADDR_V4MAPPED(gid))
		inet_ntop(AF_INET, &gid->s6_addr32[3], text, sizeof(text));
	else
		inet_ntop(AF_INET6, gid, text, sizeof(text));
	if (survey_netdev_has(netdev, text))
		return true;
	if (!ether_aton_r(netdev->hardware, &mac))
		return false;

	const uint8_t *octet = mac.ether_addr_octet;
	const uint8_t eui64[] = { octet[0] ^ 2, octet[1], octet[2], 0xff,
				  0xfe,         octet[3], octet[4], octet[5] };

	return !memcmp(&gid->s6_addr[8], eui64, sizeof(eui64));
}

/* An iWARP port's GID begins with the MAC address of its netdev. */
static void attach_by_iwarp_gid(struct survey *survey, struct port *port,
				const struct in6_addr *gid)
{
	struct netdev *netdev;
	struct ether_addr mac;

	list_for_each(netdev, survey->netdevs)
		if (ether_aton_r(netdev->hardware, &mac) && !memcmp(gid, &mac, sizeof(mac)))
			attach(port, netdev);
}

/*
 * The table has the GIDs of all network namespaces, each with just the name of its netdev. So the
 * name counts only if the GID fits this namespace's netdev of that name. Returns whether it does.
 */
static bool attach_by_roce_gid(struct survey *survey, struct port *port, const char *index,
			       const struct in6_addr *gid)
{
	struct netdev *netdev = survey_find_netdev(
		survey, survey_read(survey, "%s/gid_attrs/ndevs/%s", port->path, index));

	if (!netdev || !is_roce_gid_of(netdev, gid))
		return false;
	attach(port, netdev);
	port->has_address_gid |= !IN6_IS_ADDR_LINKLOCAL(gid);
	return true;
}

static void read_gid(struct survey *survey, struct port *port, const char *index)
{
	const char *written = survey_read(survey, "%s/gids/%s", port->path, index);
	char text[INET6_ADDRSTRLEN];
	struct in6_addr gid;

	if (inet_pton(AF_INET6, written, &gid) != 1 || IN6_IS_ADDR_UNSPECIFIED(&gid))
		return;
	if (port->iwarp) {
		attach_by_iwarp_gid(survey, port, &gid);
		return;
	}
	/* An empty entry may still show the subnet's prefix. */
	if (!(gid.s6_addr32[2] | gid.s6_addr32[3]))
		return;
	if (port->ethernet && !attach_by_roce_gid(survey, port, index, &gid)) {
		port->foreign_gids++;
		return;
	}

	const char *type = survey_read(survey, "%s/gid_attrs/types/%s", port->path, index);

	if (!port->ethernet && !port->gids->len)
		port->guid = written + strlen(written) / 2 + 1;
	inet_ntop(AF_INET6, &gid, text, sizeof(text));
	g_ptr_array_add(port->gids, (void *)survey_format(survey, "%s %s (%s)", index, text,
							  *type ? type : "IB"));
}

/* The hardware address of an IPoIB netdev ends in its port's GUID. */
static bool is_ipoib_of(const struct netdev *netdev, const struct port *port)
{
	g_autoptr(GString) hardware = g_string_new(netdev->hardware);
	g_autoptr(GString) guid = g_string_new(port->guid);

	g_string_replace(hardware, ":", "", 0);
	g_string_replace(guid, ":", "", 0);
	return strlen(netdev->hardware) == IPOIB_ADDRESS_LENGTH && guid->len &&
	       g_str_has_suffix(hardware->str, guid->str);
}

static void find_netdevs(struct survey *survey, struct port *port)
{
	struct netdev *netdev, *lower;

	list_for_each(netdev, survey->netdevs) {
		const char *on_device = survey_read(survey, SYSFS_RDMA "/%s/device/net/%s/dev_port",
						    port->device, netdev->name);

		/* A netdev that is down has no GID to be found by. */
		if (port->ethernet ? netdev->in_sysfs && *on_device && !port->gids->len &&
					     survey_number(on_device) + 1 == port->number
				   : is_ipoib_of(netdev, port))
			attach(port, netdev);
	}
	list_for_each(lower, port->netdevs) {
		attach(port, lower->master);
		list_for_each(netdev, survey->netdevs)
			if (netdev->parent == lower)
				attach(port, netdev);
	}
}

/* Makes the smallest queue pair of the kind that Gyre uses. Returns 0 or an errno. */
static int try_queue_pair(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = pd ? ibv_create_cq(context, 2, NULL, NULL, 0) : NULL;
	struct ibv_qp_init_attr wanted = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &wanted) : NULL;
	int error = qp ? 0 : errno ?: EIO;

	if (qp)
		ibv_destroy_qp(qp);
	if (cq)
		ibv_destroy_cq(cq);
	if (pd)
		ibv_dealloc_pd(pd);
	return error;
}

/* Opens the device as Gyre would. */
static void query_verbs(struct port *port)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_port_attr attributes;

	port->open_error = ENODEV;
	for (struct ibv_device **device = devices; device && *device; device++) {
		if (strcmp(ibv_get_device_name(*device), port->device) != 0)
			continue;

		struct ibv_context *context = ibv_open_device(*device);

		if (!context) {
			port->open_error = errno;
			break;
		}
		port->open_error = ibv_query_port(context, (uint8_t)port->number, &attributes);
		if (!port->open_error)
			port->mtu = 128U << attributes.active_mtu;
		port->queue_error = try_queue_pair(context);
		port->lacks_rc |= port->queue_error == EOPNOTSUPP;
		ibv_close_device(context);
	}
	if (devices)
		ibv_free_device_list(devices);
}

static void read_port(struct survey *survey, const char *device, const char *name)
{
	const char *path = survey_format(survey, SYSFS_RDMA "/%s/ports/%s", device, name);
	const char *physical = survey_read(survey, "%s/phys_state", path); /* "5: LinkUp" */
	GPtrArray *indexes = survey_list(survey, "%s/gids", path);
	unsigned node_type = survey_number(survey_read(survey, SYSFS_RDMA "/%s/node_type", device));
	const char *index;

	if (!strchr(physical, ' ')) {
		g_ptr_array_add(survey->unreadable, (void *)path);
		return;
	}

	struct port *port = survey_new_block(survey, sizeof(*port));

	*port = (struct port){
		.name = survey_format(survey, "%s port %s", device, name),
		.device = device,
		.number = survey_number(name),
		.path = path,
		.state = survey_number(survey_read(survey, "%s/state", path)),
		.physical = strchr(physical, ' ') + 1,
		.rate = survey_read(survey, "%s/rate", path),
		.guid = "",
		.ethernet = !strcmp(survey_read(survey, "%s/link_layer", path), "Ethernet"),
		.iwarp = node_type == IBV_NODE_RNIC,
		.lacks_rc = node_type > IBV_NODE_RNIC,
		.lid = survey_number(survey_read(survey, "%s/lid", path)),
		.sm_lid = survey_number(survey_read(survey, "%s/sm_lid", path)),
		.netdevs = survey_new_list(survey),
		.gids = survey_new_list(survey),
	};
	g_ptr_array_add(survey->ports, port);
	list_for_each(index, indexes)
		read_gid(survey, port, index);
	find_netdevs(survey, port);
	query_verbs(port);
}

void survey_read_ports(struct survey *survey)
{
	GPtrArray *devices = survey_list(survey, SYSFS_RDMA);
	const char *device, *name;

	list_for_each(device, devices) {
		GPtrArray *names = survey_list(survey, SYSFS_RDMA "/%s/ports", device);

		list_for_each(name, names)
			read_port(survey, device, name);
	}
}

const char *survey_port_state(const struct port *port)
{
	static const char *const names[] = { "Down", "Down", "Initializing", "Armed", "Active" };

	return names[MIN(port->state, IBV_PORT_ACTIVE)];
}

bool survey_has_address(const struct port *port)
{
	const struct netdev *netdev;

	list_for_each(netdev, port->netdevs)
		if (netdev->addresses->len)
			return true;
	return false;
}
