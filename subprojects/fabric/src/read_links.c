/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads what ethtool and mlxlink say of a physical link. */
#include <string.h>

#include "reader.h"

static bool read_ethtool_heading(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = netdev_get(reader->fabric, reader_host(reader, field[0]), field[0]);

	reader->stream->open.netdev = netdev;
	return true;
}

/* Under grep, only the command names the netdev. */
static struct netdev *ethtool_netdev(struct reader *reader)
{
	const struct command *command = reader->now.command;

	if (!reader->stream->open.netdev && command->device && command_runs(command, "ethtool"))
		read_ethtool_heading(reader, &command->device);
	return reader->stream->open.netdev;
}

static bool read_ethtool_speed(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = ethtool_netdev(reader);

	if (netdev)
		netdev->gbps = text_number(field[0]) / 1000.0;
	return netdev;
}

static bool read_ethtool_link(struct reader *reader, const char *const *field)
{
	struct netdev *netdev = ethtool_netdev(reader);

	if (netdev)
		netdev_set_running(netdev, *field[0] == 'y', reader->moment);
	return netdev;
}

static bool read_mlxlink_heading(struct reader *reader, const char *const *field)
{
	reader->stream->open.in_mlxlink = true;
	if (*field[0])
		reader->stream->open.port = NULL;
	return true;
}

/* Only the command names the adapter, and it may do so by a PCI address or a device file. */
static struct port *mlxlink_port(struct reader *reader)
{
	const struct command *command = reader->now.command;
	struct context *open = &reader->stream->open;

	if (!open->in_mlxlink && !command_runs(command, "mlxlink"))
		return NULL;
	if (open->port)
		return open->port;

	const char *device = command->device ? command->device : "(adapter 1)";
	struct host *host = reader_host(reader, device);
	struct port *port = strpbrk(device, ":/(") ? host_only_port(host) : NULL;

	if (!port)
		port = port_get(reader->fabric, adapter_get(reader->fabric, host, device),
				MAX(command->port, 1));
	counters_open(
		reader,
		(struct counted){ .host = host, .device = port->node->name, .port = port->number });
	open->in_mlxlink = true;
	return open->port = port;
}

/* mlxlink's "Active" is about the cable, and says nothing of a subnet manager's work. */
static bool read_mlxlink_state(struct reader *reader, const char *const *field)
{
	struct port *port = mlxlink_port(reader);

	if (!port)
		return false;
	if (strcmp(field[0], "Active") != 0 && !strstr(field[0], "LinkUp")) {
		port_set_attribute(reader, port, "state", "Down");
		port_set_attribute(reader, port, "physical state", field[0]);
	} else if (port->state == STATE_UNKNOWN ||
		   (port->state == STATE_DOWN && !port_has_signal(port))) {
		port_set_attribute(reader, port, "state", "Active");
	}
	return true;
}

static bool read_mlxlink_speed(struct reader *reader, const char *const *field)
{
	struct port *port = mlxlink_port(reader);

	return port && port_set_attribute(reader, port, "rate", field[0]);
}

static bool read_mlxlink_advice(struct reader *reader, const char *const *field)
{
	struct port *port = mlxlink_port(reader);

	if (port)
		port->advice = g_str_has_prefix(field[0], "No issue")
				       ? NULL
				       : arena_copy(&reader->fabric->arena, field[0]);
	return port;
}

static bool read_mlxlink_other(struct reader *reader, const char *const *field)
{
	if (!mlxlink_port(reader))
		return false;
	counters_add(reader, field[0], field[1]);
	return true;
}

struct rule link_rules[] = {
	RULE("ethtool", "Settings for ", read_ethtool_heading, "^Settings for ([\\w.-]+):$"),
	RULE("ethtool", "Mb/s", read_ethtool_speed, "^Speed: (\\d+)Mb/s$"),
	RULE("ethtool", "Link detected", read_ethtool_link, "^Link detected: (yes|no)"),
	RULE("mlxlink", " Info", read_mlxlink_heading,
	     "^(?:(Operational)|Troubleshooting|Physical Counters and BER) Info$"),
	RULE("mlxlink", "State : ", read_mlxlink_state, "^State : (.+)"),
	RULE("mlxlink", "Speed : ", read_mlxlink_speed, "^Speed : (\\d+)G"),
	RULE("mlxlink", "Recommendation : ", read_mlxlink_advice, "^Recommendation : (.+?)\\.?$"),
	RULE("mlxlink", " : ", read_mlxlink_other, "^([A-Z][^:]*) : (.*)"),
	{ 0 },
};
