/* SPDX-License-Identifier: BSD-3-Clause */

#include "task.h"

#include <spdk/env.h>

#include "latch.h"

struct task {
	int (*run)(void *input);
	void (*dispose)(void *input);
	void *input;
	task_done_fn done;
	void *arg;
	pthread_t thread;
	int error;
	STAILQ_ENTRY(task) entry;
};

/* These belong to the application thread. The first task is the one that runs. */
static STAILQ_HEAD(, task) tasks = STAILQ_HEAD_INITIALIZER(tasks);
static bool closed;

static char text[2048]; /* of the task that runs */
static _Thread_local bool is_task;

void task_say(const char *format, ...)
{
	va_list values;

	va_start(values, format);
	vsnprintf(text, sizeof(text), format, values);
	va_end(values);
}

bool task_is_current(void)
{
	return is_task;
}

static void launch(struct task *task);

static void finish(void *arg)
{
	struct task *task = arg;

	if (task->dispose)
		task->dispose(task->input);
	task->done(task->error, text, task->arg);
	STAILQ_REMOVE_HEAD(&tasks, entry);
	free(task);
	if (!STAILQ_EMPTY(&tasks))
		launch(STAILQ_FIRST(&tasks));
}

static void join(void *task)
{
	pthread_join(((struct task *)task)->thread, NULL);
	finish(task);
}

static void *run_task(void *arg)
{
	struct task *task = arg;

	is_task = true;
	task->error = task->run(task->input);
	spdk_thread_send_msg(spdk_thread_get_app_thread(), join, task);
	return NULL;
}

static void *create_thread(void *arg)
{
	struct task *task = arg;

	return pthread_create(&task->thread, NULL, run_task, task) == 0 ? task : NULL;
}

static void launch(struct task *task)
{
	text[0] = '\0';
	/* Else it would share the core on which the application thread polls. */
	if (spdk_call_unaffinitized(create_thread, task))
		return;
	task->error = task_fail(-EAGAIN, "cannot start a thread");
	spdk_thread_send_msg(spdk_get_thread(), finish, task);
}

void task_start(int (*run)(void *input), void (*dispose)(void *input), void *input,
		task_done_fn done, void *arg)
{
	struct task *task = closed ? NULL : malloc(sizeof(*task));

	if (!task) {
		if (dispose)
			dispose(input);
		done(closed ? -ESHUTDOWN : -ENOMEM,
		     closed ? "the application is stopping" : "out of memory", arg);
		return;
	}
	*task = (struct task){ run, dispose, input, done, .arg = arg };
	STAILQ_INSERT_TAIL(&tasks, task, entry);
	if (STAILQ_FIRST(&tasks) == task)
		launch(task);
}

void task_start_last(int (*run)(void *input), task_done_fn done)
{
	task_start(run, NULL, NULL, done, NULL);
	closed = true;
}

void task_allow(void)
{
	closed = false;
}

struct call {
	int (*fn)(void *arg);
	void *arg;
	struct latch returned;
};

static void run_call(void *arg)
{
	struct call *call = arg;

	latch_done(call->fn(call->arg), &call->returned);
}

int task_call(struct spdk_thread *thread, int (*fn)(void *arg), void *arg)
{
	struct call call = { .fn = fn, .arg = arg };

	latch_init(&call.returned);
	spdk_thread_send_msg(thread, run_call, &call);
	return latch_wait(&call.returned);
}
