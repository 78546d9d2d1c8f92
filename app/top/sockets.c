/* SPDX-License-Identifier: BSD-3-Clause */

/* The monitors' sockets and the processes behind them, as the kernel shows both. */
#include "sockets.h"

#include <errno.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "units.h"

#define PREFIX    "gyre-monitor/"
#define LISTENING 0x10000U /* among the flags in /proc/net/unix */

static char *read_proc(pid_t pid, const char *file, size_t *length)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
	char *contents;

	return g_file_get_contents(path, &contents, length, NULL) ? contents : NULL;
}

bool proc_status(pid_t pid, struct proc_status *status)
{
	g_autofree char *contents = read_proc(pid, "status", NULL);
	char *uids = contents ? strstr(contents, "\nUid:") : NULL;

	if (!uids || sscanf(uids, "\nUid: %*u %u", &status->uid) != 1)
		return false;
	/* A first thread that has left alone is a zombie too. */
	if (strstr(contents, "\nState:\tZ") && strstr(contents, "\nThreads:\t1\n"))
		return false;

	char *pids = strstr(contents, "\nNSpid:");

	status->own_pid = pid;
	for (pids = pids ? pids + strlen("\nNSpid:") : NULL; pids && *pids == '\t';)
		status->own_pid = (pid_t)strtol(pids, &pids, 10);
	return true;
}

char *proc_command(pid_t pid)
{
	size_t length = 0;
	g_autofree char *line = read_proc(pid, "cmdline", &length);

	for (size_t i = 0; line && i + 1 < length; i++)
		line[i] = (char)(line[i] ? line[i] : ' ');
	return g_utf8_make_valid(line ? line : "", -1);
}

static bool parse_socket(const char *line, struct monitor_socket *monitor)
{
	unsigned flags;

	return strstr(line, " @" PREFIX) &&
	       sscanf(line, "%*s %*s %*s %x %*s %*s %lu @%107s", &flags, &monitor->inode,
		      monitor->name) == 3 &&
	       (flags & LISTENING) &&
	       sscanf(monitor->name, PREFIX "%9d/%*u/%8[0-9a-f]", &monitor->own_pid,
		      monitor->tag) == 2 &&
	       monitor->own_pid > 0 && strlen(monitor->tag) == TAG_DIGITS;
}

GArray *sockets_list(pid_t pid)
{
	g_autofree char *path =
		pid ? g_strdup_printf("/proc/%d/net/unix", pid) : g_strdup("/proc/net/unix");
	GArray *sockets = g_array_new(false, false, sizeof(struct monitor_socket));
	FILE *table = fopen(path, "re");
	struct monitor_socket monitor;
	char line[256];

	while (table && fgets(line, sizeof(line), table)) {
		if (parse_socket(line, &monitor))
			g_array_append_val(sockets, monitor);
	}
	if (table)
		fclose(table);
	return sockets;
}

static bool holds(pid_t pid, const struct monitor_socket *monitor)
{
	g_autofree char *folder = g_strdup_printf("/proc/%d/fd", pid);
	g_autofree char *wanted = g_strdup_printf("socket:[%lu]", monitor->inode);
	g_autoptr(GDir) descriptors = g_dir_open(folder, 0, NULL);

	for (const char *entry; descriptors && (entry = g_dir_read_name(descriptors));) {
		g_autofree char *path = g_build_filename(folder, entry, NULL);
		g_autofree char *target = g_file_read_link(path, NULL);

		if (g_strcmp0(target, wanted) == 0)
			return true;
	}
	return false;
}

static struct ucred find_holder(const struct monitor_socket *monitor)
{
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);

	for (const char *entry; proc && (entry = g_dir_read_name(proc));) {
		struct proc_status status;
		uint32_t pid;

		if (parse_count(entry, 1, INT_MAX, &pid) && proc_status((pid_t)pid, &status) &&
		    status.own_pid == monitor->own_pid && holds((pid_t)pid, monitor))
			return (struct ucred){ .pid = (pid_t)pid, .uid = status.uid };
	}
	return (struct ucred){ .uid = UID_UNKNOWN };
}

int socket_connect(const struct monitor_socket *monitor, struct ucred *owner)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strnlen(monitor->name, sizeof(address.sun_path) - 1);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	*owner = (struct ucred){ .uid = UID_UNKNOWN };
	if (fd < 0)
		return -errno;
	memcpy(address.sun_path + 1, monitor->name, length);
	if (connect(fd, (struct sockaddr *)&address,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) == 0 &&
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, owner, &(socklen_t){ sizeof(*owner) }) == 0)
		return fd;

	int error = errno == ECONNREFUSED ? -ESRCH : -errno;

	close(fd);
	if (error == -EAGAIN)
		*owner = find_holder(monitor);
	return error;
}
