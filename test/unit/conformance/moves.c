/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests away from home: on other reactors, and on threads that are none. */
#include "fixture.h"

#define AWAY reactor_thread(1)

/* Where the latest callback ran, and how many have. */
struct visit {
	atomic_uint count;
	struct gyre_reactor *_Atomic place;
	struct gyre_request *request;
	atomic_int error;
};

static void note_visit(struct gyre_request *request, void *arg)
{
	struct visit *visit = arg;

	visit->place = gyre_reactor_current(NULL);
	visit->count++;
}

static struct visit *move_to(struct gyre_request *request, struct gyre_reactor *to)
{
	struct visit *visit = scratch(sizeof(*visit));

	CHECK_OK(gyre_request_move(request, to, note_visit, visit));
	return visit;
}

static void await_visit(struct visit *visit, struct gyre_reactor *place)
{
	AWAIT(visit->count);
	CHECK(visit->count == 1 && visit->place == place);
}

static void answer_abroad(struct gyre_request *request, void *arg)
{
	struct server *server = arg;

	server->faults += !gyre_reactor_is_current(AWAY) ||
			  gyre_request_reactor(request) != reactor_thread(0);
	server_answer(server, request);
}

static void move_abroad(struct gyre_request *request, void *arg)
{
	struct server *server = arg;

	server->runs++;
	server->faults += gyre_request_move(request, AWAY, answer_abroad, server) != 0;
}

static struct pair moving_pair(gyre_handler_fn handler, uint32_t flags)
{
	struct gyre_server_opts opts = server_opts_with(flags, handler);
	struct pair pair = { .server = server_start(reactor_thread(0), &opts, NULL) };

	pair.client = client_up(client_new(pair.server->address, NULL));
	return pair;
}

TEST(requests_of_every_size_are_answered_on_another_reactor)
{
	struct pair pair = moving_pair(move_abroad, GYRE_METHOD_RESERVES);
	struct load *loads[] = {
		load_start(pair.client, (struct load_opts){ WORK, 8, 64, 64 }),
		load_start(pair.client, (struct load_opts){ WORK_IDEMPOTENT, 2, 4 * KIB, 4 * KIB }),
		load_start(pair.client, (struct load_opts){ WORK, 1, 20 * KIB, 20 * KIB }),
	};

	load_advance(loads[0], rounds(200));
	CHECK(call_succeeds(call_start(pair.client, call_unsized(WORK, 64, 200 * KIB))));
	CHECK_EQ(cut_links(pair.server->address), 1);
	for (size_t i = 0; i < COUNT_OF(loads); i++) {
		load_advance(loads[i], 4);
		CHECK_EQ(load_stop(loads[i]), 0);
	}
}

TEST(cancels_and_a_close_may_meet_requests_anywhere_on_their_way)
{
	struct pair pair = moving_pair(move_abroad, GYRE_METHOD_RESERVES);

	for (unsigned round = 0; round < rounds(100); round++) {
		struct call *call = call_start(pair.client, call_unsized(WORK, 64, 20 * KIB));

		for (unsigned i = 0; i < round % 3; i++)
			step();
		if (gyre_call_cancel(pair.client->channel, call->id) == 0)
			CHECK_EQ(call_await(call)->error, -ECANCELED);
		else
			CHECK(call_succeeds(call));
	}

	unsigned runs = pair.server->runs;

	for (unsigned i = 0; i < 16; i++)
		call_start(pair.client, call_unsized(WORK, 64, 20 * KIB));
	AWAIT(pair.server->runs > runs);
	server_close(pair.server, 0);
	AWAIT(pair.server->closed == pair.server->opened);
}

static void count_request(struct gyre_request *request, void *counter)
{
	count_up(counter);
}

static void count_drain(struct gyre_request *request, void *server)
{
	count_up(((struct server *)server)->user);
}

TEST(a_request_that_has_moved_hears_of_a_cancel_and_a_drain_when_it_is_back)
{
	struct gyre_server_opts opts = server_opts();
	struct gyre_reactor *other = reactor_new();
	atomic_uint cancels = 0, drains = 0;

	opts.on_drain = count_drain;

	struct pair pair = pair_new(&opts, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);

	pair.server->user = &drains;
	CHECK_OK(gyre_request_on_cancel(request, count_request, &cancels));
	await_visit(move_to(request, other), other);
	call_cancel(call);
	AWAIT(gyre_request_cancelled(request));
	server_close(pair.server, NEVER);
	AWAIT(is_asleep(pair.server->reactor));
	CHECK_EQ(cancels + drains, 0);
	for (unsigned i = 0; i < 2; i++) {
		await_visit(move_to(request, pair.server->reactor), pair.server->reactor);
		CHECK(cancels == 1 && drains == 1);
	}
	CHECK_OK(gyre_reply(request, NULL));
	CHECK_OK(done_await(pair.server->finished));
}

