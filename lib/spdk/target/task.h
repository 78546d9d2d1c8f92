/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Opening and closing a target blocks, which no spdk_thread may do. So such work is a task: a
 * function that runs on an ordinary thread. Tasks run one at a time, in the order of their start.
 */
#pragma once

#include <spdk/thread.h>

/* Runs on the application thread. `text` is what the task said last: for an error, its cause. */
typedef void (*task_done_fn)(int error, const char *text, void *arg);

/*
 * On the application thread. `dispose`, unless it is NULL, gets the input there, just before
 * `done`. If the task cannot be run, both run all the same, perhaps before this returns.
 */
void task_start(int (*run)(void *input), void (*dispose)(void *input), void *input,
		task_done_fn done, void *arg);

/* Like task_start(), but later tasks end with -ESHUTDOWN, until task_allow(). */
void task_start_last(int (*run)(void *input), task_done_fn done);
void task_allow(void);

/* Sets the text for `done`. For the task, or what it runs through task_call(). */
__attribute__((format(printf, 1, 2))) void task_say(const char *format, ...);

#define task_fail(error, ...) (task_say(__VA_ARGS__), (error))

/* Whether the caller is the thread of a task. */
bool task_is_current(void);

/* Has an spdk_thread run fn(arg), blocks until it has, and returns the result. */
int task_call(struct spdk_thread *thread, int (*fn)(void *arg), void *arg);

static inline int task_call_app(int (*fn)(void *arg), void *arg)
{
	return task_call(spdk_thread_get_app_thread(), fn, arg);
}
