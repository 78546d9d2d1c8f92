/* SPDX-License-Identifier: BSD-3-Clause */

/* What the library may and may not do, judged by what both applications saw. */
#include <stdio.h>

#include "scenario.h"

/* A channel goes back to a rail that failed only after this long, and so many round trips. */
#define DISTRUST_NS     GYRE_SEC
#define PROBATION_TRIPS 5U
/* A dial reaches the network through the control thread. */
#define DIAL_DELAY_NS    (100 * GYRE_MSEC)
#define PATTERNS_OF_CALL 64U

static const uint8_t *pattern_of(const struct record *record, unsigned nth)
{
	return pattern((record->index * PATTERNS_OF_CALL + nth) * BRANDS + record->caller->brand);
}

const uint8_t *args_of(const struct record *record)
{
	return pattern_of(record, 0);
}

const uint8_t *payload_of(const struct record *record)
{
	return pattern_of(record, 1);
}

/* Each run of an idempotent method replies differently, so that a mix of two shows. */
const uint8_t *reply_of(const struct record *record, unsigned nth_run)
{
	return pattern_of(record, 2 * nth_run);
}

/* A reply of unknown size has another length in each run. */
uint32_t reply_len_of(const struct record *record, unsigned nth_run)
{
	return record->reply_lens[record->unsized ? nth_run % REPLY_LENGTHS : 0];
}

int reply_error_of(const struct record *record, unsigned nth_run)
{
	uint32_t length = reply_len_of(record, nth_run);

	if (length > (record->unsized ? run.plan.max_payload : record->reply_max))
		return -EMSGSIZE;
	return record->blind && record->unfilled && length > record->payload_len ? -ENODATA : 0;
}

const char *text_of(const struct record *record, unsigned nth_run)
{
	static char text[GYRE_TEXT_MAX];

	snprintf(text, sizeof(text), "run %u of call %*u", nth_run, (int)record->args_len,
		 record->index);
	return text;
}

struct gyre_reply message_of(const struct record *record, unsigned nth)
{
	uint32_t length = record->flow->lengths[nth];

	return (struct gyre_reply){
		.status = (int32_t)nth,
		.args = pattern_of(record, 2 + nth) + 1,
		.args_len = length % 2 ? 0 : (length / 2 + nth) % (GYRE_ARGS_MAX + 1),
		.payload = pattern_of(record, 2 + nth),
		.payload_len = length,
	};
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
	check(caller_now(record->caller) <= record->deadline, "no late start",
	      "call %u ran %" PRIu64 " ns after its deadline", record->index,
	      caller_now(record->caller) - record->deadline);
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

	unsigned nth_run = (unsigned)result->status;
	const uint8_t *bytes = reply_of(record, nth_run);
	struct iovec args = { (void *)result->args, result->args_len };
	struct iovec eager = { (void *)result->payload, result->payload_len };
	const struct iovec *payload = record->reply ? record->reply->iov : &eager;

	if (record->unsized && !record->has_memory_for) {
		buffers_judge(result, some_time());
		payload = result->buffers->iov;
	}
	run.tally->unsized += record->unsized;
	check(record->has_text ? result->text && strcmp(result->text, text_of(record, nth_run)) == 0
			       : !result->text && !record->flow,
	      "right bytes", "call %u has a wrong text", record->index);
	check(result->args_len == record->reply_args_len &&
		      iov_equals(&args, bytes + 1, args.iov_len) &&
		      result->payload_len == reply_len_of(record, nth_run) &&
		      (record->unfilled || iov_equals(payload, bytes, eager.iov_len)),
	      "right bytes", "call %u has a wrong reply", record->index);
	check(!record->unfilled || iov_has_only(payload, record->caller->brand, eager.iov_len),
	      "no leak", "the reply to call %u has bytes of another session", record->index);
}

/* What one clock takes for `span`, another may take for as little as this. */
static uint64_t least_by_other_clock(uint64_t span)
{
	return span - span / 64;
}

/* A deadline that the storm could not have used up is no excuse. */
static bool may_time_out(const struct caller *caller, uint64_t timeout, uint64_t deadline)
{
	return caller_now(caller) >= deadline && timeout < PATIENT_NS;
}

/* A server lets a request wait for its client no longer than it would a session. */
static bool may_have_stalled(const struct record *record)
{
	uint64_t age = caller_now(record->caller) - (record->deadline - record->timeout);

	return run.plan.short_sessions &&
	       age >= least_by_other_clock(run.plan.server.session_timeout_ns);
}

