/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of gyre-doctor ping on a channel that is up: a small call, a large one, and a burst. */
#include <errno.h>
#include <string.h>

#include "latch.h"
#include "ping.h"

#define BURST_CALLS 256U
#define BURST_DEPTH 64U /* a channel's default */

struct caller {
	const struct target *target;
	struct gyre_channel *channel;
	const struct gyre_channel_stats *terms;
};

/* The reactor's, until it wakes `over`. */
struct burst {
	const struct caller *caller;
	struct iovec payload;
	unsigned started;
	unsigned in_flight;
	int error;
	struct latch over;
};

static const char *large_frame_causes(const struct caller *caller)
{
	if (caller->target->transport == TRANSPORT_SHM)
		return "the server has stopped, or has no buffer to spare: run gyre-top there\n"
		       "--timeout is too short for --size";
	return "the two hosts differ in MTU: run gyre-doctor fabric\n"
	       "a switch between them has a smaller MTU\n"
	       "heavy loss: run gyre-doctor on both\n"
	       "the server has no buffer to spare: run gyre-top there\n"
	       "--timeout is too short for --size";
}

/*
 * That the server has no such method is its answer, and as good as a reply; but it says so before
 * a bulk payload has moved.
 */
static bool call(const struct caller *caller, const char *step, uint32_t method, size_t bytes,
		 const char *causes)
{
	struct gyre *gyre = gyre_reactor_runtime(gyre_channel_reactor(caller->channel));
	bool bulk = bytes > caller->terms->eager_bytes;
	size_t reply_bytes =
		MAX(bytes, MIN(caller->terms->eager_bytes, caller->terms->max_payload));
	g_autofree char *memory = g_try_malloc0(bytes + reply_bytes);

	if (!memory || (bulk && gyre_memory_register(gyre, memory, bytes + reply_bytes) != 0))
		return ping_step_failed(step,
					"the limit on memory, or on locked memory: run gyre-doctor",
					"%s", memory ? gyre_last_error() : strerror(ENOMEM));

	struct gyre_call request = {
		.method = method,
		.timeout_ns = ping_time_left(caller->target),
		.payload = &(struct iovec){ memory, bytes },
		.payload_count = 1,
		.reply = &(struct iovec){ memory + bytes, reply_bytes },
		.reply_count = 1,
	};
	uint64_t start = gyre_now();
	int error = gyre_call_blocking(caller->channel, &request, &(struct gyre_result){ 0 },
				       sizeof(struct gyre_result), NULL);
	double microseconds = (double)(gyre_now() - start) / GYRE_USEC;

	if (bulk)
		gyre_memory_unregister(gyre, memory);
	if (error == -ENOSYS && bulk)
		return ping_step_failed(
			step, "only a handler takes a bulk payload: give --method",
			"the payload did not move, because the server has no method %u", method);
	if (error == -EACCES)
		return ping_step_failed(step, "the method is for other identities: see --identity",
					"the server does not let this client call method %u",
					method);
	if (error && error != -ENOSYS)
		return ping_step_failed(step, causes, "%s", strerror(-error));
	return ping_step_passed(step, "%zu bytes%s, answered in %.0f us%s", bytes,
				bulk ? " in bulk" : "", microseconds, error ? "" : " by a handler");
}

static void keep_bursting(void *arg);

static void burst_call_ended(const struct gyre_result *result, void *arg)
{
	struct burst *burst = arg;

	burst->in_flight--;
	if (result->error != -ENOSYS && !burst->error)
		burst->error = result->error;
	keep_bursting(burst);
}

static void keep_bursting(void *arg)
{
	struct burst *burst = arg;
	const struct gyre_call request = {
		.method = GYRE_METHOD_PING,
		.timeout_ns = ping_time_left(burst->caller->target),
		.payload = &burst->payload,
		.payload_count = 1,
	};

	while (!burst->error && burst->started < BURST_CALLS && burst->in_flight < BURST_DEPTH) {
		burst->error = gyre_call_start(burst->caller->channel, &request, burst_call_ended,
					       burst, NULL);
		burst->started++;
		burst->in_flight += burst->error == 0;
	}
	if (burst->in_flight == 0)
		latch_done(burst->error, &burst->over);
}

static bool send_burst(const struct caller *caller, size_t bytes)
{
	g_autofree char *zeros = g_malloc0(bytes);
	struct burst burst = { .caller = caller, .payload = { zeros, bytes } };
	uint64_t start = gyre_now();

	latch_init(&burst.over);
	gyre_reactor_post_wait(gyre_channel_reactor(caller->channel), keep_bursting, &burst);
	if (latch_wait(&burst.over))
		return ping_step_failed(
			"burst",
			"packets are lost under load: run gyre-doctor on both hosts\n"
			"the server has just stopped, or is overloaded: run gyre-top there\n"
			"--timeout is too short for so slow a path",
			"%s", strerror(-burst.error));
	return ping_step_passed("burst", "%u full frames, answered in %.1f ms", BURST_CALLS,
				(double)(gyre_now() - start) / GYRE_MSEC);
}

bool ping_calls(const struct target *target, const struct ping_opts *opts,
		struct gyre_channel *channel, const struct gyre_channel_stats *terms)
{
	const struct caller caller = { target, channel, terms };
	size_t frame = MIN(terms->eager_bytes, terms->max_payload);

	if (!call(&caller, "small call", opts->method, 0,
		  "the server has just stopped, or a handler holds its reactor\n"
		  "the link comes and goes: run gyre-doctor on both hosts"))
		return false;
	if (opts->size > terms->max_payload)
		return ping_step_failed(
			"large call", "--size is more than the server's max_payload",
			"the server takes payloads up to %u bytes", terms->max_payload);
	return call(&caller, "large call", opts->method, opts->size ? opts->size : frame,
		    large_frame_causes(&caller)) &&
	       send_burst(&caller, frame);
}
