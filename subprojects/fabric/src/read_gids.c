/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads GID tables, which on RoCE hold a port's IP addresses: show_gids and ibv_devinfo -v. */
#include <string.h>

#include "reader.h"

void port_add_gid(struct fabric *fabric, struct port *port, const char *gid)
{
	const char *address = address_of_gid(fabric, gid);

	if (!port->gids)
		port->gids = arena_list(&fabric->arena);
	if (address)
		g_ptr_array_add(port->gids, (void *)address);
}

/* ibv_devinfo -v. The GIDs of InfiniBand and iWARP ports are no IP addresses. */
static bool read_verbs_gid(struct reader *reader, const char *const *field)
{
	static struct pattern keeps_gids = {
		.source = "\\| ?e?grep (?!-\\w*v)[^|]*"
			  "(?i:['\"][^'\"]*GID(?:\\\\?\\|[^'\"]*)?['\"]|GID)$"
	};
	const struct command *command = reader->now.command;
	struct context *open = &reader->stream->open;
	struct port *port = open->port;
	unsigned index = text_number(field[0]);
	const char *gid = field[1];
	bool link_local = g_str_has_prefix(gid, "fe80"), ipv4 = strstr(gid, ":ffff:");

	if (!port || index < open->next_gid) {
		reader->tool = "ibv_devinfo";
		port = reader_next_port(reader);
	}
	open->next_gid = index + 1;
	if (!port->layer && g_str_has_suffix(field[2], "v2"))
		port->layer = LAYER_ETHERNET;
	if (port->layer != LAYER_ETHERNET || !(link_local || ipv4 || *field[2]))
		return true;
	if (!port->gids)
		port->gids_listed =
			!command->filtered || text_match(&keeps_gids, command->text, NULL);
	/* The first two entries are link-local. A later one that is masked may be an address. */
	if (!link_local && (ipv4 || index > 1) && !address_of_gid(reader->fabric, gid))
		port->gids_listed = false;
	port_add_gid(reader->fabric, port, gid);
	return true;
}

static bool read_gid(struct reader *reader, const char *const *field)
{
	struct port *port = reader_port(reader, field[0], field[1], field[2]);
	const char *gid = field[3], *ipv4 = field[4];

	port->node->without_gids = port->node->host->without_gids = false;
	if (!*field[5])
		return true;

	struct netdev *netdev = reader_attach(reader, port, field[5]);

	port->layer = LAYER_ETHERNET;
	netdev->addresses_listed |= !reader->now.command->hides_addresses;
	/* A GID maps the IPv4 address in the next column, or else it is an IPv6 address. */
	if (*ipv4)
		address_add(reader->fabric, netdev, ipv4, "");
	else if (address_of_gid(reader->fabric, gid))
		address_add(reader->fabric, netdev, address_of_gid(reader->fabric, gid), "");
	else if (text_number(field[2]) > 1 && !g_str_has_prefix(gid, "0000:"))
		address_add(reader->fabric, netdev, gid, "");
	return true;
}

static bool read_no_gids(struct reader *reader, const char *const *field)
{
	const char *device = reader->now.command->device;
	struct host *host = reader_host(reader, field[0]);

	if (device)
		adapter_get(reader->fabric, host, device)->without_gids = true;
	else
		host->without_gids = true;
	return true;
}

/* Not every version counts the rows at the end, so a heading that no row follows is enough. */
static bool read_heading(struct reader *reader, const char *const *field)
{
	static struct pattern row = { .source = " \\d+ \\d+ " };

	if (reader->now.command->filtered || reader->stream->prefixed ||
	    text_match(&row, reader_peek(reader, 1), NULL) ||
	    text_match(&row, reader_peek(reader, 2), NULL))
		return true;
	return read_no_gids(reader, field);
}

static bool read_nothing(struct reader *reader, const char *const *field)
{
	return true;
}

struct rule gid_rules[] = {
	RULE("show_gids", " v", read_gid,
	     "^(" NAME ") " PORT " (\\d+) (\\S*[:*x>]\\S*)(?: (\\S+\\.\\S+|<\\w+>))? v[12]"
	     "(?: ([\\w.-]+))?$"),
	RULE(NULL, "GID[", read_verbs_gid, "^GID\\[ ?(\\d+)\\]: ?([^ ,]+)(, RoCE v\\d)?"),
	RULE("show_gids", "n_gids_found=", read_no_gids, "^(n_gids_found)=0$"),
	RULE("show_gids", "n_gids_found=", read_nothing, "^n_gids_found=\\d+$"),
	RULE("show_gids", "INDEX GID", read_heading, "^DEV PORT INDEX GID\\b"),
	{ 0 },
};
