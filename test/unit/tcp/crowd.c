/* SPDX-License-Identifier: BSD-3-Clause */

/* Hundreds of channels that one reactor opens at once. */
#include "fixture.h"

#define CROWD 300U

static struct client **open_crowd(struct gyre_reactor *reactor, const char *address,
				  const struct gyre_channel_opts *opts)
{
	struct client **crowd = scratch(CROWD * sizeof(struct client *));

	for (unsigned i = 0; i < CROWD; i++)
		crowd[i] = client_open(reactor, address, opts);
	return crowd;
}

TEST(a_crowd_connects_without_a_refusal)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_handshakes = CROWD / 2;

	struct server *server = server_new(&opts);
	struct client **crowd = open_crowd(reactor_new(), server->address, NULL);

	for (unsigned i = 0; i < CROWD; i++)
		CHECK_EQ(client_up(crowd[i])->downs, 0);
}

TEST(a_crowd_at_a_mute_server_holds_up_no_other_channel)
{
	struct gyre_channel_opts opts = channel_opts();
	struct gyre_reactor *reactor = reactor_new();
	struct server *mute = server_new(NULL), *healthy = server_new(NULL);

	opts.connect_timeout_ns = NEVER;
	reactor_pause(mute->reactor);

	struct client **crowd = open_crowd(reactor, mute->address, &opts);

	CHECK(round_trip(client_open(reactor, healthy->address, NULL), 64, 64));
	reactor_resume(mute->reactor);
	client_up(crowd[CROWD - 1]);
}

/* The attempts ahead of it would last for ever. */
TEST(a_channel_behind_a_crowd_keeps_its_own_time_limit)
{
	struct gyre_channel_opts opts = channel_opts();
	struct gyre_reactor *reactor = reactor_new();
	struct server *mute = server_new(NULL);

	opts.connect_timeout_ns = NEVER;
	reactor_pause(mute->reactor);
	open_crowd(reactor, mute->address, &opts);
	opts.connect_timeout_ns = 20 * GYRE_MSEC;
	CHECK_EQ(client_down(client_open(reactor, mute->address, &opts))->error, -ETIMEDOUT);
	reactor_resume(mute->reactor);
}
