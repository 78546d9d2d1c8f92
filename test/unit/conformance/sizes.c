/* SPDX-License-Identifier: BSD-3-Clause */

/* Payloads of every size and shape, their alignment, and one byte either side of each limit. */
#include "fixture.h"

/* Where a call changes the way it travels, or the buffers that it lands in. */
static const size_t edges[] = {
	1, 64, 512, 4 * KIB, 8 * KIB, 64 * KIB, GYRE_BUFFER_MAX, 256 * KIB
};

TEST(payloads_arrive_whole_either_side_of_every_edge)
{
	struct client *client = pair_new(NULL, NULL).client;

	for (size_t i = 0; i < COUNT_OF(edges); i++) {
		for (size_t size = edges[i] - 1; size <= edges[i] + 1; size++) {
			CHECK(round_trip(client, size, 0));
			CHECK(round_trip(client, 0, size));
			CHECK(round_trip(client, size, size));
		}
	}
	CHECK(round_trip(client, 4 * KIB, MIB + 1));
	CHECK(round_trip(client, MIB + 1, 4 * KIB));
}

TEST(a_call_and_its_reply_may_be_empty)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(HOLD, 0, 0);
	size_t length = 1;

	call->spec = (struct gyre_call){ .method = HOLD };
	call_start(pair.client, call);

	struct gyre_request *request = server_take(pair.server);

	gyre_request_args(request, &length);
	CHECK_EQ(length, 0);
	CHECK_EQ(gyre_request_payload_len(request), 0);
	gyre_request_buffer(request, &length);
	CHECK_EQ(length, 1);
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_OK(call_await(call)->error);
	CHECK_EQ(call->result.args_len + call->result.payload_len, 0);
}

/* Segments at odd addresses with gaps between them. The first, last and every third are empty. */
static const struct iovec *ragged_segments(size_t count, size_t length, bool registered)
{
	size_t stride = length + 3;
	uint8_t *memory = (registered ? registered_segment : segment_new)(count * stride)->iov_base;
	struct iovec *iov = scratch(count * sizeof(*iov));

	for (size_t i = 1; i < count - 1; i++)
		iov[i] = (struct iovec){ memory + i * stride, i % 3 ? length : 0 };
	return iov;
}

TEST(segments_may_be_empty_unaligned_and_many)
{
	static const struct {
		size_t count;
		size_t length;
	} shapes[] = { { 2, 0 }, { 7, 100 }, { 7, 50 * KIB + 1 }, { 3000, 1 }, { 3000, 101 } };
	struct client *client = pair_new(NULL, NULL).client;

	for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
		size_t count = shapes[i / 2].count;
		size_t length = shapes[i / 2].length;
		struct call *call = call_new(WORK, 0, 0);

		call_set_payload(call, ragged_segments(count, length, i % 2), count);
		call_set_reply(call, ragged_segments(count, length, i % 2), count);
		CHECK(call_succeeds(call_start(client, call)));
	}
}

TEST(arguments_may_be_as_long_as_the_limit_and_no_longer)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(HOLD, 4 * KIB, 4 * KIB);
	uint8_t args[GYRE_ARGS_MAX + 1];
	struct gyre_reply reply = { .payload_len = 4 * KIB };

	pattern_fill_flat(args, sizeof(args), 1);
	call->spec.args = args;
	call->spec.args_len = sizeof(args);
	CHECK_REFUSED(call_try(pair.client, call), -EMSGSIZE, "256");
	call->spec.args_len = GYRE_ARGS_MAX;
	call_start(pair.client, call);

	struct gyre_request *request = server_take(pair.server);

	reply.args = gyre_request_args(request, &reply.args_len);
	CHECK_OK(gyre_reply(request, &reply));
	CHECK_EQ(call_await(call)->args_len, GYRE_ARGS_MAX);
	CHECK(pattern_holds_flat(call->args, GYRE_ARGS_MAX, 1));
	CHECK(pattern_holds(call->spec.reply, 1, 4 * KIB, call->order.seed));

	call = ask(pair.client, HOLD, 0, 0);
	reply = (struct gyre_reply){ .args = args, .args_len = sizeof(args) };
	CHECK_EQ(gyre_reply(server_take(pair.server), &reply), -EMSGSIZE);
	CHECK_EQ(call_await(call)->error, -EMSGSIZE);
}

