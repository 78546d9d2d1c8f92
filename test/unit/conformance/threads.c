/* SPDX-License-Identifier: BSD-3-Clause */

/* Reactors on threads of their own: the three modes, waking up, and calls from other threads. */
#include "fixture.h"

/* A server on the first reactor thread, and a client with no heartbeats on the second. */
static struct pair threaded_pair(const struct gyre_channel_opts *opts)
{
	struct pair pair = { .server = server_start(reactor_thread(0), NULL, NULL) };

	pair.client = client_up(client_open(reactor_thread(1), pair.server->address, opts));
	return pair;
}

TEST(each_side_may_be_in_any_mode)
{
	struct pair pair = threaded_pair(NULL);
	struct load *eager = load_start(pair.client, (struct load_opts){ WORK, 8, 4 * KIB, 64 });
	struct load *bulk =
		load_start(pair.client, (struct load_opts){ WORK, 1, 9 * KIB, 9 * KIB });

	FOR_EACH_MODE(server_mode)
	{
		FOR_EACH_MODE(client_mode)
		{
			CHECK_OK(gyre_reactor_set_mode(pair.server->reactor, server_mode));
			CHECK_OK(gyre_reactor_set_mode(pair.client->reactor, client_mode));
			load_advance(eager, 16);
			load_advance(bulk, 2);
		}
	}
	CHECK_EQ(load_stop(eager) + load_stop(bulk), 0);
}

TEST(a_reactor_with_an_idle_link_goes_to_sleep)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_reactor *reactors[] = { pair.server->reactor, pair.client->reactor };

	for (size_t i = 0; i < COUNT_OF(reactors); i++) {
		CHECK_OK(gyre_reactor_set_mode(reactors[i], GYRE_MODE_ADAPTIVE));
		CHECK(round_trip(pair.client, 64, 64));
		AWAIT(is_asleep(reactors[0]) && is_asleep(reactors[1]));
	}
	CHECK(round_trip(pair.client, MIB, MIB));
}

struct caller {
	struct gyre_channel *channel;
	unsigned calls;
	size_t bytes;
	uint32_t gap_ns_max;
	struct iovec *out;
	struct iovec *in;
	atomic_uint succeeded;
	struct thread *thread;
};

static bool call_blocking(struct caller *caller)
{
	struct order order = order_new(caller->bytes, caller->bytes);
	struct gyre_call call = { WORK,        0, 0,          &order,          sizeof(order),
				  caller->out, 1, caller->in, .reply_count = 1 };
	struct gyre_result result;
	uint8_t args[GYRE_ARGS_MAX];

	pattern_fill(caller->out, 1, caller->bytes, order.seed);
	return !gyre_call_blocking(caller->channel, &call, &result, sizeof(result), args) &&
	       result.status == VERDICT_GOOD && result.args_len == sizeof(order) &&
	       !memcmp(args, &order, sizeof(order)) &&
	       pattern_holds(caller->in, 1, caller->bytes, ~order.tag);
}

static void caller_main(void *arg)
{
	struct caller *caller = arg;
	uint64_t random = caller->calls;

	while (caller->succeeded < caller->calls && call_blocking(caller)) {
		uint64_t gap_end = clock_ns() + random_next(&random) % (caller->gap_ns_max + 1);

		caller->succeeded++;
		while (clock_ns() < gap_end)
			;
	}
}

static struct caller *caller_start(struct client *client, unsigned calls, size_t bytes,
				   uint32_t gap_ns_max)
{
	struct caller *caller = scratch(sizeof(*caller));

	*caller = (struct caller){ .channel = client->channel,
				   .calls = calls,
				   .bytes = bytes,
				   .gap_ns_max = gap_ns_max,
				   .out = segment_new(bytes),
				   .in = segment_new(bytes) };
	caller->thread = thread_start(caller_main, caller);
	return caller;
}

/* However long all its calls take, it must never be stuck on one. */
static void caller_finish(struct caller *caller)
{
	for (unsigned seen = 0; seen < caller->calls; seen = caller->succeeded)
		AWAIT(caller->succeeded > seen);
	thread_join(caller->thread);
}

