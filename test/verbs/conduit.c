/* SPDX-License-Identifier: BSD-3-Clause */

/* Bulk payloads that move in place through a link's conduit, and what ends them midway. */
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include "rig.h"

#define PAGE       (4 * KIB)
#define BULK       (128 * KIB)
#define STALE_SEED 77

/* What both ends have counted. */
static struct gyre_reactor_stats both_ends(struct rig rig)
{
	struct gyre_reactor_stats sum = reactor_stats(rig.client->reactor);
	struct gyre_reactor_stats server = reactor_stats(rig.server->reactor);

	sum.direct_bytes += server.direct_bytes;
	sum.conduit_bytes += server.conduit_bytes;
	sum.framed_bytes += server.framed_bytes;
	sum.copied_bytes += server.copied_bytes;
	return sum;
}

/* Each end must have counted `bytes` more through the conduit, and none on any other path. */
static void check_in_conduit(struct rig rig, struct gyre_reactor_stats before, size_t bytes)
{
	AWAIT(both_ends(rig).conduit_bytes >= before.conduit_bytes + 2 * bytes ||
	      both_ends(rig).framed_bytes > before.framed_bytes);
	CHECK_EQ(both_ends(rig).framed_bytes, before.framed_bytes);
	CHECK_EQ(both_ends(rig).conduit_bytes, before.conduit_bytes + 2 * bytes);
	CHECK_EQ(both_ends(rig).direct_bytes, before.direct_bytes);
	CHECK_EQ(both_ends(rig).copied_bytes, before.copied_bytes);
}

static void check_both_ways(struct rig rig, const struct iovec *memory, size_t count, size_t bytes)
{
	struct gyre_reactor_stats before = both_ends(rig);

	CHECK(moves_both_ways(rig, memory, count));
	check_in_conduit(rig, before, 2 * bytes);
}

static struct rig rig_with_conduit(const char *profile)
{
	return rig_open_conduit(rig_new(profile));
}

static void check_device(const char *profile)
{
	struct rig rig = rig_with_conduit(profile);

	check_both_ways(rig, rig_memory(rig, MIB), 1, MIB);
	check_both_ways(rig, rig_pages(rig, 32), 32, BULK);
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 0);
	CHECK_EQ(reactor_stats(rig.client->reactor).exposed_bytes, 0);
	CHECK_EQ(logged("no memory windows"), 1);
	CHECK_EQ(client_stats(rig.client).reconnects, 0);
}

TEST(a_device_that_claims_windows_but_has_none_moves_bulk_in_place)
{
	check_device("bnxt_re");
}

TEST(a_device_whose_windows_are_not_of_type_2_moves_bulk_in_place)
{
	check_device("e810");
}

TEST(iwarp_moves_bulk_in_place_and_leaves_its_windows_alone)
{
	check_device("iwarp");
}

TEST(a_device_with_three_entries_for_a_message_moves_bulk_in_place)
{
	check_device("x722");
}

TEST(windows_can_be_turned_off)
{
	struct gyre_opts opts = rig_opts();

	opts.memory_windows = false;

	struct rig rig = rig_serve("plain", &opts);

	rig.client = rig_connect(rig, NULL);
	check_both_ways(rig_open_conduit(rig), rig_memory(rig, BULK), 1, BULK);
	CHECK_EQ(shim_counts().windows, 0);
}

TEST(a_link_has_no_conduit_until_a_payload_needs_one)
{
	struct rig rig = rig_new("bnxt_re");

	CHECK(moves_both_ways(rig, rig_memory(rig, 2 * PAGE), 1));
	CHECK(moves_both_ways(rig, segment_new(BULK), 1));
	CHECK_EQ(shim_counts().queue_pairs, 2);
	CHECK_EQ(both_ends(rig).framed_bytes, 4 * (2 * PAGE + BULK));
	rig_open_conduit(rig);
	CHECK_EQ(shim_counts().queue_pairs, 4);
}

TEST(a_widely_scattered_payload_takes_no_windows)
{
	struct rig rig = rig_with_conduit("mlx5");

	check_both_ways(rig, rig_pages(rig, 32), 32, BULK);
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 0);
}