TEST(a_payload_over_the_servers_limit_is_refused_at_once)
{
	struct server *server = server_new(NULL);
	struct client *client = client_new(server->address, NULL);
	struct call *unaware = ask(client, WORK, SERVER_PAYLOAD_MAX + 1, 0);

	CHECK_FAILS(unaware, -EMSGSIZE, GYRE_NOT_RUN);
	CHECK_EQ(client_stats(client).max_payload, SERVER_PAYLOAD_MAX);
	CHECK_REFUSED(call_try(client, call_like(unaware)), -EMSGSIZE,
		      text("%zu", SERVER_PAYLOAD_MAX));
	CHECK_EQ(server->runs, 0);
	CHECK(round_trip(client, SERVER_PAYLOAD_MAX, SERVER_PAYLOAD_MAX));
}

TEST(a_reply_that_is_too_large_fails_its_call_alone)
{
	static const size_t rooms[] = { 0, 100, 4 * KIB, 200 * KIB };
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < COUNT_OF(rooms); i++) {
		struct call *call = ask(pair.client, HOLD, 0, rooms[i]);
		struct gyre_request *request = server_take(pair.server);
		size_t length = gyre_request_reply_max(request) + 1;
		struct gyre_reply reply = { .payload = scratch(length), .payload_len = length };

		CHECK_EQ(length - 1, rooms[i] ? rooms[i] : 4 * KIB);
		CHECK_EQ(gyre_reply(request, &reply), -EMSGSIZE);
		CHECK_EQ(call_await(call)->error, -EMSGSIZE);
		CHECK(call->result.outcome != GYRE_NOT_RUN);
	}
	CHECK(round_trip(pair.client, 64, 64));
}

TEST(no_length_wraps)
{
	struct pair pair = pair_new(NULL, NULL);
	void *memory = scratch(64);
	const struct iovec lengths[][2] = {
		{ { memory, GYRE_PAYLOAD_MAX }, { memory, 1 } },
		{ { memory, 4 * KIB * MIB + 1 }, { memory, 0 } },
		{ { memory, 2 * KIB * MIB }, { memory, 2 * KIB * MIB + 1 } },
		{ { memory, SIZE_MAX }, { memory, 2 } },
	};

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		struct call *call = call_new(HOLD, 0, 0);

		call->spec.payload = lengths[i];
		call->spec.payload_count = 2;
		CHECK_EQ(call_try(pair.client, call), -EMSGSIZE);

		call = ask(pair.client, HOLD, 0, 64);
		CHECK_EQ(gyre_reply_lend(server_take(pair.server), &(struct gyre_reply){ 0 },
					 lengths[i], 2, note_done, done_new()),
			 -EMSGSIZE);
		CHECK_EQ(call_await(call)->error, -EMSGSIZE);
	}

	struct call *call = call_new(WORK, 0, 0);

	call->spec.args_len = 4 * KIB * MIB + 1;
	CHECK_EQ(call_try(pair.client, call), -EMSGSIZE);
	CHECK(round_trip(pair.client, 64, 64));
}

TEST(payloads_reach_the_handler_aligned_for_direct_io)
{
	static const size_t sizes[] = { 512, 513, 4 * KIB, 4 * KIB + 1, GYRE_BUFFER_MAX, MIB + 1 };
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t size = sizes[i / 2];
		struct call *call = ask(pair.client, HOLD, i % 2 ? size : 0, i % 2 ? 0 : size);
		struct gyre_request *request = server_take(pair.server);
		size_t count;
		const struct iovec *buffer = gyre_request_buffer(request, &count);
		size_t total = 0;

		CHECK(size > GYRE_BUFFER_MAX || count == 1);
		for (size_t j = 0; j < count; j++) {
			CHECK_EQ((uintptr_t)buffer[j].iov_base % (4 * KIB), 0);
			total += buffer[j].iov_len;
		}
		CHECK_EQ(total, MAX(size, gyre_request_reply_max(request)));
		server_answer(pair.server, request);
		CHECK(call_succeeds(call));
	}
}
