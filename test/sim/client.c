/* SPDX-License-Identifier: BSD-3-Clause */

/* The clients' application: it calls, fences, cancels and closes, inside and outside callbacks. */
#include <stdio.h>

#include "rpc/wire.h"
#include "scenario.h"

#define CLIENT_POOL_BYTES ((size_t)2 << 20)

static struct caller *callers[CALLERS_MAX];
static unsigned generation;

static uint32_t agreed_eager_bytes(void)
{
	return MIN(run.plan.eager_bytes[TO_SERVER], run.plan.eager_bytes[TO_CLIENT]);
}

/* Often at, or next to, a size where the library changes its ways. */
uint32_t pick_size(void)
{
	const uint32_t edges[] = { 1, BODY_MIN, agreed_eager_bytes() };
	uint32_t edge = edges[chance_below(RTE_DIM(edges))];

	if (one_in(run.plan.bulk_odds) && one_in(16))
		return run.plan.max_payload + chance_below(2);
	if (one_in(run.plan.bulk_odds))
		return (uint32_t)chance_spread(agreed_eager_bytes(), run.plan.max_payload);
	if (one_in(3))
		return edge - 1 + chance_below(3);
	return (uint32_t)chance_spread(1, agreed_eager_bytes());
}

static uint64_t pick_timeout(void)
{
	return one_in(5) ? some_time() : PATIENT_NS;
}

static void describe_reply(struct record *record)
{
	record->has_text = one_in(16);
	record->by_hook = run.plan.hooks && one_in(16);
	record->has_text |= record->by_hook;
	record->unsized = !record->flow && has_feature(FEATURE_UNSIZED);
	record->has_memory_for = record->unsized && one_in(2);
	record->blind &= !record->unsized;
	record->reply = record->flow || record->unsized || one_in(3) ? NULL : loan_new(pick_size());
	record->reply_max = record->reply ? (uint32_t)record->reply->length : agreed_eager_bytes();
	if (record->has_text)
		return;
	record->reply_args_len = one_in(2) ? 0 : (uint32_t)chance_spread(1, GYRE_ARGS_MAX);
	record->reply_lens[0] =
		one_in(2) ? record->reply_max + one_in(25) : chance_below(record->reply_max + 1);
	for (unsigned i = 0; i < REPLY_LENGTHS && record->unsized; i++)
		record->reply_lens[i] = one_in(4) ? (uint32_t)chance_spread(agreed_eager_bytes(),
									    run.plan.max_payload)
						  : pick_size();
}

/* Now and then a reader calls a method that is no stream, or the other way round. */
static void describe(struct record *record, struct caller *caller)
{
	bool stream = has_feature(FEATURE_STREAM);

	*record = (struct record){ .index = run.record_count, .caller = caller };
	record->method = stream ? METHOD_STREAM + chance_below(METHOD_UNKNOWN - METHOD_STREAM)
				: chance_below(METHOD_STREAM);
	if (one_in(50))
		record->method = METHOD_UNKNOWN;
	if (stream != (!(record->method & METHOD_UPPER_CLASS) && one_in(100)))
		reader_describe(record);
	record->named = has_feature(FEATURE_NAME);
	record->trace_id = has_feature(FEATURE_TRACE) ? record->index + 1 : 0;
	record->args_len = (uint32_t)chance_spread(sizeof(record->index), GYRE_ARGS_MAX);
	record->fail_fast = one_in(16);
	record->timeout = pick_timeout();
	record->deadline = caller_now(caller) + record->timeout;
	record->blind = !(record->method & METHOD_OWN_MEMORY) && one_in(4);
	record->unfilled =
		!(record->method & (METHOD_OWN_MEMORY | METHOD_UPPER_CLASS)) && one_in(3);

	record->payload_len = pick_size();
	record->payload = loan_new(record->payload_len);
	iov_fill(record->payload->iov, payload_of(record), record->payload_len);
	describe_reply(record);
}

static void take_back_memory(struct record *record)
{
	loan_return(record->payload);
	if (record->reply)
		loan_return(record->reply);
}

/* `upper`: it is a call of the upper class, the first of which may go beyond the depth. */
static void note_start(struct caller *caller, bool upper)
{
	check(caller->in_flight < caller->depth || (upper && caller->upper_in_flight == 0),
	      "bounded", "a channel of depth %u took a call beside %u", caller->depth,
	      caller->in_flight);
	run.unfinished++;
}

static void note_end(struct caller *caller)
{
	judge_callback();
	caller->in_flight--;
	run.unfinished--;
}

static void note_no_room(struct caller *caller, bool upper)
{
	check(!upper || caller->upper_in_flight + caller->named_in_flight > 0 || !caller->was_up,
	      "classes", "the upper class has no call, and is refused one");
	check(caller->in_flight + caller->opening >= caller->depth, "bounded",
	      "-EAGAIN with %u of %u calls", caller->in_flight, caller->depth);
	caller->awaits_room = true;
}

static bool is_upper(const struct record *record)
{
	return record->method != METHOD_UNKNOWN && (record->method & METHOD_UPPER_CLASS);
}

