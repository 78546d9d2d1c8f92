/* SPDX-License-Identifier: BSD-3-Clause */

/* Queue pairs, completion queues and receives: how they are made, shared and given back. */
#include "rig.h"

#define CROWD 8U

/* Opens them all before any is up, and has each keep `depth` calls in flight. */
static struct load **crowd_start(struct gyre_reactor *const *reactors, unsigned reactor_count,
				 const char *address, unsigned count, unsigned depth)
{
	struct gyre_channel_opts opts = rig_channel_opts();
	struct load **loads = scratch(count * sizeof(*loads));

	for (unsigned i = 0; i < count; i++)
		loads[i] = load_start(client_open(reactors[i % reactor_count], address, &opts),
				      (struct load_opts){ .depth = depth, .write_bytes = KIB });
	return loads;
}

static void crowd_await(struct load **loads, unsigned count, unsigned calls)
{
	for (unsigned i = 0; i < count; i++)
		AWAIT(loads[i]->succeeded >= calls);
}

/* No call may have failed, and no link either. */
static void crowd_stop(struct load **loads, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		loads[i]->stopping = true;
	for (unsigned i = 0; i < count; i++) {
		CHECK_EQ(load_stop(loads[i]), 0);
		CHECK_EQ(loads[i]->client->downs, 0);
	}
}

TEST(more_reactors_than_completion_vectors_open_many_links_at_once)
{
	struct rig rig = rig_new("plain");
	unsigned vectors = (unsigned)shim_queue_pair(CLIENT)->context->num_comp_vectors;
	struct gyre_reactor *reactors[24];
	unsigned reactor_count = 2 * vectors + 1;

	if (reactor_count > COUNT_OF(reactors))
		SKIP("the device has too many completion vectors");
	for (unsigned i = 0; i < reactor_count; i++)
		reactors[i] = reactor_in(rig.gyre);

	struct load *busy = load_start(rig.client, (struct load_opts){ .depth = 8 });
	struct load **loads = crowd_start(reactors, reactor_count, rig.server->address, 24, 1);

	crowd_await(loads, 24, 1);
	CHECK_EQ(shim_counts().queue_pairs, 2 * (24 + 1));
	CHECK_EQ(shim_counts().vectors, (UINT64_C(1) << vectors) - 1);
	crowd_stop(loads, 24);
	crowd_stop(&busy, 1);
}

/* Of the counters that this driver has: the first two are Soft-RoCE's. */
static uint64_t not_ready_count(struct ibv_qp *qp)
{
	static const char *const names[] = { "send_rnr_err", "rcvd_rnr_err", "out_of_buffer",
					     "rx_out_of_buffer" };
	unsigned found = 0;
	uint64_t sum = 0;

	linger(20 * GYRE_MSEC); /* the kernel keeps their values for 10 */
	for (size_t i = 0; i < COUNT_OF(names); i++) {
		FILE *file = fopen(text("%s/ports/1/hw_counters/%s",
					qp->context->device->ibdev_path, names[i]),
				   "re");
		char line[32];

		if (!file)
			continue;
		CHECK(fgets(line, sizeof(line), file));
		sum += strtoull(line, NULL, 10);
		found++;
		fclose(file);
	}
	CHECK_GE(found, 1);
	return sum;
}

TEST(deep_queues_on_a_small_budget_never_find_the_receiver_not_ready)
{
	struct gyre_opts opts = rig_opts();

	opts.receive_budget = 12;

	struct rig rig = rig_serve("plain", &opts);
	struct client *idle = rig_connect(rig, NULL);
	struct ibv_qp *qp = shim_queue_pair(CLIENT);
	uint64_t before = not_ready_count(qp);
	struct load **loads = crowd_start(&idle->reactor, 1, rig.server->address, CROWD, 64);

	AWAIT(reactor_stats(rig.server->reactor).extra_receives == opts.receive_budget);
	crowd_await(loads, CROWD, 64);
	CHECK_LE(reactor_stats(rig.server->reactor).extra_receives, opts.receive_budget);
	crowd_stop(loads, CROWD);
	CHECK_EQ(not_ready_count(qp), before);

	AWAIT(reactor_stats(rig.server->reactor).extra_receives == 0);
	AWAIT(reactor_stats(idle->reactor).extra_receives == 0);
	for (unsigned i = 0; i < CROWD; i++)
		CHECK(works_after_reconnects(loads[i]->client, 0));
}

/* Each small call takes a frame in that direction, and there are more of them than credits. */
static void check_bulk_gets_its_turn(size_t write_bytes, size_t read_bytes)
{
	struct gyre_opts opts = rig_opts();

	opts.receive_budget = 1;

	struct client *client = rig_connect(rig_serve("siw", &opts), NULL);
	struct load *load =
		load_start(client, (struct load_opts){ WORK, 32, write_bytes, read_bytes });

	load_advance(load, 32);
	CHECK(round_trip(client, 32 * write_bytes, 32 * read_bytes));
	CHECK_EQ(load_stop(load), 0);
}

TEST(small_writes_that_take_every_credit_do_not_starve_a_bulk_write)
{
	check_bulk_gets_its_turn(KIB, 0);
}

TEST(small_reads_that_take_every_credit_do_not_starve_a_bulk_read)
{
	check_bulk_gets_its_turn(0, KIB);
}

ROLE(crowd)
{
	struct gyre_opts opts = rig_opts();
	struct gyre_reactor *reactor = reactor_in(runtime_new(&opts));

	crowd_await(crowd_start(&reactor, 1, args[0], CROWD, 16), CROWD, 32);
	puts("busy");
	for (;;)
		step();
}

