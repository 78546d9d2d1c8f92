/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The run of gyre-sim-team. One client calls three servers through a group, with every kind of
 * policy, while links break and lag, servers crash, drain and pause, and members come and go.
 */
#include <stdio.h>

#include "scenario.h"

#define POOL_BYTES  ((size_t)8 << 20)
#define PAYLOAD_MAX (256U << 10)
#define ERRANDS     96U

enum {
	ONCE,
	IDEMPOTENT,
	METHODS
};

struct node {
	struct process *process;
	struct gyre_server *server;
	bool is_member;
};

/* One call to the group. */
struct errand {
	uint32_t method;
	uint32_t need;
	struct loan *payload;
	struct loan *reply;
	uint32_t reply_bytes;
	gyre_call_id id;
	unsigned runs[PATHS_MAX];
	bool completed;
	bool never_runs; /* its result has said so */
};

static struct node nodes[PATHS_MAX];
static struct errand errands[ERRANDS];
static unsigned errand_count, unfinished, held;
static struct worker *caller;
static struct gyre_group *group;
static struct tally *totals;
static bool in_library, calm;

static unsigned nodes_run_on(const struct errand *errand)
{
	unsigned count = 0;

	for (unsigned i = 0; i < PATHS_MAX; i++)
		count += errand->runs[i] > 0;
	return count;
}

struct delay {
	struct gyre_request *request;
	struct gyre_timer *timer;
	struct process *process;
	uint32_t number;
};

/* Each node replies with bytes of its own, so that a mixture of two replies shows. */
static void answer(void *arg)
{
	struct delay *delay = arg;
	const struct node *node = delay->process->owner;
	uint32_t from = (uint32_t)(node - nodes);

	must(gyre_reply(delay->request,
			&(struct gyre_reply){ .args = &from,
					      .args_len = sizeof(from),
					      .payload = pattern(delay->number * PATHS_MAX + from),
					      .payload_len = errands[delay->number].reply_bytes }));
	must(gyre_timer_destroy(delay->timer));
	held--;
}

static void handle(struct gyre_request *request, void *process)
{
	struct delay *delay = sim_alloc(sizeof(*delay));

	*delay = (struct delay){ .request = request,
				 .process = process,
				 .number = *(const uint32_t *)gyre_request_args(request, NULL) };

	struct errand *errand = &errands[delay->number];
	unsigned runs = ++errand->runs[(struct node *)delay->process->owner - nodes];

	check(iov_equals(gyre_request_buffer(request, NULL), pattern(delay->number),
			 gyre_request_payload_len(request)),
	      "the bytes are right", "call %u has a wrong payload", delay->number);
	check(errand->method == IDEMPOTENT ||
		      (runs == 1 && (errand->need || nodes_run_on(errand) == 1)),
	      "at most once", "call %u has run twice", delay->number);
	check(!errand->never_runs, "not run", "call %u runs after all", delay->number);
	totals->reruns += !errand->need && nodes_run_on(errand) > 1;
	held++;
	must(gyre_timer_create(gyre_request_reactor(request), answer, delay, &delay->timer));
	must(gyre_timer_start(delay->timer, chance_spread(1, one_in(4) ? 20 * GYRE_MSEC : 1000),
			      0));
}

static void node_start(struct node *node)
{
	static const struct gyre_method methods[] = {
		{ ONCE, 0, .handler = handle },
		{ IDEMPOTENT, GYRE_METHOD_IDEMPOTENT, .handler = handle },
	};
	struct gyre_server_opts opts;
	char address[GYRE_ADDRESS_MAX];

	node->process = process_start("server", 1, POOL_BYTES, EAGER_MIN);
	node->process->owner = node;
	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = METHODS;
	opts.arg = node->process;
	opts.max_payload = PAYLOAD_MAX;
	opts.manual_join = true;
	must(gyre_server_create(node->process->gyre, &opts, &node->server));
	must(gyre_server_join(node->server, node->process->workers->reactor, NULL));
	snprintf(address, sizeof(address), "%s%u", net.paths[node - nodes].address, SITE_MAIN);
	must(gyre_server_listen(node->server, address, NULL));
}

