/* SPDX-License-Identifier: BSD-3-Clause */

/* The control thread: a plain event loop for the slow work. */
#include "env/control.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <gyre/base.h>

#include "env/clock.h"
#include "env/epoll.h"
#include "env/error.h"
#include "env/standard_fds.h"
#include "env/thread.h"

#define BUDGET 64

struct control {
	pthread_t thread;
	int epoll;
	struct inbox inbox;
	struct watch wakeup; /* on the eventfd of the inbox */
	struct timer_heap timers;
	bool stopping;
	struct remote_call *call; /* the innermost one whose function is running, or NULL */
};

struct remote_call {
	struct job job;
	struct control *control;
	int (*fn)(void *arg);
	void *arg;
	int (*detour)(void *arg); /* set by control_detour() */
	void *detour_arg;
	char cause[CAUSE_MAX];
	struct latch done;
};

static int milliseconds_to_sleep(struct control *control)
{
	uint64_t now = clock_now();

	if (!inbox_empty(&control->inbox) || control->stopping || control->timers.due <= now)
		return 0;
	if (control->timers.due == NEVER)
		return -1;
	return (int)MIN((control->timers.due - now) / GYRE_MSEC + 1, INT_MAX);
}

static void *control_main(void *arg)
{
	struct control *control = arg;

	while (!control->stopping || !inbox_empty(&control->inbox)) {
		struct epoll_event event;

		/* One event at a time, so that a callback may free any other watch. */
		inbox_arm(&control->inbox);
		int count = epoll_wait(control->epoll, &event, 1, milliseconds_to_sleep(control));
		inbox_disarm(&control->inbox);

		/* Jobs open links, and the host may have closed 0, 1 or 2 before it posted one. */
		inbox_take(&control->inbox);
		standard_fds_reserve();
		if (count == 1) {
			struct watch *watch = event.data.ptr;

			watch->ready(watch);
		}
		timer_heap_run(&control->timers, clock_now(), BUDGET);
		inbox_run(&control->inbox, BUDGET);
	}
	return NULL;
}

static void on_wakeup(struct watch *watch)
{
	inbox_clear_signal(&container_of(watch, struct control, wakeup)->inbox);
}

static void control_free(struct control *control)
{
	if (control->epoll >= 0)
		close(control->epoll);
	inbox_fini(&control->inbox);
	free(control);
}

static int control_open(struct control *control)
{
	int error = inbox_init(&control->inbox);

	if (error)
		return error;
	control->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (control->epoll < 0)
		return fail_errno("cannot create an epoll descriptor");
	timer_heap_init(&control->timers);
	control->wakeup = (struct watch){ .fd = control->inbox.eventfd, .ready = on_wakeup };
	return control_watch(control, &control->wakeup, EPOLLIN);
}

int control_start(const cpu_set_t *cores, struct control **result)
{
	struct control *control = calloc(1, sizeof(*control));

	if (!control)
		return fail_errno("cannot allocate the control thread");
	control->epoll = -1;

	int error = control_open(control);

	if (!error)
		error = thread_start(&control->thread, "gyre-control", cores, control_main,
				     control);
	if (error)
		control_free(control);
	else
		*result = control;
	return error;
}

static int begin_stopping(void *arg)
{
	((struct control *)arg)->stopping = true;
	return 0;
}

void control_stop(struct control *control)
{
	control_call(control, begin_stopping, control);
	pthread_join(control->thread, NULL);
	control_free(control);
}

bool control_is_current(const struct control *control)
{
	return pthread_equal(pthread_self(), control->thread);
}

void control_post(struct control *control, struct job *job)
{
	inbox_post(&control->inbox, job);
}

static int run_function(struct remote_call *call)
{
	struct remote_call *outer = call->control->call;

	call->control->call = call;

	int error = call->fn(call->arg);

	call->control->call = outer;
	return error;
}

static void run_remote_call(struct job *job)
{
	struct remote_call *call = container_of(job, struct remote_call, job);
	int error = run_function(call);

	if (error)
		snprintf(call->cause, sizeof(call->cause), "%s", gyre_last_error());
	latch_done(error, &call->done);
}

static int call_once(struct remote_call *call)
{
	call->detour = NULL;
	if (control_is_current(call->control))
		return run_function(call);
	latch_init(&call->done);
	control_post(call->control, &call->job);

	int error = latch_wait(&call->done);

	return error && !call->detour ? fail(error, "%s", call->cause) : error;
}

int control_call(struct control *control, int (*fn)(void *arg), void *arg)
{
	struct remote_call call = {
		.job.run = run_remote_call, .control = control, .fn = fn, .arg = arg
	};
	int error;

	do
		error = call_once(&call);
	while (call.detour && (error = call.detour(call.detour_arg)) == 0);
	return error;
}

int control_detour(struct control *control, int (*fn)(void *arg), void *arg)
{
	control->call->detour = fn;
	control->call->detour_arg = arg;
	return -EAGAIN;
}

int control_watch(struct control *control, struct watch *watch, uint32_t events)
{
	int error = epoll_change(control->epoll, watch->fd, watch, watch->events, events);

	if (!error)
		watch->events = events;
	return error;
}

void control_timer(struct control *control, struct timer *timer, uint64_t delay)
{
	timer_heap_set(&control->timers, timer, time_after(clock_now(), delay));
}
