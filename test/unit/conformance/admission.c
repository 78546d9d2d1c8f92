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

static void check_kept_out(struct client *client, const char *cause)
{
	struct call *call = ask(client, WORK, 64, 64);

	CHECK_SAYS(client_down(client)->cause, cause);
	CHECK_LE(client->error, -1);
	CHECK_EQ(client->ups, 0);
	client_close(client, 0);
	CHECK_FAILS(call, -ESHUTDOWN, GYRE_NOT_RUN);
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
	CHECK(round_trip(client_with_key(server, new_key), 64, 64));

	gyre_server_set_keys(server->handle, new_key, NULL);
	check_kept_out(client_with_key(server, old_key), "key");
	CHECK(round_trip(veteran, 64, 64));
	CHECK_EQ(veteran->ups, 1);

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

TEST(a_session_over_the_limit_is_refused_until_another_ends)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_sessions = 1;

	struct pair pair = pair_new(&opts, NULL);
	struct client *second = client_down(client_new(pair.server->address, NULL));

	CHECK_SAYS(second->cause, "sessions");

	/* A link that resumes a session is no new session. */
	cut_links(pair.server->address);
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(second->ups, 0);

	client_close(pair.client, 0);
	CHECK(round_trip(second, 64, 64));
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
