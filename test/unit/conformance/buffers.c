/* SPDX-License-Identifier: BSD-3-Clause */

/* Once a call has completed, however it ended, nothing reads or writes its memory again. */
#include "fixture.h"

#define REUSED UINT64_C(0xfeed)

/* What an application does with memory that it has back. */
static void reuse(struct call *call)
{
	call_await(call);
	pattern_fill(call->spec.payload, call->spec.payload_count, call->order.write_bytes, REUSED);
	pattern_fill(call->spec.reply, call->spec.reply_count, call->order.read_bytes, REUSED);
}

static bool is_untouched(const struct call *call)
{
	return pattern_holds(call->spec.reply, call->spec.reply_count, call->order.read_bytes,
			     REUSED);
}

/* Whatever the server had to send for earlier calls has arrived after this. */
static void settle(struct pair pair)
{
	server_release(pair.server);
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
	CHECK(round_trip(pair.client, 0, 256 * KIB));
}

static struct call *registered_call(uint32_t method, size_t write_bytes, size_t read_bytes)
{
	struct call *call = call_new(method, 0, 0);

	call_set_payload(call, registered_segment(write_bytes), 1);
	call_set_reply(call, registered_segment(read_bytes), 1);
	return call;
}

TEST(a_read_that_timed_out_never_changes_its_buffer)
{
	static const size_t sizes[] = { 4 * KIB, MIB };

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct pair pair = pair_new(NULL, NULL);
		struct call *call = call_new(HOLD, 0, 0);

		call_set_reply(call, registered_segment(sizes[i]), 1);
		call = start_with_near_deadline(pair, call);
		CHECK_FAILS(call, -ETIMEDOUT, GYRE_MAY_HAVE_RUN);
		reuse(call);
		settle(pair);
		CHECK(is_untouched(call));
	}
}

/* The server fails the test if a handler sees the bytes that reuse() leaves in the payload. */
static void cancel_at_every_step(size_t write_bytes, size_t read_bytes, bool registered)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *model =
		(registered ? registered_call : call_new)(WORK, write_bytes, read_bytes);

	for (unsigned steps = 0;; steps += 1 + steps / 4 + slowdown() / 4) {
		struct call *call = call_start(pair.client, call_like(model));

		for (unsigned i = 0; i < steps && !call->completions; i++)
			step();
		if (gyre_call_cancel(pair.client->channel, call->id) == -ENOENT) {
			CHECK(call_succeeds(call));
			CHECK_GE(steps, 1);
			break;
		}
		CHECK_EQ(call_await(call)->error, -ECANCELED);
		reuse(call);
		settle(pair);
		CHECK(is_untouched(call));
	}
	CHECK_EQ(client_stats(pair.client).reconnects, 0);
}

TEST(a_call_that_is_cancelled_at_any_step_gives_clean_buffers_back)
{
	cancel_at_every_step(4 * KIB, 4 * KIB, false);
	cancel_at_every_step(MIB, MIB, false);
	cancel_at_every_step(MIB, MIB, true);
}

TEST(a_stalled_server_cannot_keep_a_cancelled_calls_memory)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.grace_ns = 20 * GYRE_MSEC;

	struct pair pair = pair_new(NULL, &opts);
	struct call *call = call_start(pair.client, registered_call(HOLD, 64, MIB));
	struct call *bystander = ask(pair.client, HOLD, 64, 64);

	AWAIT(pair.server->held_count == 2);
	reactor_pause(pair.server->reactor);
	call_cancel(call);
	CHECK_FAILS(call, -ECANCELED, GYRE_MAY_HAVE_RUN);
	reuse(call);

	reactor_resume(pair.server->reactor);
	settle(pair);
	CHECK(is_untouched(call));
	CHECK(call_succeeds(bystander));
}

TEST(a_closed_channel_leaves_its_calls_memory_alone)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_start(pair.client, registered_call(HOLD, MIB, MIB));

	AWAIT(pair.server->held_count);
	client_close(pair.client, 0);
	CHECK_FAILS(call, -ESHUTDOWN, GYRE_MAY_HAVE_RUN);
	reuse(call);
	server_release(pair.server);
	AWAIT(pair.server->closed);
	CHECK(is_untouched(call));
}

TEST(a_short_reply_leaves_the_rest_of_its_memory_alone)
{
	static const size_t sizes[] = { 0, 100, 4 * KIB + 1, 200 * KIB + 3 };
	struct client *client = pair_new(NULL, NULL).client;
	struct iovec *memory = registered_segment(256 * KIB);
	uint8_t *bytes = memory->iov_base;

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct call *call = call_new(WORK, 0, 0);

		memset(bytes, 0xa5, memory->iov_len);
		call_set_reply(call, memory, 1);
		call->order.read_bytes = (uint32_t)sizes[i];
		CHECK(call_succeeds(call_start(client, call)));
		CHECK_EQ(bytes[sizes[i]], 0xa5);
		CHECK(!memcmp(bytes + sizes[i], bytes + sizes[i] + 1,
			      memory->iov_len - sizes[i] - 1));
	}
}
