/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The run of gyre-sim-crowd. One server has three groups of clients, each a process with many
 * channels: a crowd that is stopped or killed in the middle of its calls, others on a link with a
 * rate, which they may overload, and a healthy one, whose every call must complete within a bound.
 * A group's replies may be of unknown size, or come as streams.
 */
#include <stdlib.h>

#include "scenario.h"

#define POOL_BYTES   ((size_t)16 << 20)
#define PAYLOAD_MAX  (1U << 20)
#define CHANNELS_MAX 200U
#define BOUND_NS     GYRE_SEC
#define PAUSE_NS     (20 * GYRE_MSEC) /* between the healthy client's calls */
#define MESSAGES     4U               /* of a stream */
/* A stalled stream keeps its memory for a second, and may have got that just before. */
#define STREAM_BOUND_NS (3 * GYRE_SEC)
#define MEGABIT         125000U /* bytes */

enum {
	KEPT,
	IDEMPOTENT,
	LENT,       /* it has pool buffers, but lends its reply */
	OWN_MEMORY, /* it fetches its payload too */
	SIZED_METHODS,
	RESERVED = SIZED_METHODS, /* for replies of unknown size, as LENT is too */
	STREAM,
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
	bool unsized;
	unsigned ups, unfinished;
	bool stopping;
	int excuse;     /* the one error that its calls may have */
	uint64_t bound; /* on the time of a call */
	uint64_t useful_bytes;
};

static struct tally *totals;

static uint8_t server_bytes[PAYLOAD_MAX];

static uint32_t wanted_len(const struct gyre_request *request)
{
	return *(const uint32_t *)gyre_request_args(request, NULL);
}

static void reply_in_place(struct gyre_request *request, void *arg)
{
	gyre_request_buffer(request, NULL);
	must(gyre_reply(request, &(struct gyre_reply){ .payload_len = wanted_len(request) }));
}

static void on_released(int error, void *memory)
{
	free(memory);
}

