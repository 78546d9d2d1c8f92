/* SPDX-License-Identifier: BSD-3-Clause */

/* What the library may and may not do, judged by what both applications saw. */
#include "scenario.h"

/* A channel goes back to a rail that failed only after this long, and so many round trips. */
#define DISTRUST_NS     GYRE_SEC
#define PROBATION_TRIPS 5U
/* A dial reaches the network through the control thread. */
#define DIAL_DELAY_NS    (100 * GYRE_MSEC)
#define PATTERNS_OF_CALL 64U

const uint8_t *args_of(const struct record *record)
{
	return pattern(record->index * PATTERNS_OF_CALL);
}

const uint8_t *payload_of(const struct record *record)
{
	return pattern(record->index * PATTERNS_OF_CALL + 1);
}

/* Each run of an idempotent method replies differently, so that a mix of two shows. */
const uint8_t *reply_of(const struct record *record, unsigned nth_run)
{
	return pattern(record->index * PATTERNS_OF_CALL + 2 * nth_run);
}

void judge_callback(void)
{
	check(!run.in_library, "one completion",
	      "a callback ran inside the application's own call");
}

static bool is_too_large(const struct record *record)
{
	return MAX(record->payload_len, record->reply_max) > run.plan.max_payload;
}

void judge_start(const struct record *record, int error)
{
	check(error == 0 || (error == -EMSGSIZE && is_too_large(record)) ||
		      (error == -ENOTCONN && record->fail_fast && !record->caller->up),
	      "no stray error", "call %u was refused: %s", record->index, gyre_last_error());
}

void judge_run(struct record *record, bool idempotent)
{
	check(record->runs == 0 || (idempotent && !record->ran_for_good), "at most once",
	      "the handler of call %u ran again", record->index);
	check(!record->never_runs, "not run means never", "call %u ran after it had completed so",
	      record->index);
	check(!record->fenced, "fences", "call %u ran behind a fence", record->index);
	run.tally->reruns += record->runs > 0;
	record->runs++;
	record->ran_for_good = !idempotent;
}

static void judge_reply(const struct record *record, const struct gyre_result *result)
{
	check(result->outcome == GYRE_RAN && result->status > 0 &&
		      (unsigned)result->status <= record->runs && !record->cancelled,
	      "right bytes", "call %u has a reply that no handler gave, or was cancelled",
	      record->index);

	const uint8_t *bytes = reply_of(record, (unsigned)result->status);
	struct iovec args = { (void *)result->args, result->args_len };
	struct iovec eager = { (void *)result->payload, result->payload_len };

	check(result->args_len == record->reply_args_len &&
		      iov_equals(&args, bytes + 1, args.iov_len) &&
		      result->payload_len == record->reply_len &&
		      iov_equals(record->reply ? record->reply->iov : &eager, bytes, eager.iov_len),
	      "right bytes", "call %u has a wrong reply", record->index);
}

/* A deadline that the storm could not have used up is no excuse. */
static bool may_time_out(uint64_t deadline)
{
	return sim.now >= deadline && deadline < PATIENT_NS;
}

static bool has_excuse(const struct record *record, int error)
{
	const struct caller *caller = record->caller;

	switch (error) {
	case -ETIMEDOUT:
		/* A server lets a request wait for its client no longer than it would a session. */
		return may_time_out(record->deadline) || run.plan.short_sessions;
	case -ECANCELED:
		return record->cancelled;
	case -ENOTCONN:
		return record->fail_fast;
	case -ECONNRESET:
		return (!(record->method & METHOD_IDEMPOTENT) || run.plan.methods_change) &&
		       (caller->may_lose_session || run.sessions_lost || run.plan.short_sessions);
	case -ESHUTDOWN:
		return caller->closing;
	case -ENOSYS:
		return record->method == METHOD_UNKNOWN;
	case -EMSGSIZE:
		return is_too_large(record) || record->reply_len > record->reply_max;
	default:
		return false;
	}
}

void judge_result(struct record *record, const struct gyre_result *result)
{
	/* Memory can take a grace time on the link that holds it, and one more on a young link. */
	uint64_t latest =
		time_after(MAX(record->deadline, run.calm_at), 3 * run.plan.channel.grace_ns);

	check(!record->completed, "one completion", "call %u completed twice", record->index);
	check(sim.now <= latest, "one completion", "call %u outlived its deadline", record->index);
	record->completed = true;
	record->never_runs = result->outcome == GYRE_NOT_RUN;
	check(!record->never_runs || record->runs == 0, "not run means never",
	      "call %u completed so, with error %d, after it had run", record->index,
	      result->error);
	if (result->error == 0)
		judge_reply(record, result);
	else
		check(has_excuse(record, result->error) && result->outcome != GYRE_RAN,
		      run.plan.gentle ? "a clean drain fails no call"
				      : "a broken link is not a failed call",
		      "call %u failed: %s", record->index, strerror(-result->error));

	run.tally->calls++;
	run.tally->replies += result->outcome == GYRE_RAN;
	run.tally->not_run += result->outcome == GYRE_NOT_RUN;
	run.tally->may_have_run += result->outcome == GYRE_MAY_HAVE_RUN;
}

void judge_fence(const struct caller *caller, unsigned record_count, uint64_t deadline, int error)
{
	check(error == 0 ||
		      ((error == -ETIMEDOUT || error == -ENOLINK) && may_time_out(deadline)) ||
		      (error == -ESHUTDOWN && caller->closing),
	      "fences", "a fence failed: %s", strerror(-error));
	if (error)
		return;
	run.tally->fences++;
	for (struct record *record = run.records; record < run.records + record_count; record++) {
		if (record->caller != caller)
			continue;
		check(!server_is_working_on(record), "fences",
		      "a fence completed while a handler had call %u", record->index);
		record->fenced = true;
	}
}

/* The channel has left a link that worked, for one that it dialled meanwhile. */
static void judge_move(const struct caller *caller, struct link_history link)
{
	check(link.path < caller->path && link.round_trips >= PROBATION_TRIPS &&
		      (caller->failed_at[link.path] == 0 ||
		       sim.now - caller->failed_at[link.path] >= DISTRUST_NS),
	      "no flapping", "the channel moved from rail %u to rail %u after %u round trips",
	      caller->path, link.path, link.round_trips);
}

void judge_state(struct caller *caller, const struct gyre_channel_event *event)
{
	if (event->state != GYRE_CHANNEL_UP) {
		if (caller->up && event->error != -ESHUTDOWN)
			caller->failed_at[caller->path] = sim.now;
		caller->up = false;
		return;
	}

	struct link_history link = net_history(caller->channel);

	check(link.round_trips > 0, "healthy means a round trip",
	      "the channel is up on a link that has carried no full-size frame each way");
	if (caller->up && link.dialled_at > caller->up_at + DIAL_DELAY_NS)
		judge_move(caller, link);
	/* One link to mend the damage, one for a successor, and one for each better rail. */
	caller->calm_links += sim.now > run.calm_at && !run.plan.short_sessions;
	check(caller->calm_links <= net.path_count + 2, "no flapping",
	      "the channel has come up %u times since the storm", caller->calm_links);
	caller->up = true;
	caller->up_at = sim.now;
	caller->path = link.path;
	run.tally->links++;
}
