/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads a host's RDMA ports: ibstat, ibstatus, ibv_devinfo, rdma link and ibdev2netdev. */
#include <string.h>

#include "reader.h"

#define PORT_NUMBER_MAX 999
#define LANES_MAX       12

enum attribute {
	ATTRIBUTE_STATE,
	ATTRIBUTE_PHYSICAL,
	ATTRIBUTE_RATE,
	ATTRIBUTE_WIDTH,
	ATTRIBUTE_LANE_SPEED,
	ATTRIBUTE_SM_LID,
	ATTRIBUTE_LID,
	ATTRIBUTE_GUID,
	ATTRIBUTE_GID,
	ATTRIBUTE_MTU,
	ATTRIBUTE_LAYER,
	ATTRIBUTE_NONE,
};

struct port *reader_port(struct reader *reader, const char *device, const char *number,
			 const char *item)
{
	g_autofree char *key = g_strjoin(" ", device, number, item, NULL);
	struct node *adapter = adapter_get(reader->fabric, reader_host(reader, key), device);

	return port_get(reader->fabric, adapter, text_number(number));
}

struct netdev *reader_attach(struct reader *reader, struct port *port, const char *name)
{
	struct netdev *netdev = netdev_get(reader->fabric, port->node->host, name);

	port_add_netdev(port, netdev);
	return netdev;
}

static void enter_port(struct reader *reader, struct port *port)
{
	reader->stream->open.port = port;
	reader->stream->open.attributes = 0;
	reader->stream->open.next_gid = 0;
}

static bool read_adapter(struct reader *reader, const char *const *field)
{
	struct node *adapter = adapter_get(reader->fabric, reader_host(reader, field[0]), field[0]);

	reader->stream->open.adapter = adapter;
	enter_port(reader, NULL);
	return true;
}

/* A loop over adapters may echo each one's name. */
static bool read_echoed_adapter(struct reader *reader, const char *const *field)
{
	const struct command *command = reader->now.command;

	return command->repeats && strstr(command->text, "echo") &&
	       (command_runs(command, "ibstat") || command_runs(command, "ibv_devinfo")) &&
	       read_adapter(reader, field);
}

static bool read_verbs_adapter(struct reader *reader, const char *const *field)
{
	read_adapter(reader, field);

	struct node *adapter = reader->stream->open.adapter;

	adapter->verbs_failure = adapter->host->verbs_failure = NULL;
	return true;
}

static bool read_model(struct reader *reader, const char *const *field)
{
	if (!reader->stream->open.adapter)
		return false;
	reader->stream->open.adapter->model = arena_copy(&reader->fabric->arena, field[0]);
	return true;
}

static bool read_transport(struct reader *reader, const char *const *field)
{
	struct node *adapter = reader->stream->open.adapter;

	if (adapter)
		adapter->lacks_rc = true;
	return adapter;
}

static bool read_port_number(struct reader *reader, const char *const *field)
{
	struct context *open = &reader->stream->open;
	unsigned number = text_number(field[0]);

	enter_port(reader, open->adapter ? port_get(reader->fabric, open->adapter, number) : NULL);
	open->port_number = number;
	return open->adapter;
}

static bool read_ibstatus_port(struct reader *reader, const char *const *field)
{
	enter_port(reader, reader_port(reader, field[0], field[1], ""));
	return true;
}

/* The tools spell one attribute as "SM lid", "sm lid" and "sm_lid". */
static enum attribute attribute_of(const char *spelling)
{
	static const char *const names[] = {
		[ATTRIBUTE_STATE] = "|state|",
		[ATTRIBUTE_PHYSICAL] = "|physical state|phys state|",
		[ATTRIBUTE_RATE] = "|rate|",
		[ATTRIBUTE_WIDTH] = "|active width|",
		[ATTRIBUTE_LANE_SPEED] = "|active speed|",
		[ATTRIBUTE_SM_LID] = "|sm lid|",
		[ATTRIBUTE_LID] = "|lid|base lid|port lid|",
		[ATTRIBUTE_GUID] = "|port guid|",
		[ATTRIBUTE_GID] = "|default gid|",
		[ATTRIBUTE_MTU] = "|active mtu|",
		[ATTRIBUTE_LAYER] = "|link layer|",
	};
	g_autofree char *framed = g_strconcat("|", spelling, "|", NULL);
	enum attribute attribute = 0;