static void node_end(struct node *node, uint64_t drain_ns)
{
	node->process->paused_until = 0;
	process_enter(node->process);
	must(gyre_server_close(node->server, drain_ns, NULL, NULL));
	process_end(node->process, PATIENT_NS);
}

static void give_back(struct errand *errand)
{
	check(errand->completed && !in_library, "one result", "a callback is out of place");
	if (errand->payload)
		loan_return(errand->payload);
	if (errand->reply)
		loan_return(errand->reply);
	unfinished--;
}

static void on_released(int error, void *arg)
{
	struct errand *errand = arg;

	check(error || nodes_run_on(errand) == PATHS_MAX, "quorum", "a member has not run it");
	give_back(errand);
}

static void check_reply(const struct errand *errand, const struct gyre_result *result)
{
	uint32_t from = (uint32_t)gyre_group_answerer(group) - 1;
	struct iovec flat = { (void *)result->payload, result->payload_len };

	check(result->args_len == sizeof(from) && memcmp(result->args, &from, sizeof(from)) == 0 &&
		      result->payload_len == errand->reply_bytes &&
		      iov_equals(errand->reply ? errand->reply->iov : &flat,
				 pattern((uint32_t)(errand - errands) * PATHS_MAX + from),
				 errand->reply_bytes),
	      "the bytes are right", "the reply to call %td is not its answerer's",
	      errand - errands);
	check(nodes_run_on(errand) >= MAX(errand->need, 1), "quorum", "too few have run it");
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct errand *errand = arg;

	trace("call %td ends: %s", errand - errands, result->cause ?: "ok");
	check(!errand->completed && !in_library, "one result", "a callback is out of place");
	errand->completed = true;
	errand->never_runs = result->outcome == GYRE_NOT_RUN;
	check(!errand->never_runs || nodes_run_on(errand) == 0, "not run", "call %td has run",
	      errand - errands);
	check(!result->error || (!calm && result->cause), "progress", "a call failed: %s",
	      result->cause);
	if (!result->error)
		check_reply(errand, result);
	totals->calls++;
	totals->replies += !result->error;
	totals->not_run += result->outcome == GYRE_NOT_RUN;
	totals->may_have_run += result->outcome == GYRE_MAY_HAVE_RUN;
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
	policy.hedge_ns = one_in(2) ? chance_spread(1, 5 * GYRE_MSEC) : 0;
	return policy;
}

static void call(void)
{
	uint32_t number = errand_count++;
	struct errand *errand = &errands[number];
	struct gyre_policy policy = chance_policy(&number);
	struct gyre_call call = {
		.method = chance_below(METHODS),
		.args = &number,
		.args_len = sizeof(number),
		.timeout_ns = calm || one_in(2) ? PATIENT_NS : chance_spread(GYRE_USEC, GYRE_SEC),
	};

	*errand = (struct errand){ .method = call.method, .need = policy.need };
	if (one_in(2)) {
		errand->payload = loan_new(chance_spread(1, PAYLOAD_MAX));
		iov_fill(errand->payload->iov, pattern(number), errand->payload->length);
		call.payload = errand->payload->iov;
		call.payload_count = errand->payload->count;
	}
	if (!policy.need && one_in(2)) {
		errand->reply = loan_new(chance_spread(1, PAYLOAD_MAX));
		call.reply = errand->reply->iov;
		call.reply_count = errand->reply->count;
	}
	errand->reply_bytes =
		(uint32_t)chance_between(0, errand->reply ? errand->reply->length : 256);
	trace("call %u: method %u, need %u, hedge %" PRIu64, number, call.method, policy.need,
	      policy.hedge_ns);
	unfinished++;
	must(gyre_group_call(group, &call, &policy, on_result, errand, &errand->id));
}

