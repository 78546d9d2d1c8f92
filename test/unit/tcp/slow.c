/* SPDX-License-Identifier: BSD-3-Clause */

/* A sound link that is slow. */
#include "fixture.h"
#include "relay.h"

#define RATE (500 * KIB)

static struct client *slow_client(struct server *server, struct relay **relay)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.heartbeat_ns = 100 * GYRE_MSEC * slowdown();
	*relay = relay_new(server);
	relay_limit(*relay, RATE);
	return client_up(client_new((*relay)->address, &opts));
}

TEST(a_long_upload_is_not_taken_for_silence)
{
	struct relay *relay;
	struct client *client = slow_client(server_new(NULL), &relay);

	CHECK(round_trip(client, MIB, 0));
	CHECK_EQ(client->downs, 0);
}

TEST(a_small_call_waits_behind_little_of_a_long_one)
{
	for (enum direction way = TO_SERVER; way <= TO_CLIENT; way++) {
		struct relay *relay;
		struct client *client = slow_client(server_new(NULL), &relay);
		struct call *bulk = ask(client, WORK, way == TO_SERVER ? 2 * MIB : 0,
					way == TO_CLIENT ? 2 * MIB : 0);

		AWAIT(relay->position[way] > 64 * KIB);
		CHECK(round_trip(client, 64, 64));
		CHECK_LE(relay->position[way], 512 * KIB);
		call_cancel(bulk);
		call_await(bulk);
		CHECK_EQ(relay->accepted, 1);
	}
}

TEST(little_of_an_upload_is_lost_with_its_link)
{
	struct relay *relay;
	struct client *client = slow_client(server_new(NULL), &relay);

	relay->reset_at[TO_SERVER] = 400 * KIB;
	CHECK(round_trip(client, 512 * KIB, 0));
	CHECK_EQ(relay->accepted, 2);
	CHECK_LE(relay->position[TO_SERVER], 512 * KIB + 128 * KIB);
}

TEST(an_upload_that_cannot_finish_fails_early_and_is_not_run)
{
	struct server *server = server_new(NULL);
	struct relay *relay;
	struct client *client = slow_client(server, &relay);
	struct call *calls[16];

	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		calls[i] = call_new(WORK, SERVER_PAYLOAD_MAX, 0);
		calls[i]->spec.timeout_ns = 6 * GYRE_SEC;
		call_start(client, calls[i]);
	}

	struct call *last = calls[COUNT_OF(calls) - 1];

	CHECK_FAILS(last, -ETIMEDOUT, GYRE_NOT_RUN);
	CHECK_SAYS(last->result.cause, "could not have finished in time");
	CHECK_GE(server_stats(server).shed, 1);
}
