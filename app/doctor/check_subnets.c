/* SPDX-License-Identifier: BSD-3-Clause */

/* Finds RDMA ports that share an IP subnet. The rule that judges them is the fabric library's. */
#include <arpa/inet.h>
#include <fabric_routing.h>
#include <string.h>

#include "checkup.h"

/* A port's netdev, with one of its addresses. */
struct holder {
	const struct port *port;
	const struct netdev *netdev;
	const char *address; /* "192.0.2.1/24" */
	const char *bare;    /* "192.0.2.1" */
	unsigned prefix;     /* 24 */
	const char *subnet;  /* "192.0.2.0/24" */
};

/* The subnet of that prefix length in which an address lies, as "192.0.2.0/24". */
static const char *subnet_of(struct survey *survey, const char *bare, unsigned prefix)
{
	int family = strchr(bare, ':') ? AF_INET6 : AF_INET;
	uint8_t bytes[sizeof(struct in6_addr)] = { 0 };
	char text[INET6_ADDRSTRLEN];

	inet_pton(family, bare, bytes);
	for (size_t bit = prefix; bit < sizeof(bytes) * 8; bit++)
		bytes[bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
	inet_ntop(family, bytes, text, sizeof(text));
	return survey_format(survey, "%s/%u", text, prefix);
}

static void add_holder(struct survey *survey, const struct port *port, const struct netdev *netdev,
		       const char *address, GArray *holders)
{
	struct holder holder = { .port = port, .netdev = netdev, .address = address };
	int length = (int)strcspn(address, "/");

	holder.bare = survey_format(survey, "%.*s", length, address);
	holder.prefix = (unsigned)strtoul(address + length + 1, NULL, 10);
	holder.subnet = subnet_of(survey, holder.bare, holder.prefix);
	g_array_append_val(holders, holder);
}

/*
 * Whether each address lies in the other's subnet, even if their prefix lengths differ. A VRF has
 * routes of its own, so only netdevs with one master, or with none, can clash.
 */
static bool share_routes(struct survey *survey, const struct holder *a, const struct holder *b)
{
	unsigned prefix = MAX(a->prefix, b->prefix);

	return !strcmp(subnet_of(survey, a->bare, prefix), subnet_of(survey, b->bare, prefix)) &&
	       a->netdev->master == b->netdev->master;
}

/* A bond is one netdev on several ports, and a port's further netdevs lead to that same port. */
static bool is_represented(const struct holder *holder, const GArray *group)
{
	for (guint i = 0; i < group->len; i++) {
		const struct holder *member = &g_array_index(group, struct holder, i);

		if (member->port == holder->port || member->netdev == holder->netdev)
			return true;
	}
	return false;
}

/* Removes the first holder and all that share its routes. Returns one of them for each port. */
static GArray *take_group(struct survey *survey, GArray *holders)
{
	GArray *group = g_array_new(false, false, sizeof(struct holder));
	struct holder first = g_array_index(holders, struct holder, 0);

	for (guint i = 0; i < holders->len;) {
		struct holder holder = g_array_index(holders, struct holder, i);

		if (!share_routes(survey, &first, &holder)) {
			i++;
			continue;
		}
		if (!is_represented(&holder, group))
			g_array_append_val(group, holder);
		g_array_remove_index(holders, i);
	}
	return group;
}

/*
 * A port that is not routed apart still works, with its TCP replies on another port. But the kernel
 * drops its ARP requests if a filter compares them with the routes.
 */
static bool is_cut_off(struct survey *survey, const struct holder *holder,
		       const struct fabric_sharer *sharer)
{
	return sharer->source_rule == 0 && !strchr(holder->address, ':') &&
	       (sharer->arp_filter > 0 ||
		survey_ipv4_setting(survey, holder->netdev, "rp_filter") == 1);
}

static bool has_wrong_arp(struct fabric_sharer *sharers, unsigned count)
{
	g_autoptr(GPtrArray) commands = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = 0; i < count; i++)
		sharers[i].source_rule = FABRIC_NOT_KNOWN;

	g_autofree char *problem = fabric_judge_sharing(sharers, count, commands);

	return problem != NULL;
}

static void judge_group(struct checkup *checkup, const GArray *group)
{
	struct fabric_sharer *sharers =
		survey_new_block(checkup->survey, group->len * sizeof(*sharers));
	g_autoptr(GPtrArray) commands = g_ptr_array_new_with_free_func(g_free);
	bool cut_off = false;

	for (guint i = 0; i < group->len; i++) {
		const struct holder *holder = &g_array_index(group, struct holder, i);

		sharers[i] = (struct fabric_sharer){
			.netdev = holder->netdev->name,
			.address = holder->bare,
			.subnet = holder->subnet,
			.arp_ignore =
				survey_ipv4_setting(checkup->survey, holder->netdev, "arp_ignore"),
			.arp_filter =
				survey_ipv4_setting(checkup->survey, holder->netdev, "arp_filter"),
			.source_rule = survey_is_source_routed(holder->netdev, holder->address),
		};
		cut_off |= is_cut_off(checkup->survey, holder, &sharers[i]);
		checkup->subject = holder->port->name;
		if (sharers[i].arp_ignore < 0 || sharers[i].source_rule < 0)
			checkup_unchecked(checkup, "ARP and routes in the shared subnet %s",
					  holder->subnet);
	}

	g_autofree char *problem = fabric_judge_sharing(sharers, group->len, commands);

	if (!problem)
		return;
	g_ptr_array_add(commands, NULL);

	g_autofree char *fix = g_strjoinv("\n", (char **)commands->pdata);

	checkup_finding(checkup, cut_off || has_wrong_arp(sharers, group->len) ? STOPS : SLOWS,
			"shared-subnet", fix, "%s", problem);
}

void check_subnets(struct checkup *checkup)
{
	g_autoptr(GArray) holders = g_array_new(false, false, sizeof(struct holder));
	const struct netdev *netdev;
	const struct port *port;
	const char *address;

	list_for_each(port, checkup->ports_in_use)
		list_for_each(netdev, port->netdevs)
			list_for_each(address, netdev->addresses)
				add_holder(checkup->survey, port, netdev, address, holders);
	while (holders->len) {
		g_autoptr(GArray) group = take_group(checkup->survey, holders);

		if (group->len > 1)
			judge_group(checkup, group);
	}
}
