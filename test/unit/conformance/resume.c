/* SPDX-License-Identifier: BSD-3-Clause */

/* A broken link is not a failed call, a handler runs at most once, and up means a round trip. */
#include "fixture.h"

static void cut_and_await_reconnect(struct pair pair)
{
	uint64_t reconnects = client_stats(pair.client).reconnects;

	CHECK_EQ(cut_links(pair.server->address), 1);
	AWAIT(client_stats(pair.client).reconnects > reconnects);
}

TEST(a_call_whose_handler_is_running_survives_its_link)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *eager = ask(pair.client, HOLD, 64, 64);
	struct call *bulk = ask(pair.client, HOLD, MIB, MIB);

	AWAIT(pair.server->held_count == 2);
	cut_and_await_reconnect(pair);
	AWAIT(server_stats(pair.server).duplicates == 2);
	CHECK_EQ(client_stats(pair.client).resent, 2);
	CHECK(!gyre_request_cancelled(pair.server->held[0]));
	server_release(pair.server);
	CHECK(call_succeeds(eager) && call_succeeds(bulk));
	CHECK_EQ(pair.server->runs, 2);
	CHECK_EQ(pair.client->sessions, 1);
	CHECK_EQ(pair.server->closed, 0);
}

TEST(a_reply_that_was_lost_with_its_link_is_repeated)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *calls[] = { ask(pair.client, HOLD, 0, 64), ask(pair.client, HOLD, 0, MIB) };

	AWAIT(pair.server->held_count == 2);
	reactor_pause(pair.client->reactor);
	CHECK_EQ(cut_links(pair.server->address), 1);
	AWAIT(!reactor_stats(pair.server->reactor).links);
	server_release(pair.server);
	CHECK_EQ(server_stats(pair.server).requests, 2);

	reactor_resume(pair.client->reactor);
	CHECK(all_succeed(calls, 2));
	CHECK_EQ(pair.server->runs, 2);
	AWAIT(server_stats(pair.server).requests == 0);
}

TEST(a_cancel_that_was_lost_with_its_link_is_repeated)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);

	AWAIT(pair.server->held_count);
	CHECK_EQ(cut_links(pair.server->address), 1);
	call_cancel(call);
	AWAIT(gyre_request_cancelled(pair.server->held[0]));
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);
}

TEST(links_that_break_under_load_lose_no_call_and_repeat_none)
{
	struct pair pair = pair_new(NULL, NULL);
	struct load *eager = load_start(pair.client, (struct load_opts){ WORK, 16, 4 * KIB, 64 });
	struct load *bulk =
		load_start(pair.client, (struct load_opts){ WORK, 2, 300 * KIB, 300 * KIB });
	uint64_t random = 1;

	for (unsigned i = 0; i < rounds(40); i++) {
		load_advance(bulk, 1);
		for (uint32_t steps = random_next(&random) % 8; steps; steps--)
			step();
		cut_and_await_reconnect(pair);
	}
	CHECK_EQ(load_stop(eager) + load_stop(bulk), 0);
	CHECK_EQ(pair.server->runs, eager->succeeded + bulk->succeeded);
	CHECK_EQ(pair.client->sessions, 1);
}

TEST(a_channel_finds_a_server_that_starts_late)
{
	const char *address = vacant_address();
	struct client *client = client_down(client_new(address, NULL));
	struct call *call = ask(client, WORK, 64, 64);

	CHECK_EQ(client->error, -ECONNREFUSED);
	CHECK_SAYS(client->cause, address);
	CHECK_EQ(client_stats(client).last_error, -ECONNREFUSED);
	server_start(reactor_new(), NULL, address);
	CHECK(call_succeeds(call));
}

TEST(a_server_that_accepts_links_but_does_not_answer_is_down)
{
	struct gyre_channel_opts opts = channel_opts();
	struct server *server = server_new(NULL);

	opts.connect_timeout_ns = 50 * GYRE_MSEC * slowdown();
	reactor_pause(server->reactor);

	struct client *client = client_down(client_new(server->address, &opts));

	CHECK_EQ(client->error, -ETIMEDOUT);
	CHECK_SAYS(client->cause, server->address);
	CHECK_EQ(client->ups, 0);
	reactor_resume(server->reactor);
	CHECK(round_trip(client, 64, 64));
}

static struct pair pair_with_heartbeats(const struct gyre_server_opts *server, uint64_t interval)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.heartbeat_ns = interval;
	return pair_new(server, &opts);
}

TEST(silence_marks_a_channel_down_but_fails_no_call)
{
	struct pair pair = pair_with_heartbeats(NULL, 5 * GYRE_MSEC * slowdown());
	struct call *call = ask(pair.client, HOLD, 64, 64);

	AWAIT(pair.server->held_count && client_stats(pair.client).heartbeats >= 2);
	reactor_pause(pair.server->reactor);
	CHECK_EQ(client_down(pair.client)->error, -ETIMEDOUT);
	reactor_resume(pair.server->reactor);
	client_up(pair.client);
	server_release(pair.server);
	CHECK(call_succeeds(call));
	CHECK_EQ(pair.server->runs, 1);
}

TEST(a_reactors_own_stall_does_not_count_against_its_peer)
{
	uint64_t interval = 20 * GYRE_MSEC * slowdown();
	struct pair pair = pair_with_heartbeats(NULL, interval);

	ask(pair.client, HOLD, 64, 64);
	AWAIT(pair.server->held_count);
	reactor_pause(pair.client->reactor);
	linger(5 * interval);
	reactor_resume(pair.client->reactor);
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(pair.client->downs, 0);
}

TEST(a_busy_link_carries_no_heartbeats)
{
	uint64_t interval = 10 * GYRE_MSEC * slowdown();
	struct pair pair = pair_with_heartbeats(NULL, interval);
	uint64_t busy = 0;

	/* Only a round trip that was itself held up for an interval may have had one. */
	while (busy < 4 * interval) {
		uint64_t start = clock_ns();

		CHECK(round_trip(pair.client, 0, 0));

		uint64_t before = client_stats(pair.client).heartbeats;

		CHECK(round_trip(pair.client, 0, 0));
		if (clock_ns() - start < interval / 2) {
			CHECK_EQ(client_stats(pair.client).heartbeats, before);
			busy += clock_ns() - start;
		}
	}
}

TEST(a_silent_peer_loses_its_session_and_may_return)
{
	struct gyre_server_opts opts = server_opts();

	opts.session_timeout_ns = 100 * GYRE_MSEC * slowdown();

	struct pair pair = pair_with_heartbeats(&opts, GYRE_MSEC * slowdown());
	struct call *old = ask(pair.client, HOLD, 64, MIB);
	struct gyre_request *request = server_take(pair.server);

	reactor_pause(pair.client->reactor);
	AWAIT(gyre_request_cancelled(request));
	server_answer(pair.server, request);
	AWAIT(pair.server->closed);
	CHECK_EQ(pair.server->close_error, -ETIMEDOUT);
	AWAIT(server_stats(pair.server).held_bytes == 0);

	reactor_resume(pair.client->reactor);
	CHECK_FAILS(old, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	CHECK(round_trip(pair.client, 64, MIB));
	CHECK_GE(pair.client->sessions, 2);
}
