/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finding Gyre's processes, and talking to their monitors.
 *
 * A process of our PID namespace has the id "PID". A foreign process shares only our network
 * namespace, as the other containers of a pod do. Its id is "PID@TAG": the PID that it has in its
 * own namespace, and the tag in its sockets' names.
 */
#pragma once

#include "sockets.h"
#include "view.h"

struct process {
	pid_t pid;                /* 0 until one has been chosen */
	char tag[TAG_DIGITS + 1]; /* empty, unless the process is foreign */
	uid_t uid;                /* of a foreign process, or UID_UNKNOWN */
	uint32_t timeout_ms; /* after which a reactor that has not answered counts as stalled */
	/* Unless NULL, it runs often while the process is silent, and returns false to give up. */
	bool (*waiting)(void *arg);
	void *arg;

	/* The latest failure: whether the process has ended or only does not answer, and why. */
	bool gone;
	bool silent;
	char error[640];
};

/* process.c */

struct label process_id(const struct process *process);

/* Aims `process` at the process with that id. False if the text is no id. */
bool process_parse_id(struct process *process, const char *id);

/* Notes the cause of a failure, after "process ID ", and returns false. */
G_GNUC_PRINTF(2, 3) bool process_fail(struct process *process, const char *format, ...);

/* The sockets that may be the process's, one for each runtime; or NULL. */
GArray *process_sockets(struct process *process);

/* Returns a descriptor, or a negative errno. -ESRCH: the socket is not the process's after all. */
int process_connect(const struct process *process, const struct monitor_socket *monitor);

/* process_command.c */

/* The "hello" record of its first runtime, or NULL. */
json_t *process_hello(struct process *process);

/* A view that has no figures added yet, or NULL. */
json_t *process_look(struct process *process);

/* Either number may be -1, for all. */
bool process_set_mode(struct process *process, int64_t runtime, int64_t reactor, const char *mode);

/* process_list.c */

/*
 * A listing has two lists of "id", "pid" and "uid". In "processes" are the user's, or for root
 * everyone's, and in "others" the rest. The first function lists those behind some sockets.
 */
json_t *listing_of(const GArray *sockets);
json_t *listing_of_all(void);

/* The foreign processes that have the PID of `process`; none if one of ours runs Gyre under it. */
json_t *listing_of_namesakes(struct process *process);

/* Adds the "command" of each of the "processes". It waits for foreign ones as `model` would. */
void listing_add_commands(json_t *listing, const struct process *model);

/* A sentence on the "others", for the caller to free; NULL if there are none. */
char *listing_explain_others(const json_t *listing);

/* Aims `process` at an entry of a listing. */
void process_choose(struct process *process, const json_t *entry);

/* process_follow.c */

/* Follows a program through its restarts. It starts as all zeros, but for `follows_any`. */
struct follower {
	bool follows_any;   /* if false, it follows only a foreign process */
	GArray *bystanders; /* the sockets that there were at the latest look that succeeded */
	char *command;      /* of the process at that look */
};

/* As process_look(). Once the process has ended, this aims `process` at its successor, if any. */
json_t *follower_look(struct follower *follower, struct process *process);
void follower_forget(struct follower *follower);
