/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finding the port of this host that a rail names as its source, and keeping a socket to it.
 *
 * Linux routes by the destination, so a socket that has only been bound to a port's address may
 * still leave through another port. A source therefore always stands for both an address and an
 * interface. They are looked up for each attempt, since either can come and go.
 */
#include "transport/egress.h"

#include <ifaddrs.h>
#include <stdio.h>

#include "transport/transport.h"

#define IFF_WORKS (IFF_UP | IFF_RUNNING)

/* What makes one of a source's addresses better than another; the weightiest comes last. */
enum merit {
	MERIT_IN_SUBNET = 1 << 0, /* of the peer */
	MERIT_WORKS = 1 << 1,
};

static size_t ip_length(const struct sockaddr *address)
{
	return address->sa_family == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
}

static const uint8_t *ip_of(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET6)
		return ((const struct sockaddr_in6 *)address)->sin6_addr.s6_addr;
	return (const uint8_t *)&((const struct sockaddr_in *)address)->sin_addr;
}

static bool is_link_local(const struct sockaddr *address)
{
	return address->sa_family == AF_INET6 &&
	       IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static bool subnet_has(const struct ifaddrs *entry, const uint8_t *ip)
{
	for (size_t i = 0; i < ip_length(entry->ifa_addr); i++) {
		if ((ip_of(entry->ifa_addr)[i] ^ ip[i]) & ip_of(entry->ifa_netmask)[i])
			return false;
	}
	return true;
}

/* The loopback interface has every IPv4 address of its subnet, though it lists only one. */
static bool entry_has(const struct ifaddrs *entry, const uint8_t *ip)
{
	if ((entry->ifa_flags & IFF_LOOPBACK) && entry->ifa_addr->sa_family == AF_INET)
		return subnet_has(entry, ip);
	return memcmp(ip_of(entry->ifa_addr), ip, ip_length(entry->ifa_addr)) == 0;
}

/* An entry's name may have a label after the interface's, as in "eth0:1". */
static void name_interface(char name[IF_NAMESIZE], const struct ifaddrs *entry)
{
	snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
}

static bool is_of_source(const struct ifaddrs *entry, const struct address_source *source,
			 const struct egress_device *device, const struct sockaddr *peer)
{
	char interface[IF_NAMESIZE];

	if (!entry->ifa_addr || entry->ifa_addr->sa_family != peer->sa_family)
		return false;
	if (source->family ? !entry_has(entry, source->ip)
			   : is_link_local(entry->ifa_addr) != is_link_local(peer))
		return false;
	if (device)
		return device->has(device, entry->ifa_addr);
	name_interface(interface, entry);
	return !source->device[0] || strcmp(interface, source->device) == 0;
}

static unsigned merit_of(const struct ifaddrs *entry, const struct sockaddr *peer)
{
	return (subnet_has(entry, ip_of(peer)) ? MERIT_IN_SUBNET : 0) |
	       ((entry->ifa_flags & IFF_WORKS) == IFF_WORKS ? MERIT_WORKS : 0);
}

static int explain_absence(const struct address_source *source, const struct egress_device *device,
			   const struct sockaddr *peer)
{
	if (source->device[0] && !device && if_nametoindex(source->device) == 0)
		return fail(-ENODEV, "the source %s is no device of this host; see: ip link",
			    source->device);
	if (source->family)
		return fail(-EADDRNOTAVAIL, "the source is no address of %s; see: ip addr",
			    source->device[0] ? source->device : "this host");
	return fail(-EADDRNOTAVAIL,
		    "the source %s has no IPv%d address%s, or is down; see: ip addr",
		    source->device, peer->sa_family == AF_INET6 ? 6 : 4,
		    source->device_port ? " on that port" : "");
}

static int take_entry(struct egress *egress, const struct ifaddrs *entry,
		      const struct address_source *source)
{
	struct sockaddr *address = (struct sockaddr *)&egress->address;

	*egress = (struct egress){ 0 };
	memcpy(address, entry->ifa_addr, address_length(entry->ifa_addr));
	if (source->family)
		memcpy((uint8_t *)ip_of(address), source->ip, ip_length(address));
	name_interface(egress->interface, entry);
	if ((entry->ifa_flags & IFF_WORKS) != IFF_WORKS)
		return fail(-ENETDOWN, "the source's interface %s %s", egress->interface,
			    entry->ifa_flags & IFF_UP ? "has no carrier; check its cable"
						      : "is down; see: ip link");
	if ((entry->ifa_flags & IFF_LOOPBACK) && !source->device[0])
		egress->interface[0] = '\0';
	return 0;
}

int egress_find(struct egress *egress, const struct address_source *source,
		const struct egress_device *device, const struct sockaddr *peer)
{
	const struct ifaddrs *best = NULL;
	struct ifaddrs *entries;

	if (source->family && source->family != peer->sa_family)
		return fail(-EAFNOSUPPORT, "the source is an IPv%d address, and the host has none",
			    source->family == AF_INET6 ? 6 : 4);
	if (getifaddrs(&entries) != 0)
		return fail_errno("cannot list this host's addresses");
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		if (is_of_source(entry, source, device, peer) &&
		    (!best || merit_of(entry, peer) > merit_of(best, peer)))
			best = entry;
	}

	int error = best ? take_entry(egress, best, source) : explain_absence(source, device, peer);

	freeifaddrs(entries);
	return error;
}

int egress_bind(const struct egress *egress, int socket)
{
	const struct sockaddr *address = (const struct sockaddr *)&egress->address;

	if (egress->interface[0] && setsockopt(socket, SOL_SOCKET, SO_BINDTODEVICE,
					       egress->interface, sizeof(egress->interface)) != 0)
		return fail_errno("cannot keep a socket to %s%s", egress->interface,
				  errno == EPERM ? ", which takes Linux 5.7 or CAP_NET_RAW" : "");
	/* Left to connect(), one port number can serve for several servers. */
	setsockopt(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &(int){ 1 }, sizeof(int));
	if (bind(socket, address, address_length(address)) != 0)
		return fail_errno("cannot use the source's address");
	return 0;
}
