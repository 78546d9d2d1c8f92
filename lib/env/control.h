/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The control thread does what is too slow for a reactor: connecting, creating and destroying
 * queues, registering memory. It never waits for another host. The simulator links one that has no
 * thread.
 */
#pragma once

#include <sched.h>

#include "env/inbox.h"
#include "env/timer.h"

struct control;

/* A descriptor that the control thread waits on. */
struct watch {
	int fd;
	uint32_t events; /* the epoll events being watched for; 0 while there is no watch */
	void (*ready)(struct watch *watch);
};

int control_start(const cpu_set_t *cores, struct control **control);

/* Runs the jobs that are left, joins the thread, and frees `control`. */
void control_stop(struct control *control);

/* Any thread. */
bool control_is_current(const struct control *control);
void control_post(struct control *control, struct job *job);

/*
 * Any thread: runs fn(arg) on the control thread, after the jobs posted earlier, and waits for it.
 * Returns its error, and copies its gyre_last_error() to the calling thread.
 */
int control_call(struct control *control, int (*fn)(void *arg), void *arg);

/*
 * For the function of a control_call() that needs something which can take any time. It returns
 * what this does. Its caller's thread then runs fn(arg), and unless that fails, makes the call
 * again.
 */
int control_detour(struct control *control, int (*fn)(void *arg), void *arg);

/* On the control thread. An `events` of 0 ends a watch. A `delay` of NEVER stops a timer. */
int control_watch(struct control *control, struct watch *watch, uint32_t events);
void control_timer(struct control *control, struct timer *timer, uint64_t delay);
