/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads the kernel's files about ports and netdevs, as "grep . FILE..." prints them. */
#include <string.h>

#include "reader.h"

/* A file may well be shown twice, to compare its counts, so a repeat is never another host. */
static struct port *open_port(struct reader *reader, const char *const *field)
{
	struct node *adapter = adapter_get(reader->fabric, stream_host(reader), field[0]);

	return port_get(reader->fabric, adapter, text_number(field[1]));
}

static bool read_counter(struct reader *reader, const char *const *field)
{
	struct port *port = open_port(reader, field);

	counters_open(reader, (struct counted){ .host = port->node->host,
						.device = port->node->name,
						.port = port->number });
	counters_add(reader, field[2], field[3]);
	return true;
}

static bool read_attribute(struct reader *reader, const char *const *field)
{
	return port_set_attribute(reader, reader_port(reader, field[0], field[1], field[2]),
				  field[2], field[3]);
}

static bool read_gid(struct reader *reader, const char *const *field)
{
	struct port *port = open_port(reader, field);

	if (port->layer != LAYER_INFINIBAND)
		port_add_gid(reader->fabric, port, field[2]);
	return true;
}

static bool read_gid_netdev(struct reader *reader, const char *const *field)
{
	reader_attach(reader, open_port(reader, field), field[2]);
	return true;
}

static bool read_netdev(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = netdev_get(reader->fabric, stream_host(reader), field[0]);

	if (*field[1])
		netdev->mtu = text_number(field[1]);
	else
		netdev_set_running(netdev, !strcmp(field[2], "up") || *field[2] == '1',
				   reader->moment);
	return true;
}

/* head and tail put a file's name on a line of its own. */
static bool read_file_name(struct reader *reader, const char *const *field)
{
	reader->path = arena_copy(&reader->fabric->arena, field[0]);
	return true;
}

#define PORT_FOLDER "^(?:\\S*/)?(" NAME ")/ports/" PORT "/"
#define IS          "(?:: ?| = | )"

struct rule sysfs_rules[] = {
	RULE("sysfs", "counters/", read_counter,
	     PORT_FOLDER "(?:hw_)?counters/(\\w+)" IS "(\\d+)$"),
	RULE("sysfs", "/ports/", read_attribute,
	     PORT_FOLDER "(state|phys_state|rate|link_layer|lid|sm_lid)" IS "(?:\\d: )?(\\w[^/@=]*"
			 "(?:/sec.*)?)$"),
	RULE("sysfs", "/gids/", read_gid, PORT_FOLDER "gids/\\d+" IS "([[:xdigit:]:]{39})$"),
	RULE("sysfs", "/ndevs/", read_gid_netdev,
	     PORT_FOLDER "gid_attrs/ndevs/\\d+" IS "([\\w.-]+)$"),
	RULE("sysfs", "/sys/class/net/", read_netdev,
	     "^/sys/class/net/([\\w.-]+)/(?:mtu" IS "(\\d+)|(?:operstate|carrier)" IS
	     "(up|down|0|1))$"),
	RULE(NULL, "==> /", read_file_name, "^==> (/(?:sys|proc)/\\S+) <==$"),
	{ 0 },
};
