/* SPDX-License-Identifier: BSD-3-Clause */

/* Who gets in: keys, the server's say on a peer, and the limits on sessions and handshakes. */
#include "fixture.h"

static const uint8_t old_key[GYRE_KEY_BYTES] = { 1 };
static const uint8_t new_key[GYRE_KEY_BYTES] = { 1, [GYRE_KEY_BYTES - 1] = 1 };

static struct server *server_with_key(const void *key)
{
	struct gyre_server_opts opts = server_opts();

	opts.key = key;
	return server_new(&opts);
}

static struct client *client_with_key(struct server *server, const void *key)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.key = key;
	return client_new(server->address, &opts);
}

TEST(only_a_client_with_the_key_reaches_a_handler)
{
	struct server *server = server_with_key(old_key);

	check_kept_out(client_with_key(server, new_key), "key");
	check_kept_out(client_with_key(server, NULL), "key");
	CHECK_EQ(server->opened + server->runs, 0);
	CHECK(round_trip(client_with_key(server, old_key), 64, 64));
}

TEST(a_client_with_a_key_refuses_a_server_without_it)
{
	struct server *server = server_with_key(NULL);

	check_kept_out(client_with_key(server, old_key), "key");
	CHECK_EQ(server->runs, 0);
}

TEST(keys_rotate_with_no_pause)
{
	struct server *server = server_with_key(old_key);
	struct client *veteran = client_up(client_with_key(server, old_key));

	gyre_server_set_keys(server->handle, new_key, old_key);
	CHECK(round_trip(client_with_key(server, old_key), 64, 64));
	CHECK(round_trip(veteran, 64, 64));

	struct client *newcomer = client_up(client_with_key(server, new_key));

	gyre_server_set_keys(server->handle, new_key, NULL);
	check_kept_out(client_with_key(server, old_key), "key");
	AWAIT(veteran->error == -EACCES);
	CHECK(round_trip(newcomer, 64, 64));
	CHECK_EQ(veteran->ups + newcomer->ups, 2);

	gyre_server_set_keys(server->handle, NULL, NULL);
	CHECK(round_trip(client_with_key(server, NULL), 64, 64));
}

TEST(a_keyed_session_resumes_for_its_owner)
{
	struct server *server = server_with_key(old_key);
	struct client *client = client_with_key(server, old_key);
	struct call *call = ask(client, HOLD, 64, 64);

	AWAIT(server->held_count);
	CHECK_EQ(cut_links(server->address), 1);
	AWAIT(client_stats(client).reconnects);
	server_release(server);
	CHECK(call_succeeds(call));
	CHECK_EQ(server->opened, 1);
}

TEST(a_server_can_refuse_a_peer_by_its_address)
{
	struct server *server = server_new(NULL);

	server->barred = scheme_of(test_address);
	check_kept_out(client_new(server->address, NULL), "refuse");
	CHECK_EQ(server->opened, 0);
	CHECK(round_trip(client_new(server_listen(server, other_transport_address()), NULL), 0, 0));
}

TEST(a_channel_that_was_refused_at_first_works_once_it_is_let_in)
{
	struct server *server = server_new(NULL);

	server->refusing = true;

	struct client *client = client_new(server->address, NULL);

	CHECK_FAILS(ask(client, WORK, 64, 64), -EACCES, GYRE_NOT_RUN);
	server->refusing = false;
	CHECK(round_trip(client_up(client), 64, 64));
}

TEST(a_refusal_on_one_rail_fails_no_call_that_another_can_carry)
{
	struct server *server = server_new(NULL);
	const char *other = server_listen(server, other_transport_address());

	server->barred = scheme_of(test_address);
	CHECK(round_trip(client_new(text("%s,%s", server->address, other), NULL), 64, 64));
	CHECK_GE(server->peers_barred, 1);
}

TEST(calls_wait_out_a_refusal_of_a_channel_that_has_been_up)
{
	struct pair pair = pair_new(NULL, NULL);

	pair.server->barred = scheme_of(test_address);
	cut_links(pair.server->address);
	AWAIT(pair.client->error == -EACCES);

	struct call *call = ask(pair.client, WORK, 64, 64);
	unsigned before = pair.server->peers_barred;

	AWAIT(pair.server->peers_barred > before + 1);
	pair.server->barred = NULL;
	CHECK(call_succeeds(call));
}