static bool may_have_lost_session(const struct caller *caller)
{
	/* A channel that is closing does not tell judge_state() when it drops its link. */
	if (caller->closing && run.plan.faults[FAULT_PAUSED_DRAIN])
		return true;
	return caller->may_lose_session || run.sessions_lost || run.plan.short_sessions ||
	       run.plan.faults[FAULT_RIVAL];
}

/* Whether a client may have looked stalled to its server. */
static bool may_have_been_silent(void)
{
	return !run.plan.gentle;
}

static bool has_excuse(const struct record *record, const struct gyre_result *result)
{
	const struct caller *caller = record->caller;
	int error = result->error;

	switch (error) {
	case -ENOBUFS:
		return may_have_been_silent() && record->runs == 1 && record->ran_for_good &&
		       (reply_len_of(record, 1) > 0 || record->reply_args_len > 32 ||
			record->has_text || record->flow);
	case -ETIMEDOUT:
		return may_time_out(caller, record->timeout, record->deadline) ||
		       may_have_stalled(record) ||
		       (record->timeout < PATIENT_NS &&
			strstr(result->cause, "could not have finished")) ||
		       (may_have_been_silent() &&
			((record->method & METHOD_OWN_MEMORY) || record->has_reserved) &&
			record->runs > 0);
	case -ECANCELED:
		return record->cancelled;
	case -ENOTCONN:
		return record->fail_fast;
	case -ECONNRESET:
		return (!(record->method & METHOD_IDEMPOTENT) || (record->method & METHOD_STREAM) ||
			run.plan.methods_change) &&
		       may_have_lost_session(caller);
	case -ESHUTDOWN:
		return caller->closing;
	case -EPERM:
		return caller->turned_down && record->runs == 0;
	case -ENOSYS:
		return record->method == METHOD_UNKNOWN;
	case -EMSGSIZE:
		return is_too_large(record) || record->refusal == error;
	case -ENODATA:
	case -ENOSPC:
		return record->refusal == error;
	case -EPROTOTYPE:
		return !record->flow != !(record->method & METHOD_STREAM);
	case -ENOMEM:
		return record->lacked_memory;
	default:
		return false;
	}
}

static bool has_right_outcome(const struct record *record, const struct gyre_result *result)
{
	bool ran = result->outcome == GYRE_RAN;

	/* A reader's cancel can come behind the reply that refuses it. */
	if (record->flow && ran && result->error == -ECANCELED)
		return record->runs > 0;
	return ran == (result->error == -ENOBUFS || result->error == -ENOMEM);
}

static const char *promise_against(int error)
{
	if (error == -ETIMEDOUT)
		return "no early timeout";
	return run.plan.gentle ? "a clean drain fails no call"
			       : "a broken link is not a failed call";
}

void judge_result(struct record *record, const struct gyre_result *result)
{
	/* Memory can take a grace time on the link that holds it, and one more on a young link. */
	uint64_t deadline = sim_clock_reaches(&record->caller->process->clock, record->deadline);
	uint64_t latest = time_after(MAX(deadline, run.calm_at), 3 * run.plan.channel.grace_ns);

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
		check(has_excuse(record, result) && has_right_outcome(record, result),
		      promise_against(result->error), "call %u failed: %s", record->index,
		      result->cause);

	if (result->error == 0)
		record->caller->heard_at =
			MAX(record->caller->heard_at, record->deadline - record->timeout);
	run.tally->calls++;
	run.tally->replies += result->error == 0;
	run.tally->not_run += result->outcome == GYRE_NOT_RUN;
	run.tally->may_have_run += result->outcome == GYRE_MAY_HAVE_RUN;
}

static uint64_t longest_outage(const struct caller *caller)
{
	return MAX(caller->longest_outage, caller->up ? 0 : sim.now - caller->down_at);
}

/* A drain that has time delivers what has been sent, to a reader that takes it. */
static bool may_end_for_drain(const struct record *record)
{
	const struct flow *flow = record->flow;

	return (record->caller->saw_drain || flow->writer_error == -ESHUTDOWN) &&
	       (flow->received == flow->sent || flow->has_paused || !run.plan.gentle ||
		run.plan.faults[FAULT_PAUSED_DRAIN]);
}

