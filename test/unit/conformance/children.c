/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls that are made for a request, trace ids, chains of servers, and buffers that are held. */
#include "flow.h"

#define TRACE      UINT64_C(0x0123456789abcdef)
#define TRACE_TEXT "trace 0123456789abcdef"

/* A request at the front server, and a way from there, or from another reactor, to the back one. */
struct family {
	struct pair front, back;
	struct call *call;
	struct gyre_request *parent;
};

static struct family family_new(bool same_reactor, struct call *call)
{
	struct family family = { .back.server = server_new(NULL), .call = call };

	family.front = pair_new(NULL, NULL);
	family.back.client =
		client_up(client_open(same_reactor ? family.front.server->reactor : reactor_new(),
				      family.back.server->address, NULL));
	call_start(family.front.client, call);
	family.parent = server_take(family.front.server);
	return family;
}

static struct call *child_of(const struct gyre_request *parent, uint32_t method)
{
	struct call *child = call_new(method, 64, 64);

	gyre_call_set_parent(&child->spec, parent);
	return child;
}

static struct call *traced(struct call *call, uint64_t trace_id)
{
	gyre_call_set_trace(&call->spec, trace_id);
	return call;
}

TEST(a_child_has_no_more_time_than_its_parent)
{
	struct call *call = call_new(HOLD, 0, 0), *hasty = call_new(HOLD, 0, 0);

	call->spec.timeout_ns = 1000 * GYRE_SEC;
	hasty->spec.timeout_ns = 500 * GYRE_SEC;

	struct family family = family_new(true, call);
	uint64_t left = gyre_request_time_left(family.parent);

	call_start(family.back.client, child_of(family.parent, HOLD));
	gyre_call_set_parent(&hasty->spec, family.parent);
	call_start(family.back.client, hasty);
	AWAIT(family.back.server->held_count == 2);
	CHECK_LE(gyre_request_time_left(family.back.server->held[0]), left);
	CHECK_GE(gyre_request_time_left(family.back.server->held[0]), 900 * GYRE_SEC);
	CHECK_LE(gyre_request_time_left(family.back.server->held[1]), 500 * GYRE_SEC);
	server_answer(family.front.server, family.parent);
}

TEST(a_child_ends_when_its_parents_time_is_up)
{
	struct pair back = pair_new(NULL, NULL), front = pair_new(NULL, NULL);
	struct call *call = start_with_near_deadline(front, call_new(HOLD, 0, 0));
	struct call *child = child_of(front.server->held[0], HOLD);
	int error = call_try(back.client, child) ?: call_await(child)->error;

	CHECK(error == -ETIMEDOUT || error == -ECANCELED);
	CHECK_EQ(call_await(call)->error, -ETIMEDOUT);
}

static void check_cancel_reaches_children(bool same_reactor)
{
	struct family family = family_new(same_reactor, call_new(HOLD, 0, 0));
	struct call *child = call_start(family.back.client, child_of(family.parent, HOLD));
	struct call *stranger = ask(family.back.client, HOLD, 64, 64);
	struct gyre_request *running = server_take(family.back.server);

	CHECK(!gyre_call_is_orphan(&child->spec));
	call_cancel(family.call);
	AWAIT(gyre_request_cancelled(family.parent));
	CHECK(gyre_call_is_orphan(&child->spec) && !gyre_call_is_orphan(&stranger->spec));
	CHECK_REFUSED(call_try(family.back.client, child_of(family.parent, WORK)), -ECANCELED,
		      "cancelled");
	CHECK_OK(gyre_reply(family.parent, NULL));
	CHECK_FAILS(child, -ECANCELED, GYRE_MAY_HAVE_RUN);
	CHECK_SAYS(child->cause, "parent");
	AWAIT(gyre_request_cancelled(running));
	CHECK_OK(gyre_reply(running, NULL));
	server_release(family.back.server);
	CHECK(call_succeeds(stranger));
}

TEST(a_cancel_reaches_children_on_the_same_reactor)
{
	check_cancel_reaches_children(true);
}

