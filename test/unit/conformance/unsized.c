/* SPDX-License-Identifier: BSD-3-Clause */

/* Replies of unknown size: how the handler finds room for them, and the caller memory. */
#include "fixture.h"

#define EAGER (4 * KIB)
#define LARGE ((size_t)GYRE_BUFFER_MAX)

/* Each limit between two ways of travelling, from both sides. */
static const size_t edges[] = {
	0, 1, 511, 512, EAGER, EAGER + 1, LARGE, LARGE + 1, SERVER_PAYLOAD_MAX,
};

static struct server *reserving_server(struct gyre_reactor *reactor, const char *address)
{
	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_RESERVES, NULL);

	return server_start(reactor, &opts, address);
}

static struct pair reserving_pair(void)
{
	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_RESERVES, NULL);

	return pair_new(&opts, NULL);
}

static struct call *ask_unsized(struct client *client, uint32_t method, size_t read_bytes)
{
	return call_start(client, call_unsized(method, 0, read_bytes));
}

static struct done *lend_answer(struct gyre_request *request, const struct iovec *memory)
{
	struct order order = order_of(request);
	struct gyre_reply reply = { .args = &order, .args_len = sizeof(order) };
	struct done *released = done_new();

	pattern_fill(memory, 1, order.read_bytes, ~order.tag);
	CHECK_OK(gyre_reply_lend(request, &reply, memory, 1, note_done, released));
	return released;
}

struct room {
	unsigned grants;
	const struct iovec *iov;
	size_t count;
};

static void note_room(struct gyre_request *request, const struct iovec *iov, size_t count,
		      void *arg)
{
	struct room *room = arg;

	*room = (struct room){ room->grants + 1, iov, count };
}

static struct room *reserve(struct gyre_request *request, size_t length)
{
	struct room *room = scratch(sizeof(*room));

	CHECK_OK(gyre_request_reserve(request, length, note_room, room));
	CHECK_EQ(room->grants, 0);
	return room;
}

static struct room *granted(struct room *room)
{
	AWAIT(room->grants);
	CHECK(room->grants == 1 && room->iov);
	return room;
}

TEST(a_reserved_reply_of_every_size_arrives_in_buffers)
{
	struct pair pair = reserving_pair();

	for (size_t i = 0; i < COUNT_OF(edges); i++) {
		struct call *call =
			ask_unsized(pair.client, i % 2 ? WORK : WORK_IDEMPOTENT, edges[i]);

		CHECK(call_succeeds(call));
		CHECK(call->result.buffers);
	}
	CHECK_EQ(pair.server->runs, COUNT_OF(edges));
	CHECK_EQ(client_stats(pair.client).resent, 0);
	CHECK_EQ(server_stats(pair.server).duplicates, 0);
}

TEST(a_lent_reply_of_every_size_arrives_in_the_memory_that_the_caller_gives)
{
	struct pair pair = pair_new(NULL, NULL);

	for (size_t i = 0; i < COUNT_OF(edges); i++) {
		struct call *call = call_giving_memory(call_unsized(HOLD, 0, edges[i]));

		call_start(pair.client, call);

		struct done *released =
			lend_answer(server_take(pair.server), segment_new(edges[i]));

		CHECK(call_succeeds(call));
		CHECK(!call->result.buffers && !call->result.payload);
		CHECK_EQ(call->reply != NULL, edges[i] > 0);
		CHECK_OK(done_await(released));
	}
}

TEST(a_call_of_unknown_reply_size_may_have_a_payload_of_any_size)
{
	static const size_t sizes[] = { 64, EAGER, 20 * KIB, 200 * KIB };
	struct pair pair = reserving_pair();

	for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(sizes); i++)
		CHECK(call_succeeds(
			call_start(pair.client, call_unsized(WORK, sizes[i / COUNT_OF(sizes)],
							     sizes[i % COUNT_OF(sizes)]))));
}

TEST(nothing_large_is_set_aside_before_the_handler_asks)
{
	struct pair pair = reserving_pair();
	struct call *call = ask_unsized(pair.client, HOLD, MIB);
	struct gyre_request *request = server_take(pair.server);

	CHECK_EQ(gyre_request_reply_max(request), EAGER);
	CHECK_EQ(gyre_request_reply_limit(request), SERVER_PAYLOAD_MAX);
	CHECK_LE(server_stats(pair.server).held_bytes, 2 * EAGER);

	struct room *room = granted(reserve(request, LARGE + 5));

	CHECK_EQ(room->count, 2);
	CHECK(room->iov[0].iov_len == LARGE && room->iov[1].iov_len == 5);
	CHECK_GE(server_stats(pair.server).held_bytes, 2 * LARGE);

	/* The reply is shorter than the room, and the handler has written nothing there. */
	CHECK_OK(gyre_reply(request, &(struct gyre_reply){ .payload_len = LARGE }));
	CHECK_EQ(call_await(call)->payload_len, LARGE);
	CHECK(!memcmp(call->result.payload, scratch(LARGE), LARGE));
	AWAIT(server_stats(pair.server).held_bytes == 0);
}