static bool stream_has_excuse(const struct record *record, const struct gyre_result *result)
{
	switch (result->error) {
	case -ESHUTDOWN:
		return record->caller->closing || may_end_for_drain(record);
	case -ECONNRESET:
		return may_have_lost_session(record->caller);
	case -ECANCELED:
		return record->cancelled;
	case -ENOBUFS:
		if (record->flow->writer_error == -ENOBUFS)
			return true;
		break;
	case -ETIMEDOUT:
		if (longest_outage(record->caller) >=
		    least_by_other_clock(run.plan.server.session_timeout_ns))
			return true;
		break;
	default:
		return false;
	}
	/* The reply that accepts a stream can fail like any other. */
	return record->flow->received == 0 && has_excuse(record, result);
}

/* For a reader whose stream the server has accepted. */
void judge_stream_end(struct record *record, const struct gyre_result *result)
{
	struct flow *flow = record->flow;

	check(result->outcome != GYRE_NOT_RUN, "not run means never",
	      "reader %u ended so, although it was accepted", record->index);
	if (result->error)
		check(stream_has_excuse(record, result), promise_against(result->error),
		      "reader %u failed after %u of %u messages: %s", record->index, flow->received,
		      flow->sent, result->cause);
	else
		check(flow->finished && flow->received == flow->total && !flow->paused &&
			      !record->cancelled && result->status == (int32_t)flow->total &&
			      result->text && strcmp(result->text, text_of(record, 0)) == 0,
		      "in order and once", "reader %u has a wrong end, after %u of %u messages",
		      record->index, flow->received, flow->total);
	record->completed = true;
	flow->whole = result->error == 0;
	run.tally->streams++;
}

void judge_fence(const struct fence *fence, int error)
{
	const struct caller *caller = fence->caller;
	/* A channel leaves a server that pauses, if no call would fail for that. */
	bool may_doubt = may_have_lost_session(caller) || run.plan.faults[FAULT_PAUSED_DRAIN];
	bool expired = may_time_out(caller, fence->timeout, fence->deadline);

	run.tally->doubts += error == -ENOLINK;
	check(error == 0 || (error == -ETIMEDOUT && expired) ||
		      (error == -ENOLINK && expired && may_doubt) ||
		      (error == -ESHUTDOWN && caller->closing),
	      "fences", "a fence failed: %s", strerror(-error));
	if (error)
		return;
	run.tally->fences++;
	for (struct record *record = run.records; record < run.records + fence->record_count;
	     record++) {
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
		       sim.now - caller->failed_at[link.path] >= least_by_other_clock(DISTRUST_NS)),
	      "no flapping", "the channel moved from rail %u to rail %u after %u round trips",
	      caller->path, link.path, link.round_trips);
}

/*
 * A channel takes a server at another site only once the endpoints where the last one answered
 * have left their names, or once that one has been missing for as long as it keeps a session.
 */
static void judge_identity(struct caller *caller, struct link_history link, uint64_t incarnation)
{
	if (caller->incarnation != 0 && link.site != caller->site) {
		check(caller->homes == 0 || caller_now(caller) - caller->heard_at >=
						    run.plan.server.session_timeout_ns,
		      "one server", "the channel left a server that its names still lead to");
		run.tally->site_changes++;
	}
	if (incarnation != caller->incarnation)
		caller->homes = 0;
	if (net.paths[link.path].named_since[link.site] <= link.dialled_at)
		caller->homes |= 1U << link.path;
	caller->site = link.site;
	caller->incarnation = incarnation;
	caller->heard_at = caller_now(caller);
}

void judge_state(struct caller *caller, const struct gyre_channel_event *event)
{
	if (event->state != GYRE_CHANNEL_UP) {
		if (caller->up && event->error != -ESHUTDOWN)
			caller->failed_at[caller->path] = sim.now;
		/* To get memory back the channel drops its link, and a draining server takes no new
		 * one. */
		if (run.plan.faults[FAULT_PAUSED_DRAIN] &&
		    strstr(event->cause, "memory was still in use"))
			caller->may_lose_session = true;
		caller->saw_drain |= event->error == -ESHUTDOWN;
		caller->down_at = caller->up ? sim.now : caller->down_at;
		caller->up = false;
		return;
	}

	struct link_history link = net_history(caller->channel);

	caller->longest_outage = longest_outage(caller);
	caller->news = event->new_session ? 2 : caller->news;
	caller->was_up = true;
	check(link.round_trips > 0, "healthy means a round trip",
	      "the channel is up on a link that has carried no full-size frame each way");
	judge_identity(caller, link, event->incarnation);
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
