/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls from threads that are not reactors: they go in through the ring, and the caller sleeps. */
#include <stdio.h>

#include "env/sized.h"
#include "env/thread.h"
#include "rpc/client/channel.h"

/* It lives on the caller's stack, so the reactor must not touch it after opening the latch. */
struct blocking_call {
	struct gyre_channel *channel;
	struct gyre_call call;
	uint64_t deadline;
	struct gyre_result result;
	void *reply_args;
	const struct gyre_call *given; /* the `arg` of its memory_for */
	gyre_memory_fn memory_for;
	char *scratch; /* the calling thread's, for an error text and a short payload */
	char cause[CAUSE_MAX];
	struct latch done;
	TAILQ_ENTRY(blocking_call) entry;
};

static_assert(GYRE_TEXT_MAX + EAGER_MAX <= THREAD_SCRATCH_BYTES, "both fit");

static void keep_payload(struct blocking_call *caller, const struct gyre_result *result)
{
	if (result->buffers) {
		caller->result.buffers = gyre_buffers_keep(result->buffers);
		if (!caller->result.buffers)
			caller->result =
				(struct gyre_result){ .error = -ENOMEM, .outcome = GYRE_RAN };
		else if (result->payload)
			caller->result.payload = caller->result.buffers->iov->iov_base;
	} else if (result->payload) {
		caller->result.payload = memcpy(caller->scratch + GYRE_TEXT_MAX, result->payload,
						result->payload_len);
	}
}

static void completed(const struct gyre_result *result, void *arg)
{
	struct blocking_call *caller = arg;

	caller->result = *result;
	caller->result.args = caller->reply_args;
	keep_payload(caller, result);
	if (caller->reply_args)
		copy_bytes(caller->reply_args, result->args, result->args_len);
	if (result->text)
		caller->result.text =
			memcpy(caller->scratch, result->text, strlen(result->text) + 1);
	if (caller->result.error)
		snprintf(caller->cause, sizeof(caller->cause), "the call to %.100s failed: %.380s",
			 caller->channel->dialer.current->address.text,
			 result->cause ?: "there was no memory for its reply");
	latch_open(&caller->done);
}

static void turn_away(struct blocking_call *caller, int error)
{
	caller->result = (struct gyre_result){ .error = error, .outcome = GYRE_NOT_RUN };
	snprintf(caller->cause, sizeof(caller->cause), "%s", gyre_last_error());
	latch_open(&caller->done);
}

/* When a call that finds the channel full tries again, which shows a child its parent's cancel. */
static uint64_t next_try(const struct blocking_call *caller, uint64_t now)
{
	bool is_child = (caller->call.flags & CONTEXT_GIVEN) && caller->call.parent;

	return is_child ? MIN(caller->deadline, now + CHILD_POLL_NS) : caller->deadline;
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
					 next_try(caller, now));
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

static const struct iovec *ask_for_memory(size_t length, size_t *count, void *arg)
{
	struct blocking_call *caller = arg;

	return caller->memory_for(length, count, (void *)caller->given);
}

/* A program that was built for Gyre 0.1 has a shorter struct, and sets none of the later flags. */
static void copy_call(struct blocking_call *caller, const struct gyre_call *call)
{
	bool whole = call->flags & (GYRE_CALL_ANY_REPLY | GYRE_CALL_CONTEXT);

	memcpy(&caller->call, call, whole ? sizeof(*call) : offsetof(struct gyre_call, memory_for));
	caller->given = call;
	caller->memory_for = caller->call.memory_for;
	if (caller->memory_for)
		caller->call.memory_for = ask_for_memory;
}

static void post(struct blocking_call *caller)
{
	caller->channel->shared.in_transit++;
	message_post_blocking(caller->channel->config.reactor, arrive, caller);
}

int gyre_call_blocking(struct gyre_channel *channel, const struct gyre_call *call,
		       struct gyre_result *result, size_t result_size, void *reply_args)
{
	uint64_t timeout = call->timeout_ns ? call->timeout_ns : channel->config.opts.timeout_ns;
	struct blocking_call caller = {
		.channel = channel,
		.scratch = thread_scratch(),
		.deadline = time_after(clock_now(), timeout),
		.reply_args = reply_args,
	};

	copy_call(&caller, call);
	latch_init(&caller.done);
	if (reactor_is_current(channel->config.reactor) ||
	    runtime_owns_thread(channel->config.reactor->gyre))
		turn_away(&caller,
			  fail(-EDEADLK, "a reactor must not block; use gyre_call_start()"));
	else if (!caller.scratch)
		turn_away(&caller, fail(-ENOMEM, "cannot allocate memory for the reply"));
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
