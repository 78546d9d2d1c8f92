/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reads whose data is still on its way when their deadline passes. GYRE_TEST_PEER has the
 * address of a distant_server on another host, whose packets are delayed by 200 ms.
 */
#include "rig.h"

#define DELAY_NS (200 * GYRE_MSEC)
#define SEED     7

/* With the buffer as it is, because filling it could take longer than the call has. */
static void reply_at_once(struct gyre_request *request, void *server)
{
	gyre_request_buffer(request, NULL);
	gyre_reply(request, &(struct gyre_reply){ .payload_len = gyre_request_reply_max(request) });
}

ROLE(distant_server)
{
	struct gyre_server_opts opts = rig_server_opts();

	sigterm_block();

	struct server *server = server_new(&opts);

	server->custom = reply_at_once;
	puts(server->address);
	while (!sigterm_pending())
		step();
}

/* Says whether any of the reply had arrived by the time that the call timed out. */
static bool times_out_and_stays_clean(struct client *client, const struct iovec *memory,
				      uint64_t timeout_ns)
{
	struct call *call = call_new(CUSTOM, 0, 0);

	pattern_fill(memory, 1, MIB, SEED);
	call_set_reply(call, memory, 1);
	call->spec.timeout_ns = timeout_ns;

	int error = call_await(call_start(client, call))->error;
	bool touched = !pattern_holds_flat(memory->iov_base, KIB, SEED);

	/* If this process stalls, it can find the reply before it looks at the clock. */
	CHECK(error == -ETIMEDOUT || error == 0);

	/* A later reply comes behind all that the server had sent. */
	pattern_fill(memory, 1, MIB, SEED);
	CHECK(round_trip(client, 0, 0));
	CHECK(pattern_holds(memory, 1, MIB, SEED));
	return touched && error;
}

/*
 * Goes on until a read was caught in mid-transfer, or has cost the link. A call needs more time
 * than the delay, or the server cannot be sure that it is alive. A megabyte takes many times that
 * long.
 */
static void catch_a_read(struct client *client, bool until_link_drops)
{
	const struct iovec *memory = registered_segment(MIB);

	for (unsigned try = 0; try < 20; try++) {
		uint64_t timeout_ns = DELAY_NS * (3 + MIN(try, 3)) / 2;
		bool caught = times_out_and_stays_clean(client, memory, timeout_ns);

		if (until_link_drops ? client->downs > 0 : caught)
			return;
	}
	FAIL("no reply was under way at its call's deadline");
}

TEST(a_read_that_timed_out_waits_for_data_that_is_under_way)
{
	struct gyre_channel_opts opts = rig_channel_opts();
	const char *peer = getenv("GYRE_TEST_PEER");

	if (!peer)
		SKIP("it needs a second host");

	struct client *client = client_up(client_new(peer, &opts));

	catch_a_read(client, false);
	CHECK_EQ(client_stats(client).reconnects, 0);
}

/* A megabyte takes more than one round trip, so the link is dropped with some of it to come. */
TEST(a_read_whose_grace_runs_out_in_mid_transfer_stays_clean)
{
	struct gyre_channel_opts opts = rig_channel_opts();
	const char *peer = getenv("GYRE_TEST_PEER");

	if (!peer)
		SKIP("it needs a second host");
	opts.grace_ns = DELAY_NS * 3 / 2;

	struct client *client = client_up(client_new(peer, &opts));

	linger(opts.grace_ns); /* a link that is younger is never blamed */
	catch_a_read(client, true);
	CHECK_SAYS(client->cause, "still in use");
}
