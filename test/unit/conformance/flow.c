/* SPDX-License-Identifier: BSD-3-Clause */

/* A stream whose messages are numbered and checked. */
#include "flow.h"

static size_t size_of(const struct flow *flow, uint32_t number)
{
	return flow->sizes[number % flow->size_count];
}

void flow_feed(struct flow *flow)
{
	static uint8_t payload[SERVER_PAYLOAD_MAX];

	for (; flow->sent < flow->total; flow->sent++) {
		size_t size = size_of(flow, flow->sent);
		struct gyre_reply message = { (int32_t)flow->sent, &flow->sent, sizeof(flow->sent),
					      payload, size };
		struct iovec halves[] = { { payload, size / 2 },
					  { payload + size / 2, size - size / 2 } };

		pattern_fill_flat(payload, size, flow->sent);

		int error = flow->sent % 2 ? gyre_stream_sendv(flow->stream, &message, halves, 2)
					   : gyre_stream_send(flow->stream, &message);

		flow->refusals += error == -EAGAIN;
		if (error && error != -EAGAIN)
			flow->flaw = "a message could not be sent";
		if (error)
			return;
	}
	if (!flow->stays_open && gyre_stream_end(flow->stream, END_STATUS, END_TEXT) != 0)
		flow->flaw = "the stream could not be ended";
}

static void on_room(struct gyre_stream *stream, void *arg)
{
	struct flow *flow = arg;
	uint32_t sent = flow->sent;

	flow->rooms++;
	flow_feed(flow);
	if (stream != flow->stream || (flow->sent == sent && flow->rooms > 1 && sent < flow->total))
		flow->flaw = "on_room ran although the message does not fit";
}

static void on_stream_end(int error, void *arg)
{
	struct flow *flow = arg;

	note_done(error, &flow->ended);
	if (gyre_stream_send(flow->stream, NULL) != -EINVAL)
		flow->flaw = "the handle is not stale in on_end";
}

int flow_accept(struct gyre_request *request)
{
	struct flow *flow = *(struct flow *const *)gyre_request_args(request, NULL);

	if (flow->stream)
		flow->flaw = "its handler ran twice";
	flow->accept_error =
		gyre_stream_accept(request, on_room, on_stream_end, flow, &flow->stream);
	return flow->accept_error;
}

static void handle_stream(struct gyre_request *request, void *server)
{
	if (gyre_request_method(request) >= HOLD)
		handle_hold(request, server);
	else
		flow_accept(request);
}

struct gyre_server_opts flow_server_opts(void)
{
	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_STREAM, handle_stream);
	struct gyre_method *plain = (struct gyre_method *)&opts.methods[CUSTOM];

	plain->flags = 0;
	plain->handler = handle_work;
	opts.max_streams = 64;
	return opts;
}

struct flow *flow_of(uint32_t total, const size_t *sizes, size_t size_count)
{
	struct {
		struct flow flow, *address;
		struct call call;
	} *all = scratch(sizeof(*all));

	all->address = &all->flow;
	all->call.spec =
		(struct gyre_call){ WORK, .args = &all->address, .args_len = sizeof(void *) };
	all->flow = (struct flow){
		.total = total, .sizes = sizes, .size_count = size_count, .call = &all->call
	};
	return &all->flow;
}

struct flow *flow_new(uint32_t total, size_t size)
{
	return flow_of(total, memcpy(scratch(sizeof(size)), &size, sizeof(size)), 1);
}

static void on_message(const struct gyre_result *result, void *arg)
{
	struct flow *flow = arg;
	const struct gyre_buffers *buffers = result->buffers;
	uint32_t number = flow->received++;
	size_t size = size_of(flow, number);

	if (result->error || flow->call->completions || result->status != (int32_t)number ||
	    result->args_len != sizeof(number) ||
	    memcmp(result->args, &number, sizeof(number)) != 0)
		flow->flaw = "a message is out of order";
	else if (result->payload_len != size || buffers->length != size ||
		 !pattern_holds(buffers->iov, buffers->count, size, number) ||
		 (result->payload && !pattern_holds_flat(result->payload, size, number)))
		flow->flaw = "a message has the wrong bytes";
	if (flow->call->keeps)
		flow->call->result.buffers = gyre_buffers_keep(buffers);
	if ((flow->received == flow->pause_at && FLOW_CONTROL(gyre_reader_pause, flow) != 0) ||
	    (flow->received == flow->cancel_at && FLOW_CONTROL(gyre_reader_cancel, flow) != 0))
		flow->flaw = "the reader could not stop";
}

static void on_reader_end(const struct gyre_result *result, void *flow)
{
	call_note_result(result, ((struct flow *)flow)->call);
}

int flow_try(struct client *client, struct flow *flow)
{
	struct call *call = flow->call;

	call->client = client;
	client->submitting = true;

	int error = gyre_reader_open(client->channel, &call->spec, on_message, on_reader_end, flow,
				     &flow->id);

	client->submitting = false;
	if (!error) {
		call->next = client->calls;
		client->calls = call;
	}
	return error;
}

struct flow *flow_open(struct client *client, struct flow *flow)
{
	CHECK_OK(flow_try(client, flow));
	return flow;
}

void flow_await(struct flow *flow, uint32_t received)
{
	AWAIT(flow->received >= received || flow->flaw || flow->call->completions);
	if (flow->flaw)
		FAIL("%s", flow->flaw);
	if (flow->received < received)
		FAIL("it ended after %u messages: %s", flow->received, flow->call->cause);
}

void flow_fails(struct flow *flow, int at_client, int at_server)
{
	CHECK_EQ(call_await(flow->call)->error, at_client);
	CHECK_EQ(done_await(&flow->ended), at_server);
	CHECK_EQ(flow->call->result.cause != NULL, at_client != 0);
	flow_await(flow, 0);
}

void flow_completes(struct flow *flow)
{
	flow_fails(flow, 0, 0);
	CHECK_EQ(flow->received, flow->total);
	CHECK_EQ(flow->call->result.status, END_STATUS);
	CHECK(flow->call->result.text && !strcmp(flow->call->text, END_TEXT));
}

static const size_t mixed[] = { 0, 1, 64, 1700, 2008, 2009, 300, 4 * KIB + 1, 7, 9000 };

struct pair stream_pair(void)
{
	struct gyre_server_opts opts = flow_server_opts();

	return pair_new(&opts, NULL);
}

struct flow *mixed_flow(uint32_t total)
{
	return flow_of(total, mixed, COUNT_OF(mixed));
}

struct flow *quiet_flow(struct client *client)
{
	struct flow *flow = flow_new(1, 64);

	flow->stays_open = true;
	flow_await(flow_open(client, flow), 1);
	return flow;
}

struct flow *stalled_flow(struct client *client, size_t size)
{
	struct flow *flow = flow_new(ENDLESS, size);

	flow->pause_at = 1;
	flow_await(flow_open(client, flow), 1);
	return flow;
}

void check_call_passes(struct client *client)
{
	CHECK(call_succeeds(ask(client, CUSTOM, 64, 64)));
}
