/* SPDX-License-Identifier: BSD-3-Clause */

/* Counters, what each call is waiting for, and the warning about a slow handler. */
#include "flow.h"

static struct gyre_method_stats method_stats(struct server *server, uint32_t method)
{
	struct gyre_method_stats stats;

	CHECK_OK(gyre_method_stats(server->handle, server->reactor, method, &stats, sizeof(stats)));
	return stats;
}

/* How many answers took 2^(bucket + 5) ns or longer. */
static uint64_t answers_from(struct gyre_method_stats stats, unsigned bucket)
{
	uint64_t sum = 0;

	while (bucket < GYRE_LATENCY_BUCKETS)
		sum += stats.latency[bucket++];
	return sum;
}

TEST(calls_and_errors_are_counted_on_both_sides)
{
	struct pair pair = pair_new(NULL, NULL);
	struct gyre_method_stats stats;

	CHECK(all_succeed(ask_many(pair.client, 5, WORK, 64, 64), 5));
	call_await(ask(pair.client, CUSTOM + 1, 0, 0));

	struct call *call = ask(pair.client, HOLD, 0, 0);
	struct gyre_request *request = server_take(pair.server);

	linger(3 * GYRE_MSEC);
	CHECK_OK(gyre_reply(request, &(struct gyre_reply){ .status = 1 }));
	call_await(call);

	CHECK_EQ(client_stats(pair.client).calls, 7);
	CHECK_EQ(client_stats(pair.client).errors, 1);
	CHECK_EQ(client_stats(pair.client).in_flight, 0);
	CHECK_EQ(server_stats(pair.server).sessions, 1);
	CHECK_EQ(method_stats(pair.server, WORK).calls, 5);
	CHECK_EQ(method_stats(pair.server, WORK).errors, 0);
	CHECK_EQ(answers_from(method_stats(pair.server, WORK), 0), 5);
	CHECK_EQ(method_stats(pair.server, HOLD).errors, 1);
	CHECK_EQ(answers_from(method_stats(pair.server, HOLD), 16), 1);
	CHECK_GE(method_stats(pair.server, HOLD).latency_sum_ns, 2 * GYRE_MSEC);
	CHECK_EQ(gyre_method_stats(pair.server->handle, pair.server->reactor, CUSTOM + 1, &stats,
				   sizeof(stats)),
		 -ENOENT);
}

TEST(statistics_fill_no_more_than_the_size_that_is_given)
{
	struct client *client = pair_new(NULL, NULL).client;
	struct gyre_channel_stats stats = { .calls = 99 };

	CHECK_OK(gyre_channel_stats(client->channel, &stats,
				    offsetof(struct gyre_channel_stats, calls)));
	CHECK_EQ(stats.state, GYRE_CHANNEL_UP);
	CHECK_EQ(stats.calls, 99);
}

static void keep_info(const struct gyre_call_info *call, void *copy)
{
	*(struct gyre_call_info *)copy = *call;
}

TEST(a_call_shows_that_it_waits_for_a_link)
{
	struct client *client = client_new(vacant_address(), NULL);
	struct call *call = ask(client, HOLD, 0, 0);
	struct gyre_call_info info = { 0 };

	linger(3 * GYRE_MSEC);
	CHECK_OK(gyre_channel_calls(client->channel, keep_info, &info));
	CHECK_EQ(info.id, call->id);
	CHECK_EQ(info.method, HOLD);
	CHECK_EQ(info.waiting_for, GYRE_WAIT_LINK);
	CHECK_GE(info.age_ns, 2 * GYRE_MSEC);
}

TEST(calls_show_that_they_wait_for_a_handler_for_room_or_for_a_slot)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 1;
	opts.depth = 3;

	struct pair pair = pair_new(&opts, NULL);

	ask_many(pair.client, 6, HOLD, 64, 0);
	AWAIT(client_waiting(pair.client, GYRE_WAIT_BUFFER) == 2);
	CHECK_EQ(client_waiting(pair.client, GYRE_WAIT_HANDLER), 1);
	CHECK_EQ(client_waiting(pair.client, GYRE_WAIT_SLOT), 3);
}

TEST(calls_show_that_they_wait_for_room_on_the_link)
{
	struct gyre_server_opts server = server_opts();
	struct gyre_channel_opts channel = channel_opts();
	struct call *model = call_new(WORK_IDEMPOTENT, 4 * KIB, 0);

	server.depth = channel.depth = GYRE_DEPTH_MAX;

	struct pair pair = pair_new(&server, &channel);

	reactor_pause(pair.server->reactor);
	while (!client_waiting(pair.client, GYRE_WAIT_CREDIT)) {
		for (unsigned i = 0; i < 64; i++) {
			struct call *call = call_new(WORK_IDEMPOTENT, 0, 0);

			call->spec = model->spec;
			call_start(pair.client, call);
		}
		AWAIT(is_asleep(pair.client->reactor));
	}
}

