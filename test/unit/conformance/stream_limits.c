/* SPDX-License-Identifier: BSD-3-Clause */

/* How many streams there may be, how long their messages, and what they hold. */
#include "flow.h"

static void use_from_another_thread(void *arg)
{
	struct flow *flow = arg;

	if (gyre_stream_send(flow->stream, NULL) != -EPERM ||
	    gyre_stream_end(flow->stream, 0, NULL) != -EPERM ||
	    FLOW_CONTROL(gyre_reader_cancel, flow) != -EPERM)
		flow->flaw = "another thread could use the stream";
}

TEST(a_message_that_is_refused_leaves_its_stream_as_it_was)
{
	struct gyre_server_opts opts = flow_server_opts();

	opts.stream_bytes = MIB;

	struct pair pair = pair_new(&opts, NULL);
	struct flow *flow = quiet_flow(pair.client);
	void *bytes = scratch(MIB);
	const struct gyre_reply too_long[] = {
		{ .payload = bytes, .payload_len = MIB / 2 + 1 },
		{ .args = bytes, .args_len = GYRE_ARGS_MAX + 1 },
	};

	CHECK_REFUSED(gyre_stream_send(flow->stream, &too_long[0]), -EMSGSIZE, "stream_bytes");
	CHECK_EQ(gyre_stream_send(flow->stream, &too_long[1]), -EMSGSIZE);
	CHECK_EQ(gyre_stream_send(flow->stream, &(struct gyre_reply){ .payload_len = 1 }), -EINVAL);
	CHECK_EQ(gyre_stream_send(flow->stream, &(struct gyre_reply){ .args_len = 1 }), -EINVAL);
	CHECK_EQ(gyre_stream_sendv(flow->stream, NULL, NULL, 1), -EINVAL);
	CHECK_EQ(gyre_stream_send(NULL, NULL), -EINVAL);
	thread_join(thread_start(use_from_another_thread, flow));

	flow->sizes = &(size_t){ MIB / 2 };
	flow->total = 3;
	flow->stays_open = false;
	flow_feed(flow);
	flow_completes(flow);
}

TEST(a_reactor_has_no_more_than_max_streams)
{
	struct gyre_server_opts opts = flow_server_opts();

	opts.max_streams = 1;

	struct pair pair = pair_new(&opts, NULL);
	struct flow *first = quiet_flow(pair.client);
	struct flow *second = flow_open(pair.client, mixed_flow(1));

	CHECK_EQ(call_await(second->call)->error, -ENOSPC);
	CHECK_EQ(second->accept_error, -ENOSPC);
	CHECK_SAYS(second->call->cause, "max_streams");
	CHECK_OK(gyre_stream_end(first->stream, 0, NULL));
	flow_fails(first, 0, 0);
	CHECK(!first->call->result.text);
	flow_completes(flow_open(pair.client, mixed_flow(10)));
	CHECK_EQ(second->ended.count, 0);
}

TEST(one_session_leaves_streams_to_the_others)
{
	struct gyre_server_opts opts = flow_server_opts();

	opts.max_streams = 6;

	struct pair pair = pair_new(&opts, NULL);

	for (unsigned i = 0; i < 4; i++)
		quiet_flow(pair.client);
	CHECK_EQ(call_await(flow_open(pair.client, mixed_flow(1))->call)->error, -ENOSPC);
	flow_completes(flow_open(client_new(pair.server->address, NULL), mixed_flow(10)));
}

TEST(busy_streams_do_not_starve_a_long_message)
{
	struct gyre_server_opts opts = flow_server_opts();
	struct flow *busy[24];

	opts.stream_bytes = MIB;

	struct pair pair = pair_new(&opts, NULL);
	struct client *clients[] = { pair.client, client_new(pair.server->address, NULL),
				     client_new(pair.server->address, NULL) };

	for (size_t i = 0; i < COUNT_OF(busy); i++)
		busy[i] = flow_open(clients[i % COUNT_OF(clients)], flow_new(ENDLESS, 100 * KIB));
	for (size_t i = 0; i < COUNT_OF(busy); i++)
		flow_await(busy[i], 1);
	flow_completes(flow_open(client_new(pair.server->address, NULL), flow_new(2, 500 * KIB)));
	flow_completes(flow_open(pair.client, flow_new(2, 500 * KIB)));
}

