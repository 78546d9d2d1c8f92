/* SPDX-License-Identifier: BSD-3-Clause */

/* A byte stream that trickles, stalls, breaks or lies. */
#include "fixture.h"
#include "relay.h"

struct relayed {
	struct server *server;
	struct relay *relay;
	struct client *client;
};

static struct relayed relayed_new(bool checksum)
{
	struct gyre_channel_opts opts = channel_opts();
	struct relayed path = { .server = server_new(NULL) };

	opts.checksum = checksum;
	path.relay = relay_new(path.server);
	path.client = client_new(path.relay->address, &opts);
	return path;
}

TEST(frames_may_arrive_a_byte_at_a_time)
{
	struct relayed path = relayed_new(false);

	path.relay->most = 1;
	CHECK(all_succeed(ask_many(path.client, 3, WORK, 100, 600), 3));
	path.relay->most = 1021;
	CHECK(all_succeed(ask_many(path.client, 3, WORK, 300 * KIB, 300 * KIB), 3));
	CHECK_EQ(path.relay->accepted, 1);
}

TEST(full_socket_buffers_hold_up_only_their_own_link)
{
	struct relayed path = relayed_new(false);
	struct call **reads = ask_many(path.client, 8, HOLD, 0, MIB);

	AWAIT(path.server->held_count == 8);

	struct call **writes = ask_many(path.client, 4, WORK, 2 * MIB, 0);

	AWAIT(path.relay->position[TO_SERVER] > 64 * KIB);
	path.relay->stalled = true;
	server_release(path.server);
	AWAIT(is_asleep(path.server->reactor) && is_asleep(path.client->reactor));
	CHECK(round_trip(client_open(path.client->reactor, path.server->address, NULL), MIB, MIB));

	path.relay->stalled = false;
	CHECK(all_succeed(reads, 8) && all_succeed(writes, 4));
	CHECK_EQ(path.relay->accepted, 1);
}

TEST(a_reset_at_any_byte_of_a_call_loses_nothing)
{
	struct relayed path = relayed_new(false);

	client_up(path.client);
	for (size_t i = 0; i < 200; i++) {
		enum direction direction = i % 2;

		path.relay->reset_at[direction] = path.relay->position[direction] + i / 2;
		CHECK(round_trip(path.client, 100, 100));
		CHECK_EQ(path.relay->reset_at[direction], SIZE_MAX);
	}
	CHECK_EQ(path.server->runs, 200);
	CHECK_EQ(path.server->opened, 1);
}

TEST(a_reset_anywhere_in_the_handshake_costs_one_attempt)
{
	struct server *server = server_new(NULL);
	struct relay *relay = relay_new(server);
	struct gyre_reactor *reactor = reactor_new();

	for (size_t offset = 0; offset < 4 * KIB; offset += 1 + offset / 2) {
		for (enum direction direction = TO_SERVER; direction <= TO_CLIENT; direction++) {
			const void *mark = clean_up_mark();

			relay->reset_at[direction] = relay->position[direction] + offset;
			CHECK(round_trip(client_open(reactor, relay->address, NULL), 64, 64));
			CHECK_EQ(relay->reset_at[direction], SIZE_MAX);
			clean_up_to(mark);
		}
	}
}

TEST(a_new_link_continues_a_transfer_where_the_old_one_stopped)
{
	struct relayed path = relayed_new(true);

	for (enum direction direction = TO_SERVER; direction <= TO_CLIENT; direction++) {
		size_t start = path.relay->position[direction];

		path.relay->reset_at[direction] = start + 7 * MIB / 4;
		CHECK(round_trip(path.client, direction == TO_SERVER ? 2 * MIB : 0,
				 direction == TO_CLIENT ? 2 * MIB : 0));
		CHECK_LE(path.relay->position[direction] - start, 3 * MIB);
	}
	CHECK_EQ(path.relay->accepted, 3);
}

TEST(a_bit_that_flips_on_the_wire_costs_a_link_and_no_call)
{
	static const size_t sizes[] = { 4 * KIB, MIB };
	struct relayed path = relayed_new(false);

	client_up(path.client);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		path.relay->flip_at[TO_SERVER] = path.relay->position[TO_SERVER] + 2 * KIB;
		CHECK(round_trip(path.client, sizes[i], 0));
		CHECK_EQ(reactor_stats(path.server->reactor).damaged_frames, i + 1);

		path.relay->flip_at[TO_CLIENT] = path.relay->position[TO_CLIENT] + 2 * KIB;
		CHECK(round_trip(path.client, 0, sizes[i]));
		CHECK_EQ(reactor_stats(path.client->reactor).damaged_frames, i + 1);
	}
	CHECK_EQ(path.server->runs, 2 * COUNT_OF(sizes));
	CHECK_GE(logged("failed its checksum"), 2);
}

/* As on a path whose MTU lets small frames pass, and not large ones. */
TEST(a_link_is_not_up_until_a_full_size_frame_went_there_and_back)
{
	struct relayed path = relayed_new(false);

	path.relay->most = 64;
	client_up(path.client);
	CHECK_GE(path.relay->position[TO_SERVER], 4 * KIB);
	CHECK_GE(path.relay->position[TO_CLIENT], 4 * KIB);
}

TEST(calls_leave_a_rail_that_falls_silent_and_its_late_bytes_do_no_harm)
{
	struct gyre_channel_opts opts = channel_opts();
	struct server *server = server_new(NULL);
	struct relay *relay = relay_new(server);

	opts.heartbeat_ns = 10 * GYRE_MSEC;

	struct client *client = client_new(text("%s,%s", relay->address, server->address), &opts);
	struct load *load = load_start(client, (struct load_opts){ WORK, 8, 20 * KIB, 20 * KIB });

	AWAIT(load->succeeded && !strcmp(client->rail, relay->address));
	relay->stalled = true;
	load_advance(load, 100);
	CHECK_EQ(client_stats(client).rail, 1);

	relay->stalled = false;
	AWAIT(!strcmp(client->rail, relay->address));
	load_advance(load, 100);
	CHECK_EQ(load_stop(load), 0);
	CHECK_EQ(server->runs, load->succeeded);
	CHECK_EQ(server->opened, 1);
}
