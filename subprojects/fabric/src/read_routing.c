/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads how a host routes and answers ARP: ip route, ip rule and sysctl. */
#include <string.h>

#include "reader.h"

/* The kernel's own route to a subnet shows the netdev's address and its prefix length. */
static bool read_route(struct reader *reader, const char *const *field)
{
	if (!*field[2])
		return true;

	g_autofree char *item = g_strjoin(" ", field[1], field[2], NULL);
	struct netdev *netdev = netdev_get(reader->fabric, reader_host(reader, item), field[1]);

	if (*field[3])
		netdev_set_running(netdev, false, reader->moment);
	return address_add(reader->fabric, netdev, field[2], field[0]);
}

static bool read_other_route(struct reader *reader, const char *const *field)
{
	return true;
}

static bool read_rule(struct reader *reader, const char *const *field)
{
	const struct command *command = reader->now.command;
	struct host *host = reader_host(reader, field[0]);
	const char *source = *field[2] ? field[2] : field[1];

	if (host->collected)
		host->rules_listed[0] = host->rules_listed[1] = true;
	else if (!command->filtered)
		host->rules_listed[strstr(command->text, " -6") != NULL] = true;
	if (strcmp(source, "all") != 0)
		g_ptr_array_add(host->sources, arena_copy(&reader->fabric->arena, source));
	return true;
}

/* sysctl prints the dot in a VLAN's name as a slash. */
static bool read_setting(struct reader *reader, const char *const *field)
{
	g_autofree char *scope = g_strdelimit(g_strdup(field[0]), "/", '.');

	*host_setting(reader->fabric, stream_host(reader), scope, field[1]) =
		arena_copy(&reader->fabric->arena, field[2]);
	return true;
}

struct rule routing_rules[] = {
	RULE("ip route", " dev ", read_route,
	     "^[\\w.:*]+/(\\d+) dev ([\\w.-]+)(?: proto kernel .*?src (\\S+).*?( linkdown)?$)?"),
	RULE("ip route", " via ", read_other_route, "^(?:default|[\\w.:*/]+) via \\S+ dev "),
	RULE("ip rule", "from ", read_rule,
	     "^(\\d+: ?from (\\S+?)(?:/32|/128)?(?: oif (\\S+))? (?:.* )?(?:lookup|table) .*)"),
	RULE("sysctl", "arp_", read_setting,
	     "^(?:/proc/sys/)?net[./]ipv4[./]conf[./](\\S+)[./](arp_ignore|arp_filter)"
	     " ?[=:] ?(\\d)$"),
	{ 0 },
};