/* The reply closes the window while its own bytes are still on their way. */
TEST(a_call_may_have_a_window_for_its_payload_and_the_conduit_for_its_reply)
{
	struct rig rig = rig_with_conduit("mlx5");
	struct call *call = call_new(WORK, 0, 0);
	uint64_t before = reactor_stats(rig.client->reactor).conduit_bytes;

	call_set_payload(call, rig_memory(rig, BULK), 1);
	call_set_reply(call, rig_pages(rig, 32), 32);
	CHECK(call_succeeds(call_start(rig.client, call)));
	CHECK_EQ(reactor_stats(rig.client->reactor).conduit_bytes, before + BULK);
	CHECK_EQ(reactor_stats(rig.client->reactor).remote_invalidations, 1);
	CHECK_EQ(client_stats(rig.client).reconnects, 0);
}

TEST(more_pieces_than_a_call_has_windows_move_in_place)
{
	struct rig rig = rig_with_conduit("mlx5");

	check_both_ways(rig, rig_pages(rig, 200), 200, 200 * PAGE);
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 0);
}

/* Its completion queues have 31 entries, so the conduit has one of its own, and is shallow. */
TEST(a_meagre_device_moves_many_scattered_payloads_at_once)
{
	struct rig rig = rig_with_conduit("meagre");
	struct gyre_reactor_stats before = both_ends(rig);
	struct call *calls[8];

	for (unsigned i = 0; i < COUNT_OF(calls); i++) {
		calls[i] = call_new(WORK, 0, 0);
		call_set_payload(calls[i], rig_pages(rig, 40), 40);
		call_set_reply(calls[i], rig_pages(rig, 40), 40);
	}
	for (unsigned i = 0; i < COUNT_OF(calls); i++)
		call_start(rig.client, calls[i]);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	check_in_conduit(rig, before, COUNT_OF(calls) * 80 * PAGE);
}

static void unmap(void *memory)
{
	munmap(memory, BULK);
}

TEST(a_read_only_mapping_is_sent_in_place)
{
	struct iovec memory = {
		mmap(NULL, BULK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), BULK
	};

	CHECK(memory.iov_base != MAP_FAILED);
	defer(unmap, memory.iov_base);

	struct rig rig = rig_with_conduit("mlx5");
	struct gyre_reactor_stats before = both_ends(rig);
	struct call *call = call_new(WORK, 0, 0);

	call_set_payload(call, &memory, 1);
	CHECK_OK(mprotect(memory.iov_base, BULK, PROT_READ));
	CHECK_OK(gyre_memory_register(rig.gyre, memory.iov_base, BULK));
	CHECK(call_succeeds(call_start(rig.client, call)));
	check_in_conduit(rig, before, BULK);
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 0);
	CHECK_OK(gyre_memory_unregister(rig.gyre, memory.iov_base));
}

static void check_falls_back(const char *profile, const char *cause)
{
	struct rig rig = rig_new(profile);

	CHECK(moves_both_ways(rig, rig_memory(rig, BULK), 1));
	CHECK_EQ(both_ends(rig).conduit_bytes, 0);
	CHECK_EQ(both_ends(rig).framed_bytes, 4 * BULK);
	if (cause)
		AWAIT(logged(cause) > 0);
	CHECK(works_after_reconnects(rig.client, 0));
}

TEST(a_conduit_that_cannot_be_made_costs_no_link)
{
	check_falls_back("no-conduits", "travel as frames: cannot create");
}

TEST(a_conduit_whose_connect_gets_no_answer_costs_no_link)
{
	check_falls_back("lost-conduits", NULL);
}

TEST(a_connect_request_with_another_token_is_rejected)
{
	check_falls_back("wrong-tokens", "travel as frames: the peer rejected");
	CHECK_EQ(shim_counts().queue_pairs, 3);
}

TEST(a_conduit_that_opens_but_moves_nothing_costs_one_link)
{
	struct rig rig = rig_new("broken-conduits");
	struct iovec *memory = rig_memory(rig, BULK);

	for (unsigned tries = 0; client_stats(rig.client).reconnects == 0; tries++) {
		CHECK_LE(tries, 100);
		CHECK(moves_both_ways(rig, memory, 1));
	}
	CHECK(moves_both_ways(rig, memory, 1));
	CHECK_EQ(both_ends(rig).conduit_bytes, 0);
	CHECK(works_after_reconnects(rig.client, 1));
}

/* Transfers that are ended midway. A new conduit has 16 KiB under way, so 1 MiB takes a while. */

static struct call *start_transfer(struct rig rig, struct iovec *memory, bool is_upload)
{
	return ask_with(rig.client, WORK, is_upload ? memory : NULL, is_upload ? NULL : memory);
}

