/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The handlers of gyre-sim-team. One of a chained method passes its payload on to the next server,
 * and answers when that has; or sooner, and then holds its buffer for the child.
 */
#include "server.h"
#include "team.h"

/* More children than one reactor can ever have, so that none is refused. */
#define CHILDREN_MAX 512U

const char *const errand_method_names[ERRAND_METHODS] = { "once", "idempotent", "chained" };

/* A server's ways to the next one: for each worker a channel, or a group of that one member. */
struct relay {
	struct caller *caller;
	struct gyre_channel *channels[WORKERS_MAX];
	struct gyre_group *groups[WORKERS_MAX];
};

/* One run of a handler. */
struct hop {
	struct gyre_request *request; /* NULL once it is answered */
	struct errand *errand;
	struct hop *parent;  /* or NULL */
	unsigned generation; /* 0 for the client's own call */
	struct guest *guest;
	struct gyre_timer *timer;
	struct gyre_hold *hold;
	struct iovec payload[4];
	struct iovec lent;
	bool cancelled; /* before it was answered */
	LIST_ENTRY(hop) entry;

	bool has_child; /* that has not completed */
	bool child_has_run;
	bool child_is_answered;
	bool child_never_runs;
	bool child_must_fail;
};

static LIST_HEAD(, hop) unanswered;

static void check_payload(const struct hop *hop, const char *promise)
{
	const struct errand *errand = hop->errand;

	check(iov_equals(hop->payload, pattern((uint32_t)(errand - errands)),
			 errand->payload ? errand->payload->length : 0),
	      promise, "call %td has a wrong payload in generation %u", errand - errands,
	      hop->generation);
}

static void send_reply(struct hop *hop)
{
	uint32_t from = hop->guest->instance->post->number;
	struct gyre_reply reply = {
		.args = &from,
		.args_len = sizeof(from),
		.payload = errand_reply(hop->errand, from),
		.payload_len = hop->parent ? SHORT_MAX : hop->errand->reply_bytes,
	};

	hop->lent = (struct iovec){ (void *)reply.payload, reply.payload_len };
	if (reply.payload_len > (hop->hold ? SHORT_MAX : gyre_request_reply_max(hop->request)))
		must(submit(gyre_reply_lend(hop->request, &reply, &hop->lent, 1, NULL, NULL)));
	else
		must(submit(gyre_reply(hop->request, &reply)));
}

static void answer(void *arg)
{
	struct hop *hop = arg;

	trace("call %td is answered in generation %u", hop->errand - errands, hop->generation);
	if (hop->has_child)
		must(gyre_request_hold(hop->request, &hop->hold));
	else
		hop->guest->requests--;
	if (hop->parent)
		hop->parent->child_is_answered = true;
	send_reply(hop);
	hop->request = NULL;
	hop->guest->instance->held[hop->guest->worker]--;
	LIST_REMOVE(hop, entry);
	must(gyre_timer_destroy(hop->timer));
}

static void answer_later(struct hop *hop)
{
	must(gyre_timer_start(hop->timer, one_in(4) ? some_time() : run.plan.latency, 0));
}

static bool child_has_excuse(const struct hop *hop, int error)
{
	const struct instance *instance = hop->guest->instance;

	switch (error) {
	case -ECANCELED:
		return hop->cancelled;
	case -ELOOP:
		return hop->generation == GYRE_CLASSES - 1;
	case -ETIMEDOUT:
		return hop->errand->timeout < PATIENT_NS || run.plan.short_sessions || run.stopping;
	case -ESHUTDOWN:
		return !instance->server;
	case -ENOTCONN:
		return ((struct relay *)instance->handlers)->groups[hop->guest->worker];
	case -ECONNRESET:
		return !run.plan.gentle || run.plan.faults[FAULT_PAUSED_DRAIN];
	case -ENOBUFS:
	case -EPERM:
		return !run.plan.gentle;
	default:
		return false;
	}
}

