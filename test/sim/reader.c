/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's end of a stream. It checks each message, and pauses, resumes and cancels. */
#include "scenario.h"

static uint32_t pick_length(void)
{
	uint32_t most = MIN(run.plan.max_payload, STREAM_BYTES / 2);
	uint32_t length = (uint32_t)chance_spread(1, 4096) - 1;

	if (run.plan.floods && one_in(4))
		length = (uint32_t)chance_between(0, most);
	else if (one_in(16))
		length = pick_size();
	return MIN(length, most);
}

void reader_describe(struct record *record)
{
	struct flow *flow = record->flow = sim_alloc(sizeof(*flow));

	flow->total = (unsigned)chance_spread(1, run.plan.floods ? 8 : MESSAGES_MAX) - one_in(4);
	flow->endless = flow->total > 0 && one_in(4);
	flow->pause_odds = one_in(2) ? 0 : (unsigned)chance_spread(1, 16);
	for (unsigned i = 0; i < flow->total; i++)
		flow->lengths[i] = pick_length();
}

static void set_paused(struct record *record, bool paused)
{
	int error = submit((paused ? gyre_reader_pause
				   : gyre_reader_resume)(record->caller->channel, record->id));

	trace("reader %u %s: error %d", record->index, paused ? "pauses" : "resumes", error);
	check(error == 0 || error == -ENOENT, "no stray error", "%s", gyre_last_error());
	record->flow->paused = paused;
	record->flow->has_paused = true;
}

static void resume(void *record)
{
	set_paused(record, false);
}

/* Some pauses are long enough for the server to take the stream's memory back. */
static void maybe_pause(struct record *record)
{
	struct flow *flow = record->flow;

	if (!one_in(flow->pause_odds))
		return;
	set_paused(record, true);
	if (one_in(8))
		resume(record);
	else
		must(gyre_timer_start(flow->timer,
				      run.plan.floods && one_in(4) ? 2 * GYRE_SEC : some_time() / 4,
				      0));
}

static void note_callback(struct record *record)
{
	judge_callback();
	check(!record->completed, "one completion", "reader %u has a callback after its end",
	      record->index);
	if (record->flow->received > 0)
		return;
	record->caller->opening--;
	loan_return(record->payload);
}

static void on_message(const struct gyre_result *result, void *arg)
{
	struct record *record = arg;
	struct flow *flow = record->flow;

	trace("reader %u has message %d", record->index, result->status);
	note_callback(record);
	check(!flow->paused && !record->cancelled, "paced by the reader",
	      "reader %u has a message that it does not want", record->index);
	check(!result->error && result->status == (int32_t)flow->received &&
		      flow->received < flow->sent,
	      "in order and once", "reader %u has message %d in place of %u", record->index,
	      result->status, flow->received);

	struct gyre_reply message = message_of(record, flow->received++);

	buffers_judge(result, some_time());
	check(result->args_len == message.args_len &&
		      memcmp(result->args, message.args, message.args_len) == 0 &&
		      result->payload_len == message.payload_len &&
		      iov_equals(result->buffers->iov, message.payload, message.payload_len),
	      "right bytes", "reader %u has a wrong message", record->index);
	run.tally->messages++;
	if (flow->endless && flow->received == flow->total)
		record->cancelled =
			submit(gyre_reader_cancel(record->caller->channel, record->id)) == 0;
	else
		maybe_pause(record);
	if (one_in(16))
		client_act(record->caller);
}

static void on_end(const struct gyre_result *result, void *arg)
{
	struct record *record = arg;

	trace("reader %u ends: error %d, outcome %d", record->index, result->error,
	      result->outcome);
	note_callback(record);
	run.unfinished--;
	must(gyre_timer_destroy(record->flow->timer));
	if (record->flow->accepted)
		judge_stream_end(record, result);
	else
		judge_result(record, result);
	if (one_in(4))
		client_act(record->caller);
}

int reader_open(struct record *record, const struct gyre_call *call)
{
	struct caller *caller = record->caller;
	int error = submit(
		gyre_reader_open(caller->channel, call, on_message, on_end, record, &record->id));

	if (error)
		return error;
	must(gyre_timer_create(caller->process->workers->reactor, resume, record,
			       &record->flow->timer));
	maybe_pause(record);
	return 0;
}
