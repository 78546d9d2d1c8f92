/* SPDX-License-Identifier: BSD-3-Clause */

/* How the pool is divided among nodes, and which node a buffer comes from. */
#include "machine.h"

#include <numaif.h>
#include <sys/mman.h>

static const size_t sizes[] = { SMALL, LARGE };

static struct gyre *two_nodes(void)
{
	return runtime_on("0,1", 8 * MIB, GYRE_HUGEPAGES_NEVER);
}

/* A host's reactor that has seen itself on that core, to which the test's thread stays pinned. */
static struct gyre_reactor *settled_on(struct gyre_reactor *reactor, int core)
{
	run_on(core);
	AWAIT(gyre_reactor_poll(reactor) >= 0 && reactor_stats(reactor).node == core);
	return reactor;
}

/* Takes a buffer and frees it. The node is -1 if there was none. */
static int node_of_next(struct gyre *gyre, struct gyre_reactor *reactor, size_t size)
{
	void *buffer;

	if (gyre_buffer_alloc(gyre, reactor, size, &buffer) != 0)
		return -1;

	int node = node_at(buffer);

	gyre_buffer_free(gyre, reactor, buffer);
	return node;
}

TEST(each_node_has_a_part_in_proportion_to_its_reactors)
{
	CHECK_PARTS(runtime_on("0,1,1,1", 32 * MIB, GYRE_HUGEPAGES_NEVER), "0:8 1:24");
	CHECK_PARTS(runtime_on("1,1,1,1,0", 8 * MIB, GYRE_HUGEPAGES_NEVER), "1:4 0:4");
	CHECK_PARTS(runtime_on("1", 2 * MIB, GYRE_HUGEPAGES_NEVER), "1:2");
	CHECK_PARTS(runtime_on("0,1", 6 * MIB, GYRE_HUGEPAGES_NEVER), "-1:6");
}

TEST(without_pinned_reactors_the_parts_follow_the_allowed_cores)
{
	CHECK_PARTS(runtime_on("", 16 * MIB, GYRE_HUGEPAGES_NEVER), "0:4 1:4 2:8");
	run_on(1);
	CHECK_PARTS(runtime_on(GYRE_CORES_UNPINNED, 8 * MIB, GYRE_HUGEPAGES_NEVER), "1:8");
}

struct probe {
	struct gyre_reactor *reactor;
	struct gyre_reactor_stats stats;
	int nodes[COUNT_OF(sizes)];
};

static void take_probe(void *arg)
{
	struct probe *probe = arg;
	struct gyre *gyre = gyre_reactor_runtime(probe->reactor);

	gyre_reactor_stats(probe->reactor, &probe->stats, sizeof(probe->stats));
	for (size_t i = 0; i < COUNT_OF(sizes); i++)
		probe->nodes[i] = node_of_next(gyre, probe->reactor, sizes[i]);
}

TEST(a_reactors_buffers_come_from_its_node_or_the_nearest_with_memory)
{
	struct gyre *gyre = runtime_on("0-3", 16 * MIB, GYRE_HUGEPAGES_NEVER);

	for (int core = 0; core < 4; core++) {
		struct probe probe = { .reactor = gyre_reactor_at(gyre, (unsigned)core) };

		CHECK_OK(gyre_reactor_post_wait(probe.reactor, take_probe, &probe));
		CHECK_EQ(probe.stats.node, core);
		CHECK_EQ(probe.nodes[0], MIN(core, 2));
		CHECK_EQ(probe.nodes[1], MIN(core, 2));
	}
}

TEST(buffers_follow_a_thread_or_a_hosts_reactor_that_moves)
{
	struct gyre *gyre = two_nodes();
	struct gyre_reactor *reactor = reactor_in(gyre);

	for (int move = 0; move < 3; move++) {
		settled_on(reactor, move % 2);
		for (size_t i = 0; i < COUNT_OF(sizes); i++) {
			CHECK_EQ(node_of_next(gyre, reactor, sizes[i]), move % 2);
			CHECK_EQ(node_of_next(gyre, NULL, sizes[i]), move % 2);
		}
	}
}

