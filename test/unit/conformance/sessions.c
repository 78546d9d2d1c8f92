/* SPDX-License-Identifier: BSD-3-Clause */

/* Sessions, the shards that they live on, and what client and server agree on. */
#include "fixture.h"

static int keep_greeting(struct gyre_session *session, const void *greeting, size_t greeting_len,
			 void *arg)
{
	struct server *server = arg;

	gyre_session_set_user(session, memcpy(scratch(greeting_len + 1), greeting, greeting_len));
	server->opened++;
	return 0;
}

TEST(greetings_cross_and_a_request_shows_its_session)
{
	struct gyre_server_opts server = server_opts();
	struct gyre_channel_opts channel = channel_opts();
	char longest[GYRE_GREETING_MAX];

	pattern_fill_flat(longest, sizeof(longest), 1);
	server.on_open = keep_greeting;
	server.greeting = longest;
	server.greeting_len = sizeof(longest);
	channel.greeting = "volume 7";
	channel.greeting_len = 8;

	struct pair pair = pair_new(&server, &channel);

	CHECK_EQ(pair.client->greeting_len, sizeof(longest));
	CHECK(pattern_holds_flat(pair.client->greeting, sizeof(longest), 1));
	CHECK(!strcmp(pair.client->rail, pair.server->address));
	ask(pair.client, HOLD, 0, 0);
	AWAIT(pair.server->held_count);

	struct gyre_session *session = gyre_request_session(pair.server->held[0]);

	CHECK(!strcmp(gyre_session_user(session), "volume 7"));
	CHECK(gyre_session_reactor(session) == pair.server->reactor);
	CHECK_EQ(gyre_session_shard(session), 0);
	CHECK_SAYS(gyre_session_peer(session), scheme_of(test_address));
}

static int greet_in_kind(struct gyre_session *session, const void *greeting, size_t greeting_len,
			 void *arg)
{
	void *copy = memcpy(scratch(greeting_len), greeting, greeting_len);

	((struct server *)arg)->opened++;
	return gyre_session_greet(session, copy, greeting_len);
}

TEST(a_session_can_have_a_greeting_of_its_own)
{
	struct gyre_server_opts server = server_opts();
	struct gyre_channel_opts channel = channel_opts();

	server.on_open = greet_in_kind;
	server.greeting = "for everyone else";
	server.greeting_len = 17;
	channel.greeting = "volume 7";
	channel.greeting_len = 8;

	struct pair pair = pair_new(&server, &channel);

	CHECK_EQ(pair.client->greeting_len, 8);
	CHECK(!memcmp(pair.client->greeting, "volume 7", 8));
	ask(pair.client, HOLD, 0, 0);
	AWAIT(pair.server->held_count);

	struct gyre_session *session = gyre_request_session(pair.server->held[0]);

	CHECK_EQ(gyre_session_greet(session, "", GYRE_GREETING_MAX + 1), -EINVAL);
	CHECK_EQ(gyre_session_greet(session, "", 0), -EALREADY);
}

TEST(a_session_closes_only_after_its_last_request)
{
	struct pair pair = pair_new(NULL, NULL);

	ask(pair.client, HOLD, 64, 64);

	struct gyre_request *request = server_take(pair.server);

	client_close(pair.client, 0);
	CHECK_EQ(done_await(pair.client->finished), -ETIMEDOUT);
	AWAIT(gyre_request_cancelled(request));
	linger(5 * GYRE_MSEC);
	CHECK_EQ(pair.server->closed, 0);
	server_answer(pair.server, request);
	AWAIT(pair.server->closed);
	CHECK_OK(pair.server->close_error);
}

TEST(an_evicted_session_fails_its_calls_and_may_be_kept_out)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	pair.server->refusing = true;
	CHECK_OK(gyre_session_evict(pair.server->session));
	CHECK(gyre_request_cancelled(request));
	CHECK_FAILS(call, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	server_answer(pair.server, request);
	AWAIT(pair.server->closed);
	CHECK_EQ(pair.server->close_error, -ECONNABORTED);
	AWAIT(pair.client->error == -EACCES);
	CHECK_SAYS(pair.client->cause, "refused");

	pair.server->refusing = false;
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(pair.client->sessions, 2);
}

static struct client *client_of_shard(struct server *server, int shard)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.shard = shard;
	return client_new(server->address, &opts);
}

static struct gyre_reactor *add_shard(struct server *server, struct gyre_reactor *reactor,
				      int expected)
{
	int shard = -1;

	CHECK_OK(gyre_server_join(server->handle, reactor, &shard));
	CHECK_EQ(shard, expected);
	return reactor;
}

TEST(sessions_spread_over_the_shards)
{
	struct gyre_reactor *spare[] = { reactor_new(), reactor_new() };
	struct server *server = server_new(NULL);
	struct gyre_reactor *reactor = reactor_new();
	unsigned sessions[3] = { 0 };

	add_shard(server, spare[0], 1);
	add_shard(server, spare[1], 2);
	CHECK_EQ(gyre_server_join(server->handle, spare[1], NULL), -EEXIST);
	for (unsigned i = 0; i < 6; i++) {
		int shard =
			client_stats(client_up(client_open(reactor, server->address, NULL))).shard;

		CHECK(shard >= 0 && shard < 3);
		sessions[shard]++;
	}
	CHECK(sessions[0] == 2 && sessions[1] == 2 && sessions[2] == 2);
}

