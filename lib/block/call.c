/* SPDX-License-Identifier: BSD-3-Clause */

/* Requests of threads that can block. */
#include "block/client.h"

static void note_result(int error, void *arg)
{
	struct block_call *call = arg;

	call->error = error;
	if (!call->request.settled)
		latch_open(&call->latch);
}

static void note_settled(void *call)
{
	latch_open(&((struct block_call *)call)->latch);
}

static void submit(void *arg)
{
	struct block_request *request = arg;

	block_client_submit(request->client, request);
}

void block_call_begin(struct block_client *client, struct block_call *call)
{
	struct block_request *request = &call->request;
	struct gyre_reactor *reactor = block_client_reactor(client);

	request->client = client;
	request->done = note_result;
	request->settled = request->term ? note_settled : NULL;
	request->arg = call;
	latch_init(&call->latch);

	int error = gyre_reactor_post(NULL, reactor, submit, request);

	if (error == -EAGAIN)
		error = gyre_reactor_post_wait(reactor, submit, request);
	if (error) {
		call->error = error;
		latch_open(&call->latch);
	}
}

int block_call_end(struct block_call *call)
{
	latch_wait(&call->latch);
	return call->error;
}

int block_client_call(struct block_client *client, const struct block_request *request)
{
	struct block_call call = { .request = *request };

	block_call_begin(client, &call);
	return block_call_end(&call);
}
