/* SPDX-License-Identifier: BSD-3-Clause */

/* This host's RDMA ports and netdevs, from sysfs, getifaddrs() and verbs. */
#include "survey.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#define IPOIB_ADDRESS_LENGTH (20 * 3 - 1) /* as text */

static void *keep(GPtrArray *owner, void *object)
{
	g_ptr_array_add(owner, object);
	return object;
}

static GPtrArray *new_list(struct survey *survey)
{
	return keep(survey->lists, g_ptr_array_new());
}

const char *survey_format(struct survey *survey, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *text = g_strdup_vprintf(format, args);
	va_end(args);
	return keep(survey->blocks, text);
}

const char *survey_read(struct survey *survey, const char *path, ...)
{
	va_list args;
	char *text;

	va_start(args, path);
	g_autofree char *name = g_strdup_vprintf(path, args);
	va_end(args);
	if (!g_file_get_contents(name, &text, NULL, NULL))
		return "";
	return g_strstrip(keep(survey->blocks, text));
}

static int by_version(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *survey_list(struct survey *survey, const char *path, ...)
{
	GPtrArray *names = new_list(survey);
	va_list args;

	va_start(args, path);
	g_autofree char *name = g_strdup_vprintf(path, args);
	va_end(args);

	g_autoptr(GDir) folder = g_dir_open(name, 0, NULL);

	for (const char *entry; folder && (entry = g_dir_read_name(folder));)
		g_ptr_array_add(names, keep(survey->blocks, g_strdup(entry)));
	g_ptr_array_sort(names, by_version);
	return names;
}

static unsigned number(const char *text)
{
	return (unsigned)strtoul(text, NULL, 0);
}

static struct netdev *find_netdev(const struct survey *survey, const char *name)
{
	struct netdev *netdev;

	list_for_each(netdev, survey->netdevs)
		if (!strcmp(netdev->name, name))
			return netdev;
	return NULL;
}

/* An address may come under a label, "eth0:1". */
static struct netdev *get_netdev(struct survey *survey, const struct ifaddrs *entry)
{
	const char *name =
		survey_format(survey, "%.*s", (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
	struct netdev *netdev = find_netdev(survey, name);

	if (netdev)
		return netdev;
	netdev = keep(survey->netdevs, keep(survey->blocks, g_new(struct netdev, 1)));
	*netdev = (struct netdev){
		.name = name,
		.index = if_nametoindex(name),
		.flags = entry->ifa_flags,
		.mtu = number(survey_read(survey, SYSFS_NET "/%s/mtu", name)),
		.hardware = survey_read(survey, SYSFS_NET "/%s/address", name),
		.addresses = new_list(survey),
	};
	return netdev;
}

static const uint8_t *address_bytes(const struct sockaddr *address, int family)
{
	if (family == AF_INET)
		return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
	return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
}

static void add_address(struct survey *survey, struct netdev *netdev, const struct ifaddrs *entry)
{
	int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
	char text[INET6_ADDRSTRLEN];
	int prefix = 0;

	if (family != AF_INET && family != AF_INET6)
		return;
	inet_ntop(family, address_bytes(entry->ifa_addr, family), text, sizeof(text));
	for (int i = 0; i < (family == AF_INET ? 4 : 16); i++)
		prefix += __builtin_popcount(address_bytes(entry->ifa_netmask, family)[i]);
	if (!g_str_has_prefix(text, "fe80:"))
		g_ptr_array_add(netdev->addresses,
				(void *)survey_format(survey, "%s/%d", text, prefix));
}

/* Above a netdev is its master, or else something that has it for a parent. */
static void link_uppers(struct survey *survey, struct netdev *netdev)
{
	g_autofree char *master =
		g_file_read_link(survey_format(survey, SYSFS_NET "/%s/master", netdev->name), NULL);
	GPtrArray *entries = survey_list(survey, SYSFS_NET "/%s", netdev->name);
	const char *entry;

	if (master)
		netdev->master = find_netdev(survey, basename(master));
	list_for_each(entry, entries) {
		struct netdev *upper = g_str_has_prefix(entry, "upper_")
					       ? find_netdev(survey, entry + strlen("upper_"))
					       : NULL;

		if (upper && upper != netdev->master)
			upper->parent = netdev;
	}
}

static void read_netdevs(struct survey *survey)
{
	struct ifaddrs *entries;
	struct netdev *netdev;

	if (getifaddrs(&entries) < 0)
		return;
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
		add_address(survey, get_netdev(survey, entry), entry);
	freeifaddrs(entries);
	list_for_each(netdev, survey->netdevs)
		link_uppers(survey, netdev);
}

static void attach(struct port *port, struct netdev *netdev)
{
	if (netdev && !g_ptr_array_find(port->netdevs, netdev, NULL))
		g_ptr_array_add(port->netdevs, netdev);
}

static void read_gids(struct survey *survey, struct port *port)
{
	GPtrArray *indexes = survey_list(survey, "%s/gids", port->path);
	const char *index;

	list_for_each(index, indexes) {
		const char *gid = survey_read(survey, "%s/gids/%s", port->path, index);
		char text[INET6_ADDRSTRLEN];
		struct in6_addr bytes;

		/* An empty entry may still show the subnet's prefix. */
		if (inet_pton(AF_INET6, gid, &bytes) != 1 ||
		    !(bytes.s6_addr32[2] | bytes.s6_addr32[3]))
			continue;

		const char *type = survey_read(survey, "%s/gid_attrs/types/%s", port->path, index);

		if (!port->ethernet && !port->gids->len)
			port->guid = gid + strlen(gid) / 2 + 1;
		g_ptr_array_add(port->gids, (void *)survey_format(
						    survey, "%s %s (%s)", index,
						    inet_ntop(AF_INET6, &bytes, text, sizeof(text)),
						    *type ? type : "IB"));
		attach(port, find_netdev(survey, survey_read(survey, "%s/gid_attrs/ndevs/%s",
							     port->path, index)));
	}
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
		if (port->ethernet ? *on_device && !port->gids->len &&
					     number(on_device) + 1 == port->number
				   : is_ipoib_of(netdev, port))
			attach(port, netdev);
	}
	attach(port,
	       find_netdev(survey, survey_read(survey, SYSFS_RDMA "/%s/parent", port->device)));
	list_for_each(lower, port->netdevs) {
		attach(port, lower->master);
		list_for_each(netdev, survey->netdevs)
			if (netdev->parent == lower)
				attach(port, netdev);
	}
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
		ibv_close_device(context);
	}
	if (devices)
		ibv_free_device_list(devices);
}

static void read_port(struct survey *survey, const char *device, const char *name)
{
	const char *path = survey_format(survey, SYSFS_RDMA "/%s/ports/%s", device, name);
	const char *physical = survey_read(survey, "%s/phys_state", path); /* "5: LinkUp" */

	if (!strchr(physical, ' '))
		return;

	struct port *port = keep(survey->ports, keep(survey->blocks, g_new(struct port, 1)));

	*port = (struct port){
		.device = device,
		.number = number(name),
		.path = path,
		.state = number(survey_read(survey, "%s/state", path)),
		.physical = strchr(physical, ' ') + 1,
		.rate = survey_read(survey, "%s/rate", path),
		.guid = "",
		.ethernet = !strcmp(survey_read(survey, "%s/link_layer", path), "Ethernet"),
		.iwarp = number(survey_read(survey, SYSFS_RDMA "/%s/node_type", device)) ==
			 IBV_NODE_RNIC,
		.lid = number(survey_read(survey, "%s/lid", path)),
		.sm_lid = number(survey_read(survey, "%s/sm_lid", path)),
		.netdevs = new_list(survey),
		.gids = new_list(survey),
	};
	read_gids(survey, port);
	find_netdevs(survey, port);
	query_verbs(port);
}

struct survey *survey_take(void)
{
	struct survey *survey = g_new(struct survey, 1);
	const char *device, *name;

	survey->blocks = g_ptr_array_new_with_free_func(g_free);
	survey->lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	survey->ports = new_list(survey);
	survey->netdevs = new_list(survey);
	read_netdevs(survey);

	GPtrArray *devices = survey_list(survey, SYSFS_RDMA);

	list_for_each(device, devices) {
		GPtrArray *names = survey_list(survey, SYSFS_RDMA "/%s/ports", device);

		list_for_each(name, names)
			read_port(survey, device, name);
	}
	return survey;
}

void survey_free(struct survey *survey)
{
	g_ptr_array_unref(survey->lists);
	g_ptr_array_unref(survey->blocks);
	g_free(survey);
}

const struct netdev *survey_holder(const struct survey *survey, const char *address)
{
	const struct netdev *netdev;
	const char *held;

	list_for_each(netdev, survey->netdevs)
		list_for_each(held, netdev->addresses)
			if (g_str_has_prefix(held, address) && held[strlen(address)] == '/')
				return netdev;
	return NULL;
}

const char *survey_port_state(const struct port *port)
{
	static const char *const names[] = { "Down", "Down", "Initializing", "Armed", "Active" };

	return names[MIN(port->state, IBV_PORT_ACTIVE)];
}
