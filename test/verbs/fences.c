/* SPDX-License-Identifier: BSD-3-Clause */

/* Who closes a call's memory windows, and how many work requests are fenced for that. */
#include "rig.h"

#define PAGE  (4 * KIB)
#define BYTES (16 * KIB)
#define CALLS 24U

/* Reads and writes in turn, each with one window, and all under way together. */
static struct call **ask_both_ways(struct rig rig, uint32_t method)
{
	struct call **calls = scratch(CALLS * sizeof(*calls));
	uint8_t *memory = rig_memory(rig, CALLS * BYTES)->iov_base;
	struct iovec *parts = scratch(CALLS * sizeof(*parts));

	for (unsigned i = 0; i < CALLS; i++) {
		parts[i] = (struct iovec){ memory + i * BYTES, BYTES };
		calls[i] = ask_with(rig.client, method, i % 2 ? &parts[i] : NULL,
				    i % 2 ? NULL : &parts[i]);
	}
	return calls;
}

static void check_closings(struct rig rig, unsigned remote, unsigned local)
{
	struct gyre_reactor_stats client = reactor_stats(rig.client->reactor);

	CHECK_EQ(client.windows_bound, remote + local);
	CHECK_EQ(client.remote_invalidations, remote);
	CHECK_EQ(client.local_invalidations, local);
	CHECK_EQ(shim_counts().posted[IBV_WR_LOCAL_INV], local);
	CHECK_EQ(shim_counts().late_invalidations, 0);
	CHECK(works_after_reconnects(rig.client, 0));
	CHECK_EQ(shim_counts().fenced, remote + 2 * local);
}

/* The server answers them in one turn, so that the replies would fit one pack. */
TEST(a_call_with_one_window_costs_one_fenced_work_request)
{
	struct gyre_opts opts = rig_opts();

	opts.pool_bytes = 64 * MIB;

	struct rig rig = rig_serve("mlx5", &opts);

	rig.client = rig_connect(rig, NULL);

	struct call **calls = ask_both_ways(rig, HOLD);

	AWAIT(rig.server->held_count == CALLS);
	server_release(rig.server);
	CHECK(all_succeed(calls, CALLS));
	check_closings(rig, CALLS, 0);
	CHECK_EQ(reactor_stats(rig.server->reactor).invalidating_replies, CALLS);
}

/* A reply is inline, or the body of its frame, or bulk. */
TEST(a_reply_of_any_size_closes_one_window_and_the_client_the_others)
{
	static const size_t sizes[] = { 8, PAGE, BYTES };
	struct rig rig = rig_new("mlx5");
	uint8_t *memory = rig_memory(rig, 8 * PAGE)->iov_base;
	const struct iovec pages[] = { { memory + 1, PAGE },
				       { memory + 2 * PAGE, PAGE },
				       { memory + 4 * PAGE, PAGE - 1 } };

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct call *call = call_new(WORK, 0, 0);

		call_set_payload(call, pages, COUNT_OF(pages));
		call_set_reply(call, rig_memory(rig, sizes[i]), 1);
		CHECK(call_succeeds(call_start(rig.client, call)));
	}
	check_closings(rig, 3, 3 * 2 + 1);
	CHECK_EQ(shim_counts().bound_bytes, 3 * (3 * PAGE - 1) + BYTES);
}

/* The client's one turn takes the replies, and sends the requests that were started before it. */
TEST(local_invalidations_go_ahead_of_the_sends_of_their_turn)
{
	struct rig rig = rig_new("drops-invalidations");
	struct iovec *memory = rig_memory(rig, BYTES);

	for (size_t bytes = 0; bytes <= PAGE; bytes += PAGE) {
		struct call *first = ask_with(rig.client, HOLD, memory, NULL);
		struct gyre_request *request = server_take(rig.server);

		reactor_pause(rig.client->reactor);
		server_answer(rig.server, request);
		linger(50 * GYRE_MSEC);

		struct call **later = ask_many(rig.client, 2, WORK, bytes, 0);

		reactor_resume(rig.client->reactor);
		CHECK(call_succeeds(first) && all_succeed(later, 2));
	}
	check_closings(rig, 0, 2);
}

TEST(a_client_that_does_not_offer_it_gets_no_invalidation)
{
	struct rig rig = rig_serve("mlx5", NULL);

	shim_cut_next_request();
	rig.client = rig_connect(rig, NULL);
	CHECK(all_succeed(ask_both_ways(rig, WORK), CALLS));
	CHECK_EQ(shim_counts().posted[IBV_WR_SEND_WITH_INV], 0);
	check_closings(rig, 0, CALLS);
}

TEST(a_device_that_refuses_to_post_an_invalidation_costs_no_link)
{
	struct rig rig = rig_new("refuses-invalidations");

	CHECK(all_succeed(ask_both_ways(rig, WORK), CALLS));
	check_closings(rig, 0, CALLS);
	CHECK_EQ(reactor_stats(rig.server->reactor).invalidating_replies, 0);
	CHECK_EQ(logged("clients close their own"), 1);
}

