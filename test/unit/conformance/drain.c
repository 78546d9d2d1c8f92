/* SPDX-License-Identifier: BSD-3-Clause */

/* Closing channels, servers and reactors while they have work, and handing over to a successor. */
#include <unistd.h>

#include "fixture.h"

TEST(a_closing_channel_lets_its_calls_finish)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_channel *channel = pair.client->channel;
	struct call **calls = ask_many(pair.client, 4, HOLD, 9 * KIB, 9 * KIB);

	CHECK_OK(gyre_channel_close(channel, NEVER, note_done, pair.client->finished));
	CHECK_EQ(gyre_channel_close(channel, 0, NULL, NULL), -EALREADY);
	CHECK_EQ(call_try(pair.client, call_new(WORK, 0, 0)), -ESHUTDOWN);
	pair.client->channel = NULL;
	AWAIT(pair.server->held_count == 4);
	CHECK_EQ(pair.client->finished->count, 0);

	server_release(pair.server);
	CHECK_OK(done_await(pair.client->finished));
	for (unsigned i = 0; i < 4; i++)
		CHECK_EQ(calls[i]->completions, 1);
	CHECK(all_succeed(calls, 4));
	AWAIT(pair.server->closed);
	CHECK_OK(pair.server->close_error);
}

TEST(a_closing_channel_ends_the_calls_that_outlast_its_drain)
{
	struct gyre_server_opts opts = server_opts();

	opts.depth = 1;

	struct pair pair = pair_new(&opts, NULL);
	struct call **calls = ask_many(pair.client, 2, HOLD, 64, 64);

	AWAIT(pair.server->held_count);
	client_close(pair.client, 5 * GYRE_MSEC);
	CHECK_EQ(done_await(pair.client->finished), -ETIMEDOUT);
	CHECK_FAILS(calls[0], -ESHUTDOWN, GYRE_MAY_HAVE_RUN);
	CHECK_FAILS(calls[1], -ESHUTDOWN, GYRE_NOT_RUN);
}

TEST(a_channel_can_be_closed_at_any_step_of_its_connecting)
{
	struct gyre_server_opts opts = server_opts();

	opts.session_timeout_ns = 100 * GYRE_MSEC * slowdown();

	struct server *server = server_new(&opts);
	struct gyre_reactor *reactor = reactor_new();
	bool was_up = false;

	for (unsigned steps = 0; !was_up; steps += 1 + steps / 4) {
		struct client *client = client_open(reactor, server->address, NULL);

		for (unsigned i = 0; i < steps; i++)
			step();
		was_up = client->ups;
		client_close(client, 0);
		CHECK_OK(done_await(client->finished));
	}
	AWAIT(server->closed == server->opened);
	AWAIT(!reactor_stats(reactor).links && !reactor_stats(server->reactor).links);
}

TEST(a_closing_server_finishes_what_it_started_and_leaves_the_rest_to_its_successor)
{
	struct pair pair = pair_new(NULL, NULL);
	uint64_t incarnation = pair.client->incarnation;
	struct call *started = ask(pair.client, HOLD, 64, MIB);
	struct gyre_request *request = server_take(pair.server);

	server_close(pair.server, NEVER);
	linger(5 * GYRE_MSEC);

	struct call *later = ask(pair.client, WORK, MIB, 64);

	linger(5 * GYRE_MSEC);
	CHECK(!gyre_request_cancelled(request));
	CHECK_EQ(pair.server->finished->count, 0);
	server_answer(pair.server, request);
	CHECK(call_succeeds(started));
	CHECK_OK(done_await(pair.server->finished));
	CHECK_EQ(pair.server->close_error, -ESHUTDOWN);
	CHECK_EQ(later->completions, 0);

	struct server *successor = server_start(pair.server->reactor, NULL, pair.server->address);

	CHECK(call_succeeds(later));
	CHECK_EQ(pair.server->runs, 1);
	CHECK_EQ(successor->runs, 1);
	CHECK(pair.client->incarnation != incarnation);
}

static void release_held(void *server)
{
	server_release(server);
}