/* The server's reactor stands still meanwhile, so that all the flushed work piles up. */
TEST(a_small_completion_queue_survives_the_death_of_all_clients)
{
	struct rig rig = rig_serve("small-cq", NULL);
	struct child *child = child_start("crowd", rig.server->address);

	CHECK_SAYS(child_line(child), "busy");
	CHECK_EQ(shim_counts().queue_pairs, CROWD);
	CHECK_LE(shim_queue_pair(SERVER)->send_cq->cqe, 511);
	reactor_pause(rig.server->reactor);
	child_kill(child);
	shim_flush_all();
	linger(50 * GYRE_MSEC);
	reactor_resume(rig.server->reactor);

	AWAIT(shim_counts().queue_pairs == 0);
	CHECK(works_after_reconnects(rig_connect(rig, NULL), 0));
	CHECK_EQ(shim_counts().overruns, 0);
}

static struct ibv_qp_attr attributes_of(enum side side)
{
	struct ibv_qp_attr attributes;

	CHECK_OK(ibv_query_qp(shim_queue_pair(side), &attributes,
			      IBV_QP_AV | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT,
			      &(struct ibv_qp_init_attr){ 0 }));
	return attributes;
}

/* The connect request carries the traffic class of both directions. */
TEST(traffic_class_and_ack_timeout_reach_the_queue_pair)
{
	struct gyre_channel_opts opts = rig_channel_opts();

	opts.link = (struct gyre_link_opts){ .traffic_class = 26 << 2, .ack_timeout = 20 };
	rig_connect(rig_serve("plain", NULL), &opts);

	CHECK_EQ(attributes_of(CLIENT).timeout, 20);
	CHECK_EQ(attributes_of(SERVER).timeout, rig_server_opts().link.ack_timeout);
	for (enum side side = CLIENT; side <= SERVER; side++) {
		CHECK_EQ(attributes_of(side).ah_attr.grh.traffic_class, 26 << 2);
		CHECK_LE(attributes_of(side).retry_cnt, 6);
	}
}

static uint32_t inline_bytes_on(const char *profile)
{
	const void *mark = clean_up_mark();

	CHECK(round_trip(rig_new(profile).client, 0, 0));
	clean_up_to(mark);
	return shim_counts().latest_inline;
}

TEST(a_link_gets_all_the_inline_bytes_that_a_frame_can_use)
{
	CHECK_EQ(inline_bytes_on("e810"), 96);
	CHECK_EQ(inline_bytes_on("x722"), 48);
}

/* Each call has a frame of its own, which is written while the device has yet to read the last. */
TEST(a_device_that_ignores_inline_sends_each_frame_as_it_was_posted)
{
	struct rig rig = rig_new("mana");
	struct call *calls[32];

	for (unsigned i = 0; i < COUNT_OF(calls); i++) {
		calls[i] = ask(rig.client, WORK, 8, 8);
		step();
	}
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(rig.server->runs, COUNT_OF(calls));
	CHECK(works_after_reconnects(rig.client, 0));
}

TEST(a_reply_that_the_device_has_yet_to_send_outlasts_the_end_of_a_drain)
{
	struct rig rig = rig_new("mana");
	struct call *call = ask(rig.client, HOLD, 64, 64);

	AWAIT(rig.server->held_count == 1);
	server_release(rig.server);
	server_close(rig.server, 0);
	CHECK(call_succeeds(call));
}

/* The server hears nothing of its sends, as if the client's host had gone. */
TEST(a_drain_waits_only_so_long_for_its_last_sends)
{
	struct rig rig = rig_new("plain");

	shim_lose_completions(shim_queue_pair(SERVER));
	reactor_pause(rig.client->reactor);
	server_close(rig.server, 0);
	AWAIT(shim_counts().completions_lost > 0);
	AWAIT(!shim_queue_pair(SERVER));
	reactor_resume(rig.client->reactor);
}

TEST(iwarp_too_says_that_no_server_listens)
{
	struct rig rig = rig_serve("siw", NULL);
	struct gyre_channel_opts opts = rig_channel_opts();

	server_close(rig.server, 0);
	CHECK_OK(done_await(rig.server->finished));

	struct client *client = client_open(reactor_in(rig.gyre), rig.server->address, &opts);

	AWAIT(client->downs);
	CHECK_SAYS(client->cause, "no server listens");
}

/* In turn, a link is closed while it connects, after a call, and with a window bound. */
TEST(verbs_objects_return_to_their_start_after_many_links)
{
	struct rig rig = rig_serve("plain", NULL);
	struct gyre_channel_opts opts = rig_channel_opts();
	struct gyre_reactor *reactor = reactor_in(rig.gyre);
	struct iovec *memory = rig_memory(rig, 8 * KIB);
	unsigned descriptors = descriptor_count();

	opts.grace_ns = 20 * GYRE_MSEC;
	for (unsigned round = 0; round < rounds(300); round++) {
		const void *mark = clean_up_mark();
		struct client *client = client_open(reactor, rig.server->address, &opts);

		if (round % 3 == 0) {
			linger(round % 16 * GYRE_MSEC);
		} else if (round % 3 == 1) {
			CHECK(call_succeeds(ask_with(client, WORK, memory, NULL)));
		} else {
			ask_with(client, HOLD, NULL, memory);

			struct gyre_request *request = server_take(rig.server);

			clean_up_to(mark);
			server_answer(rig.server, request);
		}
		clean_up_to(mark);
	}
	AWAIT(shim_counts().queue_pairs == 0 && shim_counts().completion_queues == 0);
	CHECK_EQ(shim_counts().windows, 0);
	AWAIT(descriptor_count() == descriptors);
}
