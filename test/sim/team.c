/* SPDX-License-Identifier: BSD-3-Clause */

/* The client of gyre-sim-team. It calls with every kind of policy, while members come and go. */
#include "team.h"

#include <stdio.h>

#define CLIENT_POOL_BYTES ((size_t)4 << 20)
#define CALM_ERRANDS      8U

/* One life of the client. */
struct team {
	struct caller *caller;
	struct gyre_group *group;
	struct gyre_timer *timer;
	bool is_member[PATHS_MAX];
};

struct errand errands[ERRANDS];

static unsigned errand_count;
static struct team *team; /* the latest */

static void give_back(struct errand *errand)
{
	judge_callback();
	check(errand->completed, "one completion", "memory was released before the result");
	if (errand->payload)
		loan_return(errand->payload);
	if (errand->reply)
		loan_return(errand->reply);
	run.unfinished--;
}

static void on_released(int error, void *arg)
{
	struct errand *errand = arg;

	check(error || posts_run_at(errand) == PATHS_MAX, "quorum", "a member has not run it");
	give_back(errand);
}

static const struct iovec *memory_for(size_t length, size_t *count, void *arg)
{
	struct errand *errand = arg;

	check(length == errand->reply_bytes && !errand->completed, "right bytes",
	      "call %td is asked for memory that its reply does not need", errand - errands);
	return loan_renew(&errand->reply, length, count);
}

static void check_reply(const struct errand *errand, const struct gyre_result *result)
{
	uint32_t from = (uint32_t)gyre_group_answerer(errand->team->group) - 1;
	struct iovec flat = { (void *)result->payload, result->payload_len };
	const struct iovec *payload = errand->reply ? errand->reply->iov : &flat;

	if (errand->uses_pool) {
		buffers_judge(result, some_time());
		payload = result->buffers->iov;
		run.tally->unsized++;
	}
	check(result->args_len == sizeof(from) && memcmp(result->args, &from, sizeof(from)) == 0 &&
		      result->payload_len == errand->reply_bytes &&
		      iov_equals(payload, errand_reply(errand, from), errand->reply_bytes),
	      "right bytes", "the reply to call %td is not its answerer's", errand - errands);
	check(posts_run_at(errand) >= MAX(errand->need, 1), "quorum", "too few have run it");
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct errand *errand = arg;

	trace("call %td ends: %s", errand - errands, result->cause ?: "ok");
	judge_callback();
	check(!errand->completed, "one completion", "call %td completed twice", errand - errands);
	errand->completed = true;
	errand->never_runs = result->outcome == GYRE_NOT_RUN;
	check(!errand->never_runs || posts_run_at(errand) == 0, "not run means never",
	      "call %td has run", errand - errands);
	check(!result->error || (!errand->must_succeed && result->cause), "progress",
	      "call %td failed: %s", errand - errands, result->cause);
	check(result->error != -ETIMEDOUT || errand->timeout < PATIENT_NS ||
		      run.plan.short_sessions,
	      "no deadlock", "call %td failed: %s", errand - errands, result->cause);
	if (!result->error)
		check_reply(errand, result);
	run.tally->calls++;
	run.tally->replies += !result->error;
	run.tally->not_run += result->outcome == GYRE_NOT_RUN;
	run.tally->may_have_run += result->outcome == GYRE_MAY_HAVE_RUN;
	if (!errand->need)
		give_back(errand);
}

static struct gyre_policy chance_policy(const uint32_t *key)
{
	static const gyre_member_id ids[] = { 1, 2, 3, 1, 2 };
	struct gyre_policy policy = { 0 };

	if (one_in(4))
		return (struct gyre_policy){ .members = ids,
					     .member_count = PATHS_MAX,
					     .need = 1 + chance_below(PATHS_MAX),
					     .released = on_released };
	if (one_in(3))
		policy = (struct gyre_policy){ .members = &ids[chance_below(PATHS_MAX)],
					       .member_count = 1 + chance_below(PATHS_MAX) };
	else if (one_in(2))
		policy = (struct gyre_policy){ .key = key,
					       .key_len = sizeof(*key),
					       .copies = chance_below(PATHS_MAX + 1) };
	policy.hedge_ns = one_in(2) ? chance_spread(1, 32 * run.plan.latency) : 0;
	return policy;
}

static void describe_memory(struct errand *errand, struct gyre_call *call)
{
	uint32_t most = SHORT_MAX;

	if (one_in(2)) {
		errand->payload = loan_new(chance_spread(1, run.plan.max_payload));
		iov_fill(errand->payload->iov, pattern((uint32_t)(errand - errands)),
			 errand->payload->length);
		call->payload = errand->payload->iov;
		call->payload_count = errand->payload->count;
	}
	if (has_feature(FEATURE_UNSIZED)) {
		errand->uses_pool = errand->need || one_in(2);
		call->flags = GYRE_CALL_ANY_REPLY;
		call->memory_for = errand->uses_pool ? NULL : memory_for;
		most = (uint32_t)chance_spread(SHORT_MAX, run.plan.max_payload);
	} else if (!errand->need && one_in(2)) {
		most = (uint32_t)chance_spread(1, run.plan.max_payload);
		errand->reply = loan_new(most);
		call->reply = errand->reply->iov;
		call->reply_count = errand->reply->count;
	}
	errand->reply_bytes = chance_below(most + 1);
}