TEST(an_invalidation_that_fails_costs_one_link_and_is_not_tried_again)
{
	struct rig rig = rig_new("fails-invalidations");
	struct iovec *memory = rig_memory(rig, BYTES);

	CHECK(call_succeeds(ask_with(rig.client, WORK, NULL, memory)));
	CHECK(call_succeeds(ask_with(rig.client, WORK, memory, NULL)));
	CHECK(works_after_reconnects(rig.client, 1));
	CHECK_EQ(shim_counts().posted[IBV_WR_SEND_WITH_INV], 1);
	CHECK_GE(logged("this client closes its own"), 1);
}

/* Either end may be the only one that hears of the failure. */
TEST(an_invalidation_that_fails_for_one_client_changes_nothing_for_another)
{
	for (unsigned server_hears = 0; server_hears < 2; server_hears++) {
		const void *mark = clean_up_mark();
		struct rig rig = rig_new("plain");
		struct iovec *memory = rig_memory(rig, BYTES);
		struct call *call = ask_with(rig.client, HOLD, NULL, rig_memory(rig, 2 * PAGE));
		struct gyre_request *request = server_take(rig.server);

		if (server_hears)
			shim_fail_completions(shim_queue_pair(SERVER), IBV_WC_REM_ACCESS_ERR);
		else
			shim_swap_invalidation(~shim_counts().latest_window.key);
		server_answer(rig.server, request);
		CHECK(call_succeeds(call));
		CHECK(works_after_reconnects(rig.client, 1));
		CHECK(call_succeeds(ask_with(rig.client, WORK, NULL, memory)));
		CHECK_EQ(shim_counts().posted[IBV_WR_SEND_WITH_INV], 1);
		CHECK(call_succeeds(ask_with(rig_connect(rig, NULL), WORK, NULL, memory)));
		CHECK_EQ(shim_counts().posted[IBV_WR_SEND_WITH_INV], 2);
		clean_up_to(mark);
	}
}

TEST(a_provider_that_refuses_to_post_a_bind_costs_one_link)
{
	struct rig rig = rig_new("refuses-binds");

	CHECK(all_succeed(ask_both_ways(rig, WORK), CALLS));
	CHECK_SAYS(rig.client->cause, "refused to bind a memory window");
	CHECK(works_after_reconnects(rig.client, 1));
}

/* Had the client taken any key for that of its call, it would have left the call's window open. */
TEST(a_reply_that_closes_the_window_of_another_call_costs_the_link)
{
	struct rig rig = rig_new("plain");
	struct call *other = ask_with(rig.client, HOLD, NULL, rig_memory(rig, BYTES));

	AWAIT(rig.server->held_count);
	shim_swap_invalidation(shim_counts().latest_window.key);
	CHECK(call_succeeds(ask_with(rig.client, WORK, NULL, rig_memory(rig, BYTES))));
	CHECK_SAYS(rig.client->cause, "a call that it did not answer");
	server_release(rig.server);
	CHECK(call_succeeds(other));
	CHECK(works_after_reconnects(rig.client, 1));
}

TEST(a_reply_that_crosses_a_cancel_closes_the_window)
{
	struct rig rig = rig_new("plain");
	struct call *call = ask_with(rig.client, HOLD, NULL, rig_memory(rig, BYTES));
	struct gyre_request *request = server_take(rig.server);

	reactor_pause(rig.client->reactor);
	server_answer(rig.server, request);
	AWAIT(shim_counts().posted[IBV_WR_SEND_WITH_INV] == 1);
	call_cancel(call);
	reactor_resume(rig.client->reactor);
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);
	check_closings(rig, 1, 0);
}

/* By the time of the late answer, the window belongs to the next call. */
TEST(the_answer_to_a_cancelled_call_closes_nothing)
{
	struct rig rig = rig_new("plain");
	struct iovec *memory = rig_memory(rig, BYTES);
	struct call *call = ask_with(rig.client, HOLD, NULL, memory);
	struct gyre_request *request = server_take(rig.server);

	call_cancel(call);
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);
	call = ask_with(rig.client, HOLD, NULL, memory);
	AWAIT(rig.server->held_count);
	server_answer(rig.server, request);
	CHECK(round_trip(rig.client, 0, 0));
	server_release(rig.server);
	CHECK(call_succeeds(call));
	check_closings(rig, 1, 1);
}

TEST(a_reply_that_is_repeated_closes_the_window_of_the_new_link)
{
	struct rig rig = rig_new("plain");
	struct call *call = ask_with(rig.client, HOLD, NULL, rig_memory(rig, BYTES));
	struct gyre_request *request = server_take(rig.server);

	shim_fail_poll(shim_queue_pair(CLIENT));
	server_answer(rig.server, request);
	CHECK(call_succeeds(call));
	CHECK(works_after_reconnects(rig.client, 1));
	CHECK_EQ(shim_counts().posted[IBV_WR_SEND_WITH_INV], 2);
	CHECK_EQ(reactor_stats(rig.client->reactor).remote_invalidations, 1);
}

/* A window has 256 keys. The shim aborts if a bind repeats the one before. */
TEST(a_window_is_used_for_more_calls_than_it_has_keys)
{
	struct rig rig = rig_new("plain");
	struct iovec *memory = rig_memory(rig, 2 * PAGE);

	for (unsigned i = 0; i < 260; i++)
		CHECK(call_succeeds(ask_with(rig.client, WORK, NULL, memory)));
	check_closings(rig, 260, 0);
}