static void on_child_result(const struct gyre_result *result, void *arg)
{
	struct hop *hop = arg;
	ptrdiff_t number = hop->errand - errands;

	trace("the child of call %td in generation %u ends: %s", number, hop->generation,
	      result->cause ?: "ok");
	judge_callback();
	check(hop->has_child, "one completion", "a child of call %td completed twice", number);
	check(result->error ? child_has_excuse(hop, result->error) : hop->child_is_answered,
	      result->error == -ETIMEDOUT ? "no deadlock" : "children",
	      "a child of call %td ends so: %s", number, result->cause ?: "ok");
	check(result->error || !hop->child_must_fail, "children",
	      "a child of call %td went on, although its parent was cancelled", number);
	hop->child_never_runs = result->outcome == GYRE_NOT_RUN;
	check(!hop->child_never_runs || !hop->child_has_run, "not run means never",
	      "a child of call %td has run", number);
	check_payload(hop, "held buffers");
	hop->has_child = false;
	run.tally->children++;
	run.unfinished--;
	if (hop->hold) {
		hop->guest->requests--;
		must(submit(gyre_hold_release(hop->hold)));
	} else if (one_in(2)) {
		answer(hop);
	} else {
		answer_later(hop);
	}
}

static void on_cancel(struct gyre_request *request, void *arg)
{
	struct hop *hop = arg;

	judge_callback();
	hop->cancelled = true;
	hop->child_must_fail = !hop->child_is_answered;
	if (one_in(2))
		answer(hop);
}

/* Servers that drain together would else wait for each other, in a circle. */
static void on_drain(struct gyre_request *request, void *arg)
{
	struct hop *hop = LIST_FIRST(&unanswered);

	judge_callback();
	while (hop && hop->request != request)
		hop = LIST_NEXT(hop, entry);
	check(hop, "one completion", "on_drain ran for a request that is answered");
	answer(hop);
}

static void start_child(struct hop *hop, size_t payload_count)
{
	const struct relay *relay = hop->guest->instance->handlers;
	struct gyre_group *group = relay->groups[hop->guest->worker];
	struct errand_args args = { (uint64_t)(hop->errand - errands),
				    gyre_request_time_left(hop->request), hop };
	struct gyre_call call = {
		.method = ERRAND_CHAINED,
		.args = &args,
		.args_len = sizeof(args),
		.payload = hop->payload,
		.payload_count = payload_count,
	};

	if (has_feature(FEATURE_NAME))
		call.method = gyre_method_named(errand_method_names[ERRAND_CHAINED]);
	gyre_call_set_parent(&call, hop->request);
	must(submit(group ? gyre_group_call(group, &call, NULL, on_child_result, hop, NULL)
			  : gyre_call_start(relay->channels[hop->guest->worker], &call,
					    on_child_result, hop, NULL)));
	hop->has_child = true;
	run.unfinished++;
}

static void judge_first_run(struct errand *errand, unsigned post)
{
	unsigned runs = ++errand->runs[post];

	check(errand->method == ERRAND_IDEMPOTENT ||
		      (runs == 1 && (errand->need || posts_run_at(errand) == 1)),
	      "at most once", "call %td has run twice", errand - errands);
	check(!errand->never_runs, "not run means never", "call %td runs after all",
	      errand - errands);
	run.tally->reruns += !errand->need && posts_run_at(errand) > 1;
}

static void judge_child_run(struct hop *parent)
{
	ptrdiff_t number = parent->errand - errands;

	check(!parent->child_has_run, "at most once", "a child of call %td has run twice", number);
	check(!parent->child_never_runs, "not run means never",
	      "a child of call %td runs after all", number);
	check(parent->generation < GYRE_CLASSES - 1, "children", "call %td has too long a chain",
	      number);
	parent->child_has_run = true;
}