TEST(a_cancel_reaches_children_on_another_reactor)
{
	check_cancel_reaches_children(false);
}

/* The later requests take the parent's place at the server, before the child's reactor looks. */
TEST(a_cancel_reaches_a_child_however_many_requests_are_cancelled_after_it)
{
	struct family family = family_new(false, call_new(HOLD, 0, 0));
	struct call *child = call_start(family.back.client, child_of(family.parent, HOLD));

	AWAIT(family.back.server->held_count);
	reactor_pause(family.back.client->reactor);
	for (unsigned i = 0; i < rounds(40); i++) {
		call_cancel(family.call);
		AWAIT(gyre_request_cancelled(family.parent));
		CHECK_OK(gyre_reply(family.parent, NULL));
		AWAIT(server_stats(family.front.server).requests == 0);
		family.call = ask(family.front.client, HOLD, 0, 0);
		family.parent = server_take(family.front.server);
	}
	CHECK_OK(gyre_reply(family.parent, NULL));
	reactor_resume(family.back.client->reactor);
	CHECK_FAILS(child, -ECANCELED, GYRE_MAY_HAVE_RUN);
}

TEST(a_child_outlives_a_parent_that_has_been_answered)
{
	struct family family = family_new(true, call_new(HOLD, 0, 0));
	struct call *child = call_start(family.back.client, child_of(family.parent, HOLD));
	struct call *prepared = child_of(family.parent, WORK);

	server_answer(family.front.server, family.parent);
	CHECK(call_succeeds(family.call));
	CHECK(call_succeeds(call_start(family.back.client, prepared)));
	CHECK_REFUSED(call_try(family.back.client, child_of(family.parent, WORK)), -ECANCELED,
		      "answered");

	/* The next request has the parent's place, and its cancel is not the parent's. */
	struct call *next = ask(family.front.client, HOLD, 0, 0);
	struct gyre_request *request = server_take(family.front.server);

	call_cancel(next);
	AWAIT(gyre_request_cancelled(request));
	CHECK_OK(gyre_reply(request, NULL));
	server_release(family.back.server);
	CHECK(call_succeeds(child));
}

TEST(a_lost_session_cancels_children_and_readers_that_are_opening)
{
	struct gyre_server_opts opts = flow_server_opts();
	struct family family = family_new(true, call_new(HOLD, 0, 0));
	struct pair streams = pair_new(&opts, NULL);
	struct flow *open = flow_new(1, 64), *opening = flow_new(1, 64);
	struct call *child = call_start(family.back.client, child_of(family.parent, HOLD));

	open->stays_open = true;
	opening->call->spec.method = HOLD;
	gyre_call_set_parent(&open->call->spec, family.parent);
	gyre_call_set_parent(&opening->call->spec, family.parent);
	flow_open(streams.client, opening);
	flow_await(flow_open(streams.client, open), 1);
	CHECK_OK(gyre_session_evict(family.front.server->session));
	CHECK_EQ(call_await(child)->error, -ECANCELED);
	CHECK_EQ(call_await(opening->call)->error, -ECANCELED);
	CHECK_OK(gyre_reply(family.parent, NULL));
	open->stays_open = false;
	flow_feed(open);
	flow_completes(open);
	CHECK_OK(gyre_reply(server_take(streams.server), NULL));
}

static void note_trace(const struct gyre_call_info *call, void *trace_id)
{
	*(uint64_t *)trace_id = call->trace_id;
}

