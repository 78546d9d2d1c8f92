/* SPDX-License-Identifier: BSD-3-Clause */

/* An address that leads to another server for a while, and then back to the first. */
#include "fixture.h"
#include "relay.h"

static void reroute(struct relay *relay, struct client *client, const struct server *to)
{
	relay->server_port = port_of(to->address);
	relay->reset_at[TO_SERVER] = relay->position[TO_SERVER];
	ask(client, WORK_IDEMPOTENT, 64, 0);
}

/* The first server still has the old session, and cannot know that the new one replaces it. */
static void check_fence_after_a_detour(bool refused)
{
	struct server *first = server_new(NULL), *other = server_new(NULL);
	struct relay *relay = relay_new(first);
	struct client *client = client_up(client_new(relay->address, NULL));
	struct call *call = ask(client, HOLD, 64, 0);
	struct gyre_request *held = server_take(first);

	other->refusing = refused;
	reroute(relay, client, other);
	CHECK_FAILS(call, -ECONNRESET, GYRE_MAY_HAVE_RUN);
	if (refused)
		relay->server_port = port_of(first->address);
	else
		reroute(relay, client_up(client), first);
	AWAIT(first->opened == 2);

	int error = done_await(fence_start(client_up(client), 100 * GYRE_MSEC));

	server_answer(first, held);
	CHECK_EQ(error, -ENOLINK);
}

TEST(a_fence_fails_while_a_handler_runs_on_after_a_session_elsewhere)
{
	check_fence_after_a_detour(false);
}

TEST(a_fence_fails_while_a_handler_runs_on_after_a_refusal_elsewhere)
{
	check_fence_after_a_detour(true);
}
