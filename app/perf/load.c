/* SPDX-License-Identifier: BSD-3-Clause */

/* The measuring loop: one reactor's share of a run's calls. */
#include "load.h"

#include "pattern.h"
#include "wakeup.h"

#include <endian.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* A channel is only ever full of calls that timed out, so there is no hurry. */
#define RETRY_NS GYRE_MSEC

static void on_result(const struct gyre_result *result, void *arg);

void load_faults_add(struct faults *faults, int error, enum gyre_outcome outcome)
{
	faults->errors++;
	faults->may_have_run += outcome != GYRE_NOT_RUN;
	faults->first_error = faults->first_error ?: error;
}

void load_faults_merge(struct faults *into, const struct faults *from)
{
	into->errors += from->errors;
	into->may_have_run += from->may_have_run;
	into->first_error = into->first_error ?: from->first_error;
	into->wrong_bytes += from->wrong_bytes;
	/* The server counts these for the whole run. */
	into->repeats = MAX(into->repeats, from->repeats);
}

static void verify_reply(struct lane *lane, const struct gyre_result *result)
{
	struct faults *faults = &lane->load->faults;
	struct perf_verify_reply reply;

	if (result->args_len != sizeof(reply)) {
		faults->wrong_bytes += sizeof(reply);
		return;
	}
	memcpy(&reply, result->args, sizeof(reply));
	faults->wrong_bytes += le64toh(reply.wrong_bytes);
	faults->wrong_bytes +=
		pattern_differences(&reply.call, &lane->args.call, sizeof(reply.call));
	/* Without memory for a reply, any payload is too much, and none of it is read. */
	faults->wrong_bytes += pattern_check(&lane->args.call, PATTERN_TO_CLIENT, lane->call.reply,
					     result->payload_len);
	faults->repeats = MAX(faults->repeats, le64toh(reply.repeats));
}

/* When the next call is due. */
static uint64_t next_due(const struct load *load)
{
	return load->phase.start_ns + (uint64_t)((double)load->scheduled * load->phase.interval_ns);
}

/* Makes the lane's next call a read or a write. The lane has memory for both. */
static void draw_kind(struct mix *mix, struct lane *lane)
{
	bool reads = (uint32_t)rand_r(&mix->seed) % 100 < mix->read_percent;

	lane->kind = reads ? MIX_READ : MIX_WRITE;
	if (!lane->load->verify)
		lane->call.method = reads ? PERF_DISK_READ : PERF_DISK_WRITE;
	lane->call.payload_count = reads ? 0 : mix->segments;
	lane->call.reply_count = reads ? mix->segments : 0;
	lane->args.call.payload_len = htole32(reads ? 0 : mix->size);
	lane->args.call.reply_len = htole32(reads ? mix->size : 0);
}

/* Starts a call in the lane that has been idle for longest. */
static int start_next(struct load *load)
{
	struct lane *lane = STAILQ_FIRST(&load->idle);

	if (load->mix)
		draw_kind(load->mix, lane);
	if (load->verify) {
		lane->args.call.sequence = htole64(le64toh(lane->args.call.sequence) + 1);
		pattern_fill(&lane->args.call, PATTERN_TO_SERVER, lane->call.payload);
	}
	lane->since = load->phase.interval_ns > 0 ? next_due(load) : gyre_now();
	int error = lane->group
			    ? gyre_group_call(lane->group, &lane->call, NULL, on_result, lane, NULL)
			    : gyre_call_start(lane->channel, &lane->call, on_result, lane, NULL);

	STAILQ_REMOVE_HEAD(&load->idle, entry);
	if (error) {
		STAILQ_INSERT_TAIL(&load->idle, lane, entry);
		return error;
	}
	load->busy++;
	load->scheduled++;
	return 0;
}

static void finish(struct load *load, uint64_t now)
{
	const struct phase *phase = &load->phase;

	load->unsent = 0;
	if (phase->interval_ns > 0 && next_due(load) < phase->end_ns) {
		/* Less half a nanosecond, so that rounding adds no call at the very end. */
		double length_ns = (double)(phase->end_ns - phase->start_ns) - 0.5;

		load->unsent = (uint64_t)ceil(length_ns / phase->interval_ns) - load->scheduled;
	}
	load->finish_ns = now;
	if (load->timer)
		gyre_timer_destroy(load->timer);
	load->timer = NULL;
	load->finished = true;
	wakeup_send();
}

