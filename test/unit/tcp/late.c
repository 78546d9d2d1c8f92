/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests that the network holds until after their deadline. */
#include "fixture.h"
#include "relay.h"

#define TIMEOUT_NS (50 * GYRE_MSEC)

/*
 * The relay holds back what follows the first `passed` bytes of a call, until it has timed out. The
 * server then serves another client, so that its own idleness tells it nothing.
 */
static void check_never_runs(unsigned earlier_calls, size_t write_bytes, size_t passed)
{
	struct gyre_channel_opts opts = channel_opts();
	struct server *server = server_new(NULL);
	struct relay *relay = relay_new(server);
	struct call *call = call_new(WORK, write_bytes, 0);

	opts.grace_ns = NEVER;

	struct client *client = client_up(client_new(relay->address, &opts));

	for (unsigned i = 0; i < earlier_calls; i++)
		CHECK(round_trip(client, write_bytes, 0));

	size_t start = relay->position[TO_SERVER];

	call->spec.timeout_ns = TIMEOUT_NS;
	relay->most = 256;
	relay->stalled = passed == 0;
	call_start(client, call);
	AWAIT(relay->position[TO_SERVER] >= start + passed || call->completions);
	relay->stalled = true;
	CHECK_FAILS(call, -ETIMEDOUT, GYRE_MAY_HAVE_RUN);
	CHECK(round_trip(client_new(server->address, NULL), 64, 64));
	relay->most = 64 * KIB;
	relay->stalled = false;
	CHECK_OK(done_await(fence_start(client, NEVER)));
	CHECK_EQ(server->runs, earlier_calls + 1);
}

TEST(a_sessions_first_request_does_not_run_late)
{
	check_never_runs(0, 64, 0);
}

TEST(a_later_request_does_not_run_late)
{
	check_never_runs(3, 64, 0);
	check_never_runs(3, 4 * KIB, 0);
}

TEST(a_request_whose_payload_comes_late_does_not_run)
{
	check_never_runs(1, 16 * KIB, 512);
}

/* The server cannot tell an idle time from a delay, so it asks, and the call goes on. */
TEST(a_short_deadline_after_a_long_pause_fails_no_call)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(WORK, 64, 64);

	call->spec.timeout_ns = GYRE_SEC;
	linger(GYRE_SEC);
	CHECK(call_succeeds(call_start(pair.client, call)));
	CHECK_EQ(client_stats(pair.client).resent, 1);
	CHECK_EQ(server_stats(pair.server).expired, 0);
}
