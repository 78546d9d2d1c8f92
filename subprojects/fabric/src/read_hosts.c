/* SPDX-License-Identifier: BSD-3-Clause */

/* Reads what a host says of its RDMA as a whole: its devices, libibverbs, and its manager. */
#include <string.h>

#include "reader.h"

#define SMINFO_MASTER 3

static bool read_collect(struct reader *reader, const char *const *field)
{
	static const char *const included[] = { "ibstat",  "ibdev2netdev", "ip addr",  "ip link",
						"ip rule", "sysctl",       "perfquery" };

	bool nameless = attribute_is_placeholder(field[0]);
	bool just_run = command_runs(reader->now.command, "gyre-doctor") && !reader->now.read;

	if (!reader->stream->prefixed && !(nameless && just_run && reader->stream->name))
		stream_restart(reader, nameless ? NULL : field[0], false);
	for (size_t i = 0; i < G_N_ELEMENTS(included); i++)
		tool_set_given(reader->fabric, included[i]);

	/* collect lists every port, so the flag holds unless one follows. */
	struct host *host = stream_host(reader);

	host->collected = true;
	host->portless = !reader->now.command->filtered;
	return true;
}

static bool read_no_port(struct reader *reader, const char *const *field)
{
	if (reader->now.command->device)
		return false;
	stream_host(reader)->portless = true;
	return true;
}

/* A host that could not be asked is still a host, about which the notes then say so. */
static bool read_unreachable(struct reader *reader, const char *const *field)
{
	if (*field[0])
		host_get(reader->fabric, field[0]);
	else if (reader->stream->name)
		stream_host(reader);
	return false;
}

static bool read_rdma_device(struct reader *reader, const char *const *field)
{
	adapter_get(reader->fabric, reader_host(reader, field[0]), field[0]);
	return true;
}

static bool read_listed_devices(struct reader *reader, const char *const *field)
{
	const struct command *command = reader->now.command;
	g_auto(GStrv) names = g_strsplit(field[0], " ", -1);

	if (!command_runs(command, "ls ") || command->programs->len > 1 ||
	    !(g_str_has_suffix(command->text, "/sys/class/infiniband") ||
	      g_str_has_suffix(command->text, "/sys/class/infiniband/")))
		return false;
	for (char **name = names; *name; name++)
		adapter_get(reader->fabric, stream_host(reader), *name);
	return true;
}

static bool read_no_device(struct reader *reader, const char *const *field)
{
	struct host *host = reader_host(reader, "no device");

	host->verbs_failure = arena_copy(&reader->fabric->arena, field[0]);
	return true;
}

/* In a container, ibv_devinfo cannot open the devices of other containers, and that is no fault. */
static bool read_not_opened(struct reader *reader, const char *const *field)
{
	if (!reader->stream->open.adapter)
		stream_host(reader)->verbs_failure = arena_copy(&reader->fabric->arena, field[0]);
	return true;
}

static bool read_refused_device(struct reader *reader, const char *const *field)
{
	struct node *adapter = adapter_get(reader->fabric, stream_host(reader), field[1]);

	adapter->verbs_failure = arena_copy(&reader->fabric->arena, field[0]);
	return true;
}

/* The heading of the table stands for a failure until a row follows it. */
static bool read_devices_heading(struct reader *reader, const char *const *field)
{
	reader_host(reader, "")->verbs_failure = "ibv_devices lists nothing";
	reader->stream->open.in_devices = true;
	return true;
}

static bool read_devices_row(struct reader *reader, const char *const *field)
{
	if (!reader->stream->open.in_devices && !command_runs(reader->now.command, "ibv_devices"))
		return false;

	struct host *host = stream_host(reader);

	host->verbs_failure = adapter_get(reader->fabric, host, field[0])->verbs_failure = NULL;
	return true;
}

static bool read_manager(struct reader *reader, const char *const *field)
{
	struct host *host = stream_host(reader);

	host->manager = text_number(field[1]) == SMINFO_MASTER ? YES : NO;
	host->manager_lid = text_lid(field[0]);
	return true;
}

struct rule host_rules[] = {
	RULE("collect", "# gyre-doctor", read_collect, "^# gyre-doctor collect on (\\S+)$"),
	RULE("collect", "gyre-doctor: ", read_no_port, "^gyre-doctor: this host has no RDMA port$"),
	RULE("ibstatus", "Fatal error", read_no_port,
	     "^Fatal error: (?:No devices|device '\\*': sys files not found)"),
	RULE("sysfs", "No such file", read_no_port,
	     "^\\w+: (?:cannot access )?'?/sys/class/infiniband/?\\*?'?: No such file"),
	RULE(NULL, "ssh", read_unreachable,
	     "^(?:pdsh@\\S+ (" HOSTNAME "): ssh exited|ssh: (?:connect to|Could not))"),
	RULE(NULL, "not found", read_unreachable, "^-?\\w*sh: .*not found$"),
	RULE("rdma dev", " node_type ", read_rdma_device, "^\\d+: (" NAME "): node_type "),
	RULE("sysfs", " -> ", read_rdma_device, "^l\\S+ .* -> \\S+/infiniband/(" NAME ")/?$"),
	RULE("libibverbs", "device", read_no_device,
	     "^(?:.* NCCL \\w+ )?(No IB devices found|Failed to get IB devices list.*|"
	     "Did not detect devices)$"),
	RULE("libibverbs", "0 HCAs", read_no_device, "^(0 HCAs found):$"),
	RULE("ls", "/dev/infiniband", read_no_device,
	     "^ls: ((?:cannot access )?'?/dev/infiniband/?\\*?'?: No such file.*)"),
	RULE("libibverbs", "open device", read_not_opened, "^(Failed to open device)$"),
	RULE("libibverbs", "libibverbs: ", read_refused_device,
	     "^libibverbs: (?:Warning: )?(.*) for (?:device )?/sys/class/infiniband/(" NAME ")$"),
	RULE("ibv_devices", "node GUID", read_devices_heading, "^device node GUID$"),
	RULE("ibv_devices", " ", read_devices_row, "^(" NAME ") (?:[[:xdigit:]xX*]{12,}|<\\w+>)$"),
	RULE("sminfo", "sminfo: ", read_manager,
	     "^sminfo: (?:sm lid (\\d+) .* state (\\d+)|iberror: .*failed: query)"),
	RULE("sysfs", "", read_listed_devices, "^((?:[a-z][\\w.-]*+(?<=\\d) ?)++)$"),
	{ 0 },
};
