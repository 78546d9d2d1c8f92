/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The monitors' sockets, and the processes behind them. Each runtime listens on the abstract Unix
 * socket "gyre-monitor/PID/RUNTIME/RANDOM", which all of its network namespace can see.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/socket.h>

#define TAG_DIGITS  8
#define UID_UNKNOWN ((uid_t)-1)

struct monitor_socket {
	char name[108];
	pid_t own_pid; /* of its process, in that process's PID namespace */
	char tag[TAG_DIGITS +
		 1]; /* the start of RANDOM, which is alike for one process's runtimes */
	unsigned long inode;
};

/* An array of the sockets in the network namespace of `pid`, or with 0 in ours. */
GArray *sockets_list(pid_t pid);

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_socket(each, sockets)                                                             \
	for (const struct monitor_socket *each = (const void *)(sockets)->data;                    \
	     each && each < (const struct monitor_socket *)(sockets)->data + (sockets)->len;       \
	     each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * Returns a descriptor, or a negative errno. Anyone can take any name, so only `owner`, which is
 * the kernel's word, says who listens there. Its pid is 0 if our PID namespace lacks the process.
 *
 * -ESRCH: nobody listens any more. -EAGAIN: the process has long accepted no connection; `owner`
 * is then what /proc shows, or else has a pid of 0 and UID_UNKNOWN.
 */
int socket_connect(const struct monitor_socket *monitor, struct ucred *owner);

/* What /proc says of a process of our PID namespace. */
struct proc_status {
	uid_t uid;
	pid_t own_pid; /* by which it knows itself, and names its sockets; a container's differs */
};

/* False if the process has ended. */
bool proc_status(pid_t pid, struct proc_status *status);

/* Its command line as UTF-8, for the caller to free. */
char *proc_command(pid_t pid);