static void do_nothing(void *arg)
{
}

TEST(a_move_needs_no_room_in_a_ring_and_keeps_the_request_busy)
{
	struct gyre_reactor *other = reactor_new();
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);
	struct gyre_hold *hold;

	CHECK_EQ(gyre_request_move(request, other, NULL, NULL), -EINVAL);
	CHECK_REFUSED(gyre_request_move(request, AWAY, note_visit, NULL), -EINVAL, "same runtime");
	while (gyre_reactor_post(pair.server->reactor, other, do_nothing, NULL) == 0 ||
	       gyre_reactor_post(NULL, other, do_nothing, NULL) == 0)
		continue;

	struct visit *visit = move_to(request, other);

	CHECK_EQ(visit->count, 0);
	CHECK_EQ(gyre_request_move(request, other, note_visit, NULL), -EBUSY);
	CHECK_EQ(gyre_request_hold(request, &hold), -EBUSY);
	CHECK_EQ(gyre_reply(request, NULL), -EBUSY);
	await_visit(visit, other);
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
	CHECK_EQ(gyre_request_move(request, other, note_visit, NULL), -EINVAL);
}

static void move_on_the_spot(struct gyre_request *request, void *arg)
{
	struct visit *visit = arg;

	visit->error = gyre_request_move(request, visit->place, note_visit, NULL);
}

TEST(a_reactor_that_is_destroyed_runs_the_moves_it_has_and_takes_no_more)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 64, 64);
	struct gyre_request *request = server_take(pair.server);
	struct gyre_reactor_opts opts;
	struct gyre_reactor *doomed;

	gyre_reactor_opts_init(&opts, sizeof(opts));
	CHECK_OK(gyre_reactor_create(shared_runtime(), &opts, &doomed));

	struct visit visit = { .place = doomed };

	CHECK_OK(gyre_request_move(request, doomed, move_on_the_spot, &visit));
	CHECK_OK(gyre_reactor_destroy(doomed));
	CHECK_EQ(visit.error, -ESHUTDOWN);
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
}

/* What a thread that is no reactor does with a request. */
struct errand {
	struct gyre_request *request;
	struct iovec *memory;
	struct visit callback;
	atomic_uint replies;
	int error;
};

static void note_callback(int error, void *arg)
{
	struct errand *errand = arg;

	errand->callback.error = error;
	note_visit(errand->request, &errand->callback);
}

static void lend_memory(void *arg)
{
	struct errand *errand = arg;

	errand->error =
		gyre_reply_lend(errand->request, NULL, errand->memory, 1, note_callback, errand);
}

static void fetch_to_memory(void *arg)
{
	struct errand *errand = arg;

	errand->error =
		gyre_request_fetch(errand->request, errand->memory, 1, note_callback, errand);
}

static void watch_for_cancel(void *arg)
{
	struct errand *errand = arg;

	errand->error = gyre_request_on_cancel(errand->request, note_visit, NULL);
}

static void reply_with_text(void *arg)
{
	struct errand *errand = arg;

	errand->replies += gyre_reply_error(errand->request, 5, "from a thread") == 0;
}

static int on_thread(gyre_fn fn, struct errand *errand)
{
	errand->callback.count = 0;
	thread_join(thread_start(fn, errand));
	return errand->error;
}

TEST(any_thread_may_fetch_and_lend_and_is_called_back_at_home)
{
	static const size_t sizes[] = { 100, 4 * KIB, 200 * KIB };
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct call *call = ask(pair.client, HOLD_OWN_MEMORY, sizes[i], sizes[i]);
		struct errand errand = { server_take(pair.server),
					 .memory = segment_new(sizes[i]) };

		CHECK_EQ(on_thread(watch_for_cancel, &errand), -EPERM);
		CHECK_OK(on_thread(fetch_to_memory, &errand));
		await_visit(&errand.callback, pair.server->reactor);
		CHECK_OK(errand.callback.error);
		CHECK_OK(on_thread(lend_memory, &errand));
		CHECK_OK(call_await(call)->error);
		CHECK(pattern_holds(call->reply, 1, sizes[i], call->order.seed));
		await_visit(&errand.callback, pair.server->reactor);
		CHECK_OK(errand.callback.error);
	}
}

