/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding an address of this host that RDMA can use. */
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>

#include "env/standard_fds.h"
#include "transport/rdma/cm.h"

/* The connection manager binds an address to a port, whatever kind of fabric it is on. */
static bool is_on_active_port(struct rdma_event_channel *channel, const struct ifaddrs *entry)
{
	struct ibv_port_attr port;
	struct rdma_cm_id *id;

	if (!(entry->ifa_flags & IFF_UP) || (entry->ifa_flags & IFF_LOOPBACK) ||
	    rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0)
		return false;

	bool active = rdma_bind_addr(id, entry->ifa_addr) == 0 && id->verbs &&
		      ibv_query_port(id->verbs, id->port_num, &port) == 0 &&
		      port.state == IBV_PORT_ACTIVE;

	rdma_destroy_id(id);
	return active;
}

static const struct ifaddrs *find(struct rdma_event_channel *channel, const struct ifaddrs *entry,
				  int family)
{
	for (; entry; entry = entry->ifa_next) {
		const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)entry->ifa_addr;

		if (!entry->ifa_addr || entry->ifa_addr->sa_family != family ||
		    (family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)))
			continue;
		if (is_on_active_port(channel, entry))
			break;
	}
	return entry;
}

int gyre_rdma_host(char *host, size_t size)
{
	/* This may run before any runtime, and librdmacm keeps the devices that it opens. */
	int error = standard_fds_reserve();

	if (error)
		return error;

	struct rdma_event_channel *channel = rdma_create_event_channel();
	char text[GYRE_ADDRESS_MAX] = "";
	struct ifaddrs *entries;

	if (!channel)
		return fail(-ENODEV, "this host has no RDMA device");
	if (getifaddrs(&entries) == 0) {
		const struct ifaddrs *found = find(channel, entries, AF_INET);

		if (!found)
			found = find(channel, entries, AF_INET6);
		if (found)
			address_format(text, NULL, found->ifa_addr);
		freeifaddrs(entries);
	}
	rdma_destroy_event_channel(channel);

	const char *port = strrchr(text, ':');

	if (!port)
		return fail(-ENODEV,
			    "no active RDMA port has an IP address; see: rdma link; ip addr");
	if ((size_t)(port - text) >= size)
		return fail(-ENOSPC, "the address needs %zu bytes", (size_t)(port - text) + 1);
	snprintf(host, size, "%.*s", (int)(port - text), text);
	return 0;
}