TEST(a_payload_is_copied_into_room_of_every_size)
{
	struct pair pair = reserving_pair();

	for (size_t i = 0; i < COUNT_OF(edges) - 1; i++) {
		struct call *call = ask_unsized(pair.client, HOLD, edges[i]);
		struct gyre_request *request = server_take(pair.server);
		void *bytes = scratch(edges[i]);

		granted(reserve(request, edges[i]));
		pattern_fill_flat(bytes, edges[i], ~call->order.tag);
		CHECK_OK(gyre_reply(request,
				    &(struct gyre_reply){ 0, &call->order, sizeof(call->order),
							  bytes, edges[i] }));
		memset(bytes, GUARD_BYTE, edges[i]);
		CHECK(call_succeeds(call));
	}
}

TEST(a_reply_that_has_no_room_or_is_over_the_limit_fails_its_call)
{
	struct pair pair = reserving_pair();
	struct iovec *too_long = segment_new(SERVER_PAYLOAD_MAX + 1);
	struct gyre_reply reply = { .payload = too_long->iov_base, .payload_len = EAGER + 1 };
	struct call *calls[] = {
		ask_unsized(pair.client, HOLD, 0),   ask_unsized(pair.client, HOLD, 0),
		ask_unsized(pair.client, HOLD, 0),   ask_unsized(pair.client, HOLD, 0),
		ask(pair.client, HOLD, 0, 20 * KIB),
	};

	CHECK_REFUSED(gyre_reply(server_take(pair.server), &reply), -EMSGSIZE, "reserve room");
	CHECK_EQ(gyre_reply_lend(server_take(pair.server), NULL, too_long, 1, NULL, NULL),
		 -EMSGSIZE);

	struct gyre_request *request = server_take(pair.server);

	granted(reserve(request, EAGER));
	CHECK_EQ(gyre_reply(request, &reply), -EMSGSIZE);
	request = server_take(pair.server);
	CHECK_REFUSED(gyre_request_reserve(request, SIZE_MAX, note_room, NULL), -EMSGSIZE, "takes");
	CHECK_EQ(gyre_reply(request, NULL), -EINVAL);
	CHECK_EQ(gyre_request_reserve(server_take(pair.server), 20 * KIB + 1, note_room, NULL),
		 -EMSGSIZE);
	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		CHECK_FAILS(calls[i], -EMSGSIZE, GYRE_MAY_HAVE_RUN);
		CHECK(!calls[i]->result.buffers);
	}
}

TEST(a_reserve_that_is_misused_changes_nothing)
{
	struct pair pair = reserving_pair(), plain = pair_new(NULL, NULL);
	struct call *call = call_unsized(HOLD, 0, 0);

	call_set_reply(call, segment_new(64), 1);
	CHECK_REFUSED(call_try(pair.client, call), -EINVAL, "no memory for its reply");

	call = ask_unsized(plain.client, HOLD, 64);

	struct gyre_request *request = server_take(plain.server);

	CHECK_REFUSED(gyre_request_reserve(request, 64, note_room, NULL), -EINVAL, "RESERVES");
	server_answer(plain.server, request);
	CHECK(call_succeeds(call));

	call = ask_unsized(pair.client, HOLD, 0);
	request = server_take(pair.server);
	CHECK_EQ(gyre_request_reserve(request, 64, NULL, NULL), -EINVAL);

	struct room *room = reserve(request, MIB);

	CHECK_EQ(gyre_request_reserve(request, 64, note_room, NULL), -EBUSY);
	CHECK_REFUSED(gyre_reply(request, NULL), -EBUSY, "under way");
	granted(room);
	CHECK_REFUSED(gyre_request_reserve(request, 64, note_room, NULL), -EINVAL, "once");
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
	CHECK_EQ(gyre_request_reserve(request, 64, note_room, NULL), -EINVAL);
}

static const struct iovec *give_nothing(size_t length, size_t *count, void *arg)
{
	return NULL;
}

