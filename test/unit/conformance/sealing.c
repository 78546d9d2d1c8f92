/* SPDX-License-Identifier: BSD-3-Clause */

/* When links are sealed, and what sealing costs the reactors. */
#include "fixture.h"

#include <dlfcn.h>
#include <openssl/ssl.h>
#include <pthread.h>

static struct pair keyed_pair(struct gyre_link_opts server_link, struct gyre_link_opts client_link)
{
	struct gyre_credentials *credentials = KEYS(key_new("alice", 1));
	struct gyre_server_opts server = server_opts_proving(credentials);
	struct gyre_channel_opts channel = channel_opts_proving(credentials);

	server.link = server_link;
	channel.link = client_link;
	return pair_new(&server, &channel);
}

static struct gyre_link_opts link_with(bool unsealed, uint32_t frames_per_key)
{
	struct gyre_link_opts link = channel_opts().link;

	link.unsealed = unsealed;
	link.frames_per_key = frames_per_key;
	return link;
}

TEST(sealing_is_waived_only_if_both_sides_ask)
{
	for (unsigned asks = 0; asks < 4; asks++) {
		struct pair pair = keyed_pair(link_with(asks & 1, 1), link_with(asks & 2, 1));
		struct call *call = call_new(WORK, 0, 0);
		bool sealed = asks != 3 && !testing("shm");

		call_set_payload(call, registered_segment(100 * KIB), 1);
		CHECK(call_succeeds(call_start(pair.client, call)));
		CHECK_EQ(client_stats(pair.client).sealed, sealed);
		CHECK_EQ(reactor_stats(pair.server->reactor).key_updates > 0, sealed);
		CHECK(!sealed || reactor_stats(pair.server->reactor).direct_bytes == 0);
		CHECK(!sealed || reactor_stats(pair.server->reactor).conduit_bytes == 0);
		CHECK_OK(strcmp(gyre_session_identity(pair.server->session), "alice"));
	}
}

TEST(each_end_replaces_its_key_at_its_own_pace)
{
	if (testing("shm"))
		SKIP("shm:// stays plain");

	struct pair pair = keyed_pair(link_with(false, 0), link_with(false, 2));

	for (unsigned i = 0; i < 20; i++)
		CHECK(round_trip(pair.client, (size_t)i * 1000, 64));
	AWAIT(reactor_stats(pair.server->reactor).key_updates ==
	      reactor_stats(pair.client->reactor).key_updates);
	CHECK_GE(reactor_stats(pair.client->reactor).key_updates, 10);
	CHECK_EQ(client_stats(pair.client).reconnects, 0);
}

static atomic_uint steps_on_control, steps_elsewhere;
static atomic_bool steps_are_slow;

/* It stands in front of OpenSSL's, which does all of the handshake's arithmetic. */
int SSL_do_handshake(SSL *ssl)
{
	typeof(SSL_do_handshake) *real = dlsym(RTLD_NEXT, "SSL_do_handshake");
	char name[16];

	pthread_getname_np(pthread_self(), name, sizeof(name));
	if (strcmp(name, "gyre-control") == 0)
		steps_on_control++;
	else
		steps_elsewhere++;
	if (steps_are_slow)
		usleep(2000);
	return real(ssl);
}

TEST(a_flood_of_handshakes_is_no_work_for_a_reactor)
{
	const unsigned count = testing("rdma") ? 8 : rounds(64);
	struct pair pair = keyed_pair(link_with(false, 0), link_with(false, 0));
	struct gyre_channel_opts right = channel_opts_proving(KEYS(key_new("alice", 1)));
	struct gyre_channel_opts wrong = channel_opts_proving(KEYS(key_new("alice", 2)));
	struct load *load = load_start(pair.client, (struct load_opts){ WORK, 1, 64, 64 });
	struct gyre_reactor *flooder = reactor_new();

	steps_on_control = 0;
	for (unsigned i = 0; i < count; i++)
		client_open(flooder, pair.server->address, i % 2 ? &wrong : &right);
	AWAIT(pair.server->opened == 1 + (count + 1) / 2);
	load_advance(load, 10);
	CHECK_EQ(load_stop(load) + pair.client->downs, 0);
	CHECK_GE(steps_on_control, 2 * count);
	CHECK_EQ(steps_elsewhere, 0);
}

/*
 * Registering memory waits for the control thread. No reactor turns meanwhile, so a step that is
 * computed after the first wait was asked for before it.
 */
static bool overtakes_handshakes(void *page)
{
	CHECK_OK(gyre_memory_register(shared_runtime(), page, 4 * KIB));

	unsigned before = steps_on_control;

	CHECK_OK(gyre_memory_unregister(shared_runtime(), page));
	return steps_on_control > before;
}

/* The channels are refused and try again for ever. */
TEST(the_control_threads_other_work_goes_ahead_of_handshakes)
{
	struct server *server = server_with(KEYS(key_new("alice", 1)));
	struct gyre_channel_opts wrong = channel_opts_proving(KEYS(key_new("alice", 2)));
	struct gyre_reactor *flooder = reactor_new();
	void *page = scratch(4 * KIB);

	steps_are_slow = true;
	for (unsigned i = 0; i < 8; i++)
		client_open(flooder, server->address, &wrong);
	AWAIT(overtakes_handshakes(page));
	steps_are_slow = false;
}
