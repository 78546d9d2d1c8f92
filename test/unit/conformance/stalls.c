/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Clients that stop while they hold a server's room. Every deadline is far off, so a healthy call
 * that waited for one would fail its test.
 */
#include "fixture.h"

#define STALL_NS (800 * GYRE_MSEC) /* longer than the server's patience */

/* A server with few requests, all of which `client` has, and another client that has none. */
struct crowded {
	struct server *server;
	struct client *client, *healthy;
	struct call **calls;
};

#define REQUESTS 4U

static struct crowded hold_all_requests(uint32_t method, size_t read_bytes)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = REQUESTS;

	struct pair pair = pair_new(&opts, NULL);
	struct crowded crowded = { pair.server, pair.client,
				   client_up(client_new(pair.server->address, NULL)),
				   ask_many(pair.client, REQUESTS, method, 64, read_bytes) };

	AWAIT(pair.server->held_count == REQUESTS);
	reactor_pause(pair.client->reactor);
	return crowded;
}

TEST(an_idempotent_call_gives_its_room_up_and_runs_again)
{
	struct crowded crowded = hold_all_requests(HOLD_IDEMPOTENT, SERVER_PAYLOAD_MAX);

	server_release(crowded.server);
	CHECK(round_trip(crowded.healthy, MIB, MIB));
	reactor_resume(crowded.client->reactor);
	CHECK(all_succeed(crowded.calls, REQUESTS));
}

TEST(an_upload_gives_its_room_up_and_starts_over)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = REQUESTS;

	struct pair pair = pair_new(&opts, NULL);
	struct client *healthy = client_up(client_new(pair.server->address, NULL));
	struct call **writes = ask_many(pair.client, 4 * REQUESTS, WORK, SERVER_PAYLOAD_MAX, 0);

	AWAIT(server_stats(pair.server).requests == REQUESTS);
	reactor_pause(pair.client->reactor);
	CHECK(round_trip(healthy, MIB, 0));
	CHECK_GE(server_stats(pair.server).reclaimed, 1);
	reactor_resume(pair.client->reactor);
	CHECK(all_succeed(writes, 4 * REQUESTS));
	CHECK_EQ(pair.server->runs, 4 * REQUESTS + 1);
}

/* The link is cut first, so that the replies can only come from what the server has kept. */
static struct crowded answer_without_a_link(size_t read_bytes)
{
	struct crowded crowded = hold_all_requests(HOLD, read_bytes);

	cut_links(crowded.server->address);
	AWAIT(crowded.healthy->ups == 2);
	server_release(crowded.server);
	CHECK(round_trip(crowded.healthy, 64, 64));
	reactor_resume(crowded.client->reactor);
	return crowded;
}

TEST(a_reply_without_a_payload_is_never_lost)
{
	struct crowded crowded = answer_without_a_link(0);

	CHECK(all_succeed(crowded.calls, REQUESTS));
	CHECK_EQ(server_stats(crowded.server).reclaimed, REQUESTS);
	CHECK_EQ(crowded.server->runs, REQUESTS + 1);
}

TEST(a_lost_reply_fails_its_call_as_run_and_costs_no_other)
{
	struct crowded crowded = answer_without_a_link(64 * KIB);
	unsigned lost = 0;

	for (unsigned i = 0; i < REQUESTS; i++) {
		if (call_succeeds(crowded.calls[i]))
			continue;
		CHECK_FAILS(crowded.calls[i], -ENOBUFS, GYRE_RAN);
		CHECK_SAYS(crowded.calls[i]->result.cause, "the handler has replied");
		lost++;
	}
	CHECK_EQ(lost, 1);
	CHECK_EQ(crowded.server->runs, REQUESTS + 1);
}

TEST(a_stalled_client_loses_nothing_while_only_its_own_calls_wait)
{
	struct crowded crowded = hold_all_requests(HOLD, MIB);

	reactor_resume(crowded.client->reactor);

	struct call **more = ask_many(crowded.client, REQUESTS, WORK, 0, MIB);

	AWAIT(client_waiting(crowded.client, GYRE_WAIT_BUFFER) == REQUESTS);
	reactor_pause(crowded.client->reactor);
	server_release(crowded.server);
	linger(STALL_NS);
	reactor_resume(crowded.client->reactor);
	CHECK(all_succeed(crowded.calls, REQUESTS) && all_succeed(more, REQUESTS));
	CHECK_EQ(server_stats(crowded.server).reclaimed, 0);
}