/* Adds a call to its caller's counts, or with -1 takes it out of those that note_end() leaves. */
static void count_call(const struct record *record, uint32_t change)
{
	if (record->named)
		record->caller->named_in_flight += change;
	else if (is_upper(record))
		record->caller->upper_in_flight += change;
}

static const struct iovec *memory_for(size_t length, size_t *count, void *arg)
{
	struct record *record = arg;
	bool is_known = false;

	trace("call %u is asked for %zu bytes", record->index, length);
	judge_callback();
	for (unsigned nth_run = 1; nth_run <= record->runs; nth_run++)
		is_known |= length == reply_len_of(record, nth_run);
	check(is_known && length > 0 && !record->completed, "right bytes",
	      "call %u is asked for memory that no reply needs", record->index);
	record->lacked_memory = one_in(32);
	return loan_renew(&record->reply, length - record->lacked_memory, count);
}

static void completed(const struct gyre_result *result, void *arg)
{
	struct record *record = arg;

	trace("call %u completes: error %d, outcome %d", record->index, result->error,
	      result->outcome);
	note_end(record->caller);
	count_call(record, -1U);
	/* The result must stay good although the callback starts more calls. */
	if (one_in(4))
		client_act(record->caller);
	judge_result(record, result);
	take_back_memory(record);
}

static void start_call(struct caller *caller)
{
	struct record *record = &run.records[run.record_count];
	uint8_t args[GYRE_ARGS_MAX];

	describe(record, caller);
	memcpy(mempcpy(args, &record->index, sizeof(record->index)), args_of(record),
	       record->args_len - sizeof(record->index));

	struct gyre_call call = {
		.method = record->named ? gyre_method_named(method_name(record->method))
					: record->method,
		.flags = (record->fail_fast ? GYRE_CALL_FAIL_FAST : 0) |
			 (record->unsized ? GYRE_CALL_ANY_REPLY : 0),
		.timeout_ns = record->timeout,
		.args = args,
		.args_len = record->args_len,
		.payload = record->payload->iov,
		.payload_count = record->payload->count,
		.reply = record->reply ? record->reply->iov : NULL,
		.reply_count = record->reply ? record->reply->count : 0,
		.memory_for = record->has_memory_for ? memory_for : NULL,
	};

	if (record->trace_id)
		gyre_call_set_trace(&call, record->trace_id);

	int error = record->flow ? reader_open(record, &call)
				 : submit(gyre_call_start(caller->channel, &call, completed, record,
							  &record->id));

	trace("call %u starts with error %d: method %u%s%s%s, payload %u, reply %u of %u, timeout "
	      "%.6f s",
	      record->index, error, record->method, record->named ? ", named" : "",
	      record->unsized ? ", unsized" : "", record->flow ? ", reader" : "",
	      record->payload_len, reply_len_of(record, 1), record->reply_max,
	      (double)record->timeout / GYRE_SEC);
	if (error == -EAGAIN)
		note_no_room(caller, is_upper(record) && !record->named);
	else
		judge_start(record, error);
	if (error) {
		take_back_memory(record);
		return;
	}
	run.record_count++;
	note_start(caller, is_upper(record));
	if (record->flow) {
		caller->opening++;
		return;
	}
	caller->in_flight++;
	count_call(record, 1);
}

static void fenced(int error, void *arg)
{
	struct fence *fence = arg;

	trace("the fence before call %u completes: error %d", fence->record_count, error);
	note_end(fence->caller);
	judge_fence(fence, error);
	if (one_in(4))
		client_act(fence->caller);
}

/* A doubt may last for good if the run in question lives on, or if nobody can tell its end. */
static uint64_t pick_fence_timeout(void)
{
	if (run.plan.succession != SUCCESSION_BLIND && !run.plan.faults[FAULT_RIVAL])
		return pick_timeout();
	return one_in(2) ? some_time() : chance_spread(run.plan.latency, 2 * GYRE_SEC);
}

/* For a fence or a listing. */
static void note_attempt(struct caller *caller, int error)
{
	if (error == -EAGAIN) {
		note_no_room(caller, false);
		return;
	}
	must(error);
	note_start(caller, false);
	caller->in_flight++;
}

static void start_fence(struct caller *caller)
{
	struct fence *fence = sim_alloc(sizeof(*fence));
	uint64_t timeout = pick_fence_timeout();

	*fence = (struct fence){ caller, run.record_count, timeout, caller_now(caller) + timeout };
	note_attempt(caller, submit(gyre_channel_fence(caller->channel, timeout, fenced, fence)));
}

static void listed(int error, const struct gyre_method_info *methods, size_t count, void *arg)
{
	struct caller *caller = arg;

	note_end(caller);
	check(error ? (error == -ESHUTDOWN && caller->closing) ||
			      (error == -EPERM && caller->turned_down)
		    : count >= METHOD_UNKNOWN,
	      "names", "a listing has error %d and %zu methods", error, count);
	for (uint32_t i = 0; i < count; i++)
		check(strcmp(methods[i].name, method_name(i + (i >= METHOD_UNKNOWN))) == 0, "names",
		      "a listing has \"%s\" in place %u", methods[i].name, i);
}

