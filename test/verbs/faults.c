/* SPDX-License-Identifier: BSD-3-Clause */

/* A device that fails, loudly or in silence, costs a link and no call. */
#include "rig.h"

#define CALLS 16U

/* The shortest time after which a send counts as lost follows from this. */
static struct gyre_channel_opts impatient_opts(void)
{
	struct gyre_channel_opts opts = rig_channel_opts();

	opts.link.ack_timeout = 15;
	return opts;
}

static struct call **hold_many(struct rig rig)
{
	struct call **calls = ask_many(rig.client, CALLS, HOLD, 4 * KIB, 4 * KIB);

	AWAIT(rig.server->held_count == CALLS);
	return calls;
}

static struct call *call_from(const struct iovec *payload)
{
	struct call *call = call_new(WORK, 0, 0);

	call->order.seed = 1;
	call_set_payload(call, payload, 1);
	return call;
}

TEST(when_send_completions_stop_callers_get_eagain_and_then_a_new_link)
{
	struct gyre_channel_opts opts = impatient_opts();
	struct rig rig = rig_serve("plain", NULL);
	struct iovec *payload = rig_memory(rig, 4 * KIB);
	struct call *extra = call_from(payload);
	struct call *calls[160]; /* more than a send queue holds */

	opts.depth = COUNT_OF(calls);
	rig.client = rig_connect(rig, &opts);
	shim_lose_completions(shim_queue_pair(CLIENT));
	for (unsigned i = 0; i < COUNT_OF(calls); i++)
		calls[i] = call_start(rig.client, call_from(payload));

	/* Each call may have a buffer to be sent from and one at the server; then the receives. */
	uint32_t floor = pool_stats(rig.gyre).small.free - 2 * (uint32_t)COUNT_OF(calls) - 2 * 64;

	for (uint64_t limit = clock_ns() + patience(); !logged("completed no send"); step()) {
		CHECK_EQ(call_try(rig.client, extra), -EAGAIN);
		CHECK_GE(pool_stats(rig.gyre).small.free, floor);
		CHECK(clock_ns() < limit);
	}
	CHECK_GE(shim_counts().completions_lost, 1);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK(works_after_reconnects(rig.client, 1));
	CHECK_GE(rig.client->rooms, 1);
	CHECK_EQ(rig.server->runs, COUNT_OF(calls) + 1);
	CHECK_EQ(logged("counters that rose"), 1);
}