TEST(blocking_calls_from_many_threads_wait_for_room)
{
	struct gyre_channel_opts opts = channel_opts();
	struct caller *callers[6];

	opts.depth = 2;

	struct pair pair = threaded_pair(&opts);

	for (size_t i = 0; i < COUNT_OF(callers); i++)
		callers[i] = caller_start(pair.client, rounds(100), i * i * i * KIB, 0);
	for (size_t i = 0; i < COUNT_OF(callers); i++)
		caller_finish(callers[i]);
	CHECK_EQ(pair.server->runs, COUNT_OF(callers) * rounds(100));
}

TEST(a_blocking_call_returns_what_went_wrong)
{
	struct client *client = client_open(reactor_thread(1), vacant_address(), NULL);
	struct gyre_call call = { .method = WORK, .timeout_ns = GYRE_MSEC };
	struct gyre_result result;

	CHECK_EQ(gyre_call_blocking(client->channel, &call, &result, sizeof(result), NULL),
		 -ETIMEDOUT);
	CHECK_EQ(result.error, -ETIMEDOUT);
	CHECK_EQ(result.outcome, GYRE_NOT_RUN);
	call = (struct gyre_call){ .method = GYRE_METHODS };
	CHECK_REFUSED(gyre_call_blocking(client->channel, &call, &result, sizeof(result), NULL),
		      -EINVAL, "method");
}

TEST(a_blocking_call_fills_a_result_of_the_size_that_it_is_given)
{
	struct client *client = client_open(reactor_thread(1), vacant_address(), NULL);
	struct gyre_call call = { .method = WORK, .timeout_ns = GYRE_MSEC };
	struct {
		struct gyre_result known;
		uint64_t later;
	} result;

	memset(&result, 0xff, sizeof(result));
	CHECK_EQ(gyre_call_blocking(client->channel, &call, &result.known,
				    offsetof(struct gyre_result, status), NULL),
		 -ETIMEDOUT);
	CHECK_EQ(result.known.outcome, GYRE_NOT_RUN);
	CHECK_EQ(result.known.status, -1);

	CHECK_EQ(gyre_call_blocking(client->channel, &call, &result.known, sizeof(result), NULL),
		 -ETIMEDOUT);
	CHECK_EQ(result.known.status, 0);
	CHECK_EQ(result.later, 0);
}

struct attempt {
	struct gyre_channel *channel;
	int error;
};

static void attempt_blocking_call(void *arg)
{
	struct attempt *attempt = arg;
	struct gyre_result result;

	attempt->error = gyre_call_blocking(attempt->channel, &(struct gyre_call){ .method = WORK },
					    &result, sizeof(result), NULL);
}

TEST(a_blocking_call_on_a_reactor_is_refused)
{
	struct pair pair = threaded_pair(NULL);
	struct attempt attempt = { .channel = pair.client->channel };

	for (unsigned i = 0; i < 2; i++) {
		gyre_reactor_post_wait(reactor_thread(i), attempt_blocking_call, &attempt);
		CHECK_EQ(attempt.error, -EDEADLK);
	}
	attempt.channel = client_new(pair.server->address, NULL)->channel;
	attempt_blocking_call(&attempt);
	CHECK_EQ(attempt.error, -EDEADLK);
}

TEST(closing_a_channel_frees_the_threads_that_block_on_it)
{
	struct pair pair = pair_new(NULL, NULL);
	struct attempt *attempt = scratch(sizeof(*attempt));

	reactor_pause(pair.server->reactor);
	attempt->channel = pair.client->channel;

	struct thread *thread = thread_start(attempt_blocking_call, attempt);

	AWAIT(client_stats(pair.client).in_flight);
	reactor_resume(pair.server->reactor);
	client_close(pair.client, 0);
	thread_join(thread);
	CHECK(attempt->error == -ESHUTDOWN || (!attempt->error && pair.server->runs));
}

static void close_channel(void *channel)
{
	gyre_channel_close(channel, 0, NULL, NULL);
}

static void count_channel(struct gyre_channel *channel, void *count)
{
	++*(unsigned *)count;
}

