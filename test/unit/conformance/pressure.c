/* SPDX-License-Identifier: BSD-3-Clause */

/* Too little room: requests wait for it, memory stays bounded, and nothing deadlocks. */
#include "fixture.h"

#define RECEIVE_BUDGET 16U

/* On a runtime of its own, with a 4 MiB pool. */
static struct server *small_server(void)
{
	struct gyre_opts small = runtime_opts(4 * MIB);
	struct gyre_server_opts opts = server_opts();

	small.receive_budget = RECEIVE_BUDGET;
	opts.max_payload = 256 * KIB;
	return server_start(reactor_in(runtime_new(&small)), &opts, NULL);
}

TEST(a_request_with_no_room_waits_unseen_by_its_caller)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 4;

	struct pair pair = pair_new(&opts, NULL);
	struct call **calls = ask_many(pair.client, 32, HOLD, 4 * KIB, 64);

	AWAIT(client_waiting(pair.client, GYRE_WAIT_BUFFER) == 28);
	CHECK_EQ(pair.server->held_count, 4);
	CHECK_EQ(server_stats(pair.server).waiting, 28);
	CHECK_GE(server_stats(pair.server).deferred, 28);
	server_release(pair.server);
	CHECK(all_succeed(calls, 32));
}

TEST(the_reserve_serves_a_largest_call_when_the_application_holds_all_else)
{
	struct pair pair = pair_new(NULL, NULL);

	hoard_take(shared_runtime(), pair.server->reactor, GYRE_BUFFER_MAX);
	hoard_take(shared_runtime(), pair.server->reactor, 1);
	CHECK(all_succeed(ask_many(pair.client, 2, WORK, SERVER_PAYLOAD_MAX, 64), 2));
	CHECK(all_succeed(ask_many(pair.client, 8, WORK, 4 * KIB, 4 * KIB), 8));
}

TEST(replying_never_lacks_room)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = 256;

	struct pair pair = pair_new(NULL, &opts);
	struct call **calls = ask_many(pair.client, 256, HOLD, 0, 4 * KIB);

	AWAIT(pair.server->held_count == 256);
	reactor_pause(pair.client->reactor);
	hoard_take(shared_runtime(), pair.server->reactor, GYRE_BUFFER_MAX);
	hoard_take(shared_runtime(), pair.server->reactor, 1);
	server_release(pair.server);
	linger(2 * GYRE_MSEC);
	reactor_resume(pair.client->reactor);
	CHECK(all_succeed(calls, 256));
}

TEST(a_handler_that_keeps_every_request_holds_a_bounded_amount)
{
	struct server *server = small_server();
	struct client *client = client_new(server->address, NULL);
	struct call **calls = ask_many(client, 32, HOLD, 256 * KIB, 0);

	AWAIT(server->held_count &&
	      server->held_count + client_waiting(client, GYRE_WAIT_BUFFER) == 32);

	struct gyre_shard_stats stats = server_stats(server);

	CHECK_EQ(stats.held, server->held_count);
	CHECK_GE(stats.held_bytes, server->held_count * (256 * KIB));
	CHECK_LE(stats.held_bytes, 4 * MIB);
	CHECK(round_trip(client_new(server->address, NULL), 64, 64));
	server_release(server);
	CHECK(all_succeed(calls, 32));
}

TEST(many_deep_connections_share_a_small_receive_budget)
{
	struct load *loads[8];
	struct server *server = small_server();
	struct gyre_reactor *reactor = reactor_new();

	for (size_t i = 0; i < COUNT_OF(loads); i++)
		loads[i] = load_start(client_open(reactor, server->address, NULL),
				      (struct load_opts){ WORK, 64, 512, 0 });
	for (size_t i = 0; i < COUNT_OF(loads); i++) {
		AWAIT(loads[i]->succeeded >= 64 + rounds(500));
		CHECK_LE(reactor_stats(server->reactor).extra_receives, RECEIVE_BUDGET);
	}
	for (size_t i = 0; i < COUNT_OF(loads); i++)
		loads[i]->stopping = true;
	for (size_t i = 0; i < COUNT_OF(loads); i++) {
		CHECK_EQ(load_stop(loads[i]), 0);
		CHECK_EQ(client_stats(loads[i]->client).reconnects, 0);
	}
}

TEST(a_stalled_server_costs_its_client_no_more_than_its_depth)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *model = call_new(WORK, 64 * KIB, 0);
	unsigned accepted = 0;

	reactor_pause(pair.server->reactor);
	for (unsigned i = 0; i < 100; i++) {
		struct call *call = call_new(WORK, 0, 0);

		call->order.seed = model->order.seed;
		call_set_payload(call, model->spec.payload, 1);
		accepted += call_try(pair.client, call) == 0;
		CHECK_GE(gyre_reactor_poll(pair.client->reactor), 0);
	}
	CHECK_EQ(accepted, client_stats(pair.client).in_flight);
	CHECK_EQ(accepted, channel_opts().depth);
	reactor_resume(pair.server->reactor);
	AWAIT(pair.client->rooms && !client_stats(pair.client).in_flight);
	CHECK_EQ(pair.server->runs, accepted);
}

static struct load *flood(struct server *own, const char *peer)
{
	return load_start(client_open(own->reactor, peer, NULL),
			  (struct load_opts){ WORK, 16, 256 * KIB, 0 });
}

ROLE(flood_back)
{
	sigterm_block();

	struct server *server = small_server();
	struct load *load = flood(server, args[0]);

	puts(server->address);
	while (!sigterm_pending())
		step();
	CHECK_EQ(load_stop(load), 0);
}

TEST(two_processes_with_small_pools_flood_each_other)
{
	struct server *server = small_server();
	struct child *peer = child_start("flood_back", server->address);
	struct load *load = flood(server, child_line(peer));

	AWAIT(load->succeeded >= rounds(150) && server->runs >= rounds(150));
	CHECK_EQ(load_stop(load), 0);
	child_signal(peer, SIGTERM);
	CHECK_OK(child_await(peer));
}
