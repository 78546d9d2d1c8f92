/* SPDX-License-Identifier: BSD-3-Clause */

/* A failed call says why, in words. */
#include "fixture.h"

static const char *cause_of(struct call *call)
{
	CHECK(call_await(call)->error != 0);
	return call->result.cause;
}

TEST(a_call_that_succeeds_has_no_cause)
{
	CHECK(!call_await(ask(pair_new(NULL, NULL).client, WORK, 64, 64))->cause);
}

TEST(the_cause_names_what_the_call_was_waiting_for)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 1;
	opts.depth = 2;

	struct pair pair = pair_new(&opts, NULL);
	struct call **calls = ask_many(pair.client, 3, HOLD, 64, 64);

	AWAIT(client_waiting(pair.client, GYRE_WAIT_BUFFER) == 1);
	for (unsigned i = 3; i > 0; i--)
		call_cancel(calls[i - 1]);
	CHECK_SAYS(cause_of(calls[0]), "it was cancelled while it waited for the reply");
	CHECK_SAYS(cause_of(calls[1]), "while it waited for room at the server");
	CHECK_SAYS(cause_of(calls[2]), "while it waited for a slot");
	server_release(pair.server);
}

TEST(the_cause_says_why_the_channel_is_down)
{
	struct client *client = client_down(client_new(vacant_address(), NULL));
	struct call *call = call_new(WORK, 64, 64);

	call->spec.timeout_ns = GYRE_MSEC;
	CHECK_SAYS(cause_of(call_start(client, call)),
		   "its deadline passed while it waited for a link; the channel is down: ");
}

TEST(a_payload_that_is_too_large_gets_both_sizes)
{
	struct client *connecting = client_new(server_new(NULL)->address, NULL);

	CHECK_SAYS(cause_of(ask(connecting, WORK, SERVER_PAYLOAD_MAX + 1, 0)),
		   text("has %zu bytes, and the server allows %zu", SERVER_PAYLOAD_MAX + 1,
			SERVER_PAYLOAD_MAX));
}

TEST(a_reply_that_is_too_large_gets_both_sizes)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 0, 1000);
	struct gyre_reply reply = { .payload = scratch(1234), .payload_len = 1234 };

	CHECK_EQ(gyre_reply(server_take(pair.server), &reply), -EMSGSIZE);
	CHECK_SAYS(cause_of(call), "have 1234 bytes, and the limit is 1000");
}
