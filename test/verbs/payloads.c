/* SPDX-License-Identifier: BSD-3-Clause */

/* The way that a payload takes, and what reaches the device on that way. */
#include "rig.h"

#define PAGE  (4 * KIB)
#define PAGES 32U
#define FEW   ((size_t)4) /* more pages than that take the conduit */
#define BULK  (PAGES * PAGE)

static uint64_t direct_bytes(struct rig rig)
{
	return reactor_stats(rig.server->reactor).direct_bytes;
}

static uint64_t copied_bytes(struct rig rig)
{
	return reactor_stats(rig.client->reactor).copied_bytes +
	       reactor_stats(rig.server->reactor).copied_bytes;
}

TEST(a_bulk_payload_moves_through_a_window_with_no_copy)
{
	struct rig rig = rig_new("plain");

	CHECK(moves_both_ways(rig, rig_memory(rig, MIB), 1));
	CHECK_EQ(direct_bytes(rig), 2 * MIB);
	CHECK_EQ(copied_bytes(rig), 0);
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 2);
	CHECK_EQ(shim_counts().posted[IBV_WR_SEND_WITH_INV], 2);
}

TEST(a_device_that_cannot_bind_its_windows_costs_one_link_and_then_does_without)
{
	struct rig rig = rig_new("no-binds");

	CHECK(moves_both_ways(rig, rig_memory(rig, BULK), 1));
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 1);
	CHECK_EQ(logged("could not bind a memory window"), 1);
	CHECK(works_after_reconnects(rig.client, 1));
}

/* Only the second device has a window on the memory, so the first would let go of it. */
TEST(memory_that_is_too_busy_to_unregister_stays_known_to_every_device)
{
	struct rig rig = rig_new("plain");
	struct gyre_channel_opts opts = rig_channel_opts();
	struct iovec *memory = rig_memory(rig, BULK);
	const char *second = getenv("GYRE_TEST_SECOND_DEVICE");

	if (!second)
		SKIP("GYRE_TEST_SECOND_DEVICE gives no address to listen on");

	struct client *other =
		client_open(reactor_in(rig.gyre), server_listen(rig.server, second), &opts);
	struct call *call = ask_with(client_up(other), HOLD, NULL, memory);
	struct gyre_request *request = server_take(rig.server);

	CHECK_EQ(gyre_memory_unregister(rig.gyre, memory->iov_base), -EBUSY);
	CHECK(moves_both_ways(rig, memory, 1));
	CHECK_EQ(direct_bytes(rig), 2 * BULK);
	server_answer(rig.server, request);
	CHECK(call_succeeds(call));
	CHECK_OK(gyre_memory_unregister(rig.gyre, memory->iov_base));
}

TEST(an_eager_payload_is_copied_only_if_it_is_not_registered)
{
	struct rig rig = rig_new("plain");

	CHECK(moves_both_ways(rig, rig_memory(rig, PAGE), 1));
	CHECK_EQ(copied_bytes(rig), 0);
	CHECK(moves_both_ways(rig, segment_new(PAGE), 1));
	CHECK_EQ(copied_bytes(rig), PAGE);
	CHECK_EQ(direct_bytes(rig), 0);
}

TEST(a_few_scattered_pages_of_two_registrations_each_get_a_window)
{
	struct rig rig = rig_new("plain");

	CHECK(moves_both_ways(rig, rig_pages(rig, FEW), FEW));
	CHECK_EQ(direct_bytes(rig), 2 * FEW * PAGE);
	CHECK_EQ(reactor_stats(rig.client->reactor).exposed_bytes, 2 * FEW * PAGE);
	CHECK_EQ(copied_bytes(rig), 0);
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 2 * FEW);
	CHECK_EQ(shim_counts().writes_with_reply, 1);
}

/* Returns how many WRITEs it took. The last must have had the reply in its batch. */
static unsigned read_with_reply(struct rig rig, struct iovec *memory)
{
	struct shim_counts before = shim_counts();

	CHECK(call_succeeds(ask_with(rig.client, WORK, NULL, memory)));
	CHECK_EQ(shim_counts().writes_with_reply, before.writes_with_reply + 1);
	return shim_counts().posted[IBV_WR_RDMA_WRITE] - before.posted[IBV_WR_RDMA_WRITE];
}

/* A link splits a payload until it has proved quick, and again after the machine has stalled. */
TEST(a_reads_write_and_its_reply_share_one_doorbell)
{
	struct rig rig = rig_new("plain");
	struct iovec *memory = rig_memory(rig, BULK);

	for (unsigned reads = 0, whole_in_a_row = 0; whole_in_a_row < 8; reads++) {
		CHECK_LE(reads, 200);
		whole_in_a_row = read_with_reply(rig, memory) == 1 ? whole_in_a_row + 1 : 0;
	}
}

/* The shim aborts if one does. */
TEST(no_empty_segment_reaches_the_device)
{
	static const size_t lengths[] = { 0, 1, 256, 2 * KIB, 8 * KIB };
	struct rig rig = rig_new("plain");
	uint8_t *memory = rig_memory(rig, 32 * KIB)->iov_base;

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		const struct iovec segments[] = {
			{ memory, 0 }, { memory + 1, lengths[i] },        { memory + 10 * KIB, 0 },
			{ NULL, 0 },   { memory + 16 * KIB, lengths[i] }, { memory + 31 * KIB, 0 },
		};

		CHECK(moves_both_ways(rig, segments, COUNT_OF(segments)));
	}
	CHECK_EQ(direct_bytes(rig), 32 * KIB);
	CHECK_EQ(shim_counts().posted[IBV_WR_BIND_MW], 4);
}

/* With 3 entries for a SEND, 1 for a READ, nothing inline, and 21 places in the send queue. */
TEST(a_meagre_device_is_never_asked_for_more_than_it_has)
{
	struct rig rig = rig_new("meagre");
	struct iovec *pages = rig_pages(rig, PAGES);
	struct iovec *slivers = scratch(8 * sizeof(*slivers));
	struct call *calls[16];

	for (unsigned i = 0; i < 8; i++)
		slivers[i] = (struct iovec){ pages[i].iov_base, PAGE / 8 };
	CHECK(moves_both_ways(rig, slivers, 8));
	CHECK(moves_both_ways(rig, pages, PAGES));
	CHECK_EQ(direct_bytes(rig), 0);
	CHECK(moves_both_ways(rig, rig_memory(rig, MIB), 1));
	CHECK_EQ(direct_bytes(rig), 2 * MIB);

	for (unsigned i = 0; i < COUNT_OF(calls); i++) {
		calls[i] = call_new(WORK, 0, 0);
		calls[i]->order.seed = 1;
		call_set_payload(calls[i], pages, FEW);
		call_start(rig.client, calls[i]);
	}
	CHECK(all_succeed(ask_many(rig.client, 48, WORK, PAGE, PAGE), 48));
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(direct_bytes(rig), 2 * MIB + COUNT_OF(calls) * FEW * PAGE);
	CHECK_EQ(client_stats(rig.client).reconnects, 0);
}
