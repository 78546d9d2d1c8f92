/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads a host's netdevs and their addresses: ip addr, ip link, and ifconfig old and new. */
#include <net/if.h>
#include <string.h>

#include "reader.h"

#define IPOIB_ADDRESS_LENGTH (20 * 3 - 1) /* as text */

/* `name` may be an alias, "ib0:1", whose addresses are simply those of ib0. */
static struct netdev *open_netdev(struct reader *reader, const char *name, const char *parent)
{
	struct host *host = reader_host(reader, name);
	g_autofree char *base = g_strndup(name, strcspn(name, ":"));
	struct netdev *netdev = netdev_get(reader->fabric, host, base);

	/* "@if7" and "@NONE" name nothing on this host. */
	if (*parent && strcmp(parent, "NONE") != 0 &&
	    !(g_str_has_prefix(parent, "if") && text_number(parent + 2)))
		netdev->parent = netdev_get(reader->fabric, host, parent);
	reader->stream->open.netdev = netdev;
	return netdev;
}

static void list_addresses(struct reader *reader, struct netdev *netdev)
{
	netdev->addresses_listed |= !reader->now.command->hides_addresses;
}

/* ip lists all of a netdev's addresses, so those that it showed earlier and not now are gone. */
static void relist_addresses(struct reader *reader, struct netdev *netdev)
{
	const struct command *command = reader->now.command;

	list_addresses(reader, netdev);
	if (command->filtered || strstr(command->text, " -4") || strstr(command->text, " -6"))
		return;
	netdev->listing += netdev->listing_run && netdev->listing_run != reader->run;
	netdev->listing_run = reader->run;
}

static void set_flags(struct reader *reader, struct netdev *netdev, const char *text)
{
	g_auto(GStrv) words = g_strsplit_set(text, ", ", -1);
	const char *const *flags = (const char *const *)words;
	bool running = g_strv_contains(flags, "RUNNING") || g_strv_contains(flags, "LOWER_UP");

	netdev->enabled = g_strv_contains(flags, "UP") ? YES : NO;
	netdev_set_running(netdev, running && !g_strv_contains(flags, "NO-CARRIER"),
			   reader->moment);
	netdev->enslaved = g_strv_contains(flags, "SLAVE") ? YES : UNKNOWN;
	netdev->is_bond = g_strv_contains(flags, "MASTER");
}

static bool read_ip_link(struct reader *reader, const char *const *field)
{
	static struct pattern master = { .source = " master (\\S+)" };
	struct netdev *netdev = open_netdev(reader, field[0], field[1]);
	struct fields fields;

	if (*field[2])
		set_flags(reader, netdev, field[2]);
	else if (strstr(field[4], " state UP") || strstr(field[4], " state DOWN"))
		netdev_set_running(netdev, strstr(field[4], " state UP"), reader->moment);
	netdev->mtu = text_number(field[3]);
	if (text_match(&master, field[4], &fields))
		netdev->master = netdev_get(reader->fabric, netdev->host, fields.at[0]);
	netdev->enslaved = netdev->master || netdev->enslaved == YES ? YES : NO;
	/* ip -o puts the hardware address on this line. */
	if (strstr(field[4], "link/infiniband"))
		reader_take(reader, strstr(field[4], "link/infiniband"));
	return true;
}

static bool read_ip_addr(struct reader *reader, const char *const *field)
{
	read_ip_link(reader, field);
	if (!command_runs(reader->now.command, "ip link") ||
	    command_runs(reader->now.command, "ip addr"))
		relist_addresses(reader, reader->stream->open.netdev);
	return true;
}

static struct netdev *open_brief(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = open_netdev(reader, field[0], field[1]);

	if (strcmp(field[2], "UNKNOWN") != 0)
		netdev_set_running(netdev, !strcmp(field[2], "UP"), reader->moment);
	return netdev;
}

static bool read_brief_link(struct reader *reader, const char *const *field)
{
	g_autofree char *hardware = g_strconcat("link/infiniband ", field[3], NULL);
	struct netdev *netdev = open_brief(reader, field);

	set_flags(reader, netdev, field[4]);
	if (strlen(field[3]) == IPOIB_ADDRESS_LENGTH)
		reader_take(reader, hardware);
	return true;
}

static bool read_brief_addr(struct reader *reader, const char *const *field)
{
	/* ip prints the link-local address last. Here nothing else shows a masked one's scope. */
	static struct pattern masked_last = { .source = "^(?![0-9]|f[cd])\\S*/64$" };
	struct netdev *netdev = open_brief(reader, field);
	g_auto(GStrv) words = g_strsplit(field[3], " ", -1);

	relist_addresses(reader, netdev);
	for (char **word = words; *word; word++) {
		char *slash = strchr(*word, '/');

		if (slash && (word[1] || !text_match(&masked_last, *word, NULL))) {
			*slash = '\0';
			address_add(reader->fabric, netdev, *word, slash + 1);
		}
	}
	return true;
}

