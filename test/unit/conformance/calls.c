/* SPDX-License-Identifier: BSD-3-Clause */

/* Eager calls: what goes there and back, replies that come later, and a full channel. */
#include "fixture.h"

TEST(a_handler_sees_the_call_as_it_was_made)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(HOLD, 100, 300);
	size_t length;

	call->spec.timeout_ns = 1000 * GYRE_SEC;
	call_start(pair.client, call);

	struct gyre_request *request = server_take(pair.server);
	const void *args = gyre_request_args(request, &length);

	CHECK_EQ(gyre_request_method(request), HOLD);
	CHECK_EQ(length, sizeof(call->order));
	CHECK(!memcmp(args, &call->order, sizeof(call->order)));
	CHECK_EQ((uintptr_t)args % 8, 0);
	CHECK_EQ(gyre_request_payload_len(request), 100);
	CHECK_EQ(gyre_request_reply_max(request), 300);
	CHECK(gyre_request_session(request) == pair.server->session);
	CHECK(gyre_request_reactor(request) == pair.server->reactor);
	CHECK_LE(gyre_request_time_left(request), 1000 * GYRE_SEC);
	CHECK_GE(gyre_request_time_left(request), 1000 * GYRE_SEC - patience());
	CHECK(!gyre_request_cancelled(request));
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
}

TEST(a_handlers_status_is_kept_apart_from_gyres_error)
{
	static const int32_t statuses[] = { -ETIMEDOUT, INT32_MIN, INT32_MAX };
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < COUNT_OF(statuses); i++) {
		struct call *call = ask(pair.client, HOLD, 0, 0);
		struct gyre_reply reply = { .status = statuses[i] };

		CHECK_OK(gyre_reply(server_take(pair.server), &reply));
		CHECK_OK(call_await(call)->error);
		CHECK_EQ(call->result.outcome, GYRE_RAN);
		CHECK_EQ(call->result.status, statuses[i]);
	}
}

TEST(a_call_made_before_the_channel_is_up_waits_for_it)
{
	struct client *client = client_new(server_new(NULL)->address, NULL);

	CHECK_EQ(client_stats(client).state, GYRE_CHANNEL_CONNECTING);
	CHECK(round_trip(client, 64, 64));
	CHECK_EQ(client->ups, 1);
	CHECK_EQ(client->sessions, 1);
	CHECK_EQ(client->downs, 0);
}

TEST(the_description_and_the_arguments_are_copied_at_the_start)
{
	struct client *client = client_new(server_new(NULL)->address, NULL);
	struct call *call = ask(client, WORK, 64, 64);
	struct call original = *call;

	memset(&call->spec, 0xff, sizeof(call->spec));
	memset(&call->order, 0xff, sizeof(call->order));
	call_await(call);
	call->spec = original.spec;
	call->order = original.order;
	CHECK(call_succeeds(call));
}

TEST(an_eager_reply_needs_no_memory_of_the_callers)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *bare = call_new(WORK, 0, 0);
	struct call *placed = ask(pair.client, WORK, 0, 4 * KIB);

	bare->order.read_bytes = 4 * KIB;
	CHECK(call_succeeds(call_start(pair.client, bare)));
	CHECK(bare->result.payload);
	CHECK(call_succeeds(placed));
	CHECK(!placed->result.payload);
}

TEST(a_replys_payload_is_copied_from_the_handlers_memory)
{
	static const size_t sizes[] = { 1, 4 * KIB, 300 * KIB };
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct call *call = ask(pair.client, HOLD, 0, sizes[i]);
		void *memory = scratch(sizes[i]);
		struct gyre_reply reply = { 0, &call->order, sizeof(call->order), memory,
					    sizes[i] };

		pattern_fill_flat(memory, sizes[i], ~call->order.tag);
		CHECK_OK(gyre_reply(server_take(pair.server), &reply));
		memset(memory, 0, sizes[i]);
		CHECK(call_succeeds(call));
	}
}

TEST(an_unknown_method_is_not_run)
{
	struct pair pair = pair_new(NULL, NULL);

	CHECK_FAILS(ask(pair.client, GYRE_METHODS - 1, 0, 0), -ENOSYS, GYRE_NOT_RUN);
	CHECK_FAILS(ask(pair.client, CUSTOM + 1, MIB, MIB), -ENOSYS, GYRE_NOT_RUN);
	CHECK_EQ(pair.server->runs, 0);
	CHECK(round_trip(pair.client, 64, 64));
}

