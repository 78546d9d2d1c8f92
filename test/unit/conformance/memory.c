/* SPDX-License-Identifier: BSD-3-Clause */

/* The application's own memory: fetching into it, lending it, registering it and sharing it. */
#include "fixture.h"

#include <sched.h>

static const size_t sizes[] = { 1, 4 * KIB, 4 * KIB + 1, MIB + 1 };

static struct done *fetch(struct gyre_request *request, const struct iovec *memory)
{
	struct done *fetched = done_new();

	CHECK_OK(gyre_request_fetch(request, memory, 1, note_done, fetched));
	CHECK_EQ(fetched->count, 0);
	return fetched;
}

/* Answers a request's order from `memory`. */
static struct done *lend(struct gyre_request *request, const struct iovec *memory)
{
	struct order order = order_of(request);
	struct gyre_reply reply = { .args = &order, .args_len = sizeof(order) };
	struct done *released = done_new();

	pattern_fill(memory, 1, order.read_bytes, ~order.tag);
	CHECK_OK(gyre_reply_lend(request, &reply, memory, 1, note_done, released));
	CHECK_EQ(released->count, 0);
	return released;
}

TEST(a_handler_looks_at_the_arguments_and_then_places_the_payload)
{
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t size = sizes[i / 2];
		struct iovec *memory = (i % 2 ? registered_segment : segment_new)(size);
		struct call *call = ask(pair.client, HOLD_OWN_MEMORY, size, size);
		struct gyre_request *request = server_take(pair.server);

		CHECK_EQ(gyre_request_payload_len(request), size);
		CHECK_LE(server_stats(pair.server).held_bytes, GYRE_BUFFER_MAX);
		CHECK_OK(done_await(fetch(request, memory)));
		CHECK(pattern_holds(memory, 1, size, call->order.seed));
		CHECK_OK(done_await(lend(request, memory)));
		CHECK(call_succeeds(call));
	}
}

TEST(a_handler_may_answer_without_the_payload)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD_OWN_MEMORY, MIB, 0);

	CHECK_OK(gyre_reply(server_take(pair.server), &(struct gyre_reply){ .status = -EROFS }));
	CHECK_OK(call_await(call)->error);
	CHECK_EQ(call->result.status, -EROFS);
	CHECK(round_trip(pair.client, MIB, 0));
}

TEST(a_fetch_that_cannot_work_is_refused)
{
	struct pair pair = pair_new(NULL, NULL);
	struct iovec *memory = segment_new(MIB);
	struct done *never = done_new();

	ask(pair.client, HOLD, 64, 0);
	AWAIT(pair.server->held_count);
	CHECK_EQ(gyre_request_fetch(pair.server->held[0], memory, 1, note_done, never), -EINVAL);
	server_answer(pair.server, server_take(pair.server));

	struct call *call = ask(pair.client, HOLD_OWN_MEMORY, MIB, 0);
	struct gyre_request *request = server_take(pair.server);

	CHECK_EQ(gyre_request_fetch(request, segment_new(MIB - 1), 1, note_done, never), -EMSGSIZE);

	struct done *fetched = fetch(request, memory);

	CHECK_EQ(gyre_reply(request, NULL), -EBUSY);
	CHECK_OK(done_await(fetched));
	CHECK_EQ(gyre_request_fetch(request, memory, 1, note_done, never), -EINVAL);
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_OK(call_await(call)->error);
	CHECK_EQ(never->count, 0);
}

TEST(a_cancel_ends_a_fetch_and_frees_its_memory)
{
	struct pair pair = pair_new(NULL, NULL);
	struct iovec *memory = registered_segment(2 * MIB);
	struct call *call = ask(pair.client, HOLD_OWN_MEMORY, 2 * MIB, 0);
	struct gyre_request *request = server_take(pair.server);
	struct done *fetched = fetch(request, memory);

	call_cancel(call);

	/* A device can finish the transfer before the cancel has arrived. */
	int error = done_await(fetched);

	CHECK(error == -ECANCELED ||
	      (!error && pattern_holds(memory, 1, 2 * MIB, call->order.seed)));
	pattern_fill(memory, 1, 2 * MIB, 0);
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_EQ(call_await(call)->error, -ECANCELED);
	CHECK(round_trip(pair.client, MIB, 0));
	CHECK(pattern_holds(memory, 1, 2 * MIB, 0));
}

