/* SPDX-License-Identifier: BSD-3-Clause */

/* One server on several transports, and channels that move between them. */
#include "fixture.h"

/* The first rail is of the transport under test. */
struct railed {
	struct server *server;
	struct client *client;
	const char *second;
};

static struct railed railed_new(const char *barred)
{
	struct railed rails = { .server = server_new(NULL) };

	rails.server->barred = barred;
	rails.second = server_listen(rails.server, other_transport_address());
	rails.client = client_new(text("%s,%s", rails.server->address, rails.second), NULL);
	client_up(rails.client);
	return rails;
}

static void await_rail(struct client *client, uint32_t rail, const char *address)
{
	AWAIT(client->state == GYRE_CHANNEL_UP && !strcmp(client->rail, address));
	CHECK_EQ(client_stats(client).rail, rail);
	CHECK_SAYS(scheme_of(address), client_stats(client).transport);
}

static void fail_first_rail(struct railed rails)
{
	rails.server->barred = scheme_of(test_address);
	CHECK_EQ(cut_links(rails.server->address), 1);
	await_rail(rails.client, 1, rails.second);
}

static void check_failed_attempts_disturb_nothing(struct railed rails)
{
	unsigned events = rails.client->ups + rails.client->downs;
	unsigned refusals = rails.server->peers_barred;

	AWAIT(rails.server->peers_barred >= refusals + 2);
	CHECK_EQ(rails.client->ups + rails.client->downs, events);
	CHECK_EQ(client_stats(rails.client).reconnects, 1);
}

TEST(one_server_serves_several_transports_at_once)
{
	struct server *server = server_new(NULL);
	const char *addresses[] = { server->address, server_listen(server, "tcp://127.0.0.1:0"),
				    server_listen(server, text("shm://gyre-test-%d", getpid())) };
	struct gyre_reactor *reactor = reactor_new();
	struct load *loads[COUNT_OF(addresses)];

	for (size_t i = 0; i < COUNT_OF(loads); i++)
		loads[i] = load_start(client_open(reactor, addresses[i], NULL),
				      (struct load_opts){ WORK, 4, 20 * KIB, 64 });
	for (size_t i = 0; i < COUNT_OF(loads); i++)
		load_advance(loads[i], 20);
	for (size_t i = 0; i < COUNT_OF(loads); i++)
		CHECK_EQ(load_stop(loads[i]), 0);
}

TEST(a_channel_prefers_its_first_rail)
{
	struct railed rails = railed_new(NULL);

	await_rail(rails.client, 0, rails.server->address);
	CHECK(round_trip(rails.client, 64, 64));
	CHECK_EQ(rails.server->opened, 1);
}

TEST(a_channel_starts_on_the_first_rail_that_works)
{
	struct railed rails = railed_new(scheme_of(test_address));

	await_rail(rails.client, 1, rails.second);
	CHECK_EQ(rails.client->downs, 0);
	CHECK(round_trip(rails.client, MIB, MIB));
}

TEST(calls_in_flight_move_to_the_next_rail_and_back)
{
	struct railed rails = railed_new(NULL);
	struct call *held = call_new(HOLD, 64, 0);

	await_rail(rails.client, 0, rails.server->address);
	call_set_reply(held, registered_segment(MIB), 1);
	call_start(rails.client, held);

	struct load *load =
		load_start(rails.client, (struct load_opts){ WORK, 4, 40 * KIB, 9 * KIB });

	load_advance(load, 10);
	fail_first_rail(rails);
	load_advance(load, 10);
	check_failed_attempts_disturb_nothing(rails);
	rails.server->barred = NULL;
	await_rail(rails.client, 0, rails.server->address);
	load_advance(load, 10);

	server_release(rails.server);
	CHECK(call_succeeds(held));
	CHECK_EQ(load_stop(load), 0);
	CHECK_EQ(rails.server->runs, load->succeeded + 1);
	CHECK_EQ(rails.server->opened, 1);
	AWAIT(reactor_stats(rails.client->reactor).links == 1);
}
