/* SPDX-License-Identifier: BSD-3-Clause */

/* Nobody starves. The measure is how many other calls get ahead, never the time. */
#include "fixture.h"

/* A call that waited in line would see all 16 go first. */
static void check_small_calls_pass(size_t write_bytes, size_t read_bytes)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call **bulk = ask_many(pair.client, 16, WORK, write_bytes, read_bytes);

	AWAIT(pair.server->runs);
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_GE(client_stats(pair.client).in_flight, 4);
	CHECK(all_succeed(bulk, 16));
}

TEST(a_small_call_passes_the_bulk_writes_before_it)
{
	check_small_calls_pass(MIB, 0);
}

TEST(a_small_call_passes_the_bulk_reads_before_it)
{
	check_small_calls_pass(0, MIB);
}

TEST(a_stream_of_small_calls_does_not_starve_a_bulk_one)
{
	struct client *client = pair_new(NULL, NULL).client;
	struct load *load = load_start(client, (struct load_opts){ WORK, 48, 512, 512 });

	load_advance(load, 100);
	CHECK(round_trip(client, 256 * KIB, 256 * KIB));
	CHECK_EQ(load_stop(load), 0);
}

/*
 * The modest client never waits for as many calls as the greedy one has queued. Its memory is
 * registered too, since on RDMA a copy takes many round trips whatever else goes on. Even so
 * it takes several turns, in which a dozen other calls may end; the queue must be well above that.
 */
TEST(a_stream_of_bulk_calls_does_not_starve_another_client)
{
	struct pair modest = pair_new(NULL, NULL);
	struct call *model = call_new(WORK, 0, 0);

	call_set_payload(model, registered_segment(128 * KIB), 1);
	CHECK(call_succeeds(call_start(modest.client, model)));

	struct load *greedy = load_start(client_new(modest.server->address, NULL),
					 (struct load_opts){ WORK, 24, MIB, 0 });

	load_advance(greedy, 4);
	for (unsigned i = 0; i < rounds(10); i++) {
		unsigned before = greedy->succeeded;

		CHECK(call_succeeds(call_start(modest.client, call_like(model))));
		CHECK_LE(greedy->succeeded - before, greedy->opts.depth - 1);
	}
	CHECK_EQ(load_stop(greedy), 0);
}

TEST(room_goes_to_the_clients_in_turn_not_to_the_longest_queue)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 2;

	struct pair greedy = pair_new(&opts, NULL);
	struct client *modest = client_up(client_new(greedy.server->address, NULL));
	unsigned ahead = 0;

	ask_many(greedy.client, 64, HOLD, 64, 0);
	AWAIT(server_stats(greedy.server).waiting == 62);

	struct call *call = ask(modest, HOLD, 64, 0);

	AWAIT(server_stats(greedy.server).waiting == 63);
	for (uint32_t tag = 0; tag != call->order.tag; ahead++) {
		struct gyre_request *request = server_take(greedy.server);

		tag = order_of(request).tag;
		server_answer(greedy.server, request);
	}
	CHECK_LE(ahead, 8);
	CHECK(call_succeeds(call));
}

TEST(a_stalled_client_does_not_hold_up_another)
{
	struct pair stalled = pair_new(NULL, NULL);
	struct client *other = client_up(client_new(stalled.server->address, NULL));
	struct call **reads = ask_many(stalled.client, 4, HOLD, 0, MIB);

	AWAIT(stalled.server->held_count == 4);

	struct call **writes = ask_many(stalled.client, 4, WORK, MIB, 0);

	CHECK_GE(gyre_reactor_poll(stalled.client->reactor), 0);
	reactor_pause(stalled.client->reactor);
	server_release(stalled.server);
	CHECK(round_trip(other, MIB, MIB));
	reactor_resume(stalled.client->reactor);
	CHECK(all_succeed(reads, 4) && all_succeed(writes, 4));
}