TEST(a_trace_id_is_inherited_and_shows_in_statistics_and_causes)
{
	struct family family = family_new(true, traced(call_new(HOLD, 20 * KIB, 0), TRACE));
	struct call *child = call_start(family.back.client, child_of(family.parent, HOLD));
	struct gyre_request *request = server_take(family.back.server);
	uint64_t at_client = 0, at_server = 0;

	CHECK_EQ(gyre_request_trace_id(family.parent), TRACE);
	CHECK_EQ(gyre_request_trace_id(request), TRACE);
	CHECK_OK(gyre_channel_calls(family.back.client->channel, note_trace, &at_client));
	CHECK_OK(gyre_session_calls(gyre_request_session(request), note_trace, &at_server));
	CHECK(at_client == TRACE && at_server == TRACE);
	call_cancel(child);
	CHECK_SAYS(call_await(child)->cause, TRACE_TEXT);
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_EQ(gyre_request_trace_id(request), 0);

	for (uint64_t own = 7; own > 0; own /= 7) {
		child = traced(call_new(HOLD, 0, 0), own);
		gyre_call_set_parent(&child->spec, family.parent);
		call_start(family.back.client, child);
		request = server_take(family.back.server);
		CHECK_EQ(gyre_request_trace_id(request), own);
		server_answer(family.back.server, request);
		CHECK(call_succeeds(child));
	}
	ask(family.back.client, HOLD, 0, 0);
	AWAIT(family.back.server->held_count);
	CHECK_EQ(gyre_request_trace_id(family.back.server->held[0]), 0);
	server_answer(family.front.server, family.parent);
	CHECK(call_succeeds(family.call));
}

TEST(a_trace_id_shows_in_the_log_and_while_its_call_waits_for_room)
{
	struct gyre_server_opts opts = server_opts();
	uint64_t at_server = 0;

	opts.slow_handler_ns = 1;
	opts.max_requests = 1;

	struct pair pair = pair_new(&opts, NULL);

	call_start(pair.client, traced(call_new(HOLD, 0, 0), TRACE));
	AWAIT(logged(TRACE_TEXT));

	struct call *waiting = call_start(pair.client, traced(call_new(WORK, 0, 0), 5));

	AWAIT(server_stats(pair.server).waiting);
	CHECK_OK(gyre_session_calls(pair.server->session, note_trace, &at_server));
	CHECK_EQ(at_server, 5);
	server_release(pair.server);
	CHECK(call_succeeds(waiting));
}

TEST(a_traced_call_of_any_size_has_its_own_bytes)
{
	static const size_t sizes[] = { 0, 511, 512, 4 * KIB, 200 * KIB };
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct call *call = traced(call_new(WORK, sizes[i], sizes[i]), TRACE);

		call->spec.args = memcpy(scratch(GYRE_ARGS_MAX), &call->order, sizeof(call->order));
		call->spec.args_len = GYRE_ARGS_MAX;
		CHECK(call_succeeds(call_start(pair.client, call)));
	}
}

static void relay_reply(const struct gyre_result *result, void *request)
{
	gyre_reply(request, &(struct gyre_reply){ .status = result->error ?: result->status });
}

/* Passes the payload on as often as the order's seed says. A status is the first error. */
static void relay(struct gyre_request *request, void *arg)
{
	struct server *server = arg;
	struct order order = order_of(request);
	struct gyre_call child = { WORK, .args = &order, .args_len = sizeof(order) };
	int error = 0;

	server->runs++;
	child.payload = gyre_request_buffer(request, &child.payload_count);
	if (order.seed-- > 0) {
		gyre_call_set_parent(&child, request);
		error = gyre_call_start(((struct client *)server->user)->channel, &child,
					relay_reply, request, NULL);
		if (!error)
			return;
	}
	gyre_reply(request, &(struct gyre_reply){ .status = error });
}

static struct call *send_along(struct client *client, uint32_t hops)
{
	struct call *call = call_new(WORK, 200 * KIB, 0);

	call->order.seed = hops;
	return call_start(client, call);
}

