/* SPDX-License-Identifier: BSD-3-Clause */

/* What saves a handler code: its own `arg`, hooks, error texts, and ranges of a payload. */
#include "flow.h"

#define LARGE ((size_t)GYRE_BUFFER_MAX)

static void reply_with_arg(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ .args = &arg, .args_len = sizeof(arg) });
}

/* What the hooks have seen. The first refuses calls with a payload of 13 bytes. */
static struct hooks {
	unsigned befores, afters;
	struct gyre_answer last;
	bool strayed; /* a hook ran on another reactor, or had another `arg` */
} hooks;

static void before(struct gyre_request *request, void *server)
{
	hooks.befores++;
	hooks.strayed |= !gyre_reactor_is_current(((struct server *)server)->reactor);
	if (gyre_request_payload_len(request) == 13)
		gyre_reply_error(request, 403, "unlucky");
}

static void after(const struct gyre_answer *answer, void *server)
{
	hooks.afters++;
	hooks.last = *answer;
	hooks.strayed |= !gyre_reactor_is_current(((struct server *)server)->reactor);
}

static struct pair hooked_pair(struct gyre_server_opts opts)
{
	hooks = (struct hooks){ 0 };
	opts.before_handler = before;
	opts.after_handler = after;
	return pair_new(&opts, NULL);
}

static void check_hooks(unsigned count, uint32_t method, int32_t status, int error)
{
	AWAIT(hooks.afters >= count);
	CHECK(hooks.befores == count && hooks.afters == count && !hooks.strayed);
	CHECK_EQ(hooks.last.method, method);
	CHECK_EQ(hooks.last.status, status);
	CHECK_EQ(hooks.last.error, error);
}

TEST(a_method_has_its_own_arg_or_else_the_servers)
{
	static int own;
	static const struct gyre_method methods[] = {
		{ 0, 0, NULL, reply_with_arg, .arg = &own },
		{ 1, GYRE_METHOD_BLOCKING, NULL, reply_with_arg, .arg = &own },
		{ 2, 0, NULL, reply_with_arg, .arg = NULL },
	};
	struct gyre_server_opts opts = server_opts();

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);
	opts.workers = 1;

	struct pair pairs[] = { pair_new(&opts, NULL), hooked_pair(opts) };

	for (uint32_t i = 0; i < 2 * COUNT_OF(methods); i++) {
		void *expected = methods[i / 2].arg ?: pairs[i % 2].server;

		CHECK(!memcmp(call_await(ask(pairs[i % 2].client, i / 2, 0, 0))->args, &expected,
			      sizeof(expected)));
	}
	check_hooks(3, 2, 0, 0);
}

TEST(the_hooks_run_once_around_every_handler)
{
	struct pair pair = hooked_pair(server_opts());
	struct call *call = call_new(HOLD, 200 * KIB, 64);

	CHECK(round_trip(pair.client, 64, 64));
	check_hooks(1, WORK, 0, 0);
	CHECK(hooks.last.session == pair.server->session && hooks.last.trace_id == 0);

	gyre_call_set_trace(&call->spec, 42);
	call_start(pair.client, call);

	struct gyre_request *request = server_take(pair.server);

	linger(GYRE_MSEC);
	CHECK_OK(gyre_reply(request, &(struct gyre_reply){ .status = -7 }));
	CHECK_EQ(hooks.afters, 2);
	CHECK_EQ(cut_links(pair.server->address), 1);
	CHECK_EQ(call_await(call)->status, -7);
	check_hooks(2, HOLD, -7, 0);
	CHECK_EQ(hooks.last.trace_id, 42);
	CHECK_GE(hooks.last.took_ns, GYRE_MSEC * 9 / 10);

	CHECK_EQ(call_await(ask(pair.client, WORK, 13, 0))->status, 403);
	CHECK_EQ(pair.server->runs, 2);
	CHECK_FAILS(ask(pair.client, 99, 0, 0), -ENOSYS, GYRE_NOT_RUN);
	check_hooks(3, WORK, 403, 0);
}