	g_strdelimit(framed, "_", ' ');
	while (attribute < ATTRIBUTE_NONE && !strcasestr(names[attribute], framed))
		attribute++;
	return attribute;
}

static void set_state(struct reader *reader, struct port *port, enum port_state state)
{
	if (state != port->state && port->physical_run != reader->run)
		port->physical = NULL;
	port_set_state(reader->fabric, port, state, reader->moment);
}

static void set_rate(struct port *port, const char *value, unsigned lanes)
{
	static struct pattern width = { .source = "\\((\\d+)X" };
	double gbps = g_ascii_strtod(value, NULL) * lanes;
	struct fields fields;

	port->gbps = gbps > 0 && gbps < 1e6 ? gbps : 0;
	if (text_match(&width, value, &fields))
		port->width = text_number(fields.at[0]);
}

bool port_set_attribute(struct reader *reader, struct port *port, const char *spelling,
			const char *value)
{
	const size_t gid_prefix = strlen("fe80:0000:0000:0000:");
	struct fabric *fabric = reader->fabric;

	switch (attribute_of(spelling)) {
	case ATTRIBUTE_STATE:
		set_state(reader, port, text_state(value));
		break;
	case ATTRIBUTE_PHYSICAL:
		port->physical =
			arena_format(&fabric->arena, "%.*s", (int)strcspn(value, " "), value);
		port->physical_run = reader->run;
		break;
	case ATTRIBUTE_RATE:
		set_rate(port, value, 1);
		break;
	case ATTRIBUTE_WIDTH:
		port->width = (unsigned)MIN(g_ascii_strtoull(value, NULL, 10), LANES_MAX);
		break;
	case ATTRIBUTE_LANE_SPEED:
		if (port->width)
			set_rate(port, value, port->width);
		break;
	case ATTRIBUTE_SM_LID:
		port->sm_lid = text_lid(value);
		break;
	case ATTRIBUTE_LID:
		port->lid = text_lid(value);
		break;
	case ATTRIBUTE_GUID:
		port_set_guid(fabric, port, text_guid(value));
		break;
	case ATTRIBUTE_GID:
		if (strlen(value) > gid_prefix)
			port_set_guid(fabric, port, text_guid(value + gid_prefix));
		break;
	case ATTRIBUTE_MTU:
		port->mtu = text_number(value);
		break;
	case ATTRIBUTE_LAYER:
		if (*value == 'E' || *value == 'I')
			port->layer = *value == 'E' ? LAYER_ETHERNET : LAYER_INFINIBAND;
		break;
	case ATTRIBUTE_NONE:
		return false;
	}
	return true;
}

/* Many programs print "State:". Returns the RDMA tool that has printed this line, or NULL. */
static const char *tool_without_heading(const struct reader *reader)
{
	static const char *const tools[] = { "ibstatus", "ibstat", "ibv_devinfo" };
	static struct pattern ibstat = { .source = "\\bPhysical state: |\\bState: Initializing" };
	const char *line = reader_peek(reader, 0);

	for (size_t i = 0; i < G_N_ELEMENTS(tools); i++)
		if (command_runs(reader->now.command, tools[i]))
			return tools[i];
	if (strstr(reader->now.command->text, "/sys/class/infiniband"))
		return "sysfs";
	if (strstr(line, "PORT_"))
		return "ibv_devinfo";
	if (text_match(&ibstat, line, NULL) || text_match(&ibstat, reader_peek(reader, 1), NULL))
		return "ibstat";
	return NULL;
}

/* Opens the next port where grep, or whoever pasted, has left out its heading. */
static struct port *open_headless_port(struct reader *reader)
{
	const struct command *command = reader->now.command;
	struct context *open = &reader->stream->open;
	unsigned number = open->port_number ? open->port_number : MAX(command->port, 1);
	unsigned next = open->port ? MIN(open->port->number + 1, PORT_NUMBER_MAX) : number;

	if (open->adapter)
		return port_get(reader->fabric, open->adapter, next);
	if (command->device && open->port)
		return command->repeats ? open->port
					: port_get(reader->fabric, open->port->node, next);

	unsigned count = open->nameless + 1;
	g_autofree char *nameless = g_strdup_printf("(adapter %u)", count);
	const char *device = command->device ? command->device : nameless;
	struct host *host = reader_host(reader, device);