TEST(a_call_shows_that_it_waits_for_its_payload_to_move)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, WORK, 2 * MIB, 0);
	bool shown = false;

	AWAIT((shown |= client_waiting(pair.client, GYRE_WAIT_WIRE)) || call->completions);
	CHECK(shown);
	CHECK(call_succeeds(call));
}

TEST(calls_that_were_sent_wait_for_a_link_while_the_server_is_silent)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.heartbeat_ns = 5 * GYRE_MSEC;

	struct pair pair = pair_new(NULL, &opts);

	ask_many(pair.client, 2, HOLD, 64, 0);
	AWAIT(pair.server->held_count == 2);
	reactor_pause(pair.server->reactor);
	client_down(pair.client);
	CHECK_EQ(client_waiting(pair.client, GYRE_WAIT_LINK), 2);

	reactor_resume(pair.server->reactor);
	AWAIT(client_waiting(pair.client, GYRE_WAIT_HANDLER) == 2);
	server_release(pair.server);
}

TEST(at_a_draining_server_only_the_calls_that_it_has_started_get_on)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 2;

	struct pair pair = pair_new(&opts, NULL);

	ask(pair.client, HOLD, 64, 0);
	AWAIT(pair.server->held_count == 1);
	CHECK(!client_stats(pair.client).draining);
	server_close(pair.server, NEVER);
	client_down(pair.client);
	ask(pair.client, WORK, 64, 0);
	CHECK(client_stats(pair.client).draining);
	CHECK_EQ(client_waiting(pair.client, GYRE_WAIT_HANDLER), 1);
	CHECK_EQ(client_waiting(pair.client, GYRE_WAIT_LINK), 1);
	server_release(pair.server);
}

TEST(a_call_shows_that_it_waits_for_its_name_to_be_looked_up)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = call_new(HOLD, 0, 0);

	reactor_pause(pair.server->reactor);
	call->spec.method = gyre_method_named("hold");
	call_start(pair.client, call);
	CHECK_EQ(client_waiting(pair.client, GYRE_WAIT_NAME), 1);
	call_cancel(call);
	CHECK_SAYS(call_await(call)->cause, "while it waited for the server's list of methods");
	reactor_resume(pair.server->reactor);
}

static struct gyre_session_stats session_stats(struct server *server)
{
	struct gyre_session_stats stats;

	CHECK_OK(gyre_session_stats(server->session, &stats, sizeof(stats)));
	return stats;
}

struct tally {
	unsigned count[GYRE_WAIT_NAME + 1];
	struct gyre_call_info last[GYRE_WAIT_NAME + 1];
};

static void tally_call(const struct gyre_call_info *call, void *arg)
{
	struct tally *tally = arg;

	tally->count[call->waiting_for]++;
	tally->last[call->waiting_for] = *call;
}

static struct tally session_calls(struct server *server)
{
	struct tally tally = { 0 };

	CHECK_OK(gyre_session_calls(server->session, tally_call, &tally));
	return tally;
}

TEST(a_session_shows_its_calls_that_wait_for_a_handler_or_for_room)
{
	struct gyre_server_opts opts = server_opts();

	opts.max_requests = 1;

	struct pair pair = pair_new(&opts, NULL);
	uint64_t began = gyre_now();

	ask(pair.client, HOLD, 64, 0);
	ask_many(pair.client, 2, WORK, 64, 0);
	AWAIT(session_stats(pair.server).in_flight == 3);
	linger(3 * GYRE_MSEC);

	struct tally tally = session_calls(pair.server);

	CHECK_EQ(tally.count[GYRE_WAIT_HANDLER], 1);
	CHECK_EQ(tally.count[GYRE_WAIT_BUFFER], 2);
	CHECK_SAYS(tally.last[GYRE_WAIT_HANDLER].method_name, "hold");
	CHECK_EQ(tally.last[GYRE_WAIT_BUFFER].method, WORK);
	for (enum gyre_wait wait = GYRE_WAIT_BUFFER; wait <= GYRE_WAIT_HANDLER; wait += 2) {
		CHECK_GE(tally.last[wait].age_ns, 2 * GYRE_MSEC);
		CHECK_LE(tally.last[wait].age_ns, gyre_now() - began);
	}
	server_release(pair.server);
	AWAIT(session_stats(pair.server).in_flight == 0);
}

