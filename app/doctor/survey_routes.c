/* SPDX-License-Identifier: BSD-3-Clause */

/* How the kernel answers ARP for a netdev's addresses, and routes packets from them. */
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "netlink.h"
#include "survey_parts.h"

struct ip_address {
	int family;
	size_t length;
	uint8_t bytes[sizeof(struct in6_addr)];
};

struct route {
	unsigned type;   /* RTN_* */
	unsigned netdev; /* the index of the one that it leaves through */
};

int survey_ipv4_setting(struct survey *survey, const struct netdev *netdev, const char *name)
{
	const char *all = survey_read(survey, "/proc/sys/net/ipv4/conf/all/%s", name);
	const char *own = survey_read(survey, "/proc/sys/net/ipv4/conf/%s/%s", netdev->name, name);

	return *all && *own ? (int)MAX(survey_number(all), survey_number(own)) : -1;
}

static int take_route(const struct nlmsghdr *reply, void *arg)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(reply);
	const struct nlattr *attribute;
	struct route *route = arg;

	route->type = header->rtm_type;
	mnl_attr_for_each(attribute, reply, sizeof(*header))
	{
		if (mnl_attr_get_type(attribute) == RTA_OIF)
			route->netdev = mnl_attr_get_u32(attribute);
	}
	return MNL_CB_OK;
}

/* As "ip route get PEER from SOURCE". No packet is sent. */
static int get_route(const struct ip_address *source, const struct ip_address *peer,
		     struct route *route)
{
	struct netlink_buffer buffer = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer.bytes);
	struct rtmsg *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = RTM_GETROUTE;
	header->rtm_family = (uint8_t)source->family;
	header->rtm_src_len = header->rtm_dst_len = (uint8_t)(source->length * 8);
	mnl_attr_put(request, RTA_SRC, source->length, source->bytes);
	mnl_attr_put(request, RTA_DST, peer->length, peer->bytes);
	return netlink_ask(&buffer, take_route, route);
}

int survey_is_source_routed(const struct netdev *netdev, const char *address)
{
	g_auto(GStrv) parts = g_strsplit(address, "/", 2);
	struct ip_address source = { AF_INET, sizeof(struct in_addr), { 0 } };

	if (strchr(address, ':'))
		source = (struct ip_address){ AF_INET6, sizeof(struct in6_addr), { 0 } };
	inet_pton(source.family, parts[0], source.bytes);

	size_t host_bits = MIN(source.length * 8 - survey_number(parts[1]), 8);

	/* Any address of the subnet will do for a peer, except this host's and the broadcast's. */
	for (unsigned difference = 1; difference < 1U << host_bits; difference++) {
		struct ip_address peer = source;
		struct route route = { 0 };

		peer.bytes[peer.length - 1] ^= (uint8_t)difference;

		int error = get_route(&source, &peer, &route);

		if (error)
			return error == -ENETUNREACH || error == -EHOSTUNREACH ? 0 : -1;
		if (route.type == RTN_UNICAST)
			return route.netdev == netdev->index;
	}
	return -1;
}