/* The sanitizers notice a closer that touches the reactor after that. */
TEST(a_reactor_can_be_destroyed_as_soon_as_another_thread_has_closed_its_channel)
{
	const char *address = vacant_address();

	for (unsigned i = 0; i < rounds(40); i++) {
		struct gyre_channel *channel;
		struct gyre_reactor *reactor;
		struct done *drained = done_new();
		unsigned channels = 1;

		CHECK_OK(gyre_reactor_create(shared_runtime(), NULL, &reactor));
		CHECK_OK(gyre_channel_open(reactor, address, NULL, &channel));
		CHECK_GE(gyre_reactor_poll(reactor), 0);

		struct thread *closer = thread_start(close_channel, channel);

		while (channels > 0) {
			CHECK_GE(gyre_reactor_poll(reactor), 0);
			channels = 0;
			CHECK_OK(gyre_reactor_channels(reactor, count_channel, &channels));
		}
		CHECK_OK(gyre_reactor_drain(reactor, 0, note_done, drained));
		while (!drained->count)
			CHECK_GE(gyre_reactor_poll(reactor), 0);
		CHECK_OK(gyre_reactor_destroy(reactor));
		thread_join(closer);
	}
}

/* Widens the moment between a reactor's last look at its links and its sleep. */
static bool dawdle(void *random)
{
	for (uint64_t end = clock_ns() + random_next(random) % (4 * GYRE_USEC); clock_ns() < end;)
		;
	return false;
}

struct dawdler {
	struct gyre_reactor *reactor;
	struct gyre_poller *poller;
	uint64_t random;
};

static void dawdler_toggle(void *arg)
{
	struct dawdler *dawdler = arg;

	if (dawdler->poller)
		gyre_poller_destroy(dawdler->poller);
	else
		gyre_poller_create(dawdler->reactor, dawdle, &dawdler->random, -1,
				   &dawdler->poller);
}

/*
 * With no heartbeat, no deadline in reach and no reply to acknowledge, a lost wake-up is a call
 * that never ends.
 */
TEST(no_wake_up_is_lost_in_event_mode)
{
	struct pair pair = threaded_pair(NULL);
	struct dawdler *dawdlers = scratch(2 * sizeof(*dawdlers));

	for (unsigned i = 0; i < 2; i++) {
		dawdlers[i].reactor = reactor_thread(i);
		gyre_reactor_post_wait(reactor_thread(i), dawdler_toggle, &dawdlers[i]);
		CHECK(dawdlers[i].poller);
	}

	struct load *load = load_start(pair.client, (struct load_opts){ WORK_IDEMPOTENT, 1, 0, 0 });

	/* Shared memory gets the most calls: it alone has no kernel to keep its wake-ups. */
	for (unsigned i = 0; i < rounds(testing("shm") && !SANITIZED ? 1000 : 50); i++)
		load_advance(load, 100);
	CHECK_EQ(load_stop(load), 0);
	caller_finish(caller_start(pair.client, rounds(2000), 64, 20 * GYRE_USEC));
	for (unsigned i = 0; i < 2; i++) {
		gyre_reactor_post_wait(reactor_thread(i), dawdler_toggle, &dawdlers[i]);
		CHECK_GE(reactor_stats(reactor_thread(i)).sleeps, 1);
	}
}

TEST(mode_switches_lose_no_call_and_no_message)
{
	struct pair pair = threaded_pair(NULL);
	struct load *load = load_start(pair.client, (struct load_opts){ WORK, 4, 64, 64 });
	atomic_uint *delivered = scratch(sizeof(*delivered));
	unsigned switches = rounds(10000);
	uint64_t random = 1;

	for (unsigned i = 0; i < switches; i++) {
		struct gyre_reactor *reactor = reactor_thread(random_next(&random) % 2);

		CHECK_OK(gyre_reactor_set_mode(reactor, random_next(&random) % 3));
		AWAIT(gyre_reactor_post(NULL, reactor, count_up, delivered) == 0);
		if (i % 100 == 0) {
			AWAIT(*delivered == i + 1);
			load_advance(load, 1);
		}
	}
	AWAIT(*delivered == switches);
	CHECK_EQ(load_stop(load), 0);
}
