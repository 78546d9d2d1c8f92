/* SPDX-License-Identifier: BSD-3-Clause */

#include "group/group.h"

#include <inttypes.h>
#include <stdio.h>

void attempt_free(struct attempt *attempt)
{
	struct member *member = attempt->member;

	TAILQ_REMOVE(attempt->state == ATTEMPT_SENT ? &member->sent : &member->queued, attempt,
		     entry);
	attempt->state = ATTEMPT_FREE;
	attempt->order->live--;
	if (--member->load == 0 && unlikely(member->is_removed))
		member_close_soon(member);
}

/* Ends an attempt that the group has stopped, with the group's reason in place of -ECANCELED. */
static void take_stop(struct attempt *attempt, enum gyre_outcome outcome, bool from_channel)
{
	struct gyre_result result = { .error = attempt->stop_reason, .outcome = outcome };
	char cause[CAUSE_MAX];

	if (result.error == -ENOTCONN) {
		snprintf(cause, sizeof(cause), "member %" PRIu64 " is down: %s",
			 attempt->member->id, attempt->member->cause);
		result.cause = cause;
	} else if (result.error == -ETIMEDOUT) {
		result.cause = "its deadline passed while it waited in the group's queue";
	} else {
		result.cause =
			result.error == -ESHUTDOWN ? "the group was closed" : "it was cancelled";
	}
	order_take_result(attempt, &result, from_channel);
}

void attempt_on_result(const struct gyre_result *result, void *arg)
{
	struct attempt *attempt = arg;

	if (unlikely(result->error == -ECANCELED) && attempt->stop_reason)
		take_stop(attempt, result->outcome, true);
	else
		order_take_result(attempt, result, true);
}

/* Returns 0, -EAGAIN if the attempt must stay in the queue, or an error that ends it. */
static ALWAYS_INLINE int start_call(struct attempt *attempt, const struct gyre_call *call)
{
	struct member *member = attempt->member;

	attempt->leg = member->legs;

	int error = likely(member->is_direct)
			    ? gyre_call_start(member->channel, call, attempt_on_result, attempt,
					      &attempt->id)
			    : spread_start(attempt, call);

	if (likely(!error)) {
		attempt->state = ATTEMPT_SENT;
		TAILQ_INSERT_TAIL(&member->sent, attempt, entry);
	}
	return error == -ENOTCONN ? -EAGAIN : error;
}

static uint32_t class_of(const struct attempt *attempt)
{
	return gyre_channel_class_of(attempt->member->channel, &attempt->order->call);
}

/* Behind a lower class, a call could wait for the very handlers that wait for it. */
static void enqueue(struct attempt *attempt)
{
	struct attempt_list *queue = &attempt->member->queued;
	struct attempt *ahead = TAILQ_LAST(queue, attempt_list);

	while (ahead && class_of(ahead) < class_of(attempt))
		ahead = TAILQ_PREV(ahead, attempt_list, entry);
	attempt->state = ATTEMPT_QUEUED;
	if (ahead)
		TAILQ_INSERT_AFTER(queue, ahead, attempt, entry);
	else
		TAILQ_INSERT_HEAD(queue, attempt, entry);
}

/* Returns false if the channel takes no more for now. */
static bool send_first_queued(struct member *member)
{
	struct attempt *attempt = TAILQ_FIRST(&member->queued);
	struct order *order = attempt->order;
	struct gyre_call call = order->call;
	uint64_t now = gyre_now();

	if (now >= order_deadline(order)) {
		attempt_stop(attempt, -ETIMEDOUT);
		return true;
	}
	if (attempt->kind == ATTEMPT_PROBE)
		call = (struct gyre_call){ .method = GYRE_METHOD_PING,
					   .flags = GYRE_CALL_FAIL_FAST };
	call.timeout_ns = order_deadline(order) - now;
	if (attempt->kind == ATTEMPT_HEDGE && call.reply_count > 0) {
		call.reply = order->spare;
		call.reply_count = order->spare_count;
	}
	TAILQ_REMOVE(&member->queued, attempt, entry);

	int error = start_call(attempt, &call);

	if (error)
		TAILQ_INSERT_HEAD(&member->queued, attempt, entry);
	if (error && error != -EAGAIN)
		order_take_result(attempt,
				  &(struct gyre_result){ .error = error,
							 .outcome = GYRE_NOT_RUN,
							 .cause = gyre_last_error() },
				  false);
	return error != -EAGAIN;
}

/* Returns whether any attempt is left waiting for room in the channel. */
static bool send_what_fits(struct member *member)
{
	while (member->health < HEALTH_DOWN && !TAILQ_EMPTY(&member->queued)) {
		if (!send_first_queued(member))
			return true;
	}
	return false;
}

/*
 * The channel may have just learned the classes of queued calls, from a new server or from its
 * names. Nothing says whether it has, and sorting for each on_room would cost too much.
 */
void attempt_send_queued(struct member *member)
{
	if (!send_what_fits(member) || member->resort_is_due)
		return;
	member->resort_is_due = true;
	gyre_timer_start(member->resort, RESORT_NS, 0);
}

void attempt_resort(void *arg)
{
	struct member *member = arg;
	struct attempt_list unsorted = TAILQ_HEAD_INITIALIZER(unsorted);
	struct attempt *attempt;

	member->resort_is_due = false;
	TAILQ_CONCAT(&unsorted, &member->queued, entry);
	while ((attempt = TAILQ_FIRST(&unsorted))) {
		TAILQ_REMOVE(&unsorted, attempt, entry);
		enqueue(attempt);
	}
	send_what_fits(member);
}

static ALWAYS_INLINE void assign(struct attempt *attempt, struct member *member,
				 enum attempt_kind kind)
{
	struct order *order = attempt->order;

	attempt->member = member;
	attempt->kind = kind;
	attempt->stop_reason = 0;
	order->live++;
	order->tried_ids[order->tried++] = member->id;
	member->load++;
}

void attempt_begin(struct order *order, struct member *member, enum attempt_kind kind)
{
	struct attempt *attempt = order->attempts;

	while (attempt->state != ATTEMPT_FREE)
		attempt++;
	assign(attempt, member, kind);
	enqueue(attempt);
	/* Behind others it waits for on_room. That also keeps this from running inside itself. */
	if (TAILQ_FIRST(&member->queued) == attempt && member->health < HEALTH_DOWN)
		send_first_queued(member);
	if (attempt->state == ATTEMPT_QUEUED)
		order_set_timer(order);
}

/* An order's time has only just begun, so its own description of the call will do. */
void attempt_begin_first(struct order *order, struct member *member)
{
	struct attempt *attempt = order->attempts;

	if (likely(member->health < HEALTH_DOWN && TAILQ_EMPTY(&member->queued))) {
		attempt->member = member;
		if (likely(start_call(attempt, &order->call) == 0)) {
			assign(attempt, member, ATTEMPT_CALL);
			return;
		}
	}
	attempt_begin(order, member, ATTEMPT_CALL);
}

void attempt_stop(struct attempt *attempt, int reason)
{
	if (attempt->state == ATTEMPT_FREE || attempt->stop_reason)
		return;
	attempt->stop_reason = reason;
	if (attempt->state == ATTEMPT_SENT)
		gyre_call_cancel(attempt->leg->channel, attempt->id);
	else
		take_stop(attempt, GYRE_NOT_RUN, false);
}
