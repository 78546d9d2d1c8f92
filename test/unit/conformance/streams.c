/* SPDX-License-Identifier: BSD-3-Clause */

/* Streams of replies: order, pacing, and the ways to end. */
#include "flow.h"

#define AHEAD_MAX (128 * KIB)

static struct flow *held_flow(struct client *client)
{
	struct flow *flow = flow_new(3, 64);

	flow->call->spec.method = HOLD;
	return flow_open(client, flow);
}

static void await_no_streams(struct pair pair)
{
	AWAIT(server_stats(pair.server).streams == 0);
	CHECK_EQ(server_stats(pair.server).stream_bytes, 0);
	CHECK_EQ(client_stats(pair.client).readers, 0);
}

TEST(messages_arrive_in_order_and_the_end_behind_them)
{
	struct pair pair = stream_pair();
	struct flow *flows[] = { mixed_flow(0), mixed_flow(1), mixed_flow(200),
				 flow_new(rounds(20000), 0) };

	for (size_t i = 0; i < COUNT_OF(flows); i++)
		flow_open(pair.client, flows[i]);
	for (size_t i = 0; i < COUNT_OF(flows); i++) {
		flow_completes(flows[i]);
		CHECK_EQ(flows[i]->rooms, flows[i]->refusals + 1);
	}
	CHECK_GE(flows[2]->refusals, 1);
	await_no_streams(pair);
}

TEST(long_messages_arrive_whole_and_can_be_kept)
{
	static const size_t sizes[] = { 5, GYRE_BUFFER_MAX, GYRE_BUFFER_MAX + 1, 3000,
					SERVER_PAYLOAD_MAX };
	struct pair pair = stream_pair();
	struct flow *flow = flow_of(0, sizes, COUNT_OF(sizes));
	const struct gyre_buffers *kept[COUNT_OF(sizes)];

	flow->stays_open = flow->call->keeps = true;
	flow_open(pair.client, flow);
	AWAIT(flow->rooms);
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		flow->total++;
		flow_feed(flow);
		flow_await(flow, flow->total);
		kept[i] = flow->call->result.buffers;
	}
	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		CHECK(pattern_holds(kept[i]->iov, kept[i]->count, sizes[i], i));
		gyre_buffers_free(kept[i]);
	}
}

TEST(a_stream_needs_no_buffer_of_the_pool)
{
	struct pair pair = stream_pair();

	hoard_take(shared_runtime(), NULL, GYRE_BUFFER_MAX);
	hoard_take(shared_runtime(), pair.client->reactor, 4 * KIB);
	flow_completes(flow_open(pair.client, flow_new(3, 200 * KIB)));
}

TEST(every_message_arrives_once_across_cut_links)
{
	struct pair pair = stream_pair();
	struct flow *flows[] = { mixed_flow(ENDLESS), flow_new(ENDLESS, 150 * KIB) };

	flow_open(pair.client, flows[0]);
	flow_open(pair.client, flows[1]);
	for (unsigned round = 0; round < rounds(12); round++) {
		unsigned ups = pair.client->ups;

		for (unsigned i = 0; i < round; i++)
			step();
		CHECK_EQ(cut_links(pair.server->address), 1);
		AWAIT(pair.client->ups > ups);
		flow_await(flows[0], flows[0]->received + round % 2);
	}
	for (size_t i = 0; i < COUNT_OF(flows); i++) {
		flows[i]->total = flows[i]->sent + 1;
		flow_completes(flows[i]);
	}
	CHECK_EQ(pair.client->sessions, 1);
}

TEST(a_short_stream_survives_a_cut_at_any_step)
{
	struct pair pair = stream_pair();

	for (unsigned steps = 0; steps < rounds(80) / 8 + 4; steps++) {
		struct flow *flow = flow_open(pair.client, mixed_flow(4));
		unsigned ups = pair.client->ups;

		for (unsigned i = 0; i < steps; i++)
			step();
		CHECK_EQ(cut_links(pair.server->address), 1);
		flow_completes(flow);
		AWAIT(pair.client->ups > ups);
	}
	await_no_streams(pair);
}