/* Two servers pass calls to each other, with one request, one slot and no spare buffer. */
TEST(a_chain_of_four_cannot_deadlock_and_one_of_five_is_refused)
{
	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_CHAINED, relay);
	struct gyre_channel_opts narrow = channel_opts();
	struct server *servers[2];
	struct client *clients[2];
	struct call *calls[8];

	opts.max_requests = narrow.depth = 1;
	opts.max_payload = 256 * KIB;
	for (size_t i = 0; i < 2; i++)
		servers[i] = server_new(&opts);
	for (size_t i = 0; i < 2; i++) {
		servers[i]->user = client_up(
			client_open(servers[i]->reactor, servers[1 - i]->address, &narrow));
		clients[i] = client_up(client_new(servers[i]->address, NULL));
	}
	hoard_take(shared_runtime(), NULL, GYRE_BUFFER_MAX);
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		calls[i] = send_along(clients[i % 2], GYRE_CLASSES - 1);
	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		CHECK_OK(call_await(calls[i])->error);
		CHECK_OK(calls[i]->result.status);
	}
	CHECK_EQ(servers[0]->runs + servers[1]->runs, COUNT_OF(calls) * GYRE_CLASSES);
	CHECK_EQ(call_await(send_along(clients[0], GYRE_CLASSES))->status, -ELOOP);
	CHECK_EQ(servers[0]->runs + servers[1]->runs, (COUNT_OF(calls) + 1) * GYRE_CLASSES);
}

TEST(only_a_chained_method_runs_a_child_in_a_higher_class)
{
	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_CHAINED, NULL);

	opts.max_payload = 64 * KIB;

	struct family family = family_new(true, call_new(HOLD, 0, 0));
	struct pair chained = pair_new(&opts, NULL);
	struct gyre_request *parent = family.parent;
	struct call *child = child_of(parent, HOLD);

	CHECK_EQ(gyre_channel_class_of(family.back.client->channel, &child->spec), 0);
	for (uint32_t class_id = 1; class_id < GYRE_CLASSES; class_id++) {
		CHECK_EQ(gyre_channel_class_of(chained.client->channel, &child->spec), class_id);
		call_start(chained.client, child);
		AWAIT(chained.server->held_count == class_id);
		parent = chained.server->held[class_id - 1];
		child = child_of(parent, HOLD);
	}
	CHECK_FAILS(call_start(chained.client, child), -ELOOP, GYRE_NOT_RUN);
	CHECK_SAYS(child->cause, "chain");
	CHECK(call_succeeds(call_start(family.back.client, child_of(parent, WORK))));
	server_answer(family.front.server, family.parent);
}

/* A request that has been answered, and whose buffer is still held. */
struct held {
	struct gyre_hold *hold;
	struct call *call;
	const struct iovec *buffer;
	size_t count;
};

static struct held hold_and_answer(struct pair pair, uint32_t method, size_t length)
{
	struct held held = { .call = ask(pair.client, method, length, 0) };
	struct gyre_request *request = server_take(pair.server);

	CHECK_OK(gyre_request_hold(request, &held.hold));
	CHECK_REFUSED(gyre_request_hold(request, &held.hold), -EALREADY, "held before");
	held.buffer = gyre_request_buffer(request, &held.count);
	CHECK_OK(gyre_reply(request, &(struct gyre_reply){ .payload = "ok", .payload_len = 3 }));
	CHECK_EQ(call_await(held.call)->payload_len, 3);
	CHECK(!strcmp(held.call->result.payload, "ok"));
	CHECK_EQ(gyre_request_hold(request, &(struct gyre_hold *){ NULL }), -EINVAL);
	return held;
}

static bool is_intact(const struct held *held)
{
	return pattern_holds(held->buffer, held->count, held->call->order.write_bytes,
			     held->call->order.seed);
}

static void release(void *hold)
{
	gyre_hold_release(hold);
}

