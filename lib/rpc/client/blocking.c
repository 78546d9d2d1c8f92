/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls from threads that are not reactors: they go in through the ring, and the caller sleeps. */
#include <stdio.h>

#include "env/sized.h"
#include "rpc/client/channel.h"

/* It lives on the caller's stack, so the reactor must not touch it after opening the latch. */
struct blocking_call {
	struct gyre_channel *channel;
	struct gyre_call call;
	uint64_t deadline;
	struct gyre_result result;
	void *reply_args;
	char cause[CAUSE_MAX];
	struct latch done;
	TAILQ_ENTRY(blocking_call) entry;
};

static void completed(const struct gyre_result *result, void *arg)
{
	struct blocking_call *caller = arg;

	caller->result = *result;
	caller->result.args = caller->reply_args;
	caller->result.payload = NULL;
	if (caller->reply_args)
		copy_bytes(caller->reply_args, result->args, result->args_len);
	if (result->error)
		snprintf(caller->cause, sizeof(caller->cause), "the call to %.100s failed: %.380s",
			 caller->channel->dialer.current->address.text, result->cause);
	latch_open(&caller->done);
}

static void turn_away(struct blocking_call *caller, int error)
{
	caller->result = (struct gyre_result){ .error = error, .outcome = GYRE_NOT_RUN };
	snprintf(caller->cause, sizeof(caller->cause), "%s", gyre_last_error());
	latch_open(&caller->done);
}

void blocking_review(struct blocking_queue *blocking)
{
	struct gyre_channel *channel = channel_of(blocking);
	uint64_t now = clock_now();
	struct blocking_call *next;

	for (struct blocking_call *caller = TAILQ_FIRST(blocking); caller; caller = next) {
		uint8_t wanted_room = channel->wants_room;
		int error;

		next = TAILQ_NEXT(caller, entry);
		if (caller->deadline <= now) {
			error = fail(-ETIMEDOUT, "the deadline passed before the call could start; "
						 "the channel was full, or its reactor busy");
		} else {
			caller->call.timeout_ns = caller->deadline - now;
			error = gyre_call_start(channel, &caller->call, completed, caller, NULL);
		}
		channel->wants_room = wanted_room; /* on_room is for those who saw -EAGAIN */
		if (error == -EAGAIN) {
			reactor_timer_by(channel->config.reactor, &channel->calls.expiry,
					 caller->deadline);
			continue;
		}
		TAILQ_REMOVE(&channel->blocking, caller, entry);
		if (error)
			turn_away(caller, error);
	}
}

static void arrive(void *arg)
{
	struct blocking_call *caller = arg;
	struct gyre_channel *channel = caller->channel;

	channel->shared.in_transit--;
	TAILQ_INSERT_TAIL(&channel->blocking, caller, entry);
	channel_schedule_review(channel);
}

static void post(struct blocking_call *caller)
{
	static const struct iovec no_memory;

	if (caller->call.reply_count == 0) {
		/* A payload would have nowhere to go, so tell the server that none fits. */
		caller->call.reply = &no_memory;
		caller->call.reply_count = 1;
	}
	caller->channel->shared.in_transit++;
	message_post_blocking(caller->channel->config.reactor, arrive, caller);
}

int gyre_call_blocking(struct gyre_channel *channel, const struct gyre_call *call,
		       struct gyre_result *result, size_t result_size, void *reply_args)
{
	uint64_t timeout = call->timeout_ns ? call->timeout_ns : channel->config.opts.timeout_ns;
	struct blocking_call caller = {
		.channel = channel,
		.call = *call,
		.deadline = time_after(clock_now(), timeout),
		.reply_args = reply_args,
	};

	latch_init(&caller.done);
	if (reactor_is_current(channel->config.reactor) ||
	    runtime_owns_thread(channel->config.reactor->gyre))
		turn_away(&caller,
			  fail(-EDEADLK, "a reactor must not block; use gyre_call_start()"));
	else
		post(&caller);
	latch_wait(&caller.done);
	if (caller.result.error) {
		error_set("%s", caller.cause);
		caller.result.cause = gyre_last_error();
	}
	sized_export(result, result_size, &caller.result, sizeof(caller.result));
	return caller.result.error;
}