static void stop_starting(struct load *load)
{
	load->phase.end_ns = MIN(load->phase.end_ns, gyre_now());
	load->phase.cutoff_ns = load->back_to_back_until = 0;
}

static void give_up(struct load *load, int error)
{
	load_faults_add(&load->faults, error, GYRE_NOT_RUN);
	stop_starting(load);
}

static bool has_more(const struct load *load, uint64_t now)
{
	return now < load->phase.cutoff_ns && next_due(load) < load->phase.end_ns;
}

/*
 * Starts the calls that are due, then waits for a lane, for the next call's time, or for the end.
 */
static void advance(struct load *load, uint64_t now)
{
	int error = 0;

	while (!error && !STAILQ_EMPTY(&load->idle) && has_more(load, now) && next_due(load) <= now)
		error = start_next(load);
	if (error && error != -EAGAIN)
		give_up(load, error);

	if (has_more(load, now)) {
		if (!STAILQ_EMPTY(&load->idle))
			gyre_timer_start(load->timer, error ? RETRY_NS : next_due(load) - now, 0);
	} else if (load->busy == 0) {
		if (now < load->phase.end_ns && load->timer)
			gyre_timer_start(load->timer, load->phase.end_ns - now, 0);
		else
			finish(load, now);
	}
}

static void rest_lane(struct lane *lane)
{
	struct load *load = lane->load;

	STAILQ_INSERT_TAIL(&load->idle, lane, entry);
	load->busy--;
	advance(load, gyre_now());
}

/* Out of line, so that the calls which follow back to back pay for none of it. */
static __attribute__((noinline)) void judge_result(struct lane *lane,
						   const struct gyre_result *result)
{
	uint64_t now = gyre_now();
	struct load *load = lane->load;
	int error = result->error ?: result->status;

	if (!error && !load->verify && result->payload_len != le32toh(lane->args.call.reply_len))
		error = -EPROTO;
	if (error)
		load_faults_add(&load->faults, error, result->outcome);
	else
		histogram_add(&load->latency, now - lane->since);
	if (!error && load->mix)
		histogram_add(&load->mix->latency[lane->kind], now - lane->since);
	if (!error && load->verify)
		verify_reply(lane, result);
	rest_lane(lane);
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct lane *lane = arg;
	struct load *load = lane->load;
	/* One reading of the clock ends this call and begins the next, so no time is lost. */
	uint64_t now = gyre_channel_now(lane->channel);

	if (now >= load->back_to_back_until || (result->error | result->status) != 0 ||
	    result->payload_len != load->reply_len) {
		judge_result(lane, result);
		return;
	}
	histogram_add(&load->latency, now - lane->since);
	lane->since = now;
	if (gyre_call_start(lane->channel, &lane->call, on_result, lane, NULL) != 0)
		rest_lane(lane);
}

static void on_timer(void *load)
{
	advance(load, gyre_now());
}

static void on_begin(void *arg)
{
	struct load *load = arg;
	int error = gyre_timer_create(load->reactor, on_timer, load, &load->timer);

	if (error)
		give_up(load, error);
	/* However late this reactor comes to it, the phase gets its first calls. */
	advance(load, MIN(gyre_now(), load->phase.start_ns));
}

static void on_end_early(void *arg)
{
	struct load *load = arg;

	if (!load->finished) {
		stop_starting(load);
		advance(load, gyre_now());
	}
}

void load_init(struct load *load, struct gyre_reactor *reactor, uint32_t reply_len, bool verify)
{
	load->reactor = reactor;
	load->reply_len = reply_len;
	load->verify = verify;
	STAILQ_INIT(&load->idle);
}

void load_add_lane(struct load *load, struct lane *lane)
{
	lane->load = load;
	load->has_groups = lane->group != NULL;
	STAILQ_INSERT_TAIL(&load->idle, lane, entry);
}

void load_begin(struct load *load, const struct phase *phase)
{
	bool back_to_back =
		phase->interval_ns == 0 && !load->verify && !load->mix && !load->has_groups;

	load->phase = *phase;
	load->back_to_back_until = back_to_back ? phase->cutoff_ns : 0;
	load->scheduled = 0;
	load->finished = false;
	/* Waiting for the reactor to take it would wake this thread among the first calls. */
	if (gyre_reactor_post(NULL, load->reactor, on_begin, load) != 0)
		gyre_reactor_post_wait(load->reactor, on_begin, load);
}

void load_end_early(struct load *load)
{
	gyre_reactor_post_wait(load->reactor, on_end_early, load);
}
