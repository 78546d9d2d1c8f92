/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of a link, which is the same for every transport. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "env/sized.h"
#include "transport/check.h"

/* Lingering is counted in ticks, and a stall of the reactor, however long, is one. */
#define LINGER_TICKS   1000U
#define LINGER_TICK_NS GYRE_MSEC

static struct control *control_of(const struct link *link)
{
	return link->reactor->gyre->control;
}

static void stop(struct link *link)
{
	link->state = LINK_STOPPED;
	reactor_timer(link->reactor, &link->linger, NEVER);
	if (link->started)
		link->transport->stop(link);
	control_post(control_of(link), &link->destroy);
}

static inline void pump(struct link *link)
{
	link->events->pump(link);
	if (likely(link->state == LINK_OPEN))
		link->transport->flush(link);
}

OUT_OF_LINE void link_pump_early(struct link *link)
{
	if (unlikely(link->state != LINK_OPEN))
		return;
	link->linger_ticks = LINGER_TICKS;
	reactor_undefer(link->reactor, &link->task);
	pump(link);
}

/* To stop a link is to discard what its device or its socket has yet to send. */
static void stop_when_finished(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, linger);

	if (link->linger_ticks-- > 0 && link->transport->finish && !link->transport->finish(link))
		reactor_timer(link->reactor, timer, link->reactor->now + LINGER_TICK_NS);
	else
		stop(link);
}

static void run_task(struct task *task)
{
	struct link *link = container_of(task, struct link, task);

	if (likely(link->state == LINK_OPEN)) {
		pump(link);
	} else if (link->state == LINK_FAILED) {
		stop(link);
		link->events->lost(link, link->error, link->cause);
	} else if (link->state == LINK_CLOSING) {
		stop_when_finished(&link->linger);
	}
}

static void run_connect(struct job *job)
{
	struct link *link = container_of(job, struct link, connect);

	link->transport->connect(link);
}

/*
 * For jobs. An owner may count on having heard of every link whose job was posted before its own.
 */
static void fail_at_once(struct link *link, int error, const char *cause)
{
	link_fail(link, error, "%s", cause);
	run_task(&link->task);
}

static void run_ready(struct job *job)
{
	struct link *link = container_of(job, struct link, ready);

	if (link->state != LINK_CONNECTING)
		return;

	int error = link->transport->start(link);

	if (error) {
		fail_at_once(link, error, gyre_last_error());
		return;
	}
	link->started = true;
	link->state = LINK_OPEN;
	link->events->opened(link);
}

static void run_broken(struct job *job)
{
	struct link *link = container_of(job, struct link, broken);

	if (link->control_error == -EBADMSG)
		check_mismatch(link, "the connect request or its answer");
	fail_at_once(link, link->control_error, link->control_cause);
}

static void run_again(struct job *job)
{
	link_schedule(container_of(job, struct link, again));
}

static void run_destroy(struct job *job)
{
	struct link *link = container_of(job, struct link, destroy);

	/* The reactor must get no job after the next. It may be reading an earlier error. */
	if (!link->control_error)
		link->control_error = -ESHUTDOWN;
	link->transport->destroy(link);
	reactor_post(link->reactor, &link->reclaim);
}

/* Jobs keep their order, so this is the last that the reactor gets for the link. */
static void run_reclaim(struct job *job)
{
	struct link *link = container_of(job, struct link, reclaim);
	struct gyre_reactor *reactor = link->reactor;

	if (link->transport->reclaim)
		link->transport->reclaim(link);
	reactor_undefer(reactor, &link->task);
	control_post(control_of(link), &link->release);
	drain_remove_link(reactor);
}

static void run_release(struct job *job)
{
	struct link *link = container_of(job, struct link, release);

	if (link->transport->release)
		link->transport->release(link);
	free(link);
}

struct link *link_new(const struct transport *transport)
{
	struct link *link = calloc(1, transport->link_size);

	if (!link)
		return NULL;
	link->transport = transport;
	link->eager_bytes = EAGER_MIN;
	link->task.run = run_task;
	timer_init(&link->linger, stop_when_finished);
	link->connect.run = run_connect;
	link->ready.run = run_ready;
	link->broken.run = run_broken;
	link->again.run = run_again;
	link->destroy.run = run_destroy;
	link->reclaim.run = run_reclaim;
	link->release.run = run_release;
	return link;
}

void link_connect(struct link *link)
{
	drain_add_link(link->reactor);
	control_post(control_of(link), &link->connect);
}

static void leave_service(struct link *link, enum link_state state)
{
	link->state = state;
	link->tx_end = link->tx;
	link_schedule(link);
}

void link_close(struct link *link)
{
	if (link->state < LINK_CLOSING)
		leave_service(link, LINK_CLOSING);
}

void link_fail(struct link *link, int error, const char *format, ...)
{
	va_list args;

	link->linger_ticks = 0;
	if (link->state > LINK_OPEN)
		return;
	va_start(args, format);
	vsnprintf(link->cause, sizeof(link->cause), format, args);
	va_end(args);
	link->error = error;
	leave_service(link, LINK_FAILED);
}

void link_schedule_next_turn(struct link *link)
{
	if (link->state == LINK_OPEN)
		reactor_post(link->reactor, &link->again);
}

int link_admit(struct link *link, struct listener *listener)
{
	int error = listener->admit(listener, link);

	link->opts = listener->opts;
	if (!error)
		drain_add_link(link->reactor);
	return error;
}

void link_ready(struct link *link)
{
	reactor_post(link->reactor, &link->ready);
}

void link_break(struct link *link, int error)
{
	if (link->control_error)
		return;
	link->control_error = error;
	snprintf(link->control_cause, sizeof(link->control_cause), "%s", gyre_last_error());
	reactor_post(link->reactor, &link->broken);
}

void link_opts_init(struct gyre_link_opts *opts)
{
	*opts = (struct gyre_link_opts){ .traffic_class = -1, .ack_timeout = 15 };
}

int link_opts_check(const struct gyre_link_opts *opts)
{
	if (opts->traffic_class < -1 || opts->traffic_class > UINT8_MAX)
		return fail(-EINVAL, "traffic_class is %d; it must be from 0 to 255, or -1",
			    opts->traffic_class);
	if (opts->ack_timeout < 1 || opts->ack_timeout > 31)
		return fail(-EINVAL, "ack_timeout is %d; it must be from 1 to 31",
			    opts->ack_timeout);
	return sized_check_unknown(opts->reserved, sizeof(opts->reserved), "gyre_link_opts");
}