static const struct iovec *give_too_little(size_t length, size_t *count, void *arg)
{
	*count = 1;
	return segment_new(length - 1);
}

TEST(a_caller_that_gives_too_little_memory_fails_only_that_call)
{
	struct pair pair = reserving_pair();

	for (unsigned i = 0; i < 4; i++) {
		struct call *call = call_unsized(WORK, 0, i % 2 ? MIB : 100);

		call->spec.memory_for = i / 2 ? give_nothing : give_too_little;
		CHECK_FAILS(call_start(pair.client, call), -ENOMEM, GYRE_RAN);
		CHECK_SAYS(call->cause, "memory");
	}
	AWAIT(server_stats(pair.server).requests == 0);
	CHECK(call_succeeds(ask_unsized(pair.client, WORK, MIB)));
	CHECK_EQ(client_stats(pair.client).reconnects, 0);
}

static void free_buffers(void *buffers)
{
	gyre_buffers_free(buffers);
}

static struct call *ask_and_keep(struct client *client, size_t length)
{
	struct call *call = call_unsized(WORK, 0, length);

	call->keeps = true;
	CHECK(call_succeeds(call_start(client, call)));
	return call;
}

static void check_kept(const struct call *call)
{
	const struct gyre_buffers *buffers = call->result.buffers;
	size_t length = call->order.read_bytes, sum = 0;
	uint8_t tail[8];

	CHECK_EQ(buffers->length, length);
	CHECK_EQ(buffers->count, MAX(howmany(length, LARGE), 1));
	for (size_t i = 0; i < buffers->count; i++) {
		CHECK_EQ((uintptr_t)buffers->iov[i].iov_base % (4 * KIB), 0);
		CHECK_EQ(buffers->iov[i].iov_len, MIN(length - sum, LARGE));
		sum += buffers->iov[i].iov_len;
	}
	CHECK(pattern_holds(buffers->iov, buffers->count, length, ~call->order.tag));

	size_t last = MIN(length, 3);

	CHECK_EQ(gyre_buffers_read(buffers, length - last, tail, sizeof(tail)), last);
	CHECK(!memcmp(tail, (const uint8_t *)call->result.payload + length - last, last));
	CHECK_EQ(gyre_buffers_read(buffers, SIZE_MAX, tail, sizeof(tail)), 0);
}

TEST(kept_buffers_outlast_later_calls_and_their_channel)
{
	struct pair pair = reserving_pair();
	struct call *calls[COUNT_OF(edges)];

	for (size_t i = 0; i < COUNT_OF(edges); i++)
		calls[i] = ask_and_keep(pair.client, edges[i]);
	client_close(pair.client, NEVER);
	CHECK_OK(done_await(pair.client->finished));
	for (size_t i = 0; i < COUNT_OF(edges); i++) {
		check_kept(calls[i]);
		thread_join(thread_start(free_buffers, (void *)calls[i]->result.buffers));
	}
	gyre_buffers_free(NULL);
}

TEST(a_reply_may_have_more_segments_than_a_page_can_list)
{
	if (slowdown() > 1)
		SKIP("this machine is too slow for 32 MiB");

	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_OWN_MEMORY, NULL);
	size_t length = opts.max_payload = 32 * MIB + 1;
	struct pair pair = pair_new(&opts, NULL);
	struct call *call = call_unsized(HOLD, 0, length);
	uint32_t spare = pool_stats(shared_runtime()).large.free;

	call->keeps = true;
	call_start(pair.client, call);
	lend_answer(server_take(pair.server), segment_new(length));
	CHECK_OK(call_await(call)->error);
	check_kept(call);
	CHECK_LE(pool_stats(shared_runtime()).large.free, spare - call->result.buffers->count);
	gyre_buffers_free(call->result.buffers);
}

/* Caller and server share the pool, so the server has only its reserves, and the caller nothing. */
TEST(replies_come_on_the_heap_and_in_turn_while_the_pool_is_empty)
{
	struct pair pair = reserving_pair();
	struct call *calls[6];

	hoard_take(shared_runtime(), NULL, LARGE);
	for (size_t i = 0; i < COUNT_OF(calls); i++)
		calls[i] =
			call_start(pair.client, call_unsized(WORK, i % 2 * 200 * KIB, 300 * KIB));
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(pair.server->runs, COUNT_OF(calls));

	hoard_take(shared_runtime(), pair.client->reactor, EAGER);
	for (size_t length = 100; length < MIB; length *= 50) {
		struct call *call = ask_and_keep(pair.client, length);

		check_kept(call);
		gyre_buffers_free(call->result.buffers);
	}
}