/* The stalled client's call takes the reserve, and the test all other large buffers. */
static struct call *hold_the_reserve(struct pair pair)
{
	hoard_take(shared_runtime(), pair.server->reactor, GYRE_BUFFER_MAX);

	struct call *call = ask(pair.client, HOLD, 0, MIB);

	AWAIT(pair.server->held_count == 1);
	reactor_pause(pair.client->reactor);
	return call;
}

TEST(nor_does_it_for_a_call_that_has_stopped_waiting)
{
	struct pair pair = pair_new(NULL, NULL);
	struct client *other = client_up(client_new(pair.server->address, NULL));
	struct call *kept = hold_the_reserve(pair), *waiting = ask(other, WORK, 0, MIB);

	AWAIT(client_waiting(other, GYRE_WAIT_BUFFER) == 1);
	call_cancel(waiting);
	AWAIT(server_stats(pair.server).waiting == 0);
	server_release(pair.server);
	linger(STALL_NS);
	reactor_resume(pair.client->reactor);
	CHECK(call_succeeds(kept));
}

TEST(room_is_taken_back_for_a_client_of_another_shard)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_channel_opts opts = channel_opts();

	CHECK_OK(gyre_server_join(pair.server->handle, reactor_new(), &opts.shard));

	struct client *other = client_up(client_new(pair.server->address, &opts));

	hold_the_reserve(pair);
	server_release(pair.server);
	CHECK(round_trip(other, 0, MIB));
	CHECK_EQ(server_stats(pair.server).reclaimed, 1);
	reactor_resume(pair.client->reactor);
}

TEST(a_pause_does_not_leave_a_client_with_a_slow_ones_ration)
{
	struct crowded crowded = hold_all_requests(HOLD, 4 * KIB);

	server_release(crowded.server);
	linger(300 * GYRE_MSEC);
	reactor_resume(crowded.client->reactor);
	CHECK(all_succeed(crowded.calls, REQUESTS));

	crowded.server->released = false;
	ask_many(crowded.client, REQUESTS, HOLD, 4 * KIB, 0);
	AWAIT(crowded.server->held_count == REQUESTS);
	server_release(crowded.server);
}

TEST(a_short_reply_that_is_kept_holds_no_buffer)
{
	static const size_t write_bytes[] = { 64, 4 * KIB, MIB };
	struct pair pair = pair_new(NULL, NULL);
	struct call *calls[COUNT_OF(write_bytes)];

	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		calls[i] = call_new(HOLD, write_bytes[i], 64);
		calls[i]->spec.reply_count = 0;
		call_start(pair.client, calls[i]);
	}
	AWAIT(pair.server->held_count == COUNT_OF(calls));
	CHECK_GE(server_stats(pair.server).held_bytes, MIB);
	reactor_pause(pair.client->reactor);
	cut_links(pair.server->address);
	server_release(pair.server);
	CHECK_EQ(server_stats(pair.server).requests, COUNT_OF(calls));
	CHECK_EQ(server_stats(pair.server).held_bytes, 0);
	reactor_resume(pair.client->reactor);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
}

TEST(newcomers_with_huge_calls_leave_room_for_others)
{
	struct gyre_server_opts opts = server_opts();

	/* The reserve takes one such payload, and two more would take all that is left. */
	opts.max_payload = pool_stats(shared_runtime()).large.free / 3 * (size_t)GYRE_BUFFER_MAX;

	struct server *server = server_new(&opts);
	struct call *huge[3];

	for (size_t i = 0; i < COUNT_OF(huge); i++)
		huge[i] = ask(client_up(client_new(server->address, NULL)), HOLD, 0,
			      opts.max_payload);
	AWAIT(server->held_count == 1 && server_stats(server).waiting == 2);
	CHECK(round_trip(client_up(client_new(server->address, NULL)), MIB, MIB));
	server_release(server);
	CHECK(all_succeed(huge, COUNT_OF(huge)));
}