TEST(the_second_hook_says_why_a_caller_gets_no_reply)
{
	struct pair pair = hooked_pair(server_opts());
	struct call *call = ask(pair.client, HOLD, 0, 64);
	struct gyre_request *request = server_take(pair.server);

	call_cancel(call);
	AWAIT(gyre_request_cancelled(request));
	CHECK_OK(gyre_reply(request, &(struct gyre_reply){ .status = 3 }));
	check_hooks(1, HOLD, 3, -ECANCELED);

	ask(pair.client, HOLD, 0, 64);
	CHECK_EQ(gyre_reply(server_take(pair.server), &(struct gyre_reply){ .payload_len = 65 }),
		 -EMSGSIZE);
	check_hooks(2, HOLD, 0, -EMSGSIZE);

	pair = hooked_pair(flow_server_opts());
	flow_completes(flow_open(pair.client, flow_new(3, 64)));
	check_hooks(1, WORK, 0, 0);
}

static const char *text_that_arrives(struct pair pair, const char *text)
{
	struct call *call = ask(pair.client, HOLD, 0, 20 * KIB);

	CHECK_OK(gyre_reply_error(server_take(pair.server), -5, "%s", text));
	CHECK_OK(call_await(call)->error);
	CHECK_EQ(call->result.status, -5);
	CHECK_EQ(call->result.args_len + call->result.payload_len, 0);
	CHECK(call->result.text);
	return call->text;
}

TEST(an_error_text_arrives_and_a_long_one_is_cut_between_characters)
{
	static const char *const characters[] = { "a", "\xc3\xa4", "\xe2\x82\xac",
						  "\xf0\x9f\x92\xbe" };
	struct pair pair = pair_new(NULL, NULL);

	CHECK(!strcmp(text_that_arrives(pair, ""), ""));
	CHECK(!strcmp(text_that_arrives(pair, "100%s\r\n\xff"), "100%s\r\n\xff"));
	for (size_t width = 1; width <= COUNT_OF(characters); width++) {
		for (size_t shift = 0; shift < width; shift++) {
			char whole[2 * GYRE_TEXT_MAX] = { 0 };
			size_t fits = shift + (GYRE_TEXT_MAX - 1 - shift) / width * width;

			memset(whole, '.', shift);
			for (size_t at = shift; at < GYRE_TEXT_MAX + 8; at += width)
				memcpy(whole + at, characters[width - 1], width);

			const char *arrived = text_that_arrives(pair, whole);

			CHECK_EQ(strlen(arrived), fits);
			CHECK(!strncmp(arrived, whole, fits));
		}
	}

	struct call *plain = ask(pair.client, WORK, 64, 64);

	CHECK(call_succeeds(plain) && !plain->result.text);
}

TEST(an_error_text_is_sent_again_after_a_cut)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_start(pair.client, call_unsized(HOLD, 4 * KIB, 0));
	struct gyre_request *request = server_take(pair.server);

	CHECK_EQ(cut_links(pair.server->address), 1);
	CHECK_OK(gyre_reply_error(request, 2, "no key %d", 17));
	CHECK_EQ(gyre_reply_error(request, 2, "again"), -EINVAL);
	CHECK_EQ(call_await(call)->status, 2);
	CHECK(!strcmp(call->text, "no key 17"));
	CHECK_EQ(pair.server->runs, 1);
}

/* The call's payload, and then zeros up to `length`. */
static const uint8_t *expected_bytes(const struct call *call, size_t length)
{
	uint8_t *bytes = scratch(length);

	pattern_fill_flat(bytes, call->order.write_bytes, call->order.seed);
	return bytes;
}

