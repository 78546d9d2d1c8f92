/* SPDX-License-Identifier: BSD-3-Clause */

/* Replacing keys and greetings while calls go on. */
#include "fixture.h"

#define OLD_ALICE key_new("alice", 1)
#define NEW_ALICE key_new("alice", 2)
#define BOB       key_new("bob", 3)

static struct load *busy(struct client *client)
{
	struct load *load = load_start(client, (struct load_opts){ WORK, 8, 20 * KIB, 600 });

	load_advance(load, 20);
	return load;
}

TEST(removing_a_key_ends_its_sessions_and_no_others)
{
	struct server *server = server_with(KEYS(OLD_ALICE, NEW_ALICE, BOB));

	CHECK_OK(gyre_server_join(server->handle, reactor_new(), NULL));

	struct client *first = client_up(client_with(server, KEYS(OLD_ALICE)));
	struct client *second = client_up(client_with(server, KEYS(OLD_ALICE)));
	struct client *renewed = client_up(client_with(server, KEYS(NEW_ALICE)));
	struct client *bob = client_up(client_with(server, KEYS(BOB)));

	CHECK(client_stats(first).shard != client_stats(second).shard);
	gyre_server_set_credentials(server->handle, KEYS(NEW_ALICE, BOB));
	AWAIT(server->closed == 2 && first->error == -EACCES && second->error == -EACCES);
	CHECK_EQ(server->close_error, -EKEYREVOKED);
	CHECK_SAYS(first->cause, "key of \"alice\" is wrong");
	CHECK(round_trip(renewed, 64, 64) && round_trip(bob, 64, 64));
	CHECK_EQ(renewed->ups + bob->ups + server->closed, 4);
}

TEST(the_first_key_of_a_server_ends_the_sessions_that_have_none)
{
	struct server *server = server_with(NULL);
	struct client *client = client_up(client_with(server, NULL));

	gyre_server_set_credentials(server->handle, KEYS(BOB));
	AWAIT(server->closed && client->error == -EACCES);
	CHECK_OK(gyre_channel_set_credentials(client->channel, KEYS(BOB)));
	CHECK(round_trip(client, 64, 64));
}

/* The client is held at each of its turns in the handshake, and the key is removed meanwhile. */
TEST(a_key_that_is_removed_during_a_handshake_keeps_no_session)
{
	struct gyre_credentials *with = KEYS(OLD_ALICE), *without = KEYS(BOB);
	struct server *server = server_with(with);
	bool was_up = false;

	for (unsigned turns = 1; !was_up; turns++) {
		const void *mark = clean_up_mark();

		gyre_server_set_credentials(server->handle, with);

		struct client *client = client_with(server, with);

		reactor_pause(client->reactor);
		for (unsigned i = 0; i < turns && client->ups == 0; i++) {
			AWAIT(!is_asleep(client->reactor));
			gyre_reactor_poll(client->reactor);
		}
		was_up = client->ups > 0;
		AWAIT(was_up || !is_asleep(client->reactor));
		gyre_server_set_credentials(server->handle, without);
		reactor_resume(client->reactor);
		AWAIT(client->error == -EACCES && server->closed == server->opened);
		clean_up_to(mark);
	}
}

TEST(a_channels_key_is_replaced_with_no_failed_call)
{
	struct server *server = server_with(KEYS(OLD_ALICE));
	struct client *client = client_with(server, KEYS(OLD_ALICE));
	struct call *held = ask(client, HOLD, 64, 64);
	struct load *load = busy(client);

	/* While the server refuses the new key, the link in use stays. */
	CHECK_OK(gyre_channel_set_credentials(client->channel, KEYS(NEW_ALICE)));
	AWAIT(client->renewal == -EACCES);
	CHECK(logged("key of \"alice\" is wrong"));
	load_advance(load, 20);
	gyre_server_set_credentials(server->handle, KEYS(OLD_ALICE, NEW_ALICE));
	AWAIT(client->renewal == 0);
	gyre_server_set_credentials(server->handle, KEYS(NEW_ALICE));
	load_advance(load, 100);
	server_release(server);
	CHECK(call_succeeds(held));
	CHECK_EQ(load_stop(load), 0);
	CHECK_EQ(client->ups, 3);
	CHECK_EQ(client->sessions + client->downs + server->closed, 1);
}