TEST(a_session_shows_a_call_whose_payload_moves)
{
	struct pair pair = pair_new(NULL, NULL);
	uint64_t began = gyre_now();
	struct call *call = ask(pair.client, WORK, 2 * MIB, 0);
	struct tally tally;

	AWAIT((tally = session_calls(pair.server)).count[GYRE_WAIT_WIRE] || call->completions);
	CHECK_EQ(tally.count[GYRE_WAIT_WIRE], 1);
	CHECK_LE(tally.last[GYRE_WAIT_WIRE].age_ns, gyre_now() - began);
}

TEST(a_session_shows_its_link_across_a_reconnect)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);
	struct gyre_session_stats stats = session_stats(pair.server);

	CHECK_EQ(stats.state, GYRE_SESSION_UP);
	CHECK_EQ(stats.id, client_stats(pair.client).id);
	CHECK(testing(stats.transport));
	CHECK_EQ(stats.credits > 0, testing("rdma"));
	CHECK_EQ(stats.reconnects, 0);
	CHECK_EQ(stats.last_error, 0);
	CHECK_SAYS(client_stats(pair.client).address, pair.server->address);

	reactor_pause(pair.client->reactor);
	CHECK_EQ(cut_links(pair.server->address), 1);
	AWAIT(session_stats(pair.server).state == GYRE_SESSION_DOWN);
	server_answer(pair.server, request);
	CHECK_EQ(session_calls(pair.server).count[GYRE_WAIT_LINK], 1);

	reactor_resume(pair.client->reactor);
	CHECK(call_succeeds(call));
	stats = session_stats(pair.server);
	CHECK_EQ(stats.state, GYRE_SESSION_UP);
	CHECK_EQ(stats.reconnects, 1);
	CHECK(stats.last_error < 0 && stats.last_cause[0]);
}

TEST(both_ends_show_whether_their_link_is_checked_or_sealed)
{
	struct gyre_channel_opts opts = channel_opts();

	for (unsigned checksum = 0; checksum < 2; checksum++) {
		opts.checksum = checksum;
		opts.unchecked_tcp = !checksum;

		struct pair pair = pair_new(NULL, &opts);

		CHECK_EQ(client_stats(pair.client).checked, checksum && !suite_is_sealed());
		CHECK_EQ(session_stats(pair.server).checked, checksum && !suite_is_sealed());
	}
}

static void keep_stream(const struct gyre_stream_info *stream, void *copy)
{
	*(struct gyre_stream_info *)copy = *stream;
}

/* The only stream of a pair, as each end shows it. Without a stream, the id is 0. */
static struct gyre_stream_info at_client(struct pair pair)
{
	struct gyre_stream_info info = { 0 };

	CHECK_OK(gyre_channel_streams(pair.client->channel, keep_stream, &info));
	return info;
}

static struct gyre_stream_info at_server(struct pair pair)
{
	struct gyre_stream_info info = { 0 };

	CHECK_OK(gyre_session_streams(pair.server->session, keep_stream, &info));
	return info;
}

TEST(a_stream_shows_what_it_waits_for_from_its_opening_to_its_end)
{
	struct pair pair = stream_pair();
	struct flow *flow = flow_new(3, 64);

	flow->stays_open = true;
	gyre_call_set_trace(&flow->call->spec, 77);
	flow_open(pair.client, flow);
	CHECK_EQ(at_client(pair).waiting_for, GYRE_STREAM_WAIT_OPENING);
	flow_await(flow, 3);
	AWAIT(at_server(pair).waiting_for == GYRE_STREAM_WAIT_SENDER);
	CHECK_EQ(at_client(pair).waiting_for, GYRE_STREAM_WAIT_SENDER);
	CHECK_EQ(session_stats(pair.server).streams, 1);
	for (unsigned end = 0; end < 2; end++) {
		struct gyre_stream_info info = end ? at_server(pair) : at_client(pair);

		CHECK(info.id == flow->id && info.method == WORK && info.trace_id == 77);
		CHECK(info.messages == 3 && info.unread_bytes == 0 && info.age_ns > 0);
	}

	CHECK_OK(FLOW_CONTROL(gyre_reader_pause, flow));
	flow->total++;
	flow_feed(flow);
	AWAIT(at_server(pair).waiting_for == GYRE_STREAM_WAIT_READER);
	CHECK_EQ(at_client(pair).waiting_for, GYRE_STREAM_WAIT_READER);
	CHECK_GE(at_server(pair).unread_bytes, 64);

	reactor_pause(pair.client->reactor);
	CHECK_EQ(cut_links(pair.server->address), 1);
	AWAIT(at_server(pair).waiting_for == GYRE_STREAM_WAIT_LINK);
	reactor_pause(pair.server->reactor);
	reactor_resume(pair.client->reactor);
	AWAIT(at_client(pair).waiting_for == GYRE_STREAM_WAIT_LINK);
	reactor_resume(pair.server->reactor);

	CHECK_OK(FLOW_CONTROL(gyre_reader_cancel, flow));
	AWAIT(at_client(pair).id == 0 && at_server(pair).id == 0);
}