TEST(a_stream_moves_to_another_rail_and_back)
{
	struct gyre_server_opts opts = flow_server_opts();
	struct server *server = server_new(&opts);
	const char *second = server_listen(server, other_transport_address());
	struct client *client = client_new(text("%s,%s", server->address, second), NULL);

	AWAIT(!strcmp(client->rail, server->address));

	struct flow *flow = flow_open(client, mixed_flow(ENDLESS));

	flow_await(flow, 20);
	server->barred = scheme_of(test_address);
	CHECK_EQ(cut_links(server->address), 1);
	AWAIT(!strcmp(client->rail, second));
	flow_await(flow, flow->received + 20);
	server->barred = NULL;
	AWAIT(!strcmp(client->rail, server->address));
	flow->total = flow->sent + 20;
	flow_completes(flow);
}

TEST(a_pause_stops_the_sender_and_loses_nothing)
{
	struct pair pair = stream_pair();
	struct flow *flow = stalled_flow(pair.client, KIB);

	check_call_passes(pair.client);
	check_call_passes(pair.client);
	CHECK_EQ(flow->received, 1);
	CHECK_LE(flow->sent, AHEAD_MAX / KIB + 2);
	CHECK_OK(FLOW_CONTROL(gyre_reader_pause, flow));
	CHECK_EQ(cut_links(pair.server->address), 1);
	check_call_passes(pair.client);
	CHECK_EQ(flow->received, 1);

	flow->total = flow->sent + 10;
	while (flow->received < flow->total) {
		flow->pause_at = MIN(flow->received * 2, flow->total);
		CHECK_OK(FLOW_CONTROL(gyre_reader_resume, flow));
		flow_await(flow, flow->pause_at);
		step();
		CHECK_EQ(flow->received, flow->pause_at);
	}
	check_call_passes(pair.client);
	CHECK_EQ(flow->call->completions + flow->ended.count, 0);
	CHECK_OK(FLOW_CONTROL(gyre_reader_resume, flow));
	flow_completes(flow);
}

TEST(a_reader_may_pause_before_its_stream_begins_and_inside_a_long_message)
{
	struct pair pair = stream_pair();
	struct flow *flow = flow_open(pair.client, flow_new(2, 400 * KIB));

	CHECK_OK(FLOW_CONTROL(gyre_reader_pause, flow));
	AWAIT(flow->sent);
	check_call_passes(pair.client);
	CHECK_EQ(flow->received, 0);
	for (unsigned i = 0; i < 6 && flow->received == 0; i++) {
		CHECK_OK(FLOW_CONTROL(gyre_reader_resume, flow));
		step();
		step();
		CHECK_OK(FLOW_CONTROL(gyre_reader_pause, flow));
		step();
	}
	CHECK_OK(FLOW_CONTROL(gyre_reader_resume, flow));
	flow_completes(flow);
}

TEST(a_reader_ends_its_stream_at_any_time)
{
	struct pair pair = stream_pair();
	struct flow *busy = mixed_flow(ENDLESS), *quiet = quiet_flow(pair.client);
	struct flow *paused = stalled_flow(pair.client, 200 * KIB);

	busy->cancel_at = 5;
	flow_fails(flow_open(pair.client, busy), -ECANCELED, -ECANCELED);
	CHECK_EQ(busy->received, 5);
	CHECK_OK(FLOW_CONTROL(gyre_reader_cancel, quiet));
	CHECK_EQ(quiet->call->completions, 0);
	CHECK_REFUSED(FLOW_CONTROL(gyre_reader_cancel, quiet), -ENOENT, "ended");
	CHECK_EQ(FLOW_CONTROL(gyre_reader_pause, quiet), -ENOENT);
	flow_fails(quiet, -ECANCELED, -ECANCELED);
	CHECK_EQ(cut_links(pair.server->address), 1);
	CHECK_OK(FLOW_CONTROL(gyre_reader_cancel, paused));
	flow_fails(paused, -ECANCELED, -ECANCELED);

	for (unsigned steps = 0; steps < 6; steps++) {
		struct flow *flow = flow_open(pair.client, flow_new(ENDLESS, 20 * KIB));

		CHECK(flow->id != quiet->id && flow->id != busy->id);
		CHECK_EQ(FLOW_CONTROL(gyre_reader_resume, busy), -ENOENT);
		for (unsigned i = 0; i < steps; i++)
			step();
		CHECK_OK(FLOW_CONTROL(gyre_reader_cancel, flow));
		CHECK_EQ(call_await(flow->call)->error, -ECANCELED);
		CHECK_OK(done_await(fence_start(pair.client, NEVER)));
		await_no_streams(pair);
		CHECK_EQ(flow->ended.count, flow->stream != NULL);
	}
}