static enum gyre_session_state state_of(struct gyre_session *session)
{
	struct gyre_session_stats stats;

	CHECK_OK(gyre_session_stats(session, &stats, sizeof(stats)));
	return stats.state;
}

/* A client on an address of its own, so that its link can be cut alone. */
struct loner {
	struct client *client;
	struct gyre_session *session;
	const char *address;
};

static struct loner loner_new(struct server *server, int shard)
{
	struct loner loner = { .address = server_listen(server, fresh_address()) };
	struct gyre_channel_opts opts = channel_opts();

	opts.shard = shard;
	loner.client = client_up(client_new(loner.address, &opts));
	loner.session = server->session;
	return loner;
}

/* Leaves its session without a link, as if its process had been killed. */
static void vanish(struct loner loner)
{
	reactor_pause(loner.client->reactor);
	CHECK_EQ(cut_links(loner.address), 1);
	AWAIT(state_of(loner.session) == GYRE_SESSION_DOWN);
}

TEST(the_oldest_session_with_no_link_and_no_call_makes_way_on_any_shard)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_sessions = 3;

	struct server *server = server_new(&opts);

	CHECK_OK(gyre_server_join(server->handle, reactor_new(), NULL));

	struct loner busy = loner_new(server, 0);
	struct loner newer = loner_new(server, 0);
	struct loner older = loner_new(server, 1);
	struct call *held = ask(busy.client, HOLD, 64, 64);

	AWAIT(server->held_count);
	vanish(busy);
	vanish(older);
	vanish(newer);
	CHECK(round_trip(loner_new(server, 0).client, 64, 64));
	AWAIT(server->closed);
	CHECK_EQ(server->close_error, -ECONNABORTED);

	/* The other two still have their sessions, which fill the server again. */
	reactor_resume(newer.client->reactor);
	reactor_resume(busy.client->reactor);
	server_release(server);
	CHECK(call_succeeds(held) && round_trip(newer.client, 64, 64));
	CHECK_EQ(newer.client->sessions + busy.client->sessions, 2);
	CHECK_EQ(server->closed, 1);
	reactor_resume(older.client->reactor);
	AWAIT(older.client->error == -EUSERS);
}

TEST(a_session_over_the_limit_is_refused_until_another_ends)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_sessions = 1;

	struct pair pair = pair_new(&opts, NULL);
	struct client *second = client_down(client_new(pair.server->address, NULL));

	CHECK_SAYS(second->cause, "sessions");

	/* A session with a call keeps its place without a link, and resuming it takes no other. */
	struct call *held = ask(pair.client, HOLD, 64, 64);
	struct call *waiting = ask(second, WORK, 64, 64);

	AWAIT(pair.server->held_count);
	cut_links(pair.server->address);
	AWAIT(client_stats(pair.client).reconnects);
	server_release(pair.server);
	CHECK(call_succeeds(held));
	CHECK_EQ(second->ups + waiting->completions, 0);

	client_close(pair.client, 0);
	CHECK(call_succeeds(waiting));
}

/* A client that has its link, and goes no further. */
static void stall_in_handshake(struct server *server)
{
	struct client *client = client_new(server->address, NULL);

	AWAIT(reactor_stats(client->reactor).links);
	reactor_pause(client->reactor);
	AWAIT(reactor_stats(server->reactor).links);
}

TEST(a_handshake_over_the_limit_is_refused_at_once)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_handshakes = 1;

	struct server *server = server_new(&opts);

	stall_in_handshake(server);
	CHECK_SAYS(client_down(client_new(server->address, NULL))->cause, "handshakes");
}

TEST(a_handshake_that_stalls_gives_up_its_place)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_handshakes = 1;
	opts.handshake_timeout_ns = 100 * GYRE_MSEC * slowdown();

	struct server *server = server_new(&opts);

	stall_in_handshake(server);
	CHECK(round_trip(client_new(server->address, NULL), 64, 64));
}

TEST(an_address_has_one_listener)
{
	struct server *first = server_new(NULL);
	struct server *second = server_new(NULL);

	CHECK_REFUSED(gyre_server_listen(second->handle, first->address, NULL), -EADDRINUSE,
		      first->address);
	CHECK(round_trip(client_new(first->address, NULL), 64, 64));
	CHECK_EQ(first->runs, 1);
}
