/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads a host's RDMA ports: ibstat, ibstatus, ibv_devinfo, rdma link, ibdev2netdev, show_gids. */
#include <string.h>

#include "reader.h"

/* `item` tells this line from the tool's other lines about the same port. */
static struct port *open_port(struct reader *reader, const char *device, const char *number,
			      const char *item)
{
	g_autofree char *key = g_strjoin(" ", device, number, item, NULL);
	struct node *adapter = adapter_get(reader->fabric, reader_host(reader, key), device);

	return port_get(reader->fabric, adapter, text_number(number));
}

static struct netdev *attach_netdev(struct reader *reader, struct port *port, const char *name)
{
	struct netdev *netdev = netdev_get(reader->fabric, port->node->host, name);

	port_add_netdev(port, netdev);
	return netdev;
}

static bool read_adapter(struct reader *reader, const char *const *field)
{
	struct node *adapter = adapter_get(reader->fabric, reader_host(reader, field[0]), field[0]);

	reader->stream->adapter = adapter;
	reader->stream->port = NULL;
	return true;
}

static bool read_model(struct reader *reader, const char *const *field)
{
	if (!reader->stream->adapter)
		return false;
	reader->stream->adapter->model = arena_copy(&reader->fabric->arena, field[0]);
	return true;
}

static bool read_port_number(struct reader *reader, const char *const *field)
{
	struct stream *stream = reader->stream;

	if (!stream->adapter)
		return false;
	stream->port = port_get(reader->fabric, stream->adapter, text_number(field[0]));
	return true;
}

static bool read_ibstatus_port(struct reader *reader, const char *const *field)
{
	struct port *port = open_port(reader, field[0], field[1], "");

	reader->stream->port = port;
	return true;
}

static void set_rate(struct port *port, const char *value)
{
	static struct pattern width = { .source = "\\((\\d+)X" };
	double gbps = g_ascii_strtod(value, NULL);
	struct fields fields;

	port->gbps = gbps > 0 && gbps < 1e6 ? gbps : 0;
	if (text_match(&width, value, &fields))
		port->width = text_number(fields.at[0]);
}

/* The tools spell one attribute as "SM lid", "sm lid" and "sm_lid". */
static void set_attribute(struct fabric *fabric, struct port *port, const char *spelling,
			  const char *value)
{
	g_autofree char *name = g_strdelimit(g_ascii_strdown(spelling, -1), "_", ' ');
	const size_t gid_prefix = strlen("fe80:0000:0000:0000:");

	if (!strcmp(name, "state"))
		port->state = text_state(value);
	else if (g_str_has_prefix(name, "phys"))
		port->physical =
			arena_format(&fabric->arena, "%.*s", (int)strcspn(value, " "), value);
	else if (!strcmp(name, "rate"))
		set_rate(port, value);
	else if (!strcmp(name, "sm lid"))
		port->sm_lid = text_lid(value);
	else if (g_str_has_suffix(name, "lid"))
		port->lid = text_lid(value);
	else if (!strcmp(name, "port guid"))
		port_set_guid(fabric, port, text_guid(value));
	else if (!strcmp(name, "default gid") && strlen(value) > gid_prefix)
		port_set_guid(fabric, port, text_guid(value + gid_prefix));
	else if (!strcmp(name, "active mtu"))
		port->mtu = text_number(value);
	else if (!strcmp(name, "link layer"))
		port->layer = *value == 'E' ? LAYER_ETHERNET : LAYER_INFINIBAND;
}

static bool read_attribute(struct reader *reader, const char *const *field)
{
	if (!reader->stream->port)
		return false;
	set_attribute(reader->fabric, reader->stream->port, field[0], field[1]);
	return true;
}

static bool read_rdma_link(struct reader *reader, const char *const *field)
{
	struct port *port = open_port(reader, field[0], field[1], "");
	g_auto(GStrv) words = g_strsplit(field[2], " ", -1);

	for (char **pair = words; pair[0] && pair[1]; pair += 2) {
		if (!strcmp(pair[0], "netdev"))
			attach_netdev(reader, port, pair[1]);
		else if (!strcmp(pair[0], "subnet_prefix"))
			port->layer = LAYER_INFINIBAND;
		else
			set_attribute(reader->fabric, port, pair[0], pair[1]);
	}
	return true;
}

static bool read_ibdev2netdev(struct reader *reader, const char *const *field)
{
	struct port *port = open_port(reader, field[0], field[1], field[3]);
	struct netdev *netdev = attach_netdev(reader, port, field[3]);

	if (*field[2])
		port->state = text_state(field[2]);
	if (*field[4])
		netdev->running = g_ascii_strcasecmp(field[4], "up") ? NO : YES;
	return true;
}

static bool read_gid(struct reader *reader, const char *const *field)
{
	struct port *port = open_port(reader, field[0], field[1], field[2]);
	const char *gid = field[3], *ipv4 = field[4];

	if (!*field[5])
		return true;

	struct netdev *netdev = attach_netdev(reader, port, field[5]);

	port->layer = LAYER_ETHERNET;
	netdev->addresses_listed |= !reader->stream->filtered;
	/* A GID is an IPv6 address, or else it maps the IPv4 address in the next column. */
	if (*ipv4 || !g_str_has_prefix(gid, "0000:"))
		address_add(reader->fabric, netdev, *ipv4 ? ipv4 : gid, "");
	return true;
}

struct rule port_rules[] = {
	RULE("ibstat", "CA '", read_adapter, "^CA '(\\S+)'$"),
	RULE("ibstat", "CA: '", read_adapter, "^CA: '(\\S+)'$"),
	RULE("ibv_devinfo", "hca_id:", read_adapter, "^hca_id: ?(\\S+)$"),
	RULE("ibstatus", " status:", read_ibstatus_port,
	     "^Infiniband device '(\\S+)' port " PORT " status:$"),
	RULE("rdma link", "state ", read_rdma_link,
	     "^(?:link )?(?:\\d+/\\d+: )?(" NAME ")/" PORT ":? ((?:subnet_prefix|state) .*)"),
	RULE("ibdev2netdev", "==>", read_ibdev2netdev,
	     "^(?:\\S+:\\S+\\.\\S )?(" NAME ") (?:\\(.* )?port " PORT " (?:\\((\\w+) ?\\) )?==> "
	     "([\\w.-]+)(?: \\((\\w+)\\))?"),
	RULE("show_gids", ":", read_gid,
	     "^(" NAME ") " PORT " (\\d+) ((?:[\\w*]+:){7}[\\w*]+)(?: (\\S+\\.\\S+))? v[12]"
	     "(?: ([\\w.-]+))?$"),
	RULE(NULL, "CA type:", read_model, "^CA type: (.+)"),
	RULE(NULL, "ort", read_port_number, "^(?|Port " PORT ":|port: ?" PORT ")$"),
	RULE(NULL, ":", read_attribute,
	     "^([Ss]tate|Physical state|phys[ _]state|[Rr]ate|[Bb]ase lid|port_lid|SM lid|sm[ "
	     "_]lid|"
	     "Port GUID|default gid|active_mtu|[Ll]ink[ _]layer): ?(?:\\d: )?(.+?)(?: "
	     "\\(\\d+\\))?$"),
	{ 0 },
};