TEST(a_server_learns_that_its_reader_left_before_the_end)
{
	struct pair pair = stream_pair();
	struct flow *flow = flow_new(5, 64);

	flow->cancel_at = 2;
	flow_fails(flow_open(pair.client, flow), -ECANCELED, -ECANCELED);
	CHECK_EQ(flow->sent, 5);
	CHECK_REFUSED(gyre_stream_end(flow->stream, 0, NULL), -EINVAL, "ended");
}

TEST(a_handler_may_refuse_a_reader_or_accept_it_later)
{
	struct pair pair = stream_pair();
	struct flow *refused = held_flow(pair.client), *late = held_flow(pair.client);
	struct flow *gone = held_flow(pair.client);

	CHECK_OK(gyre_reply_error(server_take(pair.server), 13, "not for %s", "you"));
	CHECK_OK(call_await(refused->call)->error);
	CHECK_EQ(refused->call->result.status, 13);
	CHECK_SAYS(refused->call->text, "not for you");

	struct gyre_request *request = server_take(pair.server);

	CHECK_OK(flow_accept(request));
	CHECK_EQ(late->rooms, 0);
	CHECK_EQ(gyre_reply(request, NULL), -EINVAL);
	CHECK_EQ(gyre_stream_accept(request, NULL, NULL, NULL, NULL), -EINVAL);
	flow_completes(late);

	request = server_take(pair.server);
	CHECK_OK(FLOW_CONTROL(gyre_reader_cancel, gone));
	AWAIT(gyre_request_cancelled(request));
	CHECK_EQ(flow_accept(request), -ECANCELED);
	CHECK_EQ(gyre_reply(request, NULL), -EINVAL);
	await_no_streams(pair);
}

TEST(a_readers_timeout_ends_with_its_acceptance_and_its_payload_arrives)
{
	struct pair pair = stream_pair();
	struct flow *flow = flow_new(0, 64), *unanswered = flow_new(0, 64);
	uint64_t timeout = 50 * GYRE_MSEC * MIN(slowdown(), 10);

	unanswered->call->spec.method = flow->call->spec.method = HOLD;
	call_set_payload(flow->call, segment_new(200 * KIB), 1);
	flow_open(pair.client, flow);

	struct gyre_request *request = server_take(pair.server);
	size_t count;
	const struct iovec *buffer = gyre_request_buffer(request, &count);

	CHECK(pattern_holds(buffer, count, 200 * KIB, 0));
	CHECK_OK(flow_accept(request));
	flow_completes(flow);

	/* On a busy machine the time may be up before the stream has been accepted. */
	for (flow = NULL; !flow || flow->call->completions; timeout *= 2) {
		flow = flow_new(1, 64);
		flow->stays_open = true;
		flow->call->spec.timeout_ns = unanswered->call->spec.timeout_ns = timeout;
		flow_open(pair.client, flow);
		AWAIT(flow->received || flow->call->completions);
	}
	CHECK_EQ(call_await(flow_open(pair.client, unanswered)->call)->error, -ETIMEDOUT);
	flow->stays_open = false;
	flow->total++;
	flow_feed(flow);
	flow_completes(flow);
}

static void ignore_result(const struct gyre_result *result, void *arg)
{
}

TEST(readers_and_calls_keep_to_their_own_methods)
{
	struct pair pair = stream_pair();
	struct flow *flow = flow_new(1, 64), *plain = flow_new(1, 64), *unknown = flow_new(1, 64);
	struct gyre_channel *channel = pair.client->channel;
	struct gyre_call call = { .flags = GYRE_CALL_ANY_REPLY };

	CHECK_EQ(call_await(call_start(pair.client, plain->call))->error, -EPROTOTYPE);
	CHECK_EQ(plain->accept_error, -EPROTOTYPE);
	flow->call->spec.method = CUSTOM;
	CHECK_FAILS(flow_open(pair.client, flow)->call, -EPROTOTYPE, GYRE_NOT_RUN);
	CHECK_SAYS(flow->call->cause, "reader");
	unknown->call->spec.method = 99;
	CHECK_FAILS(flow_open(pair.client, unknown)->call, -ENOSYS, GYRE_NOT_RUN);

	CHECK_EQ(gyre_reader_open(channel, &call, ignore_result, ignore_result, NULL, NULL),
		 -EINVAL);
	call = (struct gyre_call){ .reply = segment_new(8), .reply_count = 1 };
	CHECK_EQ(gyre_reader_open(channel, &call, ignore_result, ignore_result, NULL, NULL),
		 -EINVAL);
	call.reply_count = 0;
	CHECK_EQ(gyre_reader_open(channel, &call, NULL, ignore_result, NULL, NULL), -EINVAL);
	CHECK_EQ(gyre_reader_open(channel, &call, ignore_result, NULL, NULL, NULL), -EINVAL);
	CHECK_EQ(gyre_reader_cancel(channel, 0), -ENOENT);
	await_no_streams(pair);
}