static void count_drain(struct gyre_request *request, void *arg)
{
	struct server *server = arg;

	((unsigned *)server->user)[gyre_request_payload_len(request) > 64]++;
}

/* Of the bulk call only the head has come when the drain begins, so its handler starts later. */
TEST(each_held_request_is_told_of_a_drain_once)
{
	struct gyre_server_opts opts = server_opts();
	unsigned told[2] = { 0, 0 };

	opts.on_drain = count_drain;

	struct pair pair = pair_new(&opts, NULL);
	struct call **calls = ask_many(pair.client, 3, HOLD, 64, 64);

	pair.server->user = told;
	AWAIT(pair.server->held_count == 3);
	CHECK(round_trip(pair.client, 64, 64));

	struct call *bulk = ask(pair.client, HOLD, SERVER_PAYLOAD_MAX, 0);

	AWAIT(server_stats(pair.server).held_bytes >= SERVER_PAYLOAD_MAX);
	CHECK_EQ(told[0] + told[1], 0);
	server_close(pair.server, NEVER);
	AWAIT(told[0] && told[1]);
	server_release(pair.server);
	CHECK(all_succeed(calls, 3) && call_succeeds(bulk));
	CHECK_OK(done_await(pair.server->finished));
	CHECK(told[0] == 3 && told[1] == 1);
}

static void answer_at_drain(struct gyre_request *request, void *server)
{
	server_answer(server, request);
}

static void keep(struct gyre_request *request, void *server)
{
}

TEST(a_request_that_is_answered_at_a_drain_lets_its_channel_move_on)
{
	struct gyre_server_opts opts = server_opts();

	opts.on_drain = answer_at_drain;

	struct pair pair = pair_new(&opts, NULL);

	pair.server->custom = keep;

	struct call *watch = ask(pair.client, CUSTOM, 64, 64);

	AWAIT(server_stats(pair.server).held == 1);
	server_close(pair.server, NEVER);

	struct server *successor = server_start(reactor_new(), NULL, pair.server->address);

	CHECK(call_succeeds(watch));
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(successor->runs, 1);
}

TEST(a_reply_that_is_given_as_a_drain_runs_out_still_arrives)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	uint64_t drain_ns = 100 * GYRE_MSEC * slowdown();
	struct gyre_timer *timer;

	AWAIT(pair.server->held_count == 1);
	CHECK_OK(gyre_timer_create(pair.server->reactor, release_held, pair.server, &timer));
	CHECK_OK(gyre_timer_start(timer, drain_ns, 0));
	server_close(pair.server, drain_ns);
	client_down(pair.client);
	if (pair.server->released)
		SKIP("the machine stalled for the whole drain");
	/* No reactor has a turn meanwhile, so the next one runs both timers, the reply's first. */
	usleep((useconds_t)(drain_ns / GYRE_USEC));
	CHECK(call_succeeds(call));
}

/* The client's reactor hears of the link's end before it has looked for frames. */
TEST(a_client_that_stalls_through_the_end_of_a_drain_still_gets_its_reply)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);

	AWAIT(pair.server->held_count == 1);
	reactor_pause(pair.client->reactor);
	server_release(pair.server);
	server_close(pair.server, 0);
	done_await(pair.server->finished);
	linger(20 * GYRE_MSEC * slowdown());
	reactor_resume(pair.client->reactor);
	CHECK(call_succeeds(call));
}

TEST(a_closing_server_refuses_a_second_close_a_shard_and_an_address)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_server *server = pair.server->handle;
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);
	struct done *second = done_new();

	server_close(pair.server, NEVER);
	CHECK_REFUSED(gyre_server_close(server, 0, note_done, second), -EALREADY, "closed");
	CHECK_REFUSED(gyre_server_join(server, pair.client->reactor, NULL), -ESHUTDOWN, "closed");
	CHECK_REFUSED(gyre_server_listen(server, fresh_address(), NULL), -ESHUTDOWN, "closed");
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
	CHECK_OK(done_await(pair.server->finished));
	CHECK_EQ(second->count, 0);
}

