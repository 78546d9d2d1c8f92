/* SPDX-License-Identifier: BSD-3-Clause */

/* Blocking methods, and closing or stopping while work is under way on other threads. */
#include "fixture.h"

#include <sched.h>
#include <semaphore.h>

/* A handler of a HOLD method waits for this on its worker. */
static sem_t gate;
static atomic_uint at_gate;

static bool on_worker(void)
{
	return !gyre_reactor_current(NULL);
}

static void pass_gate(void)
{
	at_gate++;
	while (sem_wait(&gate) != 0)
		continue;
}

static void open_gate(unsigned handlers)
{
	while (handlers-- > 0)
		sem_post(&gate);
}

static void close_gate(void)
{
	at_gate = 0;
	sem_init(&gate, 0, 0);
}

static void work_or_block(struct gyre_request *request, void *arg)
{
	struct server *server = arg;

	server->runs++;
	server->faults += !on_worker();
	if (gyre_request_method(request) == HOLD)
		pass_gate();
	server_answer(server, request);
}

static struct gyre_server_opts blocking_opts(uint32_t workers, gyre_handler_fn handler)
{
	struct gyre_server_opts opts =
		server_opts_with(GYRE_METHOD_BLOCKING | GYRE_METHOD_RESERVES, handler);

	opts.workers = workers;
	close_gate();
	return opts;
}

static struct pair blocking_pair(uint32_t workers, gyre_handler_fn handler)
{
	struct gyre_server_opts opts = blocking_opts(workers, handler);

	return pair_new(&opts, NULL);
}

TEST(blocking_handlers_run_on_a_bounded_number_of_workers)
{
	struct pair pair = blocking_pair(3, work_or_block);
	struct call **calls = ask_many(pair.client, 2, HOLD, 64, 64);

	AWAIT(at_gate == 2);
	CHECK(round_trip(pair.client, 200 * KIB, 200 * KIB));
	CHECK(call_succeeds(call_start(pair.client, call_unsized(WORK, 64, 200 * KIB))));

	struct call **more = ask_many(pair.client, 3, HOLD, 64, 64);

	AWAIT(at_gate == 3 && server_stats(pair.server).held == 5);
	CHECK_FAILS(ask(pair.client, GYRE_METHOD_PING, 0, 0), -ENOSYS, GYRE_NOT_RUN);
	CHECK_EQ(at_gate, 3);
	open_gate(5);
	CHECK(all_succeed(calls, 2) && all_succeed(more, 3));

	struct load *load = load_start(pair.client, (struct load_opts){ WORK, 16, 4 * KIB, 64 });

	load_advance(load, rounds(400));
	CHECK_EQ(load_stop(load), 0);
}

TEST(sessions_take_turns_at_the_workers)
{
	struct pair pair = blocking_pair(1, work_or_block);
	struct call **flood = ask_many(pair.client, 20, HOLD, 0, 0);

	AWAIT(at_gate == 1 && server_stats(pair.server).held == 20);

	struct call *other = ask(client_new(pair.server->address, NULL), WORK, 64, 64);

	AWAIT(server_stats(pair.server).held == 21);
	open_gate(2);
	CHECK(call_succeeds(other));
	open_gate(18);
	CHECK(all_succeed(flood, 20));
}

TEST(each_class_has_workers_of_its_own)
{
	static const struct gyre_method methods[] = {
		{ HOLD, GYRE_METHOD_BLOCKING, "low", work_or_block, .class_id = 0 },
		{ WORK, GYRE_METHOD_BLOCKING, "high", work_or_block, .class_id = 1 },
	};
	struct gyre_server_opts opts = blocking_opts(1, NULL);

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);

	struct pair pair = pair_new(&opts, NULL);
	struct call *low = ask(pair.client, HOLD, 0, 0);

	AWAIT(at_gate);
	CHECK(round_trip(pair.client, 64, 64));
	open_gate(1);
	CHECK(call_succeeds(low));
}

TEST(a_call_that_ends_while_it_waits_for_a_worker_never_starts)
{
	struct pair pair = blocking_pair(1, work_or_block);
	struct call *first = ask(pair.client, HOLD, 0, 0), *late = call_new(WORK, 0, 0);
	struct call *cancelled = ask(pair.client, WORK, 20 * KIB, 0);
	struct gyre_method_stats stats;

	AWAIT(at_gate && server_stats(pair.server).held == 2);
	call_cancel(cancelled);
	late->spec.timeout_ns = 10 * GYRE_MSEC * slowdown();
	CHECK_EQ(call_await(call_start(pair.client, late))->error, -ETIMEDOUT);
	CHECK_FAILS(ask(pair.client, GYRE_METHOD_PING, 0, 0), -ENOSYS, GYRE_NOT_RUN);
	open_gate(1);
	CHECK(call_succeeds(first));
	CHECK_OK(done_await(fence_start(pair.client, NEVER)));
	CHECK_EQ(pair.server->runs, 1);
	CHECK_OK(gyre_method_stats(pair.server->handle, pair.server->reactor, WORK, &stats,
				   sizeof(stats)));
	CHECK_EQ(stats.calls, 0);
	CHECK(round_trip(pair.client, 64, 64));
}