TEST(a_drain_delivers_what_was_sent_and_the_reader_goes_on_at_the_successor)
{
	struct gyre_server_opts opts = flow_server_opts();
	struct pair pair = stream_pair();
	struct flow *quiet = quiet_flow(pair.client), *paused = stalled_flow(pair.client, KIB);
	struct flow *late = held_flow(pair.client);
	struct gyre_request *request = server_take(pair.server);
	struct flow *busy = flow_open(pair.client, mixed_flow(ENDLESS));

	flow_await(busy, 10);
	server_close(pair.server, NEVER);
	server_start(reactor_new(), &opts, pair.server->address);
	flow_fails(busy, -ESHUTDOWN, -ESHUTDOWN);
	CHECK_EQ(busy->received, busy->sent);
	CHECK_SAYS(busy->call->cause, "successor");

	struct flow *next = flow_open(pair.client, mixed_flow(10));

	CHECK_OK(flow_accept(request));
	flow_fails(late, -ESHUTDOWN, -ESHUTDOWN);
	flow_fails(quiet, -ESHUTDOWN, -ESHUTDOWN);
	flow_fails(paused, -ESHUTDOWN, -ESHUTDOWN);
	CHECK_OK(done_await(pair.server->finished));
	flow_completes(next);
}

TEST(a_stream_that_has_been_ended_completes_during_a_drain)
{
	struct pair pair = stream_pair();
	struct flow *flow = flow_open(pair.client, flow_new(1, MIB));

	AWAIT(flow->sent);
	server_close(pair.server, NEVER);
	flow_completes(flow);
	CHECK_OK(done_await(pair.server->finished));
}

TEST(closing_a_channel_ends_its_streams)
{
	struct pair pair = stream_pair();
	struct flow *quiet = quiet_flow(pair.client), *paused = stalled_flow(pair.client, 9000);
	struct flow *opening = held_flow(pair.client);
	struct gyre_request *request = server_take(pair.server);
	struct gyre_channel *channel = pair.client->channel;

	client_close(pair.client, NEVER);
	flow_fails(quiet, -ESHUTDOWN, -ECANCELED);
	flow_fails(paused, -ESHUTDOWN, -ECANCELED);
	CHECK_EQ(gyre_reader_open(channel, &quiet->call->spec, ignore_result, ignore_result, NULL,
				  NULL),
		 -ESHUTDOWN);
	CHECK_OK(flow_accept(request));
	flow_fails(opening, -ESHUTDOWN, -ECANCELED);
	CHECK_OK(done_await(pair.client->finished));
}

TEST(streams_end_with_their_session)
{
	struct pair pair = stream_pair();
	struct flow *quiet = quiet_flow(pair.client),
		    *paused = stalled_flow(pair.client, 200 * KIB);
	struct flow *busy = flow_open(pair.client, flow_new(ENDLESS, 300 * KIB));

	flow_await(busy, 1);
	CHECK_OK(gyre_session_evict(pair.server->session));
	AWAIT(pair.server->closed);
	CHECK_EQ(quiet->ended.count + paused->ended.count + busy->ended.count, 3);
	flow_fails(quiet, -ECONNRESET, -ECONNRESET);
	flow_fails(paused, -ECONNRESET, -ECONNRESET);
	flow_fails(busy, -ECONNRESET, -ECONNRESET);
	flow_completes(flow_open(pair.client, mixed_flow(10)));
}

TEST(a_reader_gives_up_when_its_channel_stays_down_for_a_session_timeout)
{
	struct gyre_server_opts opts = flow_server_opts();

	opts.session_timeout_ns = 200 * GYRE_MSEC * MIN(slowdown(), 10);

	struct pair pair = pair_new(&opts, NULL);
	struct flow *flow = quiet_flow(pair.client);

	pair.server->barred = "";
	CHECK_EQ(cut_links(pair.server->address), 1);
	flow_fails(flow, -ETIMEDOUT, -ECONNRESET);
}
