/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls that end early, by deadline or by cancelling, and the fence that follows them. */
#include "fixture.h"

static void note_cancel(struct gyre_request *request, void *done)
{
	note_done(gyre_request_cancelled(request) ? -ECANCELED : 0, done);
}

TEST(a_deadline_ends_a_call_that_its_handler_still_holds)
{
	struct pair pair = pair_new(NULL, NULL);
	uint64_t start = gyre_now();
	struct call *call = start_with_near_deadline(pair, call_new(HOLD, 64, 64));
	struct gyre_request *request = server_take(pair.server);

	CHECK_FAILS(call, -ETIMEDOUT, GYRE_MAY_HAVE_RUN);
	CHECK_GE(gyre_now() - start, call->spec.timeout_ns);
	AWAIT(gyre_request_cancelled(request) && !gyre_request_time_left(request));
	CHECK_EQ(gyre_request_on_cancel(request, note_cancel, done_new()), -ECANCELED);
	server_answer(pair.server, request);
	CHECK(round_trip(pair.client, 64, 64));
}

TEST(a_call_with_no_deadline_has_its_channels)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.timeout_ns = 10 * GYRE_MSEC;
	CHECK_FAILS(ask(client_new(vacant_address(), &opts), WORK, 0, 0), -ETIMEDOUT, GYRE_NOT_RUN);
}

TEST(a_call_that_is_to_fail_fast_does_not_wait_for_a_server)
{
	struct client *client = client_new(vacant_address(), NULL);
	struct call *patient = ask(client, WORK, 0, 0);
	struct call *early = call_new(WORK, 0, 0);
	struct call *late = call_new(WORK, 0, 0);

	early->spec.flags = late->spec.flags = GYRE_CALL_FAIL_FAST;
	CHECK_FAILS(call_start(client, early), -ENOTCONN, GYRE_NOT_RUN);
	client_down(client);
	CHECK_EQ(call_try(client, late), -ENOTCONN);
	CHECK_EQ(patient->completions, 0);
}

TEST(a_cancel_reaches_the_handler)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);
	struct done *told = done_new();

	CHECK_OK(gyre_request_on_cancel(request, note_cancel, told));
	call_cancel(call);
	CHECK_EQ(gyre_call_cancel(pair.client->channel, call->id), -ENOENT);
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(done_await(told), -ECANCELED);
	server_answer(pair.server, request);
	AWAIT(server_stats(pair.server).requests == 0);
}

TEST(a_call_that_is_cancelled_before_it_is_sent_never_runs)
{
	struct server *server = server_new(NULL);
	struct client *client = client_new(server->address, NULL);
	struct call *call = ask(client, WORK, 64, 64);

	call_cancel(call);
	CHECK_FAILS(call, -ECANCELED, GYRE_NOT_RUN);
	CHECK(round_trip(client, 0, 0));
	CHECK_EQ(server->runs, 1);
}

TEST(an_old_id_and_a_late_reply_never_touch_a_new_call)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = 1;

	struct pair pair = pair_new(NULL, &opts);
	struct call *old = ask(pair.client, HOLD, 0, 64);
	struct gyre_request *request = server_take(pair.server);
	struct call *new = call_new(WORK, 0, 64);

	call_cancel(old);
	call_await(old);
	server_answer(pair.server, request);
	AWAIT(call_try(pair.client, new) == 0);
	CHECK(new->id &&new->id != old->id);
	CHECK_EQ(gyre_call_cancel(pair.client->channel, old->id), -ENOENT);
	CHECK_EQ(gyre_call_cancel(pair.client->channel, 0), -ENOENT);
	CHECK_EQ(gyre_call_cancel(pair.client->channel, UINT64_MAX), -ENOENT);
	CHECK(call_succeeds(new));
}

TEST(a_fence_with_nothing_before_it_completes)
{
	CHECK_OK(done_await(fence_start(pair_new(NULL, NULL).client, NEVER)));
}