static void toggle_membership(struct node *node)
{
	gyre_member_id id = (gyre_member_id)(node - nodes) + 1;

	node->is_member = !node->is_member;
	trace("member %" PRIu64 " %s", id, node->is_member ? "comes" : "goes");
	if (node->is_member)
		must(gyre_group_add(group, id, net.paths[node - nodes].address));
	else
		must(gyre_group_remove(group, id, one_in(2) ? 0 : chance_spread(1, GYRE_SEC)));
}

static void strike(void)
{
	struct node *node = &nodes[chance_below(PATHS_MAX)];
	struct path *path = &net.paths[node - nodes];

	switch (chance_below(6)) {
	case 0:
		net_break_path(path, 1);
		break;
	case 1:
		path->cut_at = path->cut_at == NEVER ? sim.now : NEVER;
		break;
	case 2:
		node->process->paused_until = sim.now + chance_spread(GYRE_MSEC, 2 * GYRE_SEC);
		break;
	case 3:
		trace("server %td restarts", node - nodes);
		if (one_in(2))
			net_crash(node->process);
		node_end(node, one_in(2) ? 0 : GYRE_SEC);
		node_start(node);
		break;
	case 4:
		toggle_membership(node);
		break;
	default:
		gyre_group_cancel(group, errands[chance_below(errand_count)].id);
	}
}

static void act(void (*action)(void))
{
	worker_enter(caller);
	in_library = true;
	action();
	in_library = false;
}

static void open_group(void)
{
	struct gyre_channel_opts channel;
	struct gyre_group_opts opts;

	gyre_channel_opts_init(&channel, sizeof(channel));
	channel.depth = (uint32_t)chance_spread(1, 16);
	channel.checksum = true;
	gyre_group_opts_init(&opts, sizeof(opts));
	opts.calls = (uint32_t)chance_spread(2, 64);
	opts.channel = &channel;
	must(gyre_group_open(caller->reactor, &opts, &group));
	for (unsigned i = 0; i < PATHS_MAX; i++)
		toggle_membership(&nodes[i]);
}

static void mend(void)
{
	net.break_odds = net.lag_odds = net.corrupt_odds = 0;
	for (unsigned i = 0; i < PATHS_MAX; i++) {
		net.paths[i].cut_at = NEVER;
		if (!nodes[i].is_member)
			toggle_membership(&nodes[i]);
	}
}

void scenario_run(uint64_t seed, struct tally *tally)
{
	sim_begin(seed);
	totals = tally;
	errand_count = unfinished = held = 0;
	calm = false;
	for (unsigned i = 0; i < PATHS_MAX; i++)
		net_add_path(chance_below(FABRICS), chance_spread(2 * GYRE_USEC, 200 * GYRE_USEC));
	for (unsigned i = 0; i < PATHS_MAX; i++) {
		nodes[i].is_member = false;
		node_start(&nodes[i]);
	}
	caller = process_start("client", 1, POOL_BYTES, EAGER_MIN)->workers;
	act(open_group);
	net.break_odds = one_in(2) ? (unsigned)chance_spread(16, 400) : 0;
	net.lag_odds = one_in(4) ? (unsigned)chance_spread(16, 400) : 0;
	net.corrupt_odds = one_in(4) ? (unsigned)chance_spread(16, 400) : 0;
	while (errand_count < ERRANDS - 8) {
		act(errand_count > 0 && one_in(8) ? strike : call);
		sim_pass(chance_spread(1, 200 * GYRE_MSEC), chance_spread(1, 256));
	}
	act(mend);

	/* Once the faults have passed, every call succeeds. Else the drain must end them all. */
	if (one_in(2)) {
		sim_until(unfinished == 0);
		sim_pass(10 * GYRE_SEC, UINT64_MAX);
		for (calm = true; errand_count < ERRANDS;) {
			act(call);
			sim_until(unfinished == 0);
		}
	}
	process_end(caller->process, chance_spread(1, GYRE_SEC));
	sim_until(unfinished == 0 && held == 0);
	for (unsigned i = 0; i < PATHS_MAX; i++)
		node_end(&nodes[i], PATIENT_NS);
	sim_until(processes_ended());
	loans_settle();
	tally->steps += sim.steps;
	tally->breaks += net.breaks;
}