static void answer_when_fetched(int error, void *request)
{
	gyre_reply(request, &(struct gyre_reply){ .status = error ?: on_worker() });
}

static void fetch_in_room(struct gyre_request *request, const struct iovec *room, size_t count,
			  void *server)
{
	if (!room || !on_worker() ||
	    gyre_request_fetch(request, room, count, answer_when_fetched, request) != 0)
		gyre_reply(request, NULL);
}

static void reserve_and_fetch(struct gyre_request *request, void *server)
{
	gyre_request_reserve(request, gyre_request_payload_len(request), fetch_in_room, server);
}

TEST(a_blocking_methods_fetch_and_reserve_call_back_on_a_worker)
{
	struct pair pair = blocking_pair(2, reserve_and_fetch);

	for (size_t size = 100; size < MIB; size *= 40) {
		struct call *call = call_start(pair.client, call_unsized(HOLD_OWN_MEMORY, size, 0));

		CHECK_EQ(call_await(call)->status, 1);
	}
}

/* Its status is the error of a blocking child, or else what gyre_stop() says to a worker. */
static void call_back_end(struct gyre_request *request, void *arg)
{
	struct client *back = ((struct server *)arg)->user;
	struct gyre_call child = { .method = gyre_request_method(request) };
	struct gyre_result result;

	at_gate++;
	gyre_call_set_parent(&child, request);
	gyre_call_blocking(back->channel, &child, &result, sizeof(result), NULL);
	gyre_reply(
		request,
		&(struct gyre_reply){
			.status = result.error
					  ?: gyre_stop(gyre_reactor_runtime(back->reactor), 0) });
}

TEST(a_blocking_handler_may_wait_for_a_child_which_a_cancel_ends)
{
	struct gyre_channel_opts narrow = channel_opts();

	narrow.depth = 1;

	struct pair back = pair_new(NULL, &narrow), front = blocking_pair(2, call_back_end);

	front.server->user = back.client;
	CHECK_EQ(call_await(ask(front.client, WORK, 0, 0))->status, -EDEADLK);

	struct call *sent = ask(front.client, HOLD, 0, 0);

	AWAIT(back.server->held_count);

	/* This one's child waits for a place in the channel. */
	struct call *waiting = ask(front.client, HOLD, 0, 0);

	AWAIT(at_gate == 3);
	linger(2 * GYRE_MSEC);
	call_cancel(waiting);
	AWAIT(server_stats(front.server).held == 1);
	call_cancel(sent);
	AWAIT(server_stats(front.server).held == 0);
	CHECK_EQ(back.server->runs, 2);
}

TEST(a_drain_waits_for_blocking_handlers_that_run_or_are_queued)
{
	struct pair pair = blocking_pair(1, work_or_block);
	struct call **calls = ask_many(pair.client, 2, HOLD, 64, 64);

	AWAIT(at_gate && server_stats(pair.server).held == 2);
	server_close(pair.server, NEVER);
	AWAIT(is_asleep(pair.server->reactor));
	CHECK_EQ(pair.server->finished->count, 0);
	open_gate(2);
	CHECK(all_succeed(calls, 2));
	CHECK_OK(done_await(pair.server->finished));
}

TEST(a_close_that_runs_out_leaves_a_blocking_handler_its_request)
{
	struct pair pair = blocking_pair(1, work_or_block);

	ask_many(pair.client, 2, HOLD, 20 * KIB, 64);
	AWAIT(at_gate && server_stats(pair.server).held == 2);
	server_close(pair.server, 0);
	CHECK_EQ(done_await(pair.server->finished), -ETIMEDOUT);
	CHECK_EQ(pair.server->closed, 0);
	open_gate(1);
	AWAIT(pair.server->closed);
	CHECK_EQ(pair.server->runs, 1);
}

TEST(bad_options_for_workers_and_streams_are_refused)
{
	struct gyre_server_opts opts[5];
	static const char *const words[] = { "workers", "workers", "max_streams", "stream_bytes",
					     "blocking" };
	struct gyre_server *server;

	for (size_t i = 0; i < 4; i++)
		opts[i] = server_opts();
	opts[0].workers = opts[2].max_streams = 0;
	opts[1].workers = 1025;
	opts[3].stream_bytes = MIB - 1;
	opts[4] = server_opts_with(GYRE_METHOD_STREAM | GYRE_METHOD_BLOCKING, NULL);
	for (size_t i = 0; i < COUNT_OF(opts); i++)
		CHECK_REFUSED(gyre_server_create(shared_runtime(), &opts[i], &server), -EINVAL,
			      words[i]);
}

