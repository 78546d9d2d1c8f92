/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Following a program through its restarts. A process's successor has its user and its command
 * line, and was not running beside it. A PID says nothing here: in a pod each may well be 1.
 */
#include "process.h"

static bool is_bystander(const struct follower *follower, const struct monitor_socket *monitor)
{
	for_each_socket(known, follower->bystanders) {
		if (strcmp(known->name, monitor->name) == 0)
			return true;
	}
	return false;
}

static bool find_successor(const struct follower *follower, struct process *process)
{
	g_autoptr(GArray) all = sockets_list(0);
	g_autoptr(GArray) newcomers = g_array_new(false, false, sizeof(struct monitor_socket));

	for_each_socket(monitor, all) {
		if (!is_bystander(follower, monitor))
			g_array_append_val(newcomers, *monitor);
	}

	g_autoptr(json_t) listing = listing_of(newcomers);

	for_each_record(entry, listing, "processes") {
		struct process candidate = *process;

		process_choose(&candidate, entry);

		g_autoptr(json_t) hello = process_hello(&candidate);

		if (hello && says(hello, "command", follower->command) &&
		    (process->uid == UID_UNKNOWN || candidate.uid == process->uid)) {
			process_choose(process, entry);
			return true;
		}
	}
	return false;
}

json_t *follower_look(struct follower *follower, struct process *process)
{
	bool follows = follower->follows_any || *process->tag;
	/* Before the look, so that a successor cannot be among them. */
	g_autoptr(GArray) sockets = follows ? sockets_list(0) : NULL;
	/* Once a process has ended, its PID may go to another. */
	json_t *view = process->gone ? NULL : process_look(process);

	if (process->gone && follower->command && find_successor(follower, process))
		view = process_look(process);
	if (view && follows) {
		follower_forget(follower);
		follower->bystanders = g_steal_pointer(&sockets);
		follower->command = g_strdup(text(view, "command"));
	}
	return view;
}

void follower_forget(struct follower *follower)
{
	g_clear_pointer(&follower->bystanders, g_array_unref);
	g_clear_pointer(&follower->command, g_free);
}