TEST(a_malformed_call_is_refused_with_its_cause)
{
	struct client *client = pair_new(NULL, NULL).client;
	struct call *call = call_new(GYRE_METHODS, 0, 0);

	CHECK_REFUSED(call_try(client, call), -EINVAL, "method");
	call->spec = (struct gyre_call){ .flags = 1U << 31 };
	CHECK_REFUSED(call_try(client, call), -EINVAL, "flag");
	call->spec = (struct gyre_call){ .timeout_ns = GYRE_TIMEOUT_MAX + 1 };
	CHECK_REFUSED(call_try(client, call), -EINVAL, "timeout");
	CHECK(round_trip(client, 64, 64));
	CHECK_EQ(call->completions, 0);
}

TEST(deferred_replies_may_come_in_any_order)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call **calls = ask_many(pair.client, 16, HOLD, 700, 900);
	struct gyre_request *first = server_take(pair.server);

	for (unsigned i = 1; i < 16; i++)
		server_answer(pair.server, server_take(pair.server));
	AWAIT(client_stats(pair.client).in_flight == 1);
	CHECK(round_trip(pair.client, 64, 64));
	server_answer(pair.server, first);
	CHECK(all_succeed(calls, 16));
}

static void pass_reply_on(const struct gyre_result *result, void *request)
{
	struct gyre_reply reply = { result->error ? result->error : result->status, result->args,
				    result->args_len, result->payload, result->payload_len };

	gyre_reply(request, &reply);
}

static void forward(struct gyre_request *request, void *arg)
{
	struct client *next = ((struct server *)arg)->user;
	struct gyre_call call = { .method = WORK,
				  .timeout_ns = gyre_request_time_left(request) ?: 1 };

	call.args = gyre_request_args(request, &call.args_len);
	call.payload = gyre_request_buffer(request, &call.payload_count);

	int error = gyre_call_start(next->channel, &call, pass_reply_on, request, NULL);

	if (error)
		gyre_reply(request, &(struct gyre_reply){ .status = error });
}

TEST(a_handler_can_make_calls_of_its_own)
{
	struct server *back = server_new(NULL);
	struct pair front = pair_new(NULL, NULL);

	front.server->custom = forward;
	front.server->user = client_open(front.server->reactor, back->address, NULL);
	CHECK(all_succeed(ask_many(front.client, 8, CUSTOM, 4 * KIB, 4 * KIB), 8));
	CHECK(all_succeed(ask_many(front.client, 2, CUSTOM, 256 * KIB, 100), 2));
	CHECK_EQ(back->runs, 10);
}

TEST(a_reactor_can_call_its_own_server)
{
	struct server *server = server_new(NULL);
	struct client *client = client_open(server->reactor, server->address, NULL);

	CHECK(round_trip(client, 64, 64));
	CHECK(round_trip(client, MIB, MIB));
}

TEST(a_full_channel_says_eagain_and_then_that_there_is_room)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = 4;

	struct pair pair = pair_new(NULL, &opts);
	struct call **calls = ask_many(pair.client, 4, HOLD, 0, 0);
	struct call *extra = call_new(WORK, 0, 0);

	CHECK_EQ(call_try(pair.client, extra), -EAGAIN);
	CHECK_EQ(gyre_channel_fence(pair.client->channel, NEVER, note_done, done_new()), -EAGAIN);
	AWAIT(pair.server->held_count == 4);
	CHECK_EQ(pair.client->rooms, 0);

	server_answer(pair.server, server_take(pair.server));
	AWAIT(pair.client->rooms);
	CHECK(call_succeeds(call_start(pair.client, extra)));
	server_release(pair.server);
	CHECK(all_succeed(calls, 4));
	CHECK_EQ(pair.client->rooms, 1);
}

TEST(a_completion_can_start_the_next_call_on_a_full_channel)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = 8;

	struct load *load = load_start(pair_new(NULL, &opts).client,
				       (struct load_opts){ WORK, 8, 4 * KIB, 64 });

	load_advance(load, rounds(5000));
	CHECK_EQ(load_stop(load), 0);
}

TEST(the_greatest_depth_can_be_filled)
{
	struct gyre_server_opts server = server_opts();
	struct gyre_channel_opts channel = channel_opts();

	server.depth = channel.depth = GYRE_DEPTH_MAX;

	struct client *client = pair_new(&server, &channel).client;
	struct call **calls = ask_many(client, GYRE_DEPTH_MAX, WORK, 0, 0);

	CHECK_EQ(call_try(client, call_new(WORK, 0, 0)), -EAGAIN);
	CHECK(all_succeed(calls, GYRE_DEPTH_MAX));
}
