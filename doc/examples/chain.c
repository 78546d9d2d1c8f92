/* SPDX-License-Identifier: BSD-3-Clause */

/* Chain replication: four servers pass a write on with one method, each as a child call. */
#include "example.h"

struct node {
	int number;
	struct gyre_channel *next; /* NULL at the tail */
};

struct hop {
	struct gyre_request *request;
	struct iovec payload[MAX_PIECES]; /* lent to the child, like the memory that it names */
};

static void on_passed_on(const struct gyre_result *result, void *arg)
{
	struct hop *hop = arg;

	if (result->error)
		gyre_reply_error(hop->request, result->error, "down the chain: %s", result->cause);
	else
		gyre_reply(hop->request, &(struct gyre_reply){ .status = result->status });
	free(hop);
}

static void put(struct gyre_request *request, void *arg)
{
	const struct node *node = arg;
	size_t length = gyre_request_payload_len(request);

	printf("node %d has %zu bytes of trace %" PRIx64 "\n", node->number, length,
	       gyre_request_trace_id(request));
	if (!node->next) {
		gyre_reply(request, NULL);
		return;
	}

	struct hop *hop = allocate(sizeof(*hop));
	struct gyre_call child = { .method = gyre_request_method(request),
				   .payload = hop->payload };

	hop->request = request;
	child.payload_count = gyre_request_slice(request, 0, length, hop->payload, MAX_PIECES);
	gyre_call_set_parent(&child, request);

	int error = gyre_call_start(node->next, &child, on_passed_on, hop, NULL);

	if (error)
		on_passed_on(&(struct gyre_result){ .error = error, .cause = gyre_last_error() },
			     hop);
}

int main(void)
{
	static char data[300000];
	const struct iovec payload = { data, sizeof(data) };
	struct gyre_call call = { .method = 1, .payload = &payload, .payload_count = 1 };
	struct gyre_method method = {
		.number = 1,
		.flags = GYRE_METHOD_CHAINED,
		.handler = put,
	};
	struct gyre_channel *head = NULL;
	struct gyre *gyre = start();
	struct node nodes[4];

	for (int i = 3; i >= 0; i--) {
		nodes[i] = (struct node){ .number = i, .next = head };
		method.arg = &nodes[i];
		head = serve(gyre, server_opts(&method, 1));
	}
	gyre_call_set_trace(&call, 0xc0ffee);
	printf("status %d\n", ask(head, &call).status);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
}