TEST(a_fence_waits_until_an_abandoned_call_can_take_no_effect)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *abandoned = ask(pair.client, HOLD, 64, 0);
	struct gyre_request *request = server_take(pair.server);

	call_cancel(abandoned);
	CHECK_FAILS(abandoned, -ECANCELED, GYRE_MAY_HAVE_RUN);

	struct done *fence = fence_start(pair.client, NEVER);
	struct call *later = ask(pair.client, HOLD, 0, 0);

	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(done_await(fence_start(pair.client, 10 * GYRE_MSEC)), -ETIMEDOUT);
	CHECK_EQ(fence->count, 0);
	server_answer(pair.server, request);
	CHECK_OK(done_await(fence));
	CHECK_EQ(later->completions, 0);
}

TEST(closing_a_channel_ends_its_fences)
{
	struct pair pair = pair_new(NULL, NULL);

	ask(pair.client, HOLD, 0, 0);
	AWAIT(pair.server->held_count);

	struct done *fence = fence_start(pair.client, NEVER);

	client_close(pair.client, 0);
	CHECK_EQ(done_await(fence), -ESHUTDOWN);
}

TEST(a_request_whose_time_runs_out_while_it_waits_for_room_never_runs)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 1;

	struct pair pair = pair_new(&opts, NULL);
	struct call *first = ask(pair.client, HOLD, 0, 0);
	struct gyre_request *request = server_take(pair.server);
	struct call *hasty = call_new(WORK, 64, 0);

	hasty->spec.timeout_ns = 20 * GYRE_MSEC;
	CHECK_EQ(call_await(call_start(pair.client, hasty))->error, -ETIMEDOUT);
	server_answer(pair.server, request);
	CHECK(call_succeeds(first));
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
	CHECK_EQ(pair.server->runs, 1);
}

TEST(a_request_whose_time_runs_out_while_its_server_is_stalled_is_dropped)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *patient = call_new(WORK, 64, 0);
	struct call *hasty = call_new(WORK, 64, 0);

	/* The server learns the client's clock from the quickest of these. */
	for (unsigned i = 0; i < 8; i++)
		CHECK(round_trip(pair.client, 0, 0));
	reactor_pause(pair.server->reactor);
	hasty->spec.timeout_ns = 10 * GYRE_MSEC;
	call_start(pair.client, hasty);
	call_start(pair.client, patient);
	CHECK_EQ(call_await(hasty)->error, -ETIMEDOUT);
	linger(5 * hasty->spec.timeout_ns);

	reactor_resume(pair.server->reactor);
	CHECK(call_succeeds(patient));
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
	CHECK_EQ(pair.server->runs, 8 + 1);
	if (hasty->result.outcome == GYRE_MAY_HAVE_RUN)
		CHECK_EQ(server_stats(pair.server).expired, 1);
}

/* The test's own reactors are a host's, and have no turn while it sleeps. */
static void take_a_moment(struct gyre_request *request, void *server)
{
	usleep(2000);
	server_answer(server, request);
}

static void block_on_slow_handlers(enum gyre_log_level level, const char *line, void *until)
{
	while (strstr(line, "held its reactor") && clock_ns() < *(uint64_t *)until)
		usleep(1000);
}

TEST(a_request_whose_time_runs_out_while_the_log_blocks_is_dropped)
{
	struct gyre_server_opts opts = server_opts();
	struct call *first = call_new(CUSTOM, 0, 0), *second = call_new(WORK, 0, 0);
	static uint64_t until;

	opts.slow_handler_ns = GYRE_MSEC;

	struct pair pair = pair_new(&opts, NULL);

	pair.server->custom = take_a_moment;
	second->spec.timeout_ns = 100 * GYRE_MSEC * slowdown();
	call_start(pair.client, first);
	call_start(pair.client, second);
	until = clock_ns() + second->spec.timeout_ns + GYRE_MSEC;
	gyre_log_set(block_on_slow_handlers, &until, GYRE_LOG_NOTICE);
	call_await(first);
	log_capture();
	CHECK_EQ(call_await(second)->error, -ETIMEDOUT);
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
	CHECK_EQ(pair.server->runs, 1);
}

TEST(a_call_that_expires_before_its_hosts_next_turn_is_never_sent)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(WORK, 64, 64);

	CHECK(round_trip(pair.client, 64, 64));
	call->spec.timeout_ns = GYRE_MSEC;
	call_start(pair.client, call);
	usleep(2000);
	CHECK_FAILS(call, -ETIMEDOUT, GYRE_NOT_RUN);
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(pair.server->runs, 2);
}