static void cancel(struct record *record)
{
	int error = submit((record->flow ? gyre_reader_cancel
					 : gyre_call_cancel)(record->caller->channel, record->id));

	trace("call %u is cancelled: error %d", record->index, error);
	check(error == -ENOENT || (error == 0 && !record->completed), "one completion",
	      "cancelling call %u gave %d", record->index, error);
	record->cancelled |= error == 0;
}

/* One of the latest calls, whatever has become of it. */
static struct record *recent_record(void)
{
	if (run.record_count == 0)
		return NULL;

	struct record *record = &run.records[run.record_count - chance_spread(1, run.record_count)];

	return record->caller->closing ? NULL : record;
}

void client_act(struct caller *caller)
{
	struct record *recent = run.plan.faults[FAULT_CANCEL] && one_in(6) ? recent_record() : NULL;

	if (recent && recent->caller == caller)
		cancel(recent);
	if (caller->closing || caller->awaits_room || run.record_count == run.plan.calls)
		return;
	if (one_in(10))
		start_fence(caller);
	else if (one_in(20) && has_feature(FEATURE_NAME))
		note_attempt(caller, submit(gyre_channel_methods(caller->channel, PATIENT_NS,
								 listed, caller)));
	else
		start_call(caller);
}

void client_cancel_one(void)
{
	struct record *record = recent_record();

	if (!record)
		return;
	worker_enter(record->caller->process->workers);
	cancel(record);
}

/* The bursts are spaced so that the calls last about as long as the storm. */
static void tick(void *arg)
{
	struct caller *caller = arg;
	uint64_t gap = 8 * run.plan.storm_ns * run.plan.callers / run.plan.calls;

	for (uint64_t burst = chance_spread(1, 8); burst > 0; burst--)
		client_act(caller);
	if (!caller->closing && !caller->awaits_room && run.record_count < run.plan.calls)
		must(gyre_timer_start(caller->timer, chance_between(0, gap), 0));
}

static void on_room(struct gyre_channel *channel, void *arg)
{
	struct caller *caller = arg;

	judge_callback();
	check(caller->awaits_room && (caller->in_flight < caller->depth ||
				      caller->upper_in_flight == 0 || caller->news-- > 0),
	      "bounded", "on_room came with no room, or unasked");
	caller->awaits_room = false;
	tick(caller);
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	trace("the channel is %s on %s: %s", event->state == GYRE_CHANNEL_UP ? "up" : "down",
	      event->address, event->cause);
	judge_callback();
	judge_state(arg, event);
	if (one_in(4))
		client_act(arg);
}

static struct caller *caller_start(void)
{
	struct caller *caller = sim_alloc(sizeof(*caller));
	struct gyre_channel_opts opts = run.plan.channel;
	char name[16];

	caller->brand = generation % BRANDS;
	snprintf(name, sizeof(name), "client%u", generation++);
	caller->process =
		process_start(name, 1, CLIENT_POOL_BYTES, run.plan.eager_bytes[TO_SERVER]);
	caller->depth = opts.depth = (uint32_t)chance_spread(1, 32);
	opts.shard = one_in(3) ? (int)chance_below(run.plan.shards) : GYRE_SHARD_ANY;
	opts.greeting = &caller;
	opts.greeting_len = sizeof(caller);
	opts.on_state = on_state;
	opts.on_room = on_room;
	opts.arg = caller;

	struct worker *worker = caller->process->workers;

	worker_enter(worker);
	must(submit(gyre_channel_open(worker->reactor, net_addresses(), &opts, &caller->channel)));
	must(gyre_timer_create(worker->reactor, tick, caller, &caller->timer));
	tick(caller);
	return caller;
}

static void closed(int error, void *arg)
{
	const struct caller *caller = arg;

	judge_callback();
	check(caller->in_flight + caller->opening == 0, "one completion",
	      "a channel closed with %u calls unfinished", caller->in_flight);
}

/* Draining the reactor closes the channel too. */
static void caller_end(struct caller *caller, uint64_t drain_ns)
{
	caller->closing = true;
	worker_enter(caller->process->workers);
	trace("the channel closes within %.6f s", (double)drain_ns / GYRE_SEC);
	if (one_in(2))
		must(submit(gyre_channel_close(caller->channel, drain_ns, closed, caller)));
	process_end(caller->process, drain_ns);
}

void clients_start(void)
{
	generation = 0;
	for (unsigned i = 0; i < run.plan.callers; i++)
		callers[i] = caller_start();
}

void client_restart(bool crash)
{
	struct caller **caller = &callers[chance_below(run.plan.callers)];

	if (crash)
		net_crash((*caller)->process);
	caller_end(*caller, crash ? 0 : some_time());
	*caller = caller_start();
}

void clients_note_name(unsigned path)
{
	for (unsigned i = 0; i < run.plan.callers; i++) {
		if (net.paths[path].named_since[callers[i]->site] == NEVER)
			callers[i]->homes &= ~(1U << path);
	}
}

void clients_close(void)
{
	for (unsigned i = 0; i < run.plan.callers; i++)
		caller_end(callers[i], PATIENT_NS);
}