TEST(the_watchdog_waits_for_the_verdict_of_a_slow_adapter)
{
	struct gyre_channel_opts opts = impatient_opts();
	struct rig rig = rig_serve("mlx5", NULL);

	rig.client = rig_connect(rig, &opts);

	struct ibv_qp *qp = shim_queue_pair(CLIENT);

	shim_lose_completions(qp);

	struct call *call = call_start(rig.client, call_from(rig_memory(rig, 4 * KIB)));

	linger(4500 * GYRE_MSEC);
	CHECK_EQ(rig.client->downs, 0);
	shim_fail_completions(qp, IBV_WC_RETRY_EXC_ERR);
	CHECK_OK(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	CHECK(call_succeeds(call));
	CHECK(works_after_reconnects(rig.client, 1));
	CHECK_EQ(logged("completion status 12"), 1);
	CHECK_EQ(logged("counters that rose"), 1);
}

/* The client's queue pair takes no more frames, and its device says nothing of that. */
TEST(a_link_that_the_heartbeat_gives_up_still_has_its_loss_counters_logged)
{
	struct gyre_channel_opts opts = rig_channel_opts();
	struct rig rig = rig_serve("mlx5", NULL);
	const char *rails =
		text("%s,%s", rig.server->address, server_listen(rig.server, fresh_address()));

	opts.heartbeat_ns = 200 * GYRE_MSEC;
	rig.client = client_up(client_open(reactor_in(rig.gyre), rails, &opts));
	AWAIT(shim_counts().queue_pairs == 2);
	shim_lose_frames(shim_queue_pair(CLIENT));
	CHECK(round_trip(rig.client, 0, 0));
	AWAIT(logged("timed out before the device reported a fault. Loss counters that rose"));
	CHECK_EQ(logged("completed no send"), 0);
}

TEST(a_link_that_is_closed_in_good_order_logs_no_loss_counters)
{
	struct rig rig = rig_new("mlx5");

	client_close(rig.client, NEVER);
	AWAIT(shim_counts().queue_pairs == 0);
	CHECK_EQ(logged("counters that rose"), 0);
}

TEST(a_peer_that_becomes_unreachable_costs_the_link)
{
	struct rig rig = rig_new("plain");

	AWAIT(shim_counts().established == 2); /* until then a server rejects, to close */
	shim_swap_disconnect(RDMA_CM_EVENT_UNREACHABLE);
	shim_raise(shim_queue_pair(SERVER), IBV_EVENT_QP_FATAL);
	AWAIT(rig.client->downs);
	CHECK_SAYS(rig.client->cause, "the peer became unreachable; its hardware address");
	CHECK(works_after_reconnects(rig.client, 1));
}

/* A second, idle link keeps the dead queue in existence. */
TEST(a_completion_queue_that_dies_in_silence_gets_no_new_link)
{
	struct gyre_channel_opts opts = impatient_opts();
	struct rig rig = rig_serve("plain", NULL);
	struct client *client = rig_connect(rig, &opts);

	client_up(client_open(client->reactor, rig.server->address, &opts));
	shim_kill_completion_queue(shim_queue_pair(CLIENT));
	CHECK(round_trip(client, 4 * KIB, 4 * KIB));
	CHECK(works_after_reconnects(client, 1));
}

/* Had the link gone on, it would take the second reply for the first, whose buffer it holds. */
TEST(a_poll_that_fails_costs_the_links_of_its_queue)
{
	struct rig rig = rig_new("plain");
	struct call **calls = hold_many(rig);

	shim_fail_poll(shim_queue_pair(CLIENT));
	server_release(rig.server);
	AWAIT(rig.client->downs);
	CHECK_SAYS(rig.client->cause, "cannot poll a completion queue");
	CHECK(all_succeed(calls, CALLS));
	CHECK(works_after_reconnects(rig.client, 1));
}

/* The flushed receives stay hidden, so that the send is the first to meet the failure. */
TEST(work_that_a_failed_queue_pair_refuses_is_explained_like_work_that_it_flushes)
{
	struct rig rig = rig_new("cxgb4");
	struct ibv_qp *qp = shim_queue_pair(CLIENT);

	shim_kill_completion_queue(qp);
	CHECK_OK(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	ask(rig.client, WORK, 0, 0);
	AWAIT(rig.client->downs);
	CHECK_SAYS(rig.client->cause, "refused a send: the queue pair had failed");
}

TEST(a_failed_completion_is_logged_once_in_words)
{
	struct rig rig = rig_new("plain");
	struct call **calls = hold_many(rig);
	struct ibv_qp *qp = shim_queue_pair(CLIENT);
	const char *line = text("%s port 1, peer %s: completion status 12 (transport retry",
				ibv_get_device_name(qp->context->device), rig.server->address);

	shim_fail_completions(qp, IBV_WC_RETRY_EXC_ERR);
	server_release(rig.server);
	CHECK(all_succeed(calls, CALLS));
	CHECK(works_after_reconnects(rig.client, 1));
	CHECK_EQ(logged("completion status 12"), 1);
	CHECK_EQ(logged(line), 1);
	CHECK_EQ(logged("the cable, the MTU"), 1);
	CHECK_EQ(logged("PFC and ECN"), 1);
	CHECK_EQ(logged("counters that rose"), 1);
}

/* The event is about the client's link. Says whether that of another reactor was spared. */
static bool spares_others(enum ibv_event_type type, const char *words)
{
	struct rig rig = rig_serve("plain", NULL);
	struct client *other = rig_connect(rig, NULL);

	rig.client = rig_connect(rig, NULL);

	struct call **calls = hold_many(rig);

	shim_raise(shim_queue_pair(CLIENT), type);
	AWAIT(rig.client->downs);
	CHECK_SAYS(rig.client->cause, words);
	server_release(rig.server);
	CHECK(all_succeed(calls, CALLS));
	CHECK(works_after_reconnects(rig.client, 1));
	CHECK(round_trip(other, 0, 0));
	CHECK_EQ(shim_counts().events_handled, 1);
	return client_stats(other).reconnects == 0;
}

TEST(a_fatal_event_of_a_queue_pair_costs_that_link)
{
	CHECK(spares_others(IBV_EVENT_QP_FATAL, ibv_event_type_str(IBV_EVENT_QP_FATAL)));
}

TEST(an_error_of_a_completion_queue_costs_the_links_on_it)
{
	CHECK(spares_others(IBV_EVENT_CQ_ERR, ibv_event_type_str(IBV_EVENT_CQ_ERR)));
}

TEST(a_port_that_goes_down_costs_all_of_its_links)
{
	CHECK(!spares_others(IBV_EVENT_PORT_ERR, "went down"));
}

TEST(a_fatal_event_of_the_device_costs_all_of_its_links)
{
	CHECK(!spares_others(IBV_EVENT_DEVICE_FATAL, ibv_event_type_str(IBV_EVENT_DEVICE_FATAL)));
}

TEST(a_harmless_event_costs_nothing)
{
	static const enum ibv_event_type types[] = { IBV_EVENT_COMM_EST, IBV_EVENT_PORT_ACTIVE,
						     IBV_EVENT_SQ_DRAINED };
	struct rig rig = rig_new("plain");

	for (unsigned i = 0; i < COUNT_OF(types); i++) {
		shim_raise(shim_queue_pair(SERVER), types[i]);
		AWAIT(shim_counts().events_handled == i + 1);
	}
	CHECK(works_after_reconnects(rig.client, 0));
}

TEST(a_broken_link_is_replaced_while_the_pool_is_empty)
{
	struct rig rig = rig_new("plain");

	for (unsigned round = 1; round <= 3; round++) {
		/* Buffers in the reactors' caches come out only when they are asked for. */
		for (int pass = 0; pass < 3; pass++) {
			hoard_take(rig.gyre, NULL, 1);
			linger(5 * GYRE_MSEC);
		}
		shim_flush_all();
		CHECK(works_after_reconnects(rig.client, round));
		AWAIT(shim_counts().queue_pairs == 2);
	}
}

TEST(a_link_that_the_pool_cannot_supply_names_the_pools_size)
{
	struct rig rig = rig_new("plain");
	struct client *last;

	/* The first few links get the buffers that the device keeps aside. */
	do {
		hoard_take(rig.gyre, NULL, 1);
		last = client_open(rig.client->reactor, rig.server->address, NULL);
		AWAIT(last->state != GYRE_CHANNEL_CONNECTING);
	} while (last->state == GYRE_CHANNEL_UP);
	CHECK_SAYS(last->cause, "raise pool_bytes above 16777216, or small_percent above 50");
}