TEST(a_reply_from_another_thread_has_the_errors_of_one_at_home)
{
	struct pair pair = pair_new(NULL, NULL);
	struct call *call = ask(pair.client, HOLD, 0, 64);
	struct errand errand = { server_take(pair.server), .memory = segment_new(65) };

	CHECK_EQ(on_thread(lend_memory, &errand), -EMSGSIZE);
	CHECK_EQ(on_thread(lend_memory, &errand), -EINVAL);
	CHECK_EQ(call_await(call)->error, -EMSGSIZE);
	CHECK_EQ(errand.callback.count, 0);

	/* The reply and the cancel cross: the loan still comes back, with an error. */
	call = ask(pair.client, HOLD, 0, 65);
	errand.request = server_take(pair.server);
	reactor_pause(pair.server->reactor);
	CHECK_OK(on_thread(lend_memory, &errand));
	CHECK(gyre_request_cancelled(errand.request) && !gyre_request_session(errand.request));
	CHECK_OK(gyre_session_evict(pair.server->session));
	reactor_resume(pair.server->reactor);
	await_visit(&errand.callback, pair.server->reactor);
	CHECK_LE(errand.callback.error, -1);
	CHECK_EQ(call_await(call)->error, -ECONNRESET);

	call = ask(pair.client, HOLD, 0, 0);
	errand.request = server_take(pair.server);
	on_thread(reply_with_text, &errand);
	on_thread(reply_with_text, &errand);
	CHECK_EQ(errand.replies, 1);
	CHECK_EQ(call_await(call)->status, 5);
	CHECK_SAYS(call->text, "from a thread");
}

/* An echo whose every step must run where the request has been moved to. */
struct echo {
	struct server *server;
	struct gyre_request *request;
	struct iovec memory;
};

static void echo_reserved(struct gyre_request *request, const struct iovec *room, size_t count,
			  void *arg)
{
	struct echo *echo = arg;

	echo->server->faults += !room || !gyre_reactor_is_current(AWAY);
	gyre_reply(request, &(struct gyre_reply){ .payload = echo->memory.iov_base,
						  .payload_len = echo->memory.iov_len });
	free(echo);
}

static void echo_fetched(int error, void *arg)
{
	struct echo *echo = arg;
	struct server *server = echo->server;

	server->faults += error || !gyre_reactor_is_current(AWAY);
	server->faults +=
		gyre_request_reserve(echo->request, echo->memory.iov_len, echo_reserved, echo) != 0;
}

static void echo_abroad(struct gyre_request *request, void *arg)
{
	struct server *server = arg;
	size_t length = gyre_request_payload_len(request);

	if (!gyre_reactor_is_current(AWAY)) {
		server->faults += gyre_request_move(request, AWAY, echo_abroad, server) != 0;
		return;
	}

	struct echo *echo = malloc(sizeof(*echo) + length);

	if (!echo)
		abort();
	*echo = (struct echo){ server, request, { echo + 1, length } };
	server->faults += gyre_request_fetch(request, &echo->memory, 1, echo_fetched, echo) != 0;
}

TEST(a_fetch_and_a_reserve_call_back_where_the_request_has_moved)
{
	static const size_t sizes[] = { 0, 100, 4 * KIB, 200 * KIB };
	struct pair pair = moving_pair(echo_abroad, GYRE_METHOD_OWN_MEMORY | GYRE_METHOD_RESERVES);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct call *call = call_start(pair.client, call_unsized(WORK, sizes[i], 0));

		CHECK_OK(call_await(call)->error);
		CHECK_EQ(call->result.payload_len, sizes[i]);
		CHECK(pattern_holds_flat(call->result.payload, sizes[i], call->order.seed));
	}
}

static void fetch_and_reply_too_early(void *arg)
{
	struct visit *visit = arg;
	static char memory[64];
	static const struct iovec iov = { memory, sizeof(memory) };
	static struct done fetched;

	visit->error = gyre_request_fetch(visit->request, &iov, 1, note_done, &fetched);
	while (!visit->error && gyre_reply(visit->request, NULL) == -EBUSY)
		continue;
	visit->count++;
}

TEST(a_reply_that_is_refused_during_a_fetch_leaves_the_fetch_alone)
{
	struct pair pair = pair_new(NULL, NULL);

	for (unsigned i = 0; i < rounds(50); i++) {
		struct call *call = ask(pair.client, HOLD_OWN_MEMORY, 64, 0);
		struct visit *visit = scratch(sizeof(*visit));

		visit->request = server_take(pair.server);

		struct thread *thread = thread_start(fetch_and_reply_too_early, visit);

		AWAIT(visit->count);
		thread_join(thread);
		CHECK_OK(visit->error);
		CHECK_OK(call_await(call)->error);
	}
}