static void handle_errand(struct gyre_request *request, void *arg)
{
	const struct errand_args *args = gyre_request_args(request, NULL);
	struct errand *errand = &errands[args->number];
	struct hop *hop = sim_alloc(sizeof(*hop));

	*hop = (struct hop){
		.request = request,
		.errand = errand,
		.parent = args->parent,
		.generation = args->parent ? args->parent->generation + 1 : 0,
		.guest = guest_of(request),
	};
	trace("call %" PRIu64 " runs in generation %u", args->number, hop->generation);
	judge_callback();
	if (hop->parent)
		judge_child_run(hop->parent);
	else
		judge_first_run(errand, hop->guest->instance->post->number);
	check(gyre_request_trace_id(request) == errand->trace_id &&
		      gyre_request_time_left(request) <= args->time_left + 2 * GYRE_USEC,
	      "children", "call %" PRIu64 " has another trace id, or too much time", args->number);

	size_t count = gyre_request_slice(request, 0, gyre_request_payload_len(request),
					  hop->payload, RTE_DIM(hop->payload));

	check_payload(hop, "right bytes");
	LIST_INSERT_HEAD(&unanswered, hop, entry);
	hop->guest->requests++;
	hop->guest->instance->held[hop->guest->worker]++;
	must(gyre_timer_create(gyre_request_reactor(request), answer, hop, &hop->timer));
	must(gyre_request_on_cancel(request, on_cancel, hop));
	if (hop->generation < errand->children)
		start_child(hop, count);
	if (!hop->has_child || one_in(4))
		answer_later(hop);
}

static struct gyre_channel_opts channel_opts(struct caller *const *caller)
{
	struct gyre_channel_opts opts = run.plan.channel;

	opts.greeting = caller;
	opts.greeting_len = sizeof(struct caller *);
	return opts;
}

struct gyre_group *group_open(struct worker *worker, struct caller *const *caller, uint32_t calls)
{
	struct gyre_channel_opts channel = channel_opts(caller);
	struct gyre_group_opts opts;
	struct gyre_group *group;

	channel.depth = (uint32_t)chance_spread(1, run.plan.floods ? 2 : 16);
	gyre_group_opts_init(&opts, sizeof(opts));
	opts.calls = calls;
	opts.channel = &channel;
	worker_enter(worker);
	must(gyre_group_open(worker->reactor, &opts, &group));
	return group;
}

static struct relay *relay_open(const struct instance *instance)
{
	struct relay *relay = sim_alloc(sizeof(*relay));
	struct gyre_channel_opts opts = channel_opts(&relay->caller);
	const char *next = net.paths[(instance->post->number + 1) % PATHS_MAX].address;

	opts.depth = CHILDREN_MAX;
	relay->caller = sim_alloc(sizeof(*relay->caller));
	relay->caller->process = instance->process;
	for (unsigned i = 0; i < run.plan.shards; i++) {
		struct worker *worker = &instance->process->workers[i];

		worker_enter(worker);
		if (one_in(2)) {
			must(gyre_channel_open(worker->reactor, next, &opts, &relay->channels[i]));
			continue;
		}
		relay->groups[i] = group_open(worker, &relay->caller, CHILDREN_MAX);
		must(gyre_group_add(relay->groups[i], 1, next));
	}
	return relay;
}

void methods_declare(struct instance *instance, struct gyre_server_opts *opts)
{
	static const uint32_t flags[] = { 0, GYRE_METHOD_IDEMPOTENT, GYRE_METHOD_CHAINED };
	static struct gyre_method methods[ERRAND_METHODS];

	for (uint32_t i = 0; i < ERRAND_METHODS; i++)
		methods[i] = (struct gyre_method){ i, flags[i], errand_method_names[i],
						   .handler = handle_errand };
	opts->methods = methods;
	opts->method_count = ERRAND_METHODS;
	opts->on_drain = on_drain;
	if (run.plan.odds[FEATURE_CHAIN] > 0)
		instance->handlers = relay_open(instance);
}
