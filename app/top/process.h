/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding Gyre's processes, and talking to their monitors. */
#pragma once

#include <sys/types.h>

#include "view.h"

#define SOCKET_PREFIX "gyre-monitor/"

struct process {
	pid_t pid;
	uint32_t timeout_ms; /* after which a reactor that has not answered counts as stalled */
	/* Unless NULL, it runs often while the process is silent, and returns false to give up. */
	bool (*waiting)(void *arg);
	void *arg;

	/* The latest failure: whether the process has ended or only does not answer, and why. */
	bool gone;
	bool silent;
	char error[640];
};

/* process_find.c */

/* Notes the cause of a failure, after "process PID ", and returns false. */
G_GNUC_PRINTF(2, 3) bool process_fail(struct process *process, const char *format, ...);

/* The user's Gyre processes, or for root everyone's: an array of "pid", "uid" and "command". */
json_t *process_find_all(void);

/* The names of the sockets that may be the process's, one for each runtime; or NULL. */
GPtrArray *process_sockets(struct process *process);

/* Returns a socket, or a negative errno. -ESRCH: that name is not the process's after all. */
int process_connect(pid_t pid, const char *name);

/* process_command.c */

/* False if it has no monitor, or refuses this user. One that is silent may yet answer. */
bool process_is_open(struct process *process);

/* A view that has no figures added yet, or NULL. */
json_t *process_look(struct process *process);

/* Either number may be -1, for all. */
bool process_set_mode(struct process *process, int64_t runtime, int64_t reactor, const char *mode);
