/* SPDX-License-Identifier: BSD-3-Clause */

/* The life of a link, which is the same for every transport. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "env/sized.h"
#include "transport/check.h"
#include "transport/secure/securing.h"

/* Lingering is counted in ticks, and a stall of the reactor, however long, is one. */
#define LINGER_TICKS   1000U
#define LINGER_TICK_NS GYRE_MSEC

static const uint8_t link_moves[LINK_STATES] = {
	[LINK_CONNECTING] = STATES(LINK_OPEN, LINK_FAILED, LINK_CLOSING),
	[LINK_OPEN] = STATES(LINK_FAILED, LINK_CLOSING),
	[LINK_FAILED] = STATES(LINK_CLOSING, LINK_STOPPED),
	[LINK_CLOSING] = STATES(LINK_STOPPED),
};

static void link_move(struct link *link, enum link_state to)
{
	STATE_MOVE(link_state, link, link_moves, to);
	if (state_in(to, LINK_FAILED, LINK_CLOSING)) {
		/* It takes no more messages, and its task will stop it. */
		link->tx_end = link->tx;
		link_schedule(link);
	} else if (to == LINK_STOPPED) {
		reactor_timer(link->reactor, &link->linger, NEVER);
		if (link->started)
			link->transport->stop(link);
		control_post(link_control(link), &link->jobs.destroy);
	}
}

static inline void pump(struct link *link)
{
	link->events->pump(link);
	if (link_is_open(link))
		link->transport->flush(link);
}

OUT_OF_LINE void link_pump_early(struct link *link)
{
	if (!link_is_open(link))
		return;
	link->linger_ticks = LINGER_TICKS;
	reactor_undefer(link->reactor, &link->task);
	pump(link);
}

/* Stopping discards what the device or the socket has yet to send, so a closed link lingers. */
static void stop_when_finished(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, linger);

	if (link->linger_ticks-- > 0 && link->transport->finish && !link->transport->finish(link))
		reactor_timer(link->reactor, timer, link->reactor->now + LINGER_TICK_NS);
	else
		link_move(link, LINK_STOPPED);
}

static void run_task(struct task *task)
{
	struct link *link = container_of(task, struct link, task);

	if (link_is_open(link)) {
		pump(link);
	} else if (link->state == LINK_FAILED) {
		link_move(link, LINK_STOPPED);
		link->events->lost(link, link->error, link->cause);
	} else if (link->state == LINK_CLOSING) {
		stop_when_finished(&link->linger);
	}
}

/* A link outlasts the turn in which it ends, since the control thread has yet to destroy it. */
static void run_flush(struct flush *flush)
{
	struct link *link = container_of(flush, struct link, flush);

	link->flush_due = 0;
	if (link_is_open(link))
		link->transport->flush(link);
}

static void run_connect(struct job *job)
{
	struct link *link = container_of(job, struct link, jobs.connect);

	link_break(link, link->transport->connect(link));
}

/*
 * A job reports a failure at once, and not at the end of the turn. So when a job of the owner's
 * runs, the owner has heard of every link whose job was posted before it.
 */
static void fail_at_once(struct link *link, int error, const char *cause)
{
	link_fail(link, error, "%s", cause);
	run_task(&link->task);
}

static void run_start(struct job *job)
{
	struct link *link = container_of(job, struct link, jobs.start);

	if (link->state != LINK_CONNECTING)
		return;

	int error = link->transport->start(link);

	if (error) {
		fail_at_once(link, error, gyre_last_error());
		return;
	}
	link->started = true;
	link_move(link, LINK_OPEN);
	link->events->opened(link);
}

static void run_fail(struct job *job)
{
	struct link *link = container_of(job, struct link, jobs.fail);

	if (link->on_control.error == -EBADMSG)
		check_mismatch(link, "the connect request or its answer");
	fail_at_once(link, link->on_control.error, link->on_control.cause);
}

static void run_pump(struct job *job)
{
	link_schedule(container_of(job, struct link, jobs.pump));
}

static void run_destroy(struct job *job)
{
	struct link *link = container_of(job, struct link, jobs.destroy);

	/*
	 * An error keeps link_break() from posting a job behind `reclaim`. An earlier one stays,
	 * because the reactor may be reading it.
	 */
	if (!link->on_control.error)
		link->on_control.error = -ESHUTDOWN;
	securing_dequeue(link->securing);
	link->transport->destroy(link);
	reactor_post(link->reactor, &link->jobs.reclaim);
}

