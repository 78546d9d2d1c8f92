/* SPDX-License-Identifier: BSD-3-Clause */

/* One process: its id, and which sockets are its own. */
#include "process.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

struct label process_id(const struct process *process)
{
	return label_printf("%d%s%s", process->pid, *process->tag ? "@" : "", process->tag);
}

bool process_parse_id(struct process *process, const char *id)
{
	g_auto(GStrv) parts = g_strsplit(id, "@", 2);
	uint32_t pid;

	if (!parts[0] || !parse_count(parts[0], 1, INT_MAX, &pid) ||
	    (parts[1] &&
	     (strspn(parts[1], "0123456789abcdef") != TAG_DIGITS || parts[1][TAG_DIGITS])))
		return false;
	process->pid = (pid_t)pid;
	g_strlcpy(process->tag, parts[1] ? parts[1] : "", sizeof(process->tag));
	process->uid = UID_UNKNOWN;
	process->gone = false;
	return true;
}

bool process_fail(struct process *process, const char *format, ...)
{
	int at = snprintf(process->error, sizeof(process->error), "process %s ",
			  process_id(process).text);
	va_list args;

	va_start(args, format);
	vsnprintf(process->error + at, sizeof(process->error) - (size_t)at, format, args);
	va_end(args);
	process->silent = false;
	return false;
}

/* The sockets in the network namespace of `near` that have that PID and, unless empty, that tag. */
static GArray *sockets_named(pid_t near, pid_t own_pid, const char *tag)
{
	g_autoptr(GArray) all = sockets_list(near);
	g_autoptr(GArray) named = g_array_new(false, false, sizeof(struct monitor_socket));

	for_each_socket(monitor, all) {
		if (monitor->own_pid == own_pid && (!*tag || strcmp(monitor->tag, tag) == 0))
			g_array_append_val(named, *monitor);
	}
	return named->len > 0 ? g_steal_pointer(&named) : NULL;
}

static GArray *sockets_of_foreigner(struct process *process)
{
	GArray *sockets = sockets_named(0, process->pid, process->tag);

	process->gone = !sockets;
	if (process->gone)
		process_fail(process, "is not running, or has stopped its runtime");
	return sockets;
}

GArray *process_sockets(struct process *process)
{
	struct proc_status status;

	if (*process->tag)
		return sockets_of_foreigner(process);
	process->gone = !proc_status(process->pid, &status);
	if (process->gone) {
		process_fail(process, "is not running");
		return NULL;
	}

	GArray *here = sockets_named(0, status.own_pid, "");
	g_autoptr(GArray) distant = here ? NULL : sockets_named(process->pid, status.own_pid, "");

	if (distant)
		process_fail(process,
			     "is in another network namespace; try: nsenter -t %d -n gyre-top %d",
			     process->pid, process->pid);
	else if (!here)
		process_fail(process, "runs no Gyre runtime, or has turned gyre_opts.monitor off");
	return here;
}

static bool is_owner(const struct process *process, const struct monitor_socket *monitor,
		     const struct ucred *owner)
{
	if (owner->uid == UID_UNKNOWN)
		return monitor->own_pid == process->pid;
	if (*process->tag)
		return process->uid == UID_UNKNOWN || owner->uid == process->uid;
	return owner->pid == process->pid;
}

int process_connect(const struct process *process, const struct monitor_socket *monitor)
{
	struct ucred owner;
	int fd = socket_connect(monitor, &owner);

	if ((fd < 0 && fd != -EAGAIN) || is_owner(process, monitor, &owner))
		return fd;
	if (fd >= 0)
		close(fd);
	return -ESRCH;
}