TEST(a_held_buffer_outlasts_the_reply_and_later_calls)
{
	static const size_t sizes[] = { 100, 4 * KIB, 300 * KIB };
	struct pair pair = pair_new(NULL, NULL), back = pair_new(NULL, NULL);

	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t size = sizes[i / 2];
		struct held held = hold_and_answer(pair, i % 2 ? HOLD : HOLD_IDEMPOTENT, size);
		struct call *straggler = call_new(WORK, 0, 0);
		struct iovec payload[3];

		CHECK(round_trip(pair.client, size, size) && round_trip(pair.client, size, size));
		AWAIT(server_stats(pair.server).requests == 1);
		CHECK_GE(server_stats(pair.server).held_bytes, size);
		CHECK(is_intact(&held));

		memcpy(payload, held.buffer, held.count * sizeof(*payload));
		payload[0].iov_len = MIN(payload[0].iov_len, size);
		straggler->order.seed = held.call->order.seed;
		straggler->order.write_bytes = (uint32_t)size;
		straggler->spec.payload = payload;
		straggler->spec.payload_count = held.count;
		CHECK(call_succeeds(call_start(back.client, straggler)));

		if (i % 2)
			thread_join(thread_start(release, held.hold));
		else
			CHECK_OK(gyre_hold_release(held.hold));
		CHECK_REFUSED(gyre_hold_release(held.hold), -EINVAL, "released");
		AWAIT(server_stats(pair.server).requests == 0);
	}
	CHECK_EQ(gyre_hold_release(NULL), -EINVAL);
}

TEST(a_reply_never_overwrites_a_held_buffer)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *echoed = ask(pair.client, HOLD, 20 * KIB, 20 * KIB);
	struct call *copied = ask(pair.client, HOLD, 20 * KIB, 20 * KIB);
	struct gyre_reply reply = { .payload_len = 20 * KIB };
	struct gyre_hold *hold;

	AWAIT(pair.server->held_count == 2);

	struct gyre_request *request = server_take(pair.server);

	CHECK_OK(gyre_request_hold(request, &hold));
	CHECK_OK(gyre_hold_release(hold));
	CHECK_OK(gyre_reply(request, &reply));
	CHECK_OK(call_await(echoed)->error);
	CHECK(pattern_holds(echoed->reply, 1, 20 * KIB, echoed->order.seed));

	request = server_take(pair.server);
	CHECK_OK(gyre_request_hold(request, &hold));

	const struct iovec *buffer = gyre_request_buffer(request, NULL);

	reply = (struct gyre_reply){ .payload = scratch(512), .payload_len = 512 };
	CHECK_REFUSED(gyre_reply(request, &reply), -EMSGSIZE, "lend");
	CHECK_EQ(call_await(copied)->error, -EMSGSIZE);
	CHECK(pattern_holds(buffer, 1, 20 * KIB, copied->order.seed));
	CHECK_OK(gyre_hold_release(hold));
}

TEST(a_held_buffer_counts_as_its_sessions_room)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 1;

	struct pair pair = pair_new(&opts, NULL);
	struct held held = hold_and_answer(pair, HOLD, 200 * KIB);
	struct call *next = ask(pair.client, WORK, 64, 64);

	AWAIT(server_stats(pair.server).waiting == 1);
	CHECK_OK(gyre_hold_release(held.hold));
	CHECK(call_succeeds(next));
}

TEST(a_session_and_a_drain_wait_for_held_buffers)
{
	struct pair pair = pair_new(NULL, NULL);
	struct held held = hold_and_answer(pair, HOLD, 200 * KIB);

	client_close(pair.client, NEVER);
	CHECK_OK(done_await(pair.client->finished));
	server_close(pair.server, NEVER);
	linger(5 * GYRE_MSEC);
	CHECK_EQ(pair.server->closed + pair.server->finished->count, 0);
	CHECK(is_intact(&held));
	CHECK_OK(gyre_hold_release(held.hold));
	CHECK_OK(done_await(pair.server->finished));
	CHECK_EQ(pair.server->closed, 1);
}

TEST(a_held_buffer_stays_valid_after_a_drain_has_run_out)
{
	struct pair pair = pair_new(NULL, NULL);
	struct held held = hold_and_answer(pair, HOLD, 200 * KIB);

	AWAIT(server_stats(pair.server).kept == 0);
	server_close(pair.server, 0);
	CHECK_EQ(done_await(pair.server->finished), -ETIMEDOUT);
	CHECK(is_intact(&held));
	CHECK_OK(gyre_hold_release(held.hold));
	AWAIT(pair.server->closed);
}
