/* SPDX-License-Identifier: BSD-3-Clause */

/* What a command line says about the output that follows it. */
#ifndef FABRIC_COMMAND_H
#define FABRIC_COMMAND_H

#include "arena.h"

/* The programs whose output the readers know. */
#define TOOLS                                                                                      \
	"(?:ibdev2netdev|ifconfig|ip|ibstat|ibstatus|ibv_devinfo|ibv_devices|rdma|show_gids|"      \
	"iblinkinfo|ibnetdiscover|sminfo|perfquery|ibqueryerrors|ethtool|mlxlink|sysctl)"

/* Where a command runs. */
enum reach {
	REACH_LOCAL,
	REACH_HOST,      /* through ssh */
	REACH_CONTAINER, /* through kubectl exec, or its like */
	REACH_MANY,      /* through pdsh, or a loop over hosts */
};

struct command {
	const char *text;
	enum reach reach;
	const char *target;  /* the host or container, if the command line names it */
	GPtrArray *programs; /* "ibstat", "ip addr"; none that is known to print nothing */
	const char *device;  /* the adapter or netdev that it asks about */
	unsigned port;
	const char *path;     /* the kernel's file whose value it prints without a name */
	bool interactive;     /* it starts a shell, so later commands run at the target too */
	bool repeats;         /* it runs again and again, as under watch */
	bool filtered;        /* lines of its output may be missing */
	bool hides_addresses; /* the lines with IP addresses may be among those missing */
	bool numbered;        /* grep puts a number before each line */
};

/* `text` is what follows the prompt; "" stands for an unknown command. */
struct command *command_parse(struct arena *arena, const char *text);

/* Whether one of the command's programs has a name that starts with `prefix`. */
bool command_runs(const struct command *command, const char *prefix);

#endif