static bool read_ip_oneline(struct reader *reader, const char *const *field)
{
	const struct command *command = reader->now.command;
	g_autofree char *item = g_strjoin(":", field[0], field[1], NULL);
	struct netdev *netdev = open_netdev(reader, item, "");

	if (!command->filtered || g_str_has_suffix(command->text, netdev->name))
		list_addresses(reader, netdev);
	return *field[3] || address_add(reader->fabric, netdev, field[1], field[2]);
}

static bool read_flags(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = reader->stream->open.netdev;

	if (!netdev)
		return false;
	set_flags(reader, netdev, field[0]);
	netdev->mtu = text_number(field[1]);
	return true;
}

/* A web page takes "<UP,RUNNING>" for a tag, and leaves only the number. */
static bool read_ifconfig(struct reader *reader, const char *const *field)
{
	unsigned bits = text_number(field[1]);
	g_autofree char *names = g_strconcat(
		bits & IFF_UP ? "UP," : "", bits & IFF_RUNNING ? "RUNNING," : "",
		bits & IFF_MASTER ? "MASTER," : "", bits & IFF_SLAVE ? "SLAVE" : "", NULL);

	list_addresses(reader, open_netdev(reader, field[0], ""));
	return read_flags(reader, (const char *[]){ *field[2] ? field[2] : names, field[3] });
}

static bool read_old_ifconfig(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = open_netdev(reader, field[0], "");

	list_addresses(reader, netdev);
	netdev->infiniband |= !g_ascii_strcasecmp(field[1], "InfiniBand");
	return true;
}

static bool read_address(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = reader->stream->open.netdev;

	if (!netdev)
		return false;
	if (address_add(reader->fabric, netdev, field[0], field[1]))
		return true;
	netdev->addresses_listed = false;
	return false;
}

/* Whatever a mask has made of the address, its scope shows that it is link-local. */
static bool read_link_local(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = reader->stream->open.netdev;

	/* Other addresses come first, so grep -A has cut none of them off. */
	if (netdev && strstr(reader->now.command->text, " -A"))
		netdev->addresses_listed = true;
	return true;
}

/* ip names the netdev on the line of an IPv4 address, so the line can stand alone. */
static bool read_labelled_address(struct reader *reader, const char *const *field)
{
	const struct netdev *open = reader->stream->open.netdev;

	if (open && g_str_has_prefix(field[2], open->name) &&
	    strchr(":", field[2][strlen(open->name)]))
		return read_address(reader, field);

	g_autofree char *item = g_strjoin(":", field[2], field[0], NULL);

	open_netdev(reader, item, "");
	return read_address(reader, field);
}

/* An IPoIB address ends in its port's GUID. That of ifconfig is cut short, so only ip's counts. */
static bool read_infiniband(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = reader->stream->open.netdev;

	if (!netdev)
		return false;
	netdev->infiniband = true;
	if (*field[0])
		netdev->guid = text_guid(field[0]);
	return true;
}

#define NETDEV    "([\\w.-]+)(?:@([\\w.-]+))?"
#define IP_HEADER "^\\d+: " NETDEV ":(?: <(\\S*)>)? mtu (\\d+)"
#define BRIEF     "^(?=[a-z].*\\d)" NETDEV " (UP|DOWN|UNKNOWN|LOWERLAYERDOWN|DORMANT)"

struct rule netdev_rules[] = {
	RULE("ip link", " mode ", read_ip_link, IP_HEADER "(.* mode .*)"),
	RULE("ip addr", " mtu ", read_ip_addr, IP_HEADER "(.*)"),
	RULE("ip addr", " inet", read_ip_oneline,
	     "^\\d+: ([\\w.-]+) inet6? ([^ /]+)/(\\d+)((?<=/64) scope link)?"),
	RULE("ip link", " <", read_brief_link, BRIEF "(?: (\\S+))? <([A-Z_,-]*)>$"),
	RULE("ip addr", "", read_brief_addr, BRIEF "((?: \\S+/\\d+| metric \\d+)*)$"),
	RULE("ifconfig", "flags=", read_ifconfig,
	     "^([\\w.:-]+): flags=(\\d++) ?<?([\\w,-]*)>? mtu (\\d+)"),
	RULE("ifconfig", "Link encap:", read_old_ifconfig, "^([\\w.:-]+) Link encap:(\\w+)"),
	RULE(NULL, "MTU:", read_flags, "^([A-Z ]*)MTU:(\\d+)"),
	RULE("ip addr", " scope ", read_labelled_address,
	     "^inet ([^ /]+)/(\\d+) .*scope \\w+ (?:secondary |dynamic |noprefixroute "
	     ")*+([\\w.:-]+)$"),
	RULE(NULL, "inet6 ", read_link_local,
	     "^inet6 .*(?:scope link|<link>|scopeid 0x20|Scope:Link)"),
	RULE(NULL, "inet", read_address,
	     "^inet6? (?:addr: ?)?([^ /]+)(?|/(\\d+)|.*?(?:netmask |prefixlen |Mask:)(\\S+)|)"),
	RULE(NULL, "infiniband ", read_infiniband,
	     "^(?:link/infiniband (?:(?:\\w\\w:){12}((?:\\w\\w:){7}\\w\\w))?|infiniband \\S+:)"),
	{ 0 },
};
