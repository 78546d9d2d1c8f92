/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding Gyre's processes and their monitors' sockets, in /proc. */
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "process.h"

#define LISTENING 0x10000U /* among the flags in /proc/net/unix */

struct status {
	uid_t uid;
	pid_t own_pid; /* by which it knows itself, and names its sockets; a container's differs */
};

bool process_fail(struct process *process, const char *format, ...)
{
	int at = snprintf(process->error, sizeof(process->error), "process %d ", process->pid);
	va_list args;

	va_start(args, format);
	vsnprintf(process->error + at, sizeof(process->error) - (size_t)at, format, args);
	va_end(args);
	process->silent = false;
	return false;
}

static char *read_proc(pid_t pid, const char *file, size_t *length)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, file);
	char *contents;

	return g_file_get_contents(path, &contents, length, NULL) ? contents : NULL;
}

/* False if the process has ended. */
static bool read_status(pid_t pid, struct status *status)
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

/* The monitors' sockets in the network namespace of `pid`, or with 0 in ours. */
static GPtrArray *all_sockets(pid_t pid)
{
	g_autofree char *path =
		pid ? g_strdup_printf("/proc/%d/net/unix", pid) : g_strdup("/proc/net/unix");
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
	FILE *table = fopen(path, "re");
	char line[256], name[108];
	unsigned flags;

	while (table && fgets(line, sizeof(line), table)) {
		if (strstr(line, " @" SOCKET_PREFIX) &&
		    sscanf(line, "%*s %*s %*s %x %*s %*s %*s @%107s", &flags, name) == 2 &&
		    (flags & LISTENING))
			g_ptr_array_add(names, g_strdup(name));
	}
	if (table)
		fclose(table);
	return names;
}

static GPtrArray *sockets_of(const struct status *status, const GPtrArray *all)
{
	g_autofree char *prefix = g_strdup_printf(SOCKET_PREFIX "%d/", status->own_pid);
	GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

	for (unsigned i = 0; i < all->len; i++) {
		if (g_str_has_prefix(all->pdata[i], prefix))
			g_ptr_array_add(names, g_strdup(all->pdata[i]));
	}
	return names;
}

GPtrArray *process_sockets(struct process *process)
{
	struct status status;

	process->gone = !read_status(process->pid, &status);
	if (process->gone) {
		process_fail(process, "is not running");
		return NULL;
	}

	g_autoptr(GPtrArray) here = all_sockets(0);
	g_autoptr(GPtrArray) names = sockets_of(&status, here);

	if (names->len > 0)
		return g_steal_pointer(&names);

	g_autoptr(GPtrArray) there = all_sockets(process->pid);
	g_autoptr(GPtrArray) distant = sockets_of(&status, there);

	if (distant->len > 0)
		process_fail(process,
			     "is in another network namespace; try: nsenter -t %d -n gyre-top %d",
			     process->pid, process->pid);
	else
		process_fail(process, "runs no Gyre runtime, or has turned gyre_opts.monitor off");
	return NULL;
}

int process_connect(pid_t pid, const char *name)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strnlen(name, sizeof(address.sun_path) - 1);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct ucred who = { 0 };
	int error = 0;

	if (fd < 0)
		return -errno;
	memcpy(address.sun_path + 1, name, length);
	/* Anyone can take any name, so only the kernel's word on who listens there counts. */
	if (connect(fd, (struct sockaddr *)&address,
		    (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) != 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){ sizeof(who) }) != 0)
		error = errno == ECONNREFUSED ? -ESRCH : -errno;
	else if (who.pid != pid)
		error = -ESRCH;
	if (error)
		close(fd);
	return error ? error : fd;
}

static bool listens(pid_t pid, const GPtrArray *names)
{
	for (unsigned i = 0; i < names->len; i++) {
		int fd = process_connect(pid, names->pdata[i]);

		if (fd >= 0)
			close(fd);
		if (fd != -ESRCH)
			return true;
	}
	return false;
}

static json_t *describe(pid_t pid, const struct status *status)
{
	size_t length = 0;
	g_autofree char *cmdline = read_proc(pid, "cmdline", &length);

	for (size_t i = 0; cmdline && i + 1 < length; i++)
		cmdline[i] = (char)(cmdline[i] ? cmdline[i] : ' ');

	g_autofree char *command = g_utf8_make_valid(cmdline ? cmdline : "", -1);

	return json_pack("{si sI ss}", "pid", pid, "uid", (json_int_t)status->uid, "command",
			 command);
}

json_t *process_find_all(void)
{
	g_autoptr(GPtrArray) all = all_sockets(0);
	g_autoptr(GDir) proc = g_dir_open("/proc", 0, NULL);
	json_t *found = json_array();

	for (const char *entry; proc && all->len > 0 && (entry = g_dir_read_name(proc));) {
		struct status status;
		uint32_t pid;

		if (!parse_count(entry, 1, INT_MAX, &pid) || !read_status((pid_t)pid, &status) ||
		    (status.uid != geteuid() && geteuid() != 0))
			continue;

		g_autoptr(GPtrArray) names = sockets_of(&status, all);

		if (listens((pid_t)pid, names))
			json_array_append_new(found, describe((pid_t)pid, &status));
	}
	return found;
}