/* A runtime that is stopped while its server has every kind of unfinished work. */
enum chore {
	BLOCKS,
	ROAMS,
	STRAYS,
	HOLDS,
	STREAMS,
	CHORES
};

static struct doomed {
	struct gyre *gyre;
	atomic_uint begun;
	atomic_bool handler_returned;
	bool stop_has_waited;
	struct gyre_hold *hold;
	struct gyre_request *stray;
	struct gyre_stream *stream;
	struct done stream_ended, stopped;
} doomed;

static void block(struct gyre_request *request, void *arg)
{
	const struct iovec *buffer = gyre_request_buffer(request, NULL);

	doomed.begun++;
	pass_gate();
	memset(buffer->iov_base, 0, buffer->iov_len);
	gyre_reply(request, NULL);
	doomed.handler_returned = true;
}

/* It goes from one reactor to the other for as long as it can. */
static void roam(struct gyre_request *request, void *has_begun)
{
	struct gyre_reactor *first = gyre_reactor_at(doomed.gyre, 0);

	doomed.begun += !has_begun;
	sched_yield();
	gyre_request_move(request, gyre_reactor_at(doomed.gyre, gyre_reactor_is_current(first)),
			  roam, &doomed);
}

static void stray(struct gyre_request *request, void *arg)
{
	doomed.stray = request;
	doomed.begun++;
}

static void hold(struct gyre_request *request, void *arg)
{
	gyre_request_hold(request, &doomed.hold);
	gyre_reply(request, NULL);
	doomed.begun++;
}

static void stream(struct gyre_request *request, void *arg)
{
	gyre_stream_accept(request, NULL, note_done, &doomed.stream_ended, &doomed.stream);
	doomed.begun++;
}

static void stop_doomed(void *arg)
{
	int error = gyre_stop(doomed.gyre, 0);

	doomed.stop_has_waited = doomed.handler_returned;
	note_done(error, &doomed.stopped);
}

static void note_end(const struct gyre_result *result, void *done)
{
	note_done(result->error, done);
}

TEST(a_stop_waits_for_blocking_handlers_and_for_nothing_else)
{
	static const struct gyre_method methods[] = {
		{ BLOCKS, GYRE_METHOD_BLOCKING, "block", block, .class_id = 0 },
		{ ROAMS, 0, "roam", roam, .class_id = 0 },
		{ STRAYS, 0, "stray", stray, .class_id = 0 },
		{ HOLDS, 0, "hold", hold, .class_id = 0 },
		{ STREAMS, GYRE_METHOD_STREAM, "stream", stream, .class_id = 0 },
	};
	struct gyre_opts runtime = runtime_opts(8 * MIB);
	struct gyre_server_opts opts;
	struct gyre_server *server;
	char address[GYRE_ADDRESS_MAX];
	struct done *read = done_new();

	doomed = (struct doomed){ 0 };
	close_gate();
	runtime.cores = text("%d,%d", allowed_core(0), allowed_core(1));
	gyre_server_opts_init(&opts, sizeof(opts));
	opts.key = suite_key();
	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);
	opts.max_payload = 256 * KIB;
	opts.workers = opts.max_streams = 1;
	CHECK_OK(gyre_start(&runtime, &doomed.gyre));
	CHECK_OK(gyre_server_create(doomed.gyre, &opts, &server));
	CHECK_OK(gyre_server_listen(server, fresh_address(), address));

	struct client *client = client_new(address, NULL);

	CHECK_OK(gyre_reader_open(client->channel, &(struct gyre_call){ .method = STREAMS },
				  note_end, note_end, read, NULL));
	for (uint32_t chore = 0; chore < STREAMS; chore++)
		ask(client, chore, 20 * KIB, 0);
	AWAIT(doomed.begun == CHORES);

	struct thread *stopper = thread_start(stop_doomed, NULL);

	client_down(client);
	linger(5 * GYRE_MSEC);
	open_gate(1);
	thread_join(stopper);
	CHECK(doomed.stop_has_waited);
	CHECK_EQ(doomed.stopped.error, -ETIMEDOUT);
	CHECK_LE(done_await(&doomed.stream_ended), -1);
	CHECK_EQ(gyre_reply(doomed.stray, NULL), -EINVAL);
	CHECK_EQ(gyre_hold_release(doomed.hold), -EINVAL);
	CHECK_EQ(gyre_stream_send(doomed.stream, NULL), -EINVAL);
	client_close(client, 0);
	CHECK_LE(done_await(read), -1);
}