TEST(a_paused_reader_with_little_unread_keeps_its_stream)
{
	struct gyre_server_opts opts = flow_server_opts();
	struct flow *little = flow_new(3, 900), *hog = flow_new(ENDLESS, 400 * KIB);

	opts.stream_bytes = MIB;

	struct pair pair = pair_new(&opts, NULL);

	little->pause_at = 1; /* the second and the third message lie in different blocks */
	flow_await(flow_open(pair.client, little), 1);
	flow_open(pair.client, hog);
	CHECK_OK(FLOW_CONTROL(gyre_reader_pause, hog));
	AWAIT(hog->sent);
	flow_completes(flow_open(pair.client, flow_new(1, 500 * KIB)));
	flow_fails(hog, -ENOBUFS, -ENOBUFS);
	CHECK_OK(FLOW_CONTROL(gyre_reader_resume, little));
	flow_completes(little);
}

TEST(stalled_readers_have_bounded_memory_and_lose_it_to_those_who_wait)
{
	struct gyre_server_opts opts = flow_server_opts();

	opts.stream_bytes = MIB;

	struct pair pair = pair_new(&opts, NULL);
	struct flow *modest = stalled_flow(pair.client, 64), *hogs[2];

	for (size_t i = 0; i < COUNT_OF(hogs); i++) {
		hogs[i] = flow_open(pair.client, flow_new(ENDLESS, 150 * KIB));
		CHECK_OK(FLOW_CONTROL(gyre_reader_pause, hogs[i]));
		AWAIT(hogs[i]->sent);
	}

	struct flow *waiter = flow_open(pair.client, flow_new(1, 500 * KIB));

	AWAIT(waiter->refusals);
	CHECK_LE(server_stats(pair.server).stream_bytes, MIB + 2 * KIB * 4);
	flow_completes(flow_open(pair.client, flow_new(3, 1700)));
	check_call_passes(pair.client);
	flow_completes(waiter);
	flow_fails(hogs[0], -ENOBUFS, -ENOBUFS);
	CHECK_GE(logged("takes nothing"), 1);
	CHECK_LE(modest->received, 1);
}

TEST(quiet_streams_hold_no_request_buffer_or_slot)
{
	struct gyre_server_opts opts = flow_server_opts();
	struct gyre_channel_opts channel = channel_opts();
	unsigned count = rounds(10000);
	struct flow **flows = scratch(count * sizeof(*flows));

	opts.max_streams = 2 * count;
	channel.heartbeat_ns = 10 * GYRE_SEC;
	channel.depth = 256;

	struct pair pair = pair_new(&opts, &channel);

	for (unsigned i = 0; i < count; i++) {
		flows[i] = flow_new(1, 64);
		flows[i]->stays_open = true;
		AWAIT(flow_try(pair.client, flows[i]) != -EAGAIN);
	}
	for (unsigned i = 0; i < count; i++)
		flow_await(flows[i], 1);
	AWAIT(server_stats(pair.server).requests + server_stats(pair.server).stream_bytes == 0);
	CHECK_EQ(server_stats(pair.server).streams, count);
	CHECK_EQ(client_stats(pair.client).readers, count);
	CHECK_EQ(client_stats(pair.client).in_flight, 0);
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
	AWAIT(is_asleep(pair.server->reactor) && is_asleep(pair.client->reactor));

	CHECK_EQ(cut_links(pair.server->address), 1);
	check_call_passes(pair.client);
	for (unsigned i = 0; i < count; i++) {
		flows[i]->total++;
		flows[i]->stays_open = false;
		flow_feed(flows[i]);
	}
	for (unsigned i = 0; i < count; i++)
		flow_completes(flows[i]);
}
