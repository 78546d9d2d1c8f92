/* SPDX-License-Identifier: BSD-3-Clause */

/* The last reply on a connection, whose server has closed and so cannot repeat it. */
#include "fixture.h"
#include "relay.h"

/* The replies are too many for the client's socket, and the client writes before it reads. */
TEST(a_reply_that_has_yet_to_leave_outlasts_the_end_of_a_drain)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call **calls = ask_many(pair.client, 60, HOLD, 0, 32 * KIB);

	AWAIT(pair.server->held_count == 60);
	reactor_pause(pair.client->reactor);
	server_release(pair.server);
	AWAIT(server_stats(pair.server).kept > 0);
	linger(20 * GYRE_MSEC);

	unsigned sent = server_stats(pair.server).kept;

	server_close(pair.server, 0);
	linger(20 * GYRE_MSEC);
	reactor_resume(pair.client->reactor);
	ask(pair.client, WORK, 0, 0);
	CHECK(all_succeed(calls, sent));
}

TEST(a_write_that_meets_a_reset_loses_no_reply_that_came_before)
{
	struct server *server = server_new(NULL);
	struct relay *relay = relay_new(server);
	struct client *client = client_new(relay->address, NULL);
	struct call *call = ask(client, HOLD, 0, 4 * KIB);

	AWAIT(server->held_count == 1);
	reactor_pause(client->reactor);

	size_t before = relay->position[TO_CLIENT];

	server_release(server);
	AWAIT(relay->position[TO_CLIENT] > before + 4 * KIB);
	relay->reset_at[TO_CLIENT] = relay->position[TO_CLIENT];
	server_close(server, 0);
	AWAIT(relay->links[0][TO_CLIENT] < 0);
	relay->stalled = true;

	reactor_resume(client->reactor);
	ask(client, WORK, 0, 0);
	CHECK(call_succeeds(call));
}