/* What a walk has shown. */
struct seen {
	const void *wanted;
	unsigned count;
	bool found;
};

static void see(const void *thing, struct seen *seen)
{
	seen->count++;
	seen->found |= thing == seen->wanted;
}

static void see_reactor(struct gyre_reactor *reactor, void *seen)
{
	see(reactor, seen);
}

static void see_channel(struct gyre_channel *channel, void *seen)
{
	see(channel, seen);
}

static void see_server(struct gyre_server *server, void *seen)
{
	see(server, seen);
}

static void see_session(struct gyre_session *session, void *seen)
{
	see(session, seen);
}

static void see_method(uint32_t method, const char *name, void *found)
{
	*(unsigned *)found += method == CUSTOM && strcmp(name, "custom") == 0;
}

TEST(walks_lead_from_a_runtime_to_all_that_it_runs)
{
	struct server *server = server_new(NULL);
	struct gyre_reactor *reactor = server->reactor;
	struct client *client = client_up(client_open(reactor, server->address, NULL));
	struct seen reactors = { .wanted = reactor }, channels = { .wanted = client->channel };
	struct seen servers = { .wanted = server->handle },
		    sessions = { .wanted = server->session };
	struct gyre_reactor *other = client_up(client_new(server->address, NULL))->reactor;
	unsigned customs = 0;

	gyre_reactors(shared_runtime(), see_reactor, &reactors);
	CHECK_OK(gyre_reactor_channels(reactor, see_channel, &channels));
	CHECK_OK(gyre_reactor_servers(reactor, see_server, &servers));
	CHECK_OK(gyre_shard_sessions(server->handle, reactor, see_session, &sessions));
	gyre_server_methods(server->handle, see_method, &customs);
	CHECK(reactors.found && reactors.count == 2);
	CHECK(channels.found && channels.count == 1);
	CHECK(servers.found && servers.count == 1);
	CHECK(sessions.found && sessions.count == 2);
	CHECK_EQ(customs, 1);

	CHECK_EQ(gyre_shard_sessions(server->handle, other, see_session, &sessions), -ENOENT);
	CHECK_EQ(gyre_reactor_channels(reactor_thread(0), see_channel, &channels), -EPERM);
	CHECK_EQ(gyre_reactor_servers(reactor_thread(0), see_server, &servers), -EPERM);
}

static void take_long(struct gyre_request *request, void *server)
{
	usleep(200 * 1000);
	server_answer(server, request);
}

/* To the client, the handler looks like ten times the silence that marks a link down. */
TEST(a_slow_handler_is_named_and_loses_no_call)
{
	struct gyre_channel_opts opts = channel_opts();
	struct server *server = server_start(reactor_thread(0), NULL, NULL);

	server->custom = take_long;
	opts.heartbeat_ns = 5 * GYRE_MSEC;

	struct client *client = client_up(client_new(server->address, &opts));
	struct call *slow = ask(client, CUSTOM, 64, 64);
	struct call **behind = ask_many(client, 8, WORK, 9 * KIB, 9 * KIB);

	CHECK(call_succeeds(slow) && all_succeed(behind, 8));
	CHECK_EQ(server->runs, 9);
	CHECK_EQ(client->sessions, 1);
	AWAIT(logged("custom"));
	CHECK_GE(server_stats(server).slow_handlers, 1);
}

static void take_a_moment(struct gyre_request *request, void *server)
{
	usleep(200);
	server_answer(server, request);
}

TEST(slow_handlers_are_all_counted_and_logged_once_a_second)
{
	struct gyre_server_opts opts = server_opts();

	opts.slow_handler_ns = 100 * GYRE_USEC;

	struct pair pair = pair_new(&opts, NULL);
	uint64_t began = gyre_now();

	pair.server->custom = take_a_moment;
	CHECK(all_succeed(ask_many(pair.client, 40, CUSTOM, 0, 0), 40));
	CHECK_EQ(server_stats(pair.server).slow_handlers, 40);
	CHECK_GE(logged("method \"custom\""), 1);
	CHECK_LE(logged("method \"custom\""), 1 + (gyre_now() - began) / GYRE_SEC);
}