TEST(lent_memory_is_released_when_it_is_acknowledged_not_when_it_is_sent)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 0, 8 * KIB);
	struct gyre_request *request = server_take(pair.server);

	reactor_pause(pair.client->reactor);

	struct done *released = lend(request, registered_segment(8 * KIB));

	linger(20 * GYRE_MSEC);
	CHECK_EQ(released->count, 0);
	CHECK_EQ(server_stats(pair.server).kept, 1);
	reactor_resume(pair.client->reactor);
	CHECK_OK(done_await(released));
	CHECK(call_succeeds(call));
}

TEST(an_idempotent_methods_memory_is_released_once_it_is_sent)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD_IDEMPOTENT, 0, 4 * KIB);
	struct gyre_request *request = server_take(pair.server);
	struct iovec *memory = registered_segment(4 * KIB);

	reactor_pause(pair.client->reactor);
	CHECK_OK(done_await(lend(request, memory)));
	memset(memory->iov_base, 0, memory->iov_len);
	reactor_resume(pair.client->reactor);
	CHECK(call_succeeds(call));
}

TEST(lent_memory_is_released_when_its_call_expires)
{
	struct pair pair = pair_new(NULL, NULL);

	start_with_near_deadline(pair, call_new(HOLD, 0, 4 * KIB));
	reactor_pause(pair.client->reactor);
	CHECK_LE(done_await(lend(server_take(pair.server), registered_segment(4 * KIB))), -1);
}

static uint64_t copied_bytes(struct client *client)
{
	return reactor_stats(client->reactor).copied_bytes;
}

TEST(one_buffer_goes_to_several_replicas_at_once_with_no_copy)
{
	struct gyre_reactor *reactor = reactor_new();
	struct iovec *shared = registered_segment(MIB);
	struct client *clients[3];
	struct call *calls[3];

	for (size_t i = 0; i < COUNT_OF(clients); i++)
		clients[i] = client_up(client_open(reactor, server_new(NULL)->address, NULL));

	uint64_t copied = copied_bytes(clients[0]);

	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		calls[i] = call_new(WORK, 0, 0);
		calls[i]->order.seed = 1;
		call_set_payload(calls[i], shared, 1);
	}
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		call_start(clients[i], calls[i]);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK(pattern_holds(shared, 1, MIB, 1));
	CHECK(copied_bytes(clients[0]) == copied || suite_is_sealed());
}

TEST(unregistered_memory_goes_through_a_copy_that_is_counted)
{
	if (!testing("rdma"))
		SKIP("only RDMA tells registered memory from other");

	struct client *client = pair_new(NULL, NULL).client;
	uint64_t copied = copied_bytes(client);

	CHECK(round_trip(client, MIB, 0));
	CHECK_GE(copied_bytes(client) - copied, MIB);
}

TEST(scattered_pages_may_span_two_registrations)
{
	struct client *client = pair_new(NULL, NULL).client;
	struct iovec *regions[] = { registered_segment(256 * KIB), registered_segment(256 * KIB) };
	struct iovec *pages = scratch(64 * sizeof(*pages));
	struct call *call = call_new(WORK, 0, 0);

	for (size_t i = 0; i < 64; i++) {
		uint8_t *base = regions[i % 2]->iov_base;

		pages[i] = (struct iovec){ base + (63 - i) / 2 * 8 * KIB, 4 * KIB };
	}
	call_set_payload(call, pages, 32);
	call_set_reply(call, pages + 32, 32);
	CHECK(call_succeeds(call_start(client, call)));
}

struct churn {
	struct iovec *memory;
	atomic_bool stop;
	atomic_uint rounds;
	atomic_uint errors;
};

static void churn_registrations(void *arg)
{
	struct churn *churn = arg;
	struct gyre *gyre = shared_runtime();
	void *memory = churn->memory->iov_base;

	for (; !churn->stop; churn->rounds++) {
		churn->errors += gyre_memory_register(gyre, memory, churn->memory->iov_len) != 0;
		churn->errors += gyre_memory_unregister(gyre, memory) != 0;
		sched_yield();
	}
}

TEST(memory_can_be_registered_and_unregistered_while_calls_run)
{
	struct client *client = pair_new(NULL, NULL).client;
	struct call *model = call_new(WORK, 0, 0);
	struct churn *churn = scratch(sizeof(*churn));

	call_set_payload(model, registered_segment(64 * KIB), 1);
	call_set_reply(model, registered_segment(64 * KIB), 1);
	churn->memory = segment_new(64 * KIB);

	struct thread *thread = thread_start(churn_registrations, churn);

	for (unsigned i = 0; i < rounds(100) || churn->rounds < rounds(100); i++)
		CHECK(call_succeeds(call_start(client, call_like(model))));
	churn->stop = true;
	thread_join(thread);
	CHECK_EQ(churn->errors, 0);
}