TEST(a_request_that_waits_for_room_is_called_back_when_it_is_cancelled)
{
	struct pair pair = reserving_pair();
	struct call *first = ask_unsized(pair.client, HOLD, 0);
	struct call *second = ask_unsized(pair.client, HOLD, 0);
	struct call *third = ask_unsized(pair.client, HOLD, MIB);
	struct gyre_request *holder = server_take(pair.server), *waiter = server_take(pair.server);

	hoard_take(shared_runtime(), NULL, LARGE);
	granted(reserve(holder, MIB));

	struct room *room = reserve(waiter, MIB);

	server_answer(pair.server, server_take(pair.server));
	CHECK(round_trip(pair.client, 64, 64));
	CHECK_EQ(room->grants + third->completions, 0);
	call_cancel(second);
	AWAIT(room->grants);
	CHECK(!room->iov && gyre_request_cancelled(waiter));
	CHECK_OK(gyre_reply(waiter, NULL));
	CHECK_OK(gyre_reply(holder, NULL));
	CHECK_OK(call_await(first)->error);
	CHECK(call_succeeds(third));
	CHECK_EQ(room->grants, 1);
}

TEST(a_long_reply_of_unknown_size_is_not_copied_on_rdma)
{
	if (!testing("rdma"))
		SKIP("only RDMA places a payload without a copy");

	struct pair pair = reserving_pair();
	struct gyre_reactor *sender = pair.server->reactor;

	CHECK(call_succeeds(ask(pair.client, WORK, 0, 0)));

	struct call *known = call_new(WORK, 0, 0);

	call_set_reply(known, registered_segment(MIB), 1);
	CHECK(call_succeeds(call_start(pair.client, known)));
	if (reactor_stats(sender).framed_bytes > 0)
		SKIP("the link is sealed, or has no windows and no conduit yet");
	CHECK(call_succeeds(ask_unsized(pair.client, WORK, MIB)));
	CHECK_EQ(reactor_stats(pair.client->reactor).framed_bytes, 0);
	CHECK_EQ(reactor_stats(sender).framed_bytes, 0);
}

/* Gives each side so many turns, at most. False if the call has completed by then. */
static bool interrupt_after(struct call *call, unsigned steps)
{
	for (; steps > 0 && !call->completions; steps--)
		step();
	return !call->completions;
}

#define STEPS_MAX 400U

/* The moments lie ever further apart, so that a slow transport needs few rounds. */
static unsigned next_moment(unsigned steps)
{
	return steps + 1 + steps / 2;
}

TEST(a_reply_of_unknown_size_survives_a_cut_at_any_step)
{
	struct pair pair = reserving_pair();
	unsigned round = 0;

	for (unsigned steps = 0; steps < STEPS_MAX; steps = next_moment(steps)) {
		bool idempotent = ++round % 3 == 0;
		struct call *call =
			call_unsized(idempotent ? WORK_IDEMPOTENT : WORK, 64, 600 * KIB);

		call_start(pair.client, round % 2 ? call_giving_memory(call) : call);
		if (interrupt_after(call, steps))
			cut_links(pair.server->address);
		CHECK(call_succeeds(call));
	}
	CHECK_GE(client_stats(pair.client).reconnects, 2);
	CHECK_EQ(pair.client->sessions, 1);
}

TEST(a_reply_of_unknown_size_can_be_cancelled_at_any_step)
{
	struct pair pair = reserving_pair();
	unsigned round = 0, cancelled = 0;

	for (unsigned steps = 0; steps < STEPS_MAX; steps = next_moment(steps)) {
		struct call *call = call_unsized(WORK, 64, 600 * KIB);

		call_start(pair.client, ++round % 2 ? call_giving_memory(call) : call);
		if (interrupt_after(call, steps) &&
		    gyre_call_cancel(pair.client->channel, call->id) == 0) {
			CHECK_EQ(call_await(call)->error, -ECANCELED);
			CHECK(!call->result.buffers);
			cancelled++;
		} else {
			CHECK(call_succeeds(call));
		}
		AWAIT(server_stats(pair.server).requests == 0);
	}
	CHECK_GE(cancelled, 2);
}

static struct pair *pair_to_stall;

/* The caller has been told the size, and its server hears no more of it. */
static const struct iovec *stall_server(size_t length, size_t *count, void *arg)
{
	struct call *call = arg;

	if (!call->reply)
		reactor_pause(pair_to_stall->server->reactor);
	call->spec.reply_count = *count = 1;
	return call->reply = call->spec.reply = segment_new(length);
}

