/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The run of gyre-sim-crowd. One server has three groups of clients, each a process with many
 * channels: a crowd that is stopped or killed in the middle of its calls, others on a link with a
 * rate, which they may overload, and a healthy one, whose every call must complete within a bound.
 */
#include <stdlib.h>

#include "scenario.h"

#define POOL_BYTES   ((size_t)16 << 20)
#define PAYLOAD_MAX  (1U << 20)
#define CHANNELS_MAX 200U
#define BOUND_NS     GYRE_SEC
#define PAUSE_NS     (20 * GYRE_MSEC) /* between the healthy client's calls */
#define MEGABIT      125000U          /* bytes */

enum {
	KEPT,
	IDEMPOTENT,
	LENT,       /* it has pool buffers, but lends its reply */
	OWN_MEMORY, /* it fetches its payload too */
	METHODS
};

struct lane {
	struct group *group;
	struct gyre_channel *channel;
	struct gyre_timer *pause; /* NULL if it calls again at once */
	uint64_t started;
	struct iovec payload, reply;
	uint32_t reply_len; /* its call's argument */
};

struct group {
	struct process *process;
	uint32_t method;
	uint64_t timeout_ns;
	struct iovec payload, reply; /* the longest; the lanes share their memory */
	bool mixed;                  /* each call has other lengths */
	bool vague;                  /* its memory for a reply does not show that reply's length */
	unsigned ups, unfinished;
	bool stopping;
	int excuse;     /* the one error that its calls may have */
	uint64_t bound; /* on the time of a call */
	uint64_t useful_bytes;
};

static struct tally *totals;

static uint8_t server_bytes[PAYLOAD_MAX];

static uint32_t reply_len_of(const struct gyre_request *request)
{
	return *(const uint32_t *)gyre_request_args(request, NULL);
}

static void reply_in_place(struct gyre_request *request, void *arg)
{
	gyre_request_buffer(request, NULL);
	must(gyre_reply(request, &(struct gyre_reply){ .payload_len = reply_len_of(request) }));
}

static void on_released(int error, void *iov)
{
	free(iov);
}

static void lend(struct gyre_request *request, void *arg)
{
	struct iovec *iov = malloc(sizeof(*iov));

	check(iov, "no stray error", "cannot allocate a reply");
	*iov = (struct iovec){ server_bytes, reply_len_of(request) };
	must(gyre_reply_lend(request, NULL, iov, 1, on_released, iov));
}

static void on_fetched(int error, void *request)
{
	lend(request, NULL);
}

static void fetch(struct gyre_request *request, void *arg)
{
	static const struct iovec memory = { server_bytes, sizeof(server_bytes) };

	must(gyre_request_fetch(request, &memory, 1, on_fetched, request));
}

static void call(void *arg);

static void completed(const struct gyre_result *result, void *arg)
{
	struct lane *lane = arg;
	struct group *group = lane->group;

	check(result->error == 0 || result->error == group->excuse || group->process->crashed,
	      "a broken link is not a failed call", "a call of %s failed: %s", group->process->name,
	      result->cause);
	check(sim.now - lane->started <= group->bound, "progress", "a healthy call took %.3f s",
	      (double)(sim.now - lane->started) / GYRE_SEC);
	totals->calls++;
	totals->replies += result->error == 0;
	totals->not_run += result->outcome == GYRE_NOT_RUN;
	totals->may_have_run += result->outcome == GYRE_MAY_HAVE_RUN;
	group->useful_bytes += result->error ? 0 : lane->payload.iov_len + result->payload_len;
	group->unfinished--;
	if (lane->pause)
		must(gyre_timer_start(lane->pause, PAUSE_NS, 0));
	else
		call(lane);
}

