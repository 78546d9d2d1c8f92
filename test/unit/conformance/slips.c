/* SPDX-License-Identifier: BSD-3-Clause */

/* A handler's mistakes, none of which may show one session another's bytes. */
#include "fixture.h"

#define SECRET 'S'

static const size_t lengths[] = { 1, 511, 512, 4 * KIB, 4 * KIB + 1, 300 * KIB };

static void check_stale(struct gyre_request *request)
{
	struct done *done = done_new();
	struct iovec *memory = segment_new(64);
	size_t length = 1, count = 0;

	CHECK_REFUSED(gyre_reply(request, NULL), -EINVAL, "answered already");
	CHECK_EQ(gyre_reply_lend(request, NULL, memory, 1, note_done, done), -EINVAL);
	CHECK_EQ(gyre_request_fetch(request, memory, 1, note_done, done), -EINVAL);
	CHECK_EQ(gyre_request_on_cancel(request, handle_work, NULL), -EINVAL);
	gyre_request_args(request, &length);
	CHECK_EQ(length + gyre_request_buffer(request, &count)->iov_len, 0);
	CHECK_EQ(count, 1);
	CHECK_EQ(gyre_request_payload_len(request) + gyre_request_reply_max(request), 0);
	CHECK_EQ(gyre_request_time_left(request), 0);
	CHECK(gyre_request_cancelled(request));
	CHECK(!gyre_request_session(request) && !gyre_request_reactor(request));
}

/* Returns the handle of a request that has been answered, and whose struct is free again. */
static struct gyre_request *answered_request(struct pair pair)
{
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
	AWAIT(server_stats(pair.server).requests == 0);
	return request;
}

static void check_reaches_no_other_call(struct gyre_request *stale, struct server *server)
{
	struct call *call = ask(client_new(server->address, NULL), HOLD, 64, 64);
	struct gyre_request *request = server_take(server);

	check_stale(stale);
	server_answer(server, request);
	CHECK(call_succeeds(call));
}

TEST(a_second_reply_reaches_no_other_call)
{
	struct pair pair = pair_new(NULL, NULL);

	check_reaches_no_other_call(answered_request(pair), pair.server);
}

TEST(a_handle_stays_stale_after_its_server_has_gone)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_request *stale = answered_request(pair);

	server_close(pair.server, NEVER);
	CHECK_OK(done_await(pair.server->finished));
	check_stale(stale);
	check_reaches_no_other_call(stale, server_new(NULL));
}

static void reply_to_first_request_too(struct gyre_request *request, void *arg)
{
	struct server *server = arg;

	if (server->user)
		server->faults += gyre_reply(server->user, NULL) != -EINVAL;
	else
		server->user = request;
	server_answer(server, request);
}

TEST(a_handle_stays_stale_however_often_its_struct_is_reused)
{
	struct pair pair = pair_new(NULL, NULL);

	pair.server->custom = reply_to_first_request_too;

	struct load *load = load_start(pair.client, (struct load_opts){ CUSTOM, 1, 8, 8 });

	load_advance(load, rounds(SANITIZED ? 300 : 70000));
	CHECK_EQ(load_stop(load), 0);
}

static void echo_all_arguments(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ .args = gyre_request_args(request, NULL),
						  .args_len = GYRE_ARGS_MAX });
}

TEST(zeros_follow_the_arguments_and_not_those_of_an_earlier_call)
{
	static const size_t args_lens[] = { GYRE_ARGS_MAX, 100, 32, 5, 0, 64, 0 };
	struct gyre_server_opts opts = server_opts();
	uint8_t args[GYRE_ARGS_MAX];

	opts.max_requests = 1;

	struct server *server = server_new(&opts);

	server->custom = echo_all_arguments;
	for (size_t i = 0; i < COUNT_OF(args_lens); i++) {
		struct call *call = call_new(CUSTOM, 0, 0);

		memset(args, 0, sizeof(args));
		memset(args, (int)i + 1, args_lens[i]);
		call->spec.args = args;
		call->spec.args_len = args_lens[i];
		CHECK_OK(call_await(call_start(client_new(server->address, NULL), call))->error);
		CHECK(memcmp(call->result.args, args, sizeof(args)) == 0);
	}
}

TEST(a_null_payload_that_the_handler_never_supplied_fails_the_call)
{
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		struct call *call = ask(pair.client, HOLD, lengths[i] - 1, lengths[i]);
		struct gyre_request *request = server_take(pair.server);

		CHECK_REFUSED(
			gyre_reply(request, &(struct gyre_reply){ .payload_len = lengths[i] }),
			-ENODATA, "gyre_request_buffer");
		CHECK_FAILS(call, -ENODATA, GYRE_MAY_HAVE_RUN);
	}
}