struct closing {
	atomic_bool returned;
	struct done done;
};

static void note_done_after_return(int error, void *arg)
{
	struct closing *closing = arg;

	for (uint64_t limit = clock_ns() + patience(); !closing->returned && clock_ns() < limit;)
		usleep(100);
	note_done(closing->returned ? error : -EDEADLK, &closing->done);
}

TEST(closing_a_server_without_shards_does_not_wait_for_its_callback)
{
	struct closing *closing = scratch(sizeof(*closing));
	struct gyre_server_opts opts = server_opts();
	struct gyre_server *server;

	opts.manual_join = true;
	CHECK_OK(gyre_server_create(shared_runtime(), &opts, &server));
	CHECK_OK(gyre_server_close(server, 0, note_done_after_return, closing));
	closing->returned = true;
	CHECK_OK(done_await(&closing->done));
}

TEST(rolling_upgrades_under_load_fail_no_call_and_repeat_none)
{
	struct pair pair = pair_new(NULL, NULL);
	struct load *eager = load_start(pair.client, (struct load_opts){ WORK, 16, 512, 512 });
	struct load *bulk =
		load_start(pair.client, (struct load_opts){ WORK, 2, 200 * KIB, 9 * KIB });
	struct server *server = pair.server;
	unsigned runs = 0;

	for (unsigned i = 0; i < rounds(10); i++) {
		struct server *former = server;

		load_advance(bulk, 1 + i % 3);
		server_close(former, NEVER);
		server = server_start(former->reactor, NULL, former->address);
		CHECK_OK(done_await(former->finished));
		runs += former->runs;
	}
	CHECK_EQ(load_stop(eager) + load_stop(bulk), 0);
	CHECK_EQ(runs + server->runs, eager->succeeded + bulk->succeeded);
}

TEST(a_closing_server_cancels_the_requests_that_outlast_its_drain)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	server_close(pair.server, 5 * GYRE_MSEC);
	CHECK_EQ(done_await(pair.server->finished), -ETIMEDOUT);
	CHECK(gyre_request_cancelled(request));
	CHECK_EQ(pair.server->closed, 0);
	server_answer(pair.server, request);
	AWAIT(pair.server->closed);

	struct server *successor = server_start(pair.server->reactor, NULL, pair.server->address);

	CHECK_FAILS(call, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(successor->runs, 0);
}

TEST(a_draining_reactor_leaves_its_servers_and_closes_its_channels)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_reactor *reactor = pair.server->reactor;
	struct gyre_channel_opts opts = channel_opts();
	struct gyre_channel *channel;
	struct gyre_shard_stats stats;
	struct done *drained = done_new();

	opts.on_state = NULL;
	CHECK_OK(gyre_channel_open(reactor, pair.server->address, &opts, &channel));
	AWAIT(pair.server->opened == 2);
	CHECK_REFUSED(gyre_reactor_destroy(reactor), -EBUSY, "drain");
	CHECK_OK(gyre_reactor_drain(reactor, NEVER, note_done, drained));
	CHECK_EQ(gyre_reactor_drain(reactor, 0, note_done, drained), -EALREADY);
	CHECK_OK(done_await(drained));
	CHECK_EQ(gyre_channel_open(reactor, pair.server->address, NULL, &channel), -ESHUTDOWN);
	CHECK_EQ(pair.server->closed, 2);
	CHECK_EQ(reactor_stats(reactor).links, 0);
	CHECK_EQ(gyre_shard_stats(pair.server->handle, reactor, &stats, sizeof(stats)), -ENOENT);
	CHECK_EQ(gyre_server_join(pair.server->handle, reactor, NULL), -ESHUTDOWN);
}

TEST(a_closing_server_does_not_wait_for_a_client_that_cannot_come_back)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *held = server_take(pair.server);

	server_close(pair.server, NEVER);
	client_down(pair.client);
	cut_links(pair.server->address);
	AWAIT(gyre_request_cancelled(held));
	server_answer(pair.server, held);
	CHECK_OK(done_await(pair.server->finished));
	call_cancel(call);
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);
}