TEST(a_node_that_runs_out_borrows_from_the_nearest_and_all_goes_home)
{
	struct gyre *gyre = runtime_on("0-2", 12 * MIB, GYRE_HUGEPAGES_NEVER);
	struct gyre_reactor *reactor = settled_on(reactor_in(gyre), 2);
	struct gyre_pool_stats stats = pool_stats(gyre);

	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t size = sizes[i % COUNT_OF(sizes)];
		struct hoard *hoard = hoard_take(gyre, reactor, size);

		CHECK_EQ(hoard->count, size == SMALL ? stats.small.total : stats.large.total);
		for (size_t at = 0; at < hoard->count; at++)
			CHECK_EQ(node_at(hoard->buffers[at]), 2 - at * 3 / hoard->count);
		hoard_release(hoard);
	}
	stats = pool_stats(gyre);
	CHECK_EQ(stats.nodes[0].borrowed, 2 * (stats.small.total + stats.large.total) / 3);
	CHECK_EQ(stats.nodes[2].borrowed, 0);
}

TEST(a_request_that_had_to_borrow_leaves_no_far_buffer_in_the_cache)
{
	struct gyre *gyre = two_nodes();
	struct server *server = server_start(settled_on(reactor_in(gyre), 1), NULL, NULL);
	struct client *client = client_up(client_open(reactor_in(gyre), server->address, NULL));
	struct hoard *hoard = hoard_take(gyre, server->reactor, SMALL);

	CHECK_OK(gyre_buffer_free(gyre, NULL, hoard->buffers[--hoard->count]));

	struct call *call = ask(client, HOLD, SMALL, 0);
	struct gyre_request *request = server_take(server);
	size_t count;

	CHECK_EQ(node_at(gyre_request_buffer(request, &count)->iov_base), 0);
	hoard_release(hoard);
	server_answer(server, request);
	CHECK(call_succeeds(call));
	CHECK_EQ(node_of_next(gyre, server->reactor, SMALL), 1);
}

static void note_buffer(void *buffer, void *place)
{
	*(void **)place = buffer;
}

TEST(a_waiter_gets_a_buffer_that_is_freed_on_another_node)
{
	struct gyre *gyre = two_nodes();
	struct gyre_reactor *reactor = settled_on(reactor_in(gyre), 0);

	for (size_t i = 0; i < COUNT_OF(sizes); i++) {
		struct hoard *hoard = hoard_take(gyre, reactor, sizes[i]);
		void *far = hoard->buffers[--hoard->count];
		void **got = scratch(sizeof(*got));

		CHECK_EQ(node_at(far), 1);
		CHECK_OK(gyre_buffer_wait(reactor, sizes[i], note_buffer, got));
		linger(20 * GYRE_MSEC);
		CHECK(!*got);
		CHECK_OK(gyre_buffer_free(gyre, NULL, far));
		AWAIT(*got);
		CHECK(*got == far);
		CHECK_OK(gyre_buffer_free(gyre, reactor, *got));
	}
}

TEST(a_servers_reserve_takes_as_much_from_each_node)
{
	struct gyre *gyre = two_nodes();
	size_t left[2] = { 0 };

	server_start(reactor_in(gyre), NULL, NULL);

	struct hoard *hoard = hoard_take(gyre, NULL, LARGE);

	for (size_t i = 0; i < hoard->count; i++)
		left[node_at(hoard->buffers[i]) == 1]++;
	CHECK(hoard->count < pool_stats(gyre).large.total);
	CHECK_EQ(left[0], left[1]);
}

static void unmap_lent(void *memory)
{
	munmap(memory, 12 * MIB);
}

/* A pool of the host's, whose pages lie on node 1 up to `border`, and then on node 0. */
static struct gyre *lent_runtime(size_t border)
{
	struct gyre_opts opts = opts_on("0", 12 * MIB, GYRE_HUGEPAGES_NEVER);
	uint8_t *memory = mmap(NULL, opts.pool_bytes, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	unsigned long node_0 = 1, node_1 = 2;

	CHECK(memory != MAP_FAILED);
	defer(unmap_lent, memory);
	CHECK_OK(mbind(memory, opts.pool_bytes, MPOL_BIND, &node_0, 8, 0));
	CHECK_OK(mbind(memory, border, MPOL_BIND, &node_1, 8, 0));
	for (size_t at = 0; at < opts.pool_bytes; at += MIB)
		memory[at] = 1;
	opts.pool_memory = memory;
	return runtime_new(&opts);
}

TEST(a_lent_pool_is_divided_as_the_host_has_placed_it)
{
	struct gyre *gyre = lent_runtime(8 * MIB);

	CHECK_PARTS(gyre, "1:8 0:4");
	CHECK_EQ(pool_stats(gyre).page_bytes, 0);
	CHECK_EQ(node_of_next(gyre, settled_on(reactor_in(gyre), 0), SMALL), 0);
	CHECK_PARTS(lent_runtime(12 * MIB), "1:12");
	CHECK_PARTS(lent_runtime(2 * MIB), "-1:12");
}