/* The key is set after each number of the client's turns, so also while its PROOF is on its way. */
TEST(a_link_that_was_begun_with_the_old_key_is_reported_as_such)
{
	struct gyre_credentials *old = KEYS(OLD_ALICE), *new = KEYS(NEW_ALICE);
	struct server *server = server_with(old);
	bool was_up = false;

	for (unsigned turns = 1; !was_up; turns++) {
		const void *mark = clean_up_mark();
		struct client *client = client_with(server, old);

		reactor_pause(client->reactor);
		for (unsigned i = 0; i < turns && client->ups == 0; i++) {
			AWAIT(!is_asleep(client->reactor));
			gyre_reactor_poll(client->reactor);
		}
		was_up = client->ups > 0;
		CHECK_OK(gyre_channel_set_credentials(client->channel, new));
		reactor_resume(client->reactor);
		AWAIT(client->ups > was_up || client->downs > 0);
		CHECK(client->ups == 0 || client->renewal != 0);
		clean_up_to(mark);
	}
}

static void note_identity(struct gyre_request *request, void *arg)
{
	struct server *server = arg;
	const char *identity = gyre_session_identity(gyre_request_session(request));

	snprintf(server->user, GYRE_IDENTITY_MAX, "%s", identity);
	server_answer(server, request);
}

static struct server *server_noting_identity(void)
{
	struct server *server = server_with(KEYS(OLD_ALICE, BOB));

	server->custom = note_identity;
	server->user = scratch(GYRE_IDENTITY_MAX);
	return server;
}

struct renaming {
	struct client *client;
	struct gyre_credentials *credentials;
	struct call *call;
};

static void rename_and_call(const struct gyre_result *result, void *arg)
{
	struct renaming *renaming = arg;

	CHECK_OK(gyre_channel_set_credentials(renaming->client->channel, renaming->credentials));
	renaming->call = ask(renaming->client, CUSTOM, 64, 64);
}

/* A call that a callback starts may leave at once, without waiting for the end of the turn. */
TEST(the_next_call_runs_as_the_new_identity)
{
	struct server *server = server_noting_identity();
	struct renaming renaming = { .client = client_up(client_with(server, KEYS(OLD_ALICE))),
				     .credentials = KEYS(BOB) };

	CHECK_OK(gyre_call_start(renaming.client->channel, &(struct gyre_call){ .method = CUSTOM },
				 rename_and_call, &renaming, NULL));
	AWAIT(renaming.call);
	CHECK_SAYS(server->user, "alice");
	CHECK(call_succeeds(renaming.call));
	CHECK_SAYS(server->user, "bob");
}

TEST(a_call_that_waits_for_room_keeps_the_identity_that_sent_it)
{
	struct gyre_server_opts opts = server_opts_proving(KEYS(OLD_ALICE, BOB));

	opts.max_requests = 1;

	struct server *server = server_new(&opts);
	struct call *held = ask(client_with(server, KEYS(BOB)), HOLD, 64, 64);

	server->custom = note_identity;
	server->user = scratch(GYRE_IDENTITY_MAX);
	AWAIT(server->held_count);

	struct client *client = client_with(server, KEYS(OLD_ALICE));
	struct call *waiting = ask(client, CUSTOM, 64, 64);

	AWAIT(client_waiting(client, GYRE_WAIT_BUFFER));
	CHECK_OK(gyre_channel_set_credentials(client->channel, KEYS(BOB)));
	linger(50 * GYRE_MSEC);
	server_release(server);
	CHECK(call_succeeds(held) && call_succeeds(waiting));
	CHECK_SAYS(server->user, "alice");
}

TEST(a_link_that_comes_back_takes_no_new_call_as_the_old_identity)
{
	for (unsigned is_cut = 0; is_cut < 2; is_cut++) {
		struct server *server = server_noting_identity();
		struct gyre_channel_opts opts = channel_opts_proving(KEYS(OLD_ALICE));

		opts.heartbeat_ns = is_cut ? 0 : 5 * GYRE_MSEC * slowdown();

		struct client *client = client_up(client_new(server->address, &opts));
		struct call *held = ask(client, HOLD, 64, 64);

		AWAIT(server->held_count == 1);
		reactor_pause(server->reactor);
		if (is_cut)
			cut_links(server->address);
		client_down(client);
		CHECK_OK(gyre_channel_set_credentials(client->channel, KEYS(BOB)));

		struct call *later = ask(client, CUSTOM, 64, 64);

		reactor_resume(server->reactor);
		CHECK_EQ(client_up(client)->renewal, -EINPROGRESS);
		server_release(server);
		CHECK(call_succeeds(held) && call_succeeds(later));
		CHECK_SAYS(server->user, "bob");
		CHECK_EQ(client->renewal, 0);
	}
}