TEST(a_server_starts_with_its_runtimes_reactors_as_shards)
{
	struct gyre_server_opts opts = server_opts();

	opts.manual_join = false;

	struct server *server = server_start(reactor_thread(0), &opts, NULL);

	for (int shard = 1; shard >= 0; shard--) {
		struct client *client = client_of_shard(server, shard);

		CHECK(round_trip(client, 64, 64));
		CHECK_EQ(client_stats(client).shard, shard);
	}
}

TEST(a_channel_waits_for_the_shard_that_it_names)
{
	struct gyre_reactor *second = reactor_new();
	struct server *server = server_new(NULL);
	struct client *client = client_down(client_of_shard(server, 1));

	CHECK_SAYS(client->cause, "shard");
	add_shard(server, second, 1);
	ask(client, HOLD, 0, 0);
	AWAIT(server->held_count);
	CHECK(gyre_request_reactor(server->held[0]) == second);
	CHECK_EQ(gyre_session_shard(server->session), 1);
}

TEST(a_session_stays_on_its_shard_across_reconnects)
{
	struct gyre_reactor *second = reactor_new();
	struct pair pair = pair_new(NULL, NULL);

	add_shard(pair.server, second, 1);
	CHECK_EQ(cut_links(pair.server->address), 1);
	AWAIT(client_stats(pair.client).reconnects);
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(client_stats(pair.client).shard, 0);
	CHECK_EQ(pair.server->opened, 1);
}

TEST(the_clients_of_a_shard_that_leaves_move_with_no_failed_call)
{
	struct gyre_reactor *second = reactor_new();
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_server *server = pair.server->handle;
	struct load *load = load_start(pair.client, (struct load_opts){ WORK, 8, 9 * KIB, 64 });
	struct done *left = done_new();

	CHECK_EQ(gyre_server_leave(server, second, NEVER, NULL, NULL), -ENOENT);
	add_shard(pair.server, second, 1);
	load_advance(load, 20);
	CHECK_OK(gyre_server_leave(server, pair.server->reactor, NEVER, note_done, left));
	CHECK_EQ(gyre_server_leave(server, pair.server->reactor, NEVER, NULL, NULL), -EALREADY);
	CHECK_OK(done_await(left));
	load_advance(load, 20);
	CHECK_EQ(client_stats(pair.client).shard, 1);
	CHECK_EQ(load_stop(load), 0);
	add_shard(pair.server, pair.server->reactor, 0);
}

TEST(peers_that_differ_agree_on_the_smaller_values)
{
	struct gyre_opts roomy = runtime_opts(8 * MIB);
	struct gyre_server_opts opts = server_opts();

	roomy.eager_bytes = 16 * KIB;
	roomy.small_percent = 50;
	opts.depth = 3;
	opts.max_payload = 100 * KIB;

	struct gyre *gyre = runtime_new(&roomy);
	struct server *servers[] = { server_new(&opts),
				     server_start(reactor_in(gyre), &opts, NULL) };
	struct gyre_reactor *reactors[] = { reactor_new(), reactor_in(gyre) };

	for (size_t i = 0; i < 4; i++) {
		struct client *client = client_open(reactors[i % 2], servers[i / 2]->address, NULL);

		CHECK(all_succeed(ask_many(client, 8, WORK, 16 * KIB, 16 * KIB), 8));

		struct gyre_channel_stats agreed = client_stats(client);

		CHECK_EQ(agreed.slots, 3);
		CHECK_EQ(agreed.max_payload, 100 * KIB);
		CHECK_EQ(agreed.eager_bytes, i == 3 ? 16 * KIB : 4 * KIB);
	}
}

TEST(clients_whose_calls_share_slot_numbers_get_their_own_replies)
{
	struct server *server = server_new(NULL);
	struct client *first = client_new(server->address, NULL);
	struct client *second = client_new(server->address, NULL);
	struct call *mine = ask(first, HOLD, 9 * KIB, 9 * KIB);
	struct call *yours = ask(second, HOLD, 9 * KIB, 9 * KIB);

	AWAIT(server->held_count == 2);
	call_cancel(mine);
	AWAIT(gyre_request_cancelled(server->held[0]) || gyre_request_cancelled(server->held[1]));
	for (unsigned i = 0; i < 2; i++)
		CHECK_EQ(gyre_request_cancelled(server->held[i]),
			 order_of(server->held[i]).tag == mine->order.tag);
	server_release(server);
	CHECK(call_succeeds(yours));
}

/* On RDMA that is more reactors than a small machine's device has completion vectors. */
TEST(many_reactors_open_many_channels_at_once_under_load)
{
	struct pair pair = pair_new(NULL, NULL);
	struct load *load = load_start(pair.client, (struct load_opts){ WORK, 4, 512, 512 });
	struct gyre_reactor *reactors[6];
	struct call *calls[2 * COUNT_OF(reactors)];

	for (size_t i = 0; i < COUNT_OF(reactors); i++)
		reactors[i] = reactor_new();
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		calls[i] =
			ask(client_open(reactors[i / 2], pair.server->address, NULL), WORK, 64, 64);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(load_stop(load), 0);
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		CHECK_EQ(calls[i]->client->downs, 0);
}