static void start_call(bool must_succeed)
{
	uint32_t number = errand_count++;
	struct errand *errand = &errands[number];
	struct gyre_policy policy = chance_policy(&number);
	bool chained = has_feature(FEATURE_CHAIN);

	*errand = (struct errand){
		.team = team,
		.method = chained ? ERRAND_CHAINED : chance_below(ERRAND_CHAINED),
		.need = policy.need,
		.children = chained ? 1 + chance_below(GYRE_CLASSES) : 0,
		.timeout = must_succeed || !one_in(3) ? PATIENT_NS : some_time(),
		.trace_id = has_feature(FEATURE_TRACE) ? number + 1 : 0,
		.must_succeed = must_succeed,
	};

	struct errand_args args = { number, errand->timeout, NULL };
	struct gyre_call call = {
		.method = errand->method,
		.args = &args,
		.args_len = sizeof(args),
		.timeout_ns = errand->timeout,
	};

	if (has_feature(FEATURE_NAME))
		call.method = gyre_method_named(errand_method_names[errand->method]);
	describe_memory(errand, &call);
	if (errand->trace_id)
		gyre_call_set_trace(&call, errand->trace_id);
	trace("call %u: method %u, flags %#x, %u children, need %u, hedge %" PRIu64, number,
	      errand->method, call.flags, errand->children, policy.need, policy.hedge_ns);
	run.unfinished++;
	must(submit(gyre_group_call(team->group, &call, &policy, on_result, errand, &errand->id)));
}

/* A server has one path here, so a member that spreads its calls has that as several rails. */
static int add_member(gyre_member_id id, const char *address)
{
	char rails[3 * GYRE_ADDRESS_MAX];

	if (one_in(2))
		return gyre_group_add(team->group, id, address);
	snprintf(rails, sizeof(rails), "%s,%s,%s", address, address, address);
	return gyre_group_add_rails(team->group, id, rails);
}

static void toggle_membership(unsigned post)
{
	gyre_member_id id = post + 1;

	team->is_member[post] = !team->is_member[post];
	trace("member %" PRIu64 " %s", id, team->is_member[post] ? "comes" : "goes");
	if (team->is_member[post])
		must(submit(add_member(id, net.paths[post].address)));
	else
		must(submit(gyre_group_remove(team->group, id, one_in(2) ? 0 : some_time())));
}

static void add_absent_members(void)
{
	worker_enter(team->caller->process->workers);
	for (unsigned post = 0; post < PATHS_MAX; post++) {
		if (!team->is_member[post])
			toggle_membership(post);
	}
}

/* The bursts are spaced so that the calls last about as long as the storm. */
static void tick(void *unused)
{
	if (one_in(8))
		toggle_membership(chance_below(PATHS_MAX));
	else if (one_in(4))
		add_absent_members();
	for (uint64_t burst = chance_spread(1, run.plan.floods ? 32 : 8);
	     burst > 0 && errand_count < run.plan.calls; burst--)
		start_call(false);
	if (errand_count < run.plan.calls)
		must(gyre_timer_start(
			team->timer, chance_between(0, 8 * run.plan.storm_ns / run.plan.calls), 0));
}

static void team_start(void)
{
	struct process *process =
		process_start("client", 1, CLIENT_POOL_BYTES, run.plan.eager_bytes[TO_SERVER]);

	team = sim_alloc(sizeof(*team));
	team->caller = sim_alloc(sizeof(*team->caller));
	team->caller->process = process;
	team->group = group_open(process->workers, &team->caller, (uint32_t)chance_spread(4, 64));
	must(gyre_timer_create(process->workers->reactor, tick, NULL, &team->timer));
	add_absent_members();
	tick(NULL);
}

static void team_end(uint64_t drain_ns)
{
	worker_enter(team->caller->process->workers);
	must(gyre_timer_destroy(team->timer));
	process_end(team->caller->process, drain_ns);
}

void client_restart(bool crash)
{
	if (crash)
		net_crash(team->caller->process);
	team_end(crash ? 0 : some_time());
	team_start();
}

void client_cancel_one(void)
{
	const struct errand *errand = &errands[errand_count - chance_spread(1, errand_count)];

	if (errand->team != team)
		return;
	worker_enter(team->caller->process->workers);

	int error = submit(gyre_group_cancel(team->group, errand->id));

	check(error == -ENOENT || (error == 0 && !errand->completed), "one completion",
	      "cancelling call %td gave %d", errand - errands, error);
}

/* Only gyre-sim judges which of two servers a channel takes. */
void clients_note_name(unsigned path)
{
}

/* Once the faults have passed, every call succeeds. */
static void call_in_the_calm(void)
{
	sim_until(run.unfinished == 0 && server_is_whole());
	add_absent_members();
	sim_pass(10 * GYRE_SEC + (run.plan.faults[FAULT_RIVAL] ? LONG_SESSION_NS : 0), UINT64_MAX);
	for (unsigned i = 0; i < CALM_ERRANDS; i++) {
		worker_enter(team->caller->process->workers);
		start_call(true);
		sim_until(run.unfinished == 0);
	}
}

/* The pool has little beyond the classes' reserves, so that a chain has to live on those. */
static void adapt_plan(struct plan *plan)
{
	plan->calls = MIN(plan->calls, ERRANDS - CALM_ERRANDS);
	plan->classes = GYRE_CLASSES;
	plan->pool_bytes = (size_t)2 << 20;
	plan->server.max_payload = plan->max_payload = 2 * GYRE_BUFFER_MAX;
	plan->server.max_sessions = 64;
	if (!plan->floods)
		return;
	plan->odds[FEATURE_CHAIN] = 1;
	plan->server.depth = (uint32_t)chance_spread(1, 4);
}

void scenario_run(uint64_t seed, struct tally *tally)
{
	run_begin(seed, tally, PATHS_MAX);
	adapt_plan(&run.plan);
	errand_count = 0;
	server_start();
	team_start();

	storm();
	sim_until(errand_count == run.plan.calls);
	if (one_in(2))
		call_in_the_calm();
	team_end(some_time());
	sim_until(run.unfinished == 0 && server_is_whole());
	run_end();
}