	open->nameless = count;
	if (!command->device && count == 1 && host_only_port(host))
		return host_only_port(host);
	return port_get(reader->fabric, adapter_get(reader->fabric, host, device), number);
}

struct port *reader_next_port(struct reader *reader)
{
	enter_port(reader, open_headless_port(reader));
	return reader->stream->open.port;
}

static bool read_attribute(struct reader *reader, const char *const *field)
{
	struct context *open = &reader->stream->open;
	enum attribute attribute = attribute_of(field[0]);

	if (attribute == ATTRIBUTE_NONE ||
	    (attribute == ATTRIBUTE_STATE && text_state(field[1]) == STATE_UNKNOWN))
		return false;
	if (!open->port || open->attributes & 1U << attribute) {
		reader->tool = tool_without_heading(reader);
		if (!reader->tool && (!open->adapter || open->port))
			return false;
		reader_next_port(reader);
	}
	open->attributes |= 1U << attribute;
	return port_set_attribute(reader, open->port, field[0], field[1]);
}

/* As "cat .../ports/1/state" prints it, for several adapters. */
static bool read_bare_state(struct reader *reader, const char *const *field)
{
	return read_attribute(reader, (const char *[]){ "state", field[0] });
}

static bool read_rdma_link(struct reader *reader, const char *const *field)
{
	struct port *port = reader_port(reader, field[0], field[1], "");
	g_auto(GStrv) words = g_strsplit(field[2], " ", -1);

	for (char **pair = words; pair[0] && pair[1]; pair += 2) {
		if (!strcmp(pair[0], "netdev"))
			reader_attach(reader, port, pair[1]);
		else if (!strcmp(pair[0], "subnet_prefix"))
			port->layer = LAYER_INFINIBAND;
		else
			port_set_attribute(reader, port, pair[0], pair[1]);
	}
	/* rdma prints a LID for every InfiniBand port. */
	if (!strstr(field[2], "lid ") && strstr(field[2], "physical_state") && !port->layer &&
	    port->state != STATE_INIT && !strstr(field[2], "netdev ib"))
		port->layer = LAYER_ETHERNET;
	return true;
}

static bool read_ibdev2netdev(struct reader *reader, const char *const *field)
{
	struct port *port = reader_port(reader, field[0], field[1], field[3]);
	struct netdev *netdev = reader_attach(reader, port, field[3]);

	if (*field[2])
		set_state(reader, port, text_state(field[2]));
	if (*field[4])
		netdev_set_running(netdev, !g_ascii_strcasecmp(field[4], "up"), reader->moment);
	return true;
}

struct rule port_rules[] = {
	RULE("ibstat", "CA", read_adapter, "^CA:? '(\\S+)'$"),
	RULE("ibv_devinfo", "hca_id:", read_verbs_adapter, "^hca_id: ?(\\S+)$"),
	RULE("ibstatus", " status:", read_ibstatus_port,
	     "^Infiniband device '(\\S+)' port " PORT " status:$"),
	RULE("rdma link", "state ", read_rdma_link,
	     "^(?:link )?(?:\\d+/\\d+: )?(" NAME ")/" PORT ":? ((?:subnet_prefix|lid|state) .*)"),
	RULE("ibdev2netdev", "==>", read_ibdev2netdev,
	     "^(?:\\S+:\\S+\\.\\S )?(" NAME ") (?:\\(.* )?port " PORT " (?:\\((\\w+) ?\\) )?==> "
	     "([\\w.-]+)(?: \\((\\w+)\\))?"),
	RULE(NULL, "_", read_echoed_adapter, "^[=# -]*([a-z]+\\d?_[a-z_]*\\d+)[=#: -]*$"),
	RULE(NULL, "transport:", read_transport, "^transport: ?(?:unspecified|usNIC)"),
	RULE(NULL, "CA type:", read_model, "^CA type: (.+)"),
	RULE(NULL, "ort", read_port_number, "^(?|Port " PORT ":|port: ?" PORT ")$"),
	RULE(NULL, ": ", read_bare_state, "^[1-4]: (DOWN|INIT|ARMED|ACTIVE)$"),
	RULE(NULL, ":", read_attribute, "^([A-Za-z _]{4,14}): ?(?:\\d: )?(.+?)(?: \\(\\d+\\))?$"),
	{ 0 },
};