/* Jobs keep their order, so this is the last that the reactor gets for the link. */
static void run_reclaim(struct job *job)
{
	struct link *link = container_of(job, struct link, jobs.reclaim);
	struct gyre_reactor *reactor = link->reactor;

	if (link->transport->reclaim)
		link->transport->reclaim(link);
	reactor_undefer(reactor, &link->task);
	control_post(link_control(link), &link->jobs.release);
	drain_remove_link(reactor);
}

static void run_release(struct job *job)
{
	struct link *link = container_of(job, struct link, jobs.release);

	if (link->transport->release)
		link->transport->release(link);
	securing_free(link->securing);
	seal_free(link->seal);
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
	link->flush.run = run_flush;
	timer_init(&link->linger, stop_when_finished);
	link->jobs.connect.run = run_connect;
	link->jobs.start.run = run_start;
	link->jobs.fail.run = run_fail;
	link->jobs.pump.run = run_pump;
	link->jobs.destroy.run = run_destroy;
	link->jobs.reclaim.run = run_reclaim;
	link->jobs.release.run = run_release;
	return link;
}

void link_connect(struct link *link)
{
	drain_add_link(link->reactor);
	control_post(link_control(link), &link->jobs.connect);
}

void link_close(struct link *link)
{
	if (!state_in(link->state, LINK_CLOSING, LINK_STOPPED))
		link_move(link, LINK_CLOSING);
}

void link_fail(struct link *link, int error, const char *format, ...)
{
	va_list args;

	link->linger_ticks = 0;
	if (link_has_ended(link))
		return;
	va_start(args, format);
	vsnprintf(link->cause, sizeof(link->cause), format, args);
	va_end(args);
	link->error = error;
	link_move(link, LINK_FAILED);
}

void link_schedule_next_turn(struct link *link)
{
	if (link_is_open(link))
		reactor_post(link->reactor, &link->jobs.pump);
}

void link_verify(const struct link *link)
{
	assert(!(link->flush_due & FLUSH_AFTER_DELIVERY));
	assert(link->linger.due == NEVER || link->state == LINK_CLOSING);
	assert(link->linger_ticks <= LINGER_TICKS || link->state == LINK_STOPPED);
	assert(link_is_open(link) || !link_has_space(link, 1));
	assert(link_has_ended(link) || (link->error == 0 && link->started == link_is_open(link)));
	assert(link->state != LINK_FAILED || (link->error < 0 && link->task.queued));
	if (!link_is_open(link))
		return;
	assert(!link->tx == !link->tx_end && link_has_space(link, 0));
	assert(!link_has_space(link, PACK_MAX + 1));
	assert(link->eager_bytes >= EAGER_MIN && link->eager_bytes <= EAGER_MAX);
	assert(link->checked || (link->sent_serial == 0 && link->received_serial == 0));
	assert(!link->seal || (!link->securing && !link->remote));
	assert(!link->seal || !link->conduit.ops);
	if (link->transport->verify)
		link->transport->verify(link);
}

int link_admit(struct link *link, struct listener *listener, const void *request)
{
	memcpy(link->request, request, CONNECT_BYTES);
	link->opts = listener->opts;

	int error = listener->admit(listener, link);

	if (!error)
		drain_add_link(link->reactor);
	return error;
}

void link_connected(struct link *link, int error)
{
	if (error)
		link_break(link, error);
	else
		reactor_post(link->reactor, &link->jobs.start);
}

void link_break(struct link *link, int error)
{
	if (!error || link->on_control.error)
		return;
	link->on_control.error = error;
	snprintf(link->on_control.cause, sizeof(link->on_control.cause), "%s", gyre_last_error());
	reactor_post(link->reactor, &link->jobs.fail);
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
	if (opts->frames_per_key > SEAL_FRAMES_MAX)
		return fail(-EINVAL, "frames_per_key is %u; it must be at most %u",
			    opts->frames_per_key, SEAL_FRAMES_MAX);
	return sized_check_unknown(opts->reserved, sizeof(opts->reserved), "gyre_link_opts");
}