TEST(a_bulk_payload_that_was_never_fetched_cannot_be_echoed)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD_OWN_MEMORY, MIB, 64);

	CHECK_EQ(gyre_reply(server_take(pair.server), &(struct gyre_reply){ .payload_len = 64 }),
		 -ENODATA);
	CHECK_FAILS(call, -ENODATA, GYRE_MAY_HAVE_RUN);
}

static void reply_in_place(struct gyre_request *request, void *arg)
{
	gyre_reply(request, &(struct gyre_reply){ .payload_len = gyre_request_reply_max(request) });
}

static void ask_for_buffer_and_reply(struct gyre_request *request, void *arg)
{
	gyre_request_buffer(request, NULL);
	reply_in_place(request, arg);
}

/* Each call takes its predecessor's request over, which is another way to the reply. */
static void call_again_if_it_worked(const struct gyre_result *result, void *arg)
{
	struct call *call = arg;

	call->result = *result;
	call->spec.payload_count = 0;
	call->completions++;
	if (result->error == 0 && call->completions < 2)
		gyre_call_start(call->client->channel, &call->spec, call_again_if_it_worked, call,
				NULL);
}

TEST(an_echo_needs_no_buffer_and_the_call_behind_it_still_does)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(CUSTOM, 64, 64);

	pair.server->custom = reply_in_place;
	call->client = pair.client;
	CHECK_OK(gyre_call_start(pair.client->channel, &call->spec, call_again_if_it_worked, call,
				 NULL));
	AWAIT(call->completions > 0 && call->result.error);
	CHECK_EQ(call->completions, 2);
	CHECK_EQ(call->result.error, -ENODATA);
	CHECK(pattern_holds(call->spec.reply, 1, 64, call->order.seed));
}

/* Returns the reply to a call whose payload is all `byte`. */
static const uint8_t *reply_to(struct server *server, struct client *client, uint32_t method,
			       size_t write_bytes, uint8_t byte, size_t read_bytes)
{
	struct call *call = call_new(method, write_bytes, read_bytes);

	if (write_bytes > 0)
		memset(call->spec.payload->iov_base, byte, write_bytes);
	CHECK_OK(call_await(call_start(client, call))->error);
	CHECK_EQ(call->result.payload_len, read_bytes);
	AWAIT(server_stats(server).requests == 0);
	return call->spec.reply->iov_base;
}

enum {
	ECHO,
	CARELESS,
	DECLARED
};

static struct server *careless_server(void)
{
	static const struct gyre_method methods[] = {
		{ .number = ECHO, .handler = reply_in_place },
		{ .number = CARELESS, .handler = ask_for_buffer_and_reply },
		{ .number = DECLARED,
		  .flags = GYRE_METHOD_FILLS_REPLY,
		  .handler = ask_for_buffer_and_reply },
	};
	struct gyre_server_opts opts = server_opts();

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);
	return server_new(&opts);
}

/* The owner's handler asks for the buffer in one round and not in the other, as marks tell apart.
 */
static void check_no_secret_passes(struct server *server, struct client *owner,
				   struct client *other)
{
	for (size_t i = 0; i < 2 * COUNT_OF(lengths); i++) {
		size_t length = lengths[i / 2];

		reply_to(server, other, CARELESS, 0, 0, length);
		reply_to(server, owner, i % 2 ? ECHO : CARELESS, length, SECRET, length);
		/* A short reply must not vouch for the rest of the buffer. */
		CHECK(!memchr(reply_to(server, other, CARELESS, 0, 0, length / 2 + 1), SECRET,
			      length / 2 + 1));

		const uint8_t *reply = reply_to(server, other, CARELESS, length / 4, 'o', length);

		CHECK(!memchr(reply, SECRET, length));
		CHECK(!memchr(reply, 0, length / 4));
	}
}

TEST(a_reply_in_place_carries_nothing_of_another_session)
{
	struct server *server = careless_server();

	check_no_secret_passes(server, client_new(server->address, NULL),
			       client_new(server->address, NULL));
}

TEST(nor_does_it_when_both_sessions_use_the_reserve)
{
	struct server *server = careless_server();
	struct client *owner = client_up(client_new(server->address, NULL));
	struct client *other = client_up(client_new(server->address, NULL));

	hoard_take(shared_runtime(), server->reactor, GYRE_BUFFER_MAX);
	hoard_take(shared_runtime(), server->reactor, 1);
	check_no_secret_passes(server, owner, other);
}

TEST(a_method_that_fills_its_reply_is_spared_the_clearing)
{
	struct server *server = careless_server();
	struct client *owner = client_new(server->address, NULL);

	reply_to(server, owner, ECHO, 64, SECRET, 64);
	CHECK_EQ(*reply_to(server, client_new(server->address, NULL), DECLARED, 0, 0, 64), SECRET);
}