static void lend(struct gyre_request *request, void *arg)
{
	struct iovec *iov = malloc(sizeof(*iov));

	check(iov, "no stray error", "cannot allocate a reply");
	*iov = (struct iovec){ server_bytes, wanted_len(request) };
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

static void on_reserved(struct gyre_request *request, const struct iovec *room, size_t count,
			void *arg)
{
	must(gyre_reply(request,
			&(struct gyre_reply){ .payload_len = room ? wanted_len(request) : 0 }));
}

static void reserve(struct gyre_request *request, void *arg)
{
	must(gyre_request_reserve(request, wanted_len(request), on_reserved, NULL));
}

struct writer {
	uint32_t length; /* of each message */
	unsigned sent;
};

static void write_messages(struct gyre_stream *stream, void *arg)
{
	struct writer *writer = arg;
	struct gyre_reply message = { .payload = server_bytes, .payload_len = writer->length };

	while (writer->sent < MESSAGES && gyre_stream_send(stream, &message) == 0)
		writer->sent++;
	if (writer->sent == MESSAGES)
		must(gyre_stream_end(stream, 0, NULL));
}

static void accept_stream(struct gyre_request *request, void *arg)
{
	struct writer *writer = malloc(sizeof(*writer));

	check(writer, "no stray error", "cannot allocate a stream's writer");
	*writer = (struct writer){ .length = wanted_len(request) };
	must(gyre_stream_accept(request, write_messages, on_released, writer, NULL));
}

static void call(void *arg);

/* Each message has a bound of its own. */
static void note_arrival(struct lane *lane)
{
	check(sim.now - lane->started <= lane->group->bound, "progress",
	      "a healthy client waited for %.3f s", (double)(sim.now - lane->started) / GYRE_SEC);
	lane->started = sim.now;
}

static void on_message(const struct gyre_result *result, void *lane)
{
	note_arrival(lane);
	totals->messages++;
}

static void completed(const struct gyre_result *result, void *arg)
{
	struct lane *lane = arg;
	struct group *group = lane->group;

	/* A stalled client also loses a request that waits for the room for its reply. */
	bool lost_turn = result->error == -ETIMEDOUT && group->excuse == -ENOBUFS &&
			 group->method == RESERVED;

	check(result->error == 0 || result->error == group->excuse || lost_turn ||
		      group->process->crashed,
	      "a broken link is not a failed call", "a call of %s failed: %s", group->process->name,
	      result->cause);
	note_arrival(lane);
	totals->streams += group->method == STREAM;
	totals->unsized += group->unsized && !result->error;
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
		.flags = group->unsized ? GYRE_CALL_ANY_REPLY : 0,
		.timeout_ns = group->timeout_ns,
		.args = &lane->reply_len,
		.args_len = sizeof(lane->reply_len),
		.payload = &lane->payload,
		.payload_count = 1,
		.reply = &lane->reply,
		.reply_count = !group->unsized && group->method != STREAM,
	};

	lane->started = sim.now;
	group->unfinished++;
	if (group->method == STREAM)
		must(gyre_reader_open(lane->channel, &spec, on_message, completed, lane, NULL));
	else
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

/* Has a group read streams, or replies of unknown size, if the run has such. */
static void group_vary(struct group *group, uint32_t method)
{
	if (method < SIZED_METHODS || one_in(4))
		return;
	group->unsized = method == RESERVED;
	group->method = group->unsized && one_in(4) ? LENT : method;
	group->reply.iov_len = MAX(group->reply.iov_len, group->payload.iov_len);
	if (one_in(2))
		group->reply.iov_len = chance_between(1, PAYLOAD_MAX / 2);
	if (method == STREAM)
		group->reply.iov_len = MIN(group->reply.iov_len, STREAM_BYTES / 2);
	if (one_in(2))
		group->payload.iov_len = 0;
	trace("%s has method %u instead, with payload %zu and reply %zu", group->process->name,
	      group->method, group->payload.iov_len, group->reply.iov_len);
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

static struct process *start_server(struct gyre_server **server, size_t stream_bytes)
{
	static const struct gyre_method methods[] = {
		{ KEPT, GYRE_METHOD_FILLS_REPLY, .handler = reply_in_place },
		{ IDEMPOTENT, GYRE_METHOD_FILLS_REPLY | GYRE_METHOD_IDEMPOTENT,
		  .handler = reply_in_place },
		{ LENT, .handler = lend },
		{ OWN_MEMORY, GYRE_METHOD_OWN_MEMORY, .handler = fetch },
		{ RESERVED, GYRE_METHOD_FILLS_REPLY | GYRE_METHOD_RESERVES, .handler = reserve },
		{ STREAM, GYRE_METHOD_STREAM, .handler = accept_stream },
	};
	struct process *process =
		process_start("server", 1 + chance_below(WORKERS_MAX), POOL_BYTES, EAGER_MIN);
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = METHODS;
	opts.max_payload = PAYLOAD_MAX;
	opts.max_requests = (uint32_t)chance_spread(32, 1024);
	opts.stream_bytes = stream_bytes;
	opts.manual_join = true;
	must(gyre_server_create(process->gyre, &opts, server));
	for (unsigned i = 0; i < process->worker_count; i++)
		must(gyre_server_join(*server, process->workers[i].reactor, NULL));
	net_listen(*server);
	return process;
}

/* Each channel has at least a megabit, and may be offered far more. */
static struct group *start_slow_group(struct path *path, unsigned channels, bool overloads,
				      uint32_t variant)
{
	struct group *group =
		overloads ? group_new("slow", SIZED_METHODS, 16U << 10, channels * MEGABIT / 4,
				      3 * GYRE_SEC)
			  : group_new("slow", SIZED_METHODS, 64, PAYLOAD_MAX / 2, PATIENT_NS);

	if (!overloads)
		group_vary(group, variant);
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

	uint32_t variant = one_in(2) ? KEPT : one_in(2) ? RESERVED : STREAM;
	/* Slow readers come only with memory of which half holds a message for each channel. */
	bool scarce = variant == STREAM && one_in(2);
	struct process *serving = start_server(&server, (size_t)(scarce ? 1 : 16) * STREAM_BYTES);
	struct group *healthy = group_new("healthy", SIZED_METHODS, 64, PAYLOAD_MAX, PATIENT_NS);
	struct group *crowd = group_new("crowd", OWN_MEMORY, 64, PAYLOAD_MAX, 2 * PATIENT_NS);
	unsigned slow_channels = (unsigned)chance_spread(1, 8);
	bool overloads = one_in(4);

	group_vary(healthy, variant);
	group_vary(crowd, variant);
	healthy->bound = healthy->method == STREAM ? STREAM_BOUND_NS : BOUND_NS;
	crowd->excuse = crowd->method == IDEMPOTENT ? 0 : -ENOBUFS;
	group_start(healthy, &net.paths[0], 1, 1, true);

	struct group *slow =
		start_slow_group(&net.paths[1], slow_channels, overloads, scarce ? KEPT : variant);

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
	tally->pieces += net.pieces;
	tally->void_pieces += net.void_pieces;
}