static void call(void *arg)
{
	struct lane *lane = arg;
	struct group *group = lane->group;

	if (group->stopping)
		return;
	lane->payload = group->payload;
	lane->reply = group->reply;
	lane->reply_len = (uint32_t)lane->reply.iov_len;
	if (group->mixed) {
		lane->payload.iov_len = chance_between(0, lane->payload.iov_len);
		lane->reply_len = (uint32_t)chance_between(0, lane->reply_len);
	}
	if (!group->vague)
		lane->reply.iov_len = lane->reply_len;

	const struct gyre_call spec = {
		.method = group->method,
		.timeout_ns = group->timeout_ns,
		.args = &lane->reply_len,
		.args_len = sizeof(lane->reply_len),
		.payload = &lane->payload,
		.payload_count = 1,
		.reply = &lane->reply,
		.reply_count = 1,
	};

	lane->started = sim.now;
	group->unfinished++;
	must(gyre_call_start(lane->channel, &spec, completed, lane, NULL));
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *group)
{
	((struct group *)group)->ups += event->state == GYRE_CHANNEL_UP;
	totals->links += event->state == GYRE_CHANNEL_UP;
}

/* Reads, writes or echoes, of up to `most` bytes, by one of the first `methods`. */
static struct group *group_new(const char *name, unsigned methods, uint32_t least, uint32_t most,
			       uint64_t timeout_ns)
{
	struct group *group = sim_alloc(sizeof(*group));
	size_t size = chance_spread(least, most);
	unsigned ways = 1 + chance_below(3);

	group->process = process_start(name, 1, POOL_BYTES, EAGER_MIN);
	group->bound = NEVER;
	group->payload = (struct iovec){ sim_alloc(size), ways & 1 ? size : 0 };
	group->reply = (struct iovec){ sim_alloc(size), ways & 2 ? size : 0 };
	group->method = chance_below(methods);
	group->timeout_ns = timeout_ns;
	group->mixed = one_in(2);
	group->vague = one_in(2);
	trace("%s has method %u, payload %zu and reply %zu%s%s", name, group->method,
	      group->payload.iov_len, group->reply.iov_len, group->mixed ? ", mixed" : "",
	      group->vague ? ", vague" : "");
	return group;
}

/* Returns when its channels are up, and its first calls have started. */
static void group_start(struct group *group, const struct path *path, unsigned channels,
			unsigned depth, bool pauses)
{
	struct worker *worker = group->process->workers;
	struct lane *lanes = sim_alloc(sizeof(*lanes) * channels * depth);
	struct gyre_channel_opts opts;

	trace("%s has %u channels of depth %u", group->process->name, channels, depth);
	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = depth;
	opts.unchecked_tcp = true; /* the sums of shared memory would not hold */
	opts.on_state = on_state;
	opts.arg = group;
	worker_enter(worker);
	for (unsigned i = 0; i < channels; i++)
		must(gyre_channel_open(worker->reactor, path->address, &opts, &lanes[i].channel));
	sim_until(group->ups == channels);
	worker_enter(worker);
	for (unsigned i = 0; i < channels * depth; i++) {
		lanes[i] = (struct lane){ .group = group, .channel = lanes[i % channels].channel };
		if (pauses)
			must(gyre_timer_create(worker->reactor, call, &lanes[i], &lanes[i].pause));
		call(&lanes[i]);
	}
}

static void group_end(struct group *group)
{
	group->stopping = true;
	group->process->paused_until = 0;
	sim_until(group->unfinished == 0 || group->process->crashed);
	process_end(group->process, 0);
}