/* Returns once some of the payload has arrived, and not all. */
static struct call *start_midway(struct rig rig, struct iovec *memory, bool is_upload)
{
	struct gyre_reactor *receiver = is_upload ? rig.server->reactor : rig.client->reactor;
	uint64_t before = reactor_stats(receiver).conduit_bytes;
	struct call *call = start_transfer(rig, memory, is_upload);

	AWAIT(reactor_stats(receiver).conduit_bytes > before);
	CHECK_EQ(call->completions, 0);
	return call;
}

/* The memory gets another use as soon as its call has ended. */
static void check_is_left_alone(struct rig rig, struct iovec *memory, struct call *call, int error)
{
	CHECK_EQ(call_await(call)->error, error);
	pattern_fill_flat(memory->iov_base, memory->iov_len, STALE_SEED);
	reactor_resume(rig.server->reactor);
	AWAIT(server_stats(rig.server).requests == 0 || server_stats(rig.server).kept > 0);
	CHECK(moves_both_ways(rig, rig_memory(rig, BULK), 1));
	CHECK(pattern_holds_flat(memory->iov_base, memory->iov_len, STALE_SEED));
}

TEST(a_cancel_in_mid_transfer_disturbs_neither_the_link_nor_the_other_calls)
{
	for (unsigned is_upload = 0; is_upload < 2; is_upload++) {
		const void *mark = clean_up_mark();
		struct rig rig = rig_with_conduit("siw");
		struct iovec *memory = rig_memory(rig, MIB), *others = rig_memory(rig, BULK);
		struct call *call = start_midway(rig, memory, is_upload);
		struct call *other = start_transfer(rig, others, is_upload);

		call_cancel(call);
		check_is_left_alone(rig, memory, call, -ECANCELED);
		CHECK(call_succeeds(other));
		CHECK_EQ(client_stats(rig.client).reconnects, 0);
		clean_up_to(mark);
	}
}

/* The server has asked for bytes, or announced them, before it hears of the cancel. */
TEST(the_pieces_of_a_call_that_has_ended_are_void)
{
	for (unsigned is_upload = 0; is_upload < 2; is_upload++) {
		const void *mark = clean_up_mark();
		struct rig rig = rig_with_conduit("siw");
		struct iovec *memory = rig_memory(rig, BULK);
		unsigned empty_before = shim_counts().empty_sends;

		/* An acknowledgement that left during the pause could take the request's credit. */
		linger(50 * GYRE_MSEC);

		uint64_t doorbells = reactor_stats(rig.client->reactor).doorbells;

		reactor_pause(rig.server->reactor);

		struct call *call = start_transfer(rig, memory, is_upload);

		AWAIT(client_waiting(rig.client, GYRE_WAIT_HANDLER) == 1 &&
		      reactor_stats(rig.client->reactor).doorbells > doorbells);
		reactor_pause(rig.client->reactor);
		reactor_resume(rig.server->reactor);
		doorbells = reactor_stats(rig.server->reactor).doorbells;
		AWAIT(reactor_stats(rig.server->reactor).doorbells > doorbells);
		call_cancel(call);
		reactor_resume(rig.client->reactor);
		check_is_left_alone(rig, memory, call, -ECANCELED);
		CHECK_GE(shim_counts().empty_sends, empty_before + 1);
		CHECK_EQ(client_stats(rig.client).reconnects, 0);
		clean_up_to(mark);
	}
}

TEST(a_stopped_server_cannot_fill_the_receives_of_a_call_that_has_timed_out)
{
	struct gyre_channel_opts opts = rig_channel_opts();
	struct rig rig = rig_serve("bnxt_re", NULL);

	opts.grace_ns = 100 * GYRE_MSEC;
	rig.client = rig_connect(rig, &opts);
	rig_open_conduit(rig);

	struct iovec *memory = rig_memory(rig, MIB);
	struct call *call = call_new(HOLD, 0, 0);
	uint64_t doorbells;

	call_set_reply(call, memory, 1);
	call = start_with_near_deadline((struct pair){ rig.server, rig.client }, call);
	reactor_pause(rig.client->reactor);
	doorbells = reactor_stats(rig.server->reactor).doorbells;
	server_answer(rig.server, server_take(rig.server));
	AWAIT(reactor_stats(rig.server->reactor).doorbells > doorbells);
	reactor_pause(rig.server->reactor);
	reactor_resume(rig.client->reactor);
	check_is_left_alone(rig, memory, call, -ETIMEDOUT);
	CHECK_GE(client_stats(rig.client).reconnects, 1);
}