TEST(a_channels_identity_is_replaced_with_no_failed_call)
{
	struct server *server = server_with(KEYS(OLD_ALICE, BOB));
	struct client *client = client_with(server, KEYS(OLD_ALICE));
	struct call *held = ask(client, HOLD, 64, 64);
	struct call *hasty = call_new(WORK, 64, 64);
	struct load *load = busy(client);

	CHECK_OK(gyre_channel_set_credentials(client->channel, KEYS(BOB)));
	hasty->spec.flags = GYRE_CALL_FAIL_FAST;
	call_start(client, hasty);

	/* The old session is still worth resuming, under the old name. */
	cut_links(server->address);
	AWAIT(client_stats(client).reconnects);
	CHECK_EQ(server->opened, 1);
	server_release(server);
	CHECK(call_succeeds(held));
	load_advance(load, 50);
	CHECK_EQ(load_stop(load), 0);
	CHECK_EQ(server->opened, 2);
	CHECK_OK(strcmp(gyre_session_identity(server->session), "bob"));
	AWAIT(server->closed);
	CHECK_OK(server->close_error);
	call_await(hasty);
}

TEST(a_new_identity_does_not_take_the_channel_down)
{
	struct server *server = server_with(KEYS(OLD_ALICE, BOB));
	struct client *client = client_with(server, KEYS(OLD_ALICE));
	struct load *load = busy(client);

	CHECK_OK(gyre_channel_set_credentials(client->channel, KEYS(BOB)));
	while (client->sessions < 2) {
		struct call *hasty = call_new(WORK, 64, 64);

		hasty->spec.flags = GYRE_CALL_FAIL_FAST;
		CHECK(call_succeeds(call_start(client, hasty)));
	}
	CHECK_EQ(load_stop(load) + client->downs, 0);
}

static int keep_greeting(struct gyre_session *session, const void *greeting, size_t length,
			 void *arg)
{
	struct server *server = arg;

	snprintf(server->user, GYRE_GREETING_MAX, "%.*s", (int)length, (const char *)greeting);
	server->session = session;
	server->opened++;
	return 0;
}

TEST(a_new_greeting_is_shown_to_the_next_session)
{
	struct gyre_server_opts server_options = server_opts();
	struct gyre_channel_opts opts = channel_opts();
	char token[] = "second token";

	server_options.on_open = keep_greeting;
	opts.greeting = "first token";
	opts.greeting_len = strlen(opts.greeting);

	struct server *server = server_new(&server_options);

	server->user = scratch(GYRE_GREETING_MAX);

	struct client *client = client_new(server->address, &opts);
	struct load *load = busy(client);

	CHECK_REFUSED(gyre_channel_set_greeting(client->channel, token, GYRE_GREETING_MAX + 1),
		      -EINVAL, "at most");
	CHECK_OK(gyre_channel_set_greeting(client->channel, token, strlen(token)));
	memset(token, 0, sizeof(token));
	load_advance(load, 20);
	CHECK_EQ(load_stop(load), 0);
	CHECK_OK(strcmp(server->user, "first token"));
	CHECK_OK(gyre_session_evict(server->session));
	AWAIT(server->opened == 2);
	CHECK_OK(strcmp(server->user, "second token"));
}

TEST(a_groups_key_is_replaced_for_its_members_old_and_new)
{
	struct server *first = server_with(KEYS(OLD_ALICE, NEW_ALICE));
	struct server *second = server_with(KEYS(NEW_ALICE));
	struct gyre_channel_opts channel = channel_opts_proving(KEYS(OLD_ALICE));
	struct client *notes = channel.arg = scratch(sizeof(*notes));
	struct done *closed = done_new();
	struct gyre_group_opts opts;
	struct gyre_group *group;

	gyre_group_opts_init(&opts, sizeof(opts));
	opts.channel = &channel;
	CHECK_OK(gyre_group_open(reactor_new(), &opts, &group));
	CHECK_OK(gyre_group_add(group, 1, first->address));
	AWAIT(notes->ups == 1);
	CHECK_OK(gyre_group_set_credentials(group, KEYS(NEW_ALICE)));
	CHECK_OK(gyre_group_add(group, 2, second->address));
	AWAIT(notes->ups == 3);
	gyre_server_set_credentials(first->handle, KEYS(NEW_ALICE));
	CHECK_OK(gyre_group_close(group, NEVER, note_done, closed));
	CHECK_OK(done_await(closed));
	AWAIT(first->closed);
	CHECK_OK(first->close_error);
	CHECK_EQ(notes->downs, 0);
}