TEST(a_range_of_the_buffer_can_be_read_or_sliced)
{
	const size_t size = 3 * LARGE + 10;
	const struct {
		size_t offset, length, found, segments;
	} ranges[] = {
		{ 0, 0, 0, 0 },
		{ 5, 100, 100, 1 },
		{ LARGE - 1, 1, 1, 1 },
		{ LARGE - 1, 2, 2, 2 },
		{ LARGE, LARGE, LARGE, 1 },
		{ 2 * LARGE - 9, LARGE + 10, LARGE + 10, 3 },
		{ 1, SIZE_MAX, size - 1, 4 },
		{ size - 1, 2, 1, 1 },
		{ size, 1, 0, 0 },
		{ SIZE_MAX, SIZE_MAX, 0, 0 },
	};
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 2 * LARGE + 1, size);
	struct gyre_request *request = server_take(pair.server);
	const uint8_t *expected = expected_bytes(call, size);
	uint8_t *copy = scratch(size);
	struct iovec iov[4];

	for (size_t i = 0; i < COUNT_OF(ranges); i++) {
		size_t offset = ranges[i].offset, length = ranges[i].length, at = offset;

		CHECK_EQ(gyre_request_slice(request, offset, length, NULL, 0), ranges[i].segments);
		CHECK_EQ(gyre_request_slice(request, offset, length, iov, 4), ranges[i].segments);
		for (size_t j = 0; j < ranges[i].segments; at += iov[j++].iov_len)
			CHECK(!memcmp(iov[j].iov_base, expected + at, iov[j].iov_len));
		CHECK_EQ(at - offset, ranges[i].found);
		CHECK_EQ(gyre_request_read(request, offset, copy, length), ranges[i].found);
		CHECK(ranges[i].found == 0 || !memcmp(copy, expected + offset, ranges[i].found));
	}
	iov[1].iov_len = 0;
	CHECK_EQ(gyre_request_slice(request, 0, size, iov, 1), 4);
	CHECK_EQ(iov[1].iov_len, 0);
	server_answer(pair.server, request);
	CHECK_EQ(gyre_request_read(request, 0, copy, 1), 0);
	CHECK_EQ(gyre_request_slice(request, 0, 1, iov, 4), 0);
	CHECK(call_succeeds(call));
}

static struct done *fetch_range(struct gyre_request *request, size_t offset, struct iovec *memory)
{
	struct done *done = done_new();

	CHECK_OK(gyre_request_fetch_range(request, offset, memory, 1, note_done, done));
	CHECK_EQ(done->count, 0);
	return done;
}

static void check_ranges(struct pair pair, size_t size, struct iovec *memory)
{
	const size_t ranges[][2] = { { size / 2, size / 3 },
				     { 0, 1 },
				     { size - 7, 7 },
				     { size, 0 },
				     { 3, 0 },
				     { 0, size } };
	struct call *call = call_new(HOLD_OWN_MEMORY, 0, 0);

	call_set_payload(call, registered_segment(size), 1);
	call_start(pair.client, call);

	struct gyre_request *request = server_take(pair.server);
	const uint8_t *expected = expected_bytes(call, size);

	for (size_t i = 0; i < COUNT_OF(ranges); i++) {
		uint8_t *bytes = memset(memory->iov_base, GUARD_BYTE, size + 1);
		struct iovec part = { bytes, ranges[i][1] };

		CHECK_OK(done_await(fetch_range(request, ranges[i][0], &part)));
		CHECK(!memcmp(bytes, expected + ranges[i][0], part.iov_len));
		CHECK_EQ(bytes[part.iov_len], GUARD_BYTE);
	}
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_OK(call_await(call)->error);
	CHECK_EQ(client_stats(pair.client).reconnects, 0);
}

TEST(ranges_of_a_payload_can_be_fetched_in_any_order_with_and_without_checks)
{
	static const size_t sizes[] = { 100, 4 * KIB, 300 * KIB };
	struct iovec *memory = registered_segment(301 * KIB);

	for (unsigned checked = 0; checked < 2; checked++) {
		struct gyre_channel_opts opts = channel_opts();

		opts.checksum = checked;
		opts.unchecked_tcp = !checked;

		struct pair pair = pair_new(NULL, &opts);

		for (size_t i = 0; i < COUNT_OF(sizes); i++)
			check_ranges(pair, sizes[i], memory);
	}
}

