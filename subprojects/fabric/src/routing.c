/* SPDX-License-Identifier: BSD-3-Clause */

/* Judges whether a host keeps apart the RDMA ports that it has in one subnet. */
#include <fabric_routing.h>
#include <stdbool.h>
#include <string.h>

#define FIRST_TABLE 101

static bool is_ipv6(const struct fabric_sharer *sharer)
{
	return strchr(sharer->subnet, ':');
}

/* IPv6 has no ARP. arp_filter asks the routes, so it is as good as the source rules are. */
static bool answers_for_others(const struct fabric_sharer *sharer)
{
	if (is_ipv6(sharer) || sharer->arp_ignore == FABRIC_NOT_KNOWN)
		return false;
	return sharer->arp_ignore != 1 && sharer->arp_ignore != 2 &&
	       (sharer->arp_filter <= 0 || sharer->source_rule == 0);
}

static void advise_rule(const struct fabric_sharer *sharer, unsigned table, GPtrArray *commands)
{
	const char *ip = is_ipv6(sharer) ? "ip -6" : "ip";

	g_ptr_array_add(commands,
			g_strdup_printf("%s route add %s dev %s src %s table %u", ip,
					sharer->subnet, sharer->netdev, sharer->address, table));
	g_ptr_array_add(commands, g_strdup_printf("%s rule add from %s table %u", ip,
						  sharer->address, table));
}

char *fabric_judge_sharing(const struct fabric_sharer *sharers, unsigned count, GPtrArray *commands)
{
	bool wrong_arp = false, wrong_routes = false;

	for (unsigned i = 0; i < count; i++) {
		wrong_arp |= answers_for_others(&sharers[i]);
		wrong_routes |= sharers[i].source_rule == 0;
	}
	if (!wrong_arp && !wrong_routes)
		return NULL;

	GString *problem = g_string_new(NULL);

	if (wrong_arp)
		g_ptr_array_add(commands, g_strdup("sysctl -w net.ipv4.conf.all.arp_ignore=1 "
						   "net.ipv4.conf.all.arp_announce=2"));
	for (unsigned i = 0; i < count; i++) {
		if (i > 0)
			g_string_append(problem, i + 1 < count ? ", " : " and ");
		g_string_append(problem, sharers[i].netdev);
		if (wrong_routes && sharers[i].source_rule == 0)
			advise_rule(&sharers[i], FIRST_TABLE + i, commands);
	}
	g_string_append_printf(problem, " are RDMA ports in one subnet, %s.", sharers->subnet);
	if (wrong_arp)
		g_string_append(problem, " Without arp_ignore, one port answers ARP for another's "
					 "address, so peers send to the wrong port.");
	if (wrong_routes)
		g_string_append(problem, " Without a source rule for each address, the kernel "
					 "routes the whole subnet through one port.");
	return g_string_free(problem, FALSE);
}
