/* SPDX-License-Identifier: BSD-3-Clause */

/* Listing processes. The search starts from their sockets, since /proc lacks the foreign ones. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "process.h"

/* False if no process is behind the socket any more. */
static bool identify(const struct monitor_socket *monitor, struct process *process)
{
	struct ucred owner;
	int fd = socket_connect(monitor, &owner);

	if (fd >= 0)
		close(fd);
	*process = (struct process){ .pid = owner.pid ?: monitor->own_pid, .uid = owner.uid };
	if (!owner.pid)
		g_strlcpy(process->tag, monitor->tag, sizeof(process->tag));
	/* A child that a process has forked may keep the socket after that process has ended. */
	return fd != -ESRCH && (!owner.pid || kill(owner.pid, 0) == 0 || errno != ESRCH);
}

static json_t *entry_new(const struct process *process)
{
	return json_pack("{ss si so}", "id", process_id(process).text, "pid", process->pid, "uid",
			 process->uid == UID_UNKNOWN ? json_null() : json_integer(process->uid));
}

static int compare(const void *first, const void *second)
{
	const struct process *a = first, *b = second;

	return a->pid - b->pid ?: strcmp(a->tag, b->tag) ?: (a->uid > b->uid) - (a->uid < b->uid);
}

json_t *listing_of(const GArray *sockets)
{
	g_autoptr(GArray) found = g_array_new(false, false, sizeof(struct process));
	json_t *listing = json_pack("{s[] s[]}", "processes", "others");

	for_each_socket(monitor, sockets) {
		struct process process;

		if (identify(monitor, &process))
			g_array_append_val(found, process);
	}
	g_array_sort(found, compare);
	for (unsigned i = 0; i < found->len; i++) {
		const struct process *each = &g_array_index(found, struct process, i);
		bool is_ours = geteuid() == 0 || each->uid == geteuid() || each->uid == UID_UNKNOWN;

		/* A process comes once for each of its runtimes. */
		if (i == 0 || compare(each - 1, each) != 0)
			json_array_append_new(
				json_object_get(listing, is_ours ? "processes" : "others"),
				entry_new(each));
	}
	return listing;
}

json_t *listing_of_all(void)
{
	g_autoptr(GArray) sockets = sockets_list(0);

	return listing_of(sockets);
}

json_t *listing_of_namesakes(struct process *process)
{
	g_autoptr(GArray) all = sockets_list(0);
	g_autoptr(GArray) foreign = g_array_new(false, false, sizeof(struct monitor_socket));
	struct proc_status status = { 0 };

	proc_status(process->pid, &status);
	for_each_socket(monitor, all) {
		struct process owner;

		if ((monitor->own_pid != process->pid && monitor->own_pid != status.own_pid) ||
		    !identify(monitor, &owner) || owner.pid != process->pid)
			continue;
		if (!*owner.tag && !*process->tag) {
			g_array_set_size(foreign, 0);
			break;
		}
		if (!*process->tag || strcmp(owner.tag, process->tag) == 0)
			g_array_append_val(foreign, *monitor);
	}
	return listing_of(foreign);
}

void process_choose(struct process *process, const json_t *entry)
{
	process_parse_id(process, text(entry, "id"));
	if (has(entry, "uid"))
		process->uid = (uid_t)number(entry, "uid");
}

static char *command_of(struct process *process)
{
	if (!*process->tag)
		return proc_command(process->pid);

	g_autoptr(json_t) hello = process_hello(process);

	return g_strdup(text(hello, "command"));
}

void listing_add_commands(json_t *listing, const struct process *model)
{
	for_each_record(entry, listing, "processes") {
		struct process process = *model;

		process_choose(&process, entry);

		g_autofree char *command = command_of(&process);

		json_object_set_new(entry, "command", json_string(command));
	}
}

char *listing_explain_others(const json_t *listing)
{
	size_t count = count_of(listing, "others");
	int64_t uid = number(record_at(listing, "others", 0), "uid");

	if (count == 0)
		return NULL;
	if (count == 1)
		return g_strdup_printf("a Gyre process belongs to uid %" PRId64
				       "; run gyre-top as that user, or as root",
				       uid);
	return g_strdup_printf("%zu Gyre processes belong to other users, such as uid %" PRId64
			       "; run gyre-top as that user, or as root",
			       count, uid);
}