TEST(a_range_resumes_after_a_cut_and_the_rest_is_never_read)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD_OWN_MEMORY, SERVER_PAYLOAD_MAX, 0);
	struct gyre_request *request = server_take(pair.server);
	const uint8_t *expected = expected_bytes(call, SERVER_PAYLOAD_MAX);
	uint64_t copied = reactor_stats(pair.client->reactor).copied_bytes;

	CHECK_OK(done_await(fetch_range(request, MIB, segment_new(8 * KIB))));
	CHECK_LE(reactor_stats(pair.client->reactor).copied_bytes - copied, 8 * KIB);
	for (unsigned steps = 0; steps < rounds(6); steps++) {
		struct iovec *memory = segment_new(900 * KIB);
		struct done *done = fetch_range(request, MIB - steps, memory);

		for (unsigned i = 0; i < steps * 2; i++)
			step();
		cut_links(pair.server->address);
		CHECK_OK(done_await(done));
		CHECK(!memcmp(memory->iov_base, expected + MIB - steps, memory->iov_len));
	}
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_OK(call_await(call)->error);
}

TEST(a_range_that_cannot_be_fetched_is_refused)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD_OWN_MEMORY, 20 * KIB, 0);
	struct gyre_request *request = server_take(pair.server);
	struct iovec *memory = segment_new(10 * KIB);

	CHECK_REFUSED(gyre_request_fetch_range(request, 10 * KIB + 1, memory, 1, note_done, NULL),
		      -ERANGE, "range");
	CHECK_EQ(gyre_request_fetch_range(request, SIZE_MAX, memory, 1, note_done, NULL), -ERANGE);
	CHECK_EQ(gyre_request_fetch_range(request, 0, memory, 1, NULL, NULL), -EINVAL);
	CHECK_OK(done_await(fetch_range(request, 0, memory)));
	CHECK_EQ(gyre_request_fetch(request, segment_new(20 * KIB), 1, note_done, NULL), -EINVAL);

	reactor_pause(pair.client->reactor);

	struct done *done = fetch_range(request, 5, memory);

	CHECK_EQ(gyre_request_fetch_range(request, 0, memory, 1, note_done, NULL), -EBUSY);
	CHECK_OK(gyre_session_evict(pair.server->session));
	CHECK_EQ(done_await(done), -ECANCELED);
	CHECK_EQ(gyre_request_fetch_range(request, 0, memory, 1, note_done, NULL), -ECANCELED);
	CHECK_OK(gyre_reply(request, NULL));
	reactor_resume(pair.client->reactor);
	CHECK_EQ(call_await(call)->error, -ECONNRESET);

	ask(pair.client, HOLD, 20 * KIB, 0);
	AWAIT(pair.server->held_count);
	CHECK_REFUSED(gyre_request_fetch_range(pair.server->held[0], 0, memory, 1, note_done, NULL),
		      -EINVAL, "OWN_MEMORY");
}

/* The server's reactor has a thread, so a blocking call can be made from the test's own. */
TEST(a_blocking_call_without_reply_memory_gets_a_short_reply_or_a_text)
{
	static const size_t sizes[] = { 0, 1, 511, 512, 4 * KIB };
	struct gyre_server_opts opts = server_opts();

	hooks = (struct hooks){ 0 };
	opts.before_handler = before;

	struct server *server = server_start(reactor_thread(0), &opts, NULL);
	struct gyre_channel *channel =
		client_open(reactor_thread(1), server->address, NULL)->channel;
	struct order order;
	struct gyre_call call = { WORK, .args = &order, .args_len = sizeof(order) };
	struct gyre_result result;

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		order = order_new(0, sizes[i]);
		CHECK_OK(gyre_call_blocking(channel, &call, &result, sizeof(result), NULL));
		CHECK(result.payload_len == sizes[i] && !result.text && !result.buffers);
		CHECK(pattern_holds_flat(result.payload, sizes[i], ~order.tag));
	}
	order = order_new(0, 4 * KIB + 1);
	CHECK_EQ(gyre_call_blocking(channel, &call, &result, sizeof(result), NULL), -EMSGSIZE);
	call.payload = segment_new(13);
	call.payload_count = 1;
	CHECK_OK(gyre_call_blocking(channel, &call, &result, sizeof(result), NULL));
	CHECK(result.status == 403 && !strcmp(result.text, "unlucky"));
}
