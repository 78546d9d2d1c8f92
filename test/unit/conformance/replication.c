/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Three servers with tiny pools take writes, and copy each to the other two before they answer.
 * The writes fill every pool, so the copies get through only on their own class's reserve.
 */
#include "fixture.h"

#define NODES       3U
#define DEPTH       8U
#define WRITE_BYTES (256 * KIB)
#define REPLICATE   WORK
#define WRITE       CUSTOM

struct write {
	struct server *server;
	struct gyre_request *request;
	unsigned copies_due;
};

struct node {
	struct server *server;
	struct client *peers[NODES - 1];
	struct write writes[DEPTH];
	struct load *load;
};

static void copy_completed(const struct gyre_result *result, void *arg)
{
	struct write *write = arg;

	write->server->faults += result->error || result->status != VERDICT_GOOD;
	if (--write->copies_due == 0)
		server_answer(write->server, write->request);
}

static void handle_write(struct gyre_request *request, void *arg)
{
	struct node *node = ((struct server *)arg)->user;
	struct write *write = node->writes;
	struct gyre_call copy = { .method = REPLICATE };

	while (write->copies_due)
		write++;
	*write = (struct write){ node->server, request, NODES - 1 };
	copy.args = gyre_request_args(request, &copy.args_len);
	copy.payload = gyre_request_buffer(request, &copy.payload_count);
	for (unsigned i = 0; i < NODES - 1; i++)
		if (gyre_call_start(node->peers[i]->channel, &copy, copy_completed, write, NULL))
			copy_completed(&(struct gyre_result){ .error = -EIO }, write);
}

static void node_start(struct node *node)
{
	static const struct gyre_method methods[] = {
		{ WRITE, 0, "write", handle_write, .class_id = 0 },
		{ REPLICATE, 0, "replicate", handle_work, .class_id = 1 },
	};
	struct gyre_opts tiny = runtime_opts(4 * MIB);
	struct gyre_server_opts opts = server_opts();

	tiny.small_percent = 50;
	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);
	opts.max_payload = WRITE_BYTES;
	node->server = server_start(reactor_in(runtime_new(&tiny)), &opts, NULL);
	node->server->user = node;
}

TEST(servers_with_tiny_pools_replicate_to_each_other_under_saturation)
{
	struct node *nodes = scratch(NODES * sizeof(*nodes));
	struct gyre_reactor *reactor = reactor_new();
	unsigned writes = 0;

	for (unsigned i = 0; i < NODES; i++)
		node_start(&nodes[i]);
	for (unsigned i = 0; i < NODES; i++)
		for (unsigned j = 0; j < NODES - 1; j++)
			nodes[i].peers[j] =
				client_open(nodes[i].server->reactor,
					    nodes[(i + j + 1) % NODES].server->address, NULL);
	for (unsigned i = 0; i < NODES; i++)
		nodes[i].load = load_start(client_open(reactor, nodes[i].server->address, NULL),
					   (struct load_opts){ WRITE, DEPTH, WRITE_BYTES, 0 });

	for (unsigned i = 0; i < NODES; i++)
		AWAIT(nodes[i].load->succeeded >= rounds(40));
	for (unsigned i = 0; i < NODES; i++)
		nodes[i].load->stopping = true;
	for (unsigned i = 0; i < NODES; i++) {
		CHECK_EQ(load_stop(nodes[i].load), 0);
		writes += nodes[i].load->succeeded;
	}
	for (unsigned i = 0; i < NODES; i++) {
		CHECK_GE(server_stats(nodes[i].server).deferred, 1);
		CHECK_EQ(nodes[i].server->runs, writes - nodes[i].load->succeeded);
	}
}