static struct process *start_server(struct gyre_server **server)
{
	static const struct gyre_method methods[] = {
		{ KEPT, GYRE_METHOD_FILLS_REPLY, .handler = reply_in_place },
		{ IDEMPOTENT, GYRE_METHOD_FILLS_REPLY | GYRE_METHOD_IDEMPOTENT,
		  .handler = reply_in_place },
		{ LENT, .handler = lend },
		{ OWN_MEMORY, GYRE_METHOD_OWN_MEMORY, .handler = fetch },
	};
	struct process *process =
		process_start("server", 1 + chance_below(WORKERS_MAX), POOL_BYTES, EAGER_MIN);
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = METHODS;
	opts.max_payload = PAYLOAD_MAX;
	opts.max_requests = (uint32_t)chance_spread(32, 1024);
	opts.manual_join = true;
	must(gyre_server_create(process->gyre, &opts, server));
	for (unsigned i = 0; i < process->worker_count; i++)
		must(gyre_server_join(*server, process->workers[i].reactor, NULL));
	net_listen(*server);
	return process;
}

/* Each channel has at least a megabit, and may be offered far more. */
static struct group *start_slow_group(struct path *path, unsigned channels, bool overloads)
{
	struct group *group = overloads
				      ? group_new("slow", METHODS, 16U << 10,
						  channels * MEGABIT / 4, 3 * GYRE_SEC)
				      : group_new("slow", METHODS, 64, PAYLOAD_MAX / 2, PATIENT_NS);

	net_limit_path(path, (uint64_t)channels * MEGABIT * chance_between(1, 2));
	group->excuse = overloads ? -ETIMEDOUT : 0;
	group_start(group, path, channels, overloads ? 64 : (unsigned)chance_spread(1, 8), false);
	return group;
}

static void stall(struct group *group)
{
	sim_pass(GYRE_SEC, chance_spread(1, 4096));
	trace("the crowd stalls");
	if (one_in(3))
		net_crash(group->process);
	group->process->paused_until = sim.now + PATIENT_NS;
}

static void check_goodput(struct group *group, const struct path *path)
{
	const unsigned seconds = 8;

	sim_pass(5 * GYRE_SEC, UINT64_MAX);
	group->useful_bytes = 0;
	sim_pass(seconds * GYRE_SEC, UINT64_MAX);
	check(4 * group->useful_bytes >= 3 * path->rate * seconds, "overload",
	      "%" PRIu64 "%% of the link was of use",
	      100 * group->useful_bytes / (path->rate * seconds));
}

void scenario_run(uint64_t seed, struct tally *tally)
{
	struct gyre_server *server;

	sim_begin(seed);
	totals = tally;
	net_add_path(chance_below(FABRICS), chance_spread(2 * GYRE_USEC, 50 * GYRE_USEC));
	net_add_path(one_in(2) ? FABRIC_RDMA : FABRIC_TCP,
		     chance_spread(10 * GYRE_USEC, GYRE_MSEC));

	struct process *serving = start_server(&server);
	struct group *healthy = group_new("healthy", METHODS, 64, PAYLOAD_MAX, PATIENT_NS);
	struct group *crowd = group_new("crowd", OWN_MEMORY, 64, PAYLOAD_MAX, 2 * PATIENT_NS);
	unsigned slow_channels = (unsigned)chance_spread(1, 8);
	bool overloads = one_in(4);

	healthy->bound = BOUND_NS;
	crowd->excuse = crowd->method == IDEMPOTENT ? 0 : -ENOBUFS;
	group_start(healthy, &net.paths[0], 1, 1, true);

	struct group *slow = start_slow_group(&net.paths[1], slow_channels, overloads);

	group_start(crowd, &net.paths[0], (unsigned)chance_spread(3, CHANNELS_MAX),
		    (unsigned)chance_spread(1, 16), false);
	stall(crowd);
	if (overloads)
		check_goodput(slow, &net.paths[1]);
	sim_pass(2 * GYRE_SEC, UINT64_MAX);
	check(slow->ups == slow_channels, "a slow link is a sound one", "a slow channel went down");

	slow->stopping = true;
	group_end(healthy);
	group_end(crowd);
	group_end(slow);
	process_enter(serving);
	must(gyre_server_close(server, 0, NULL, NULL));
	process_end(serving, 0);
	sim_until(processes_ended());
	tally->steps += sim.steps;
	tally->breaks += net.breaks;
}