TEST(a_piece_whose_completion_is_lost_costs_the_link_and_no_call)
{
	struct gyre_channel_opts opts = rig_channel_opts();
	struct rig rig = rig_serve("bnxt_re", NULL);

	if (slowdown() > 1)
		SKIP("the watchdog takes 8 s");
	opts.link.ack_timeout = 15;
	rig.client = rig_connect(rig, &opts);
	rig_open_conduit(rig);
	shim_lose_completions(shim_conduit(CLIENT));
	CHECK(call_succeeds(start_transfer(rig, rig_memory(rig, BULK), true)));
	CHECK_SAYS(client_stats(rig.client).last_cause, "has completed no piece");
}

/* The device's completion queues are so small that the conduit has one of its own. */
TEST(pieces_that_arrived_before_the_peer_closed_the_link_are_delivered)
{
	struct gyre_opts opts = rig_opts();

	opts.memory_windows = false;

	struct rig rig = rig_serve("meagre", &opts);

	rig.client = rig_connect(rig, NULL);
	rig_open_conduit(rig);

	uint64_t before = reactor_stats(rig.server->reactor).conduit_bytes;
	uint64_t limit = clock_ns() + patience();
	struct call *call = ask_with(rig.client, HOLD, NULL, rig_memory(rig, 4 * PAGE));

	server_answer(rig.server, server_take(rig.server));
	/* They take turns, so that the client is stopped when the pieces leave. */
	while (reactor_stats(rig.server->reactor).conduit_bytes < before + 4 * PAGE) {
		CHECK_LE(clock_ns(), limit);
		reactor_pause(rig.server->reactor);
		reactor_resume(rig.client->reactor);
		linger(20 * GYRE_MSEC);
		reactor_pause(rig.client->reactor);
		reactor_resume(rig.server->reactor);
		linger(20 * GYRE_MSEC);
	}
	CHECK_OK(ibv_modify_qp(shim_queue_pair(SERVER),
			       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	AWAIT(!shim_conduit(SERVER));
	linger(50 * GYRE_MSEC);
	reactor_resume(rig.client->reactor);
	CHECK(call_succeeds(call));
	CHECK_EQ(client_stats(rig.client).resent, 0);
}

/* To the server this is a client that answers pings, has acknowledged, and takes no pieces. */
TEST(pieces_keep_a_request_no_longer_than_the_session_timeout)
{
	struct gyre_opts runtime = rig_opts();
	struct gyre_server_opts opts = rig_server_opts();
	struct rig rig = { 0 };

	opts.session_timeout_ns = 2 * GYRE_SEC;
	opts.link.ack_timeout = 24; /* which keeps the watchdog out of it */
	shim_reset("bnxt_re");
	rig.gyre = runtime_new(&runtime);
	rig.server = server_start(reactor_in(rig.gyre), &opts, NULL);
	rig.client = rig_connect(rig, NULL);
	rig_open_conduit(rig);
	shim_lose_completions(shim_conduit(SERVER));
	CHECK(call_succeeds(start_transfer(rig, rig_memory(rig, 4 * PAGE), false)));
	AWAIT(logged("the client takes no data") > 0);
	CHECK(works_after_reconnects(rig.client, 1));
	AWAIT(server_stats(rig.server).requests == 0);
}

TEST(a_transfer_goes_on_from_where_it_was_when_either_connection_fails)
{
	for (unsigned round = 0; round < 4; round++) {
		const void *mark = clean_up_mark();
		struct rig rig = rig_with_conduit("cxgb4");
		bool is_upload = round & 1;
		struct gyre_reactor *receiver =
			is_upload ? rig.server->reactor : rig.client->reactor;
		struct gyre_reactor_stats before = reactor_stats(receiver);
		struct call *call = start_midway(rig, rig_memory(rig, MIB), is_upload);

		CHECK_OK(ibv_modify_qp(round & 2 ? shim_conduit(CLIENT) : shim_queue_pair(CLIENT),
				       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				       IBV_QP_STATE));
		CHECK(call_succeeds(call));

		struct gyre_reactor_stats after = reactor_stats(receiver);

		CHECK_EQ(after.conduit_bytes + after.framed_bytes,
			 before.conduit_bytes + before.framed_bytes + MIB);
		CHECK_EQ(client_stats(rig.client).reconnects, 1);
		clean_up_to(mark);
	}
}
