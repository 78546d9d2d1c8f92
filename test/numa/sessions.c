/* SPDX-License-Identifier: BSD-3-Clause */

/* Which shard a new session goes to, and where its requests lie. Shard i is on node i. */
#include "machine.h"

#include <sched.h>

#define ON_NO_NODE "rdma://192.0.2.1:0"
#define ON_NODE_1  "rdma://198.51.100.1:0"

static struct server *server_at(const char *address)
{
	struct gyre *gyre = runtime_on("0,1", 16 * MIB, GYRE_HUGEPAGES_NEVER);
	struct gyre_server_opts opts = server_opts();

	opts.manual_join = false;
	return server_start(gyre_reactor_at(gyre, 0), &opts, address);
}

static struct client *client_of(const struct server *server, int shard)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.shard = shard;
	return client_up(client_new(server->address, &opts));
}

/* The shards that so many new sessions go to, as in "101". */
static const char *next_shards(const struct server *server, unsigned count)
{
	char *shards = scratch(count + 1);

	for (unsigned i = 0; i < count; i++) {
		struct client *client = client_of(server, GYRE_SHARD_ANY);

		/* Until the handshake has ended at the server too, that counts as well. */
		CHECK(round_trip(client, 0, 0));
		shards[i] = (char)('0' + client_stats(client).shard);
	}
	return shards;
}

TEST(sessions_go_near_their_adapter_and_no_shard_is_left_idle)
{
	CHECK_SAYS(next_shards(server_at(ON_NODE_1), 8), "10110110");
}

TEST(sessions_go_round_evenly_if_the_adapter_names_no_node)
{
	CHECK_SAYS(next_shards(server_at(ON_NO_NODE), 4), "0101");
}

TEST(a_session_keeps_its_shard_when_it_resumes_and_may_name_a_far_one)
{
	struct server *server = server_at(ON_NODE_1);
	struct client *client = client_of(server, 0);

	CHECK_EQ(client_stats(client).shard, 0);
	client_close(client, 0);
	AWAIT(server->closed == 1);

	/* The first session is near and goes, so that the far one would now do better to move. */
	struct client *near = client_of(server, GYRE_SHARD_ANY);
	struct client *far = client_of(server, GYRE_SHARD_ANY);

	CHECK_EQ(client_stats(far).shard, 0);
	client_close(near, 0);
	AWAIT(server->closed == 2);
	CHECK_GE(cut_links(server->address), 1);
	AWAIT(far->ups == 2);
	CHECK_EQ(far->sessions, 1);
	CHECK_EQ(client_stats(far).shard, 0);
}

/* Receive packet steering stands in for the interrupts of an adapter. */
TEST(tcp_sessions_go_near_the_core_that_receives_their_packets)
{
	const char *steering = "/sys/class/net/lo/queues/rx-0/rps_cpus";

	set_file(steering, "2", "0");
	CHECK_SAYS(next_shards(server_at("tcp://127.0.0.1:0"), 4), "1011");
	set_file(steering, "1", NULL);
	CHECK_SAYS(next_shards(server_at("tcp://[::1]:0"), 4), "0100");
}

static atomic_uint far_pieces;

static void count_far_pieces(struct gyre_request *request, void *server)
{
	size_t count;
	const struct iovec *iov = gyre_request_buffer(request, &count);

	for (size_t i = 0; i < count; i++)
		far_pieces += node_at(iov[i].iov_base) != sched_getcpu();
	server_answer(server, request);
}

/* An eager payload stays in the buffer that its link has posted, which the control thread took. */
TEST(payloads_arrive_on_the_node_of_their_shard)
{
	struct server *server = server_at(ON_NODE_1);

	server->custom = count_far_pieces;
	for (int shard = 0; shard < 2; shard++) {
		struct client *client = client_of(server, shard);

		for (unsigned i = 0; i < 4; i++)
			CHECK(call_succeeds(ask(client, CUSTOM, SMALL, 0)));
		CHECK(call_succeeds(ask(client, CUSTOM, MIB, 0)));
	}
	CHECK_EQ(server->runs, 10);
	CHECK_EQ(far_pieces, 0);
}