/* Starts a call of 200 KiB, and has its session end while it has memory but no reply. */
static struct call *lose_session_after_size(struct pair *pair, uint32_t method)
{
	struct call *call = call_unsized(method, 0, 200 * KIB);

	pair_to_stall = pair;
	call->spec.memory_for = stall_server;
	call_start(pair->client, call);
	server_answer(pair->server, server_take(pair->server));
	AWAIT(call->reply);
	CHECK_OK(gyre_session_evict(pair->server->session));
	reactor_resume(pair->server->reactor);
	return call;
}

TEST(a_reply_that_is_lost_with_its_session_is_made_again_only_if_idempotent)
{
	static const size_t second_sizes[] = { 0, 100, 100 * KIB, 300 * KIB };
	struct pair pair = reserving_pair();

	CHECK_FAILS(lose_session_after_size(&pair, HOLD), -ECONNRESET, GYRE_MAY_HAVE_RUN);
	for (size_t i = 0; i < COUNT_OF(second_sizes); i++) {
		struct call *call = lose_session_after_size(&pair, HOLD_IDEMPOTENT);
		struct gyre_request *again = server_take(pair.server);
		struct iovec *memory = segment_new(second_sizes[i]);

		pattern_fill(memory, 1, second_sizes[i], i);
		CHECK_OK(gyre_reply_lend(again, NULL, memory, 1, NULL, NULL));
		CHECK_OK(call_await(call)->error);
		CHECK_EQ(call->result.payload_len, second_sizes[i]);
		CHECK(pattern_holds(call->reply, 1, second_sizes[i], i));
	}
}

TEST(replies_of_unknown_size_outlast_a_restart_at_any_step)
{
	struct pair pair = reserving_pair();

	for (unsigned steps = 1; steps <= rounds(6); steps++) {
		struct call *call = ask_unsized(pair.client, WORK_IDEMPOTENT, 600 * KIB);
		struct gyre_reactor *reactor = pair.server->reactor;

		interrupt_after(call, steps);
		server_close(pair.server, 0);
		done_await(pair.server->finished);
		pair.server = reserving_server(reactor, pair.server->address);
		CHECK(call_succeeds(call));
		CHECK(round_trip(pair.client, 0, 0));
	}
}

TEST(a_drain_lets_a_reply_of_unknown_size_finish)
{
	struct pair pair = reserving_pair();
	struct call *call = ask_unsized(pair.client, HOLD, MIB);
	struct gyre_request *request = server_take(pair.server);

	server_close(pair.server, NEVER);
	AWAIT(pair.client->state == GYRE_CHANNEL_DOWN || is_asleep(pair.client->reactor));
	server_answer(pair.server, request);
	CHECK(call_succeeds(call));
	CHECK_OK(done_await(pair.server->finished));
}

struct blocked {
	struct gyre_call spec; /* first, since memory_for gets its address */
	struct gyre_channel *channel;
	struct order order;
	struct iovec *memory;
	struct gyre_result result;
};

static const struct iovec *give_own_memory(size_t length, size_t *count, void *call)
{
	*count = 1;
	return ((struct blocked *)call)->memory;
}

static void call_and_block(void *arg)
{
	struct blocked *blocked = arg;

	gyre_call_blocking(blocked->channel, &blocked->spec, &blocked->result,
			   sizeof(blocked->result), NULL);
}

TEST(a_blocking_call_takes_a_reply_of_unknown_size)
{
	struct server *server = reserving_server(reactor_new(), NULL);
	struct client *client = client_open(reactor_thread(0), server->address, NULL);

	for (size_t i = 0; i < 2 * (COUNT_OF(edges) - 1); i++) {
		size_t length = edges[i / 2];
		struct blocked blocked = {
			.spec = { WORK, GYRE_CALL_ANY_REPLY, .args = &blocked.order,
				  .args_len = sizeof(blocked.order),
				  .memory_for = i % 2 ? give_own_memory : NULL },
			.channel = client->channel,
			.order = order_new(0, length),
			.memory = segment_new(length),
		};

		thread_join(thread_start(call_and_block, &blocked));

		const struct gyre_buffers *buffers = blocked.result.buffers;

		CHECK_OK(blocked.result.error);
		CHECK_EQ(blocked.result.payload_len, length);
		CHECK_EQ(buffers == NULL, i % 2);
		CHECK(pattern_holds(buffers ? buffers->iov : blocked.memory,
				    buffers ? buffers->count : 1, length, ~blocked.order.tag));
		gyre_buffers_free(buffers);
	}
}
