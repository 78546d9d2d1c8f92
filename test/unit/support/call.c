/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls that take notes of their results. They belong on reactors that step() turns. */
#include "fixture.h"

struct order order_new(size_t write_bytes, size_t read_bytes)
{
	static atomic_uint serial;
	uint32_t tag = ++serial;

	return (struct order){ tag, tag, (uint32_t)write_bytes, (uint32_t)read_bytes };
}

void call_set_payload(struct call *call, const struct iovec *iov, size_t count)
{
	size_t length = 0;

	for (size_t i = 0; i < count; i++)
		length += iov[i].iov_len;
	pattern_fill(iov, count, length, call->order.seed);
	call->order.write_bytes = (uint32_t)length;
	call->spec.payload = iov;
	call->spec.payload_count = count;
}

void call_set_reply(struct call *call, const struct iovec *iov, size_t count)
{
	call->order.read_bytes = 0;
	for (size_t i = 0; i < count; i++)
		call->order.read_bytes += (uint32_t)iov[i].iov_len;
	call->spec.reply = iov;
	call->spec.reply_count = count;
}

struct call *call_new(uint32_t method, size_t write_bytes, size_t read_bytes)
{
	struct call *call = scratch(sizeof(*call));

	call->order = order_new(0, 0);
	call->spec.method = method;
	call->spec.args = &call->order;
	call->spec.args_len = sizeof(call->order);
	if (write_bytes)
		call_set_payload(call, segment_new(write_bytes), 1);
	if (read_bytes)
		call_set_reply(call, segment_new(read_bytes), 1);
	return call;
}

struct call *call_unsized(uint32_t method, size_t write_bytes, size_t read_bytes)
{
	struct call *call = call_new(method, write_bytes, 0);

	call->spec.flags = GYRE_CALL_ANY_REPLY;
	call->order.read_bytes = (uint32_t)read_bytes;
	return call;
}

static const struct iovec *give_memory(size_t length, size_t *count, void *arg)
{
	struct call *call = arg;
	struct iovec *iov = scratch(2 * sizeof(*iov));

	iov[0] = *segment_new(length / 3);
	iov[1] = *segment_new(length - length / 3);
	call->spec.reply_count = *count = 2;
	return call->reply = call->spec.reply = iov;
}

struct call *call_giving_memory(struct call *call)
{
	call->spec.memory_for = give_memory;
	return call;
}

struct call *call_like(const struct call *model)
{
	struct call *call = call_new(model->spec.method, 0, 0);

	call_set_payload(call, model->spec.payload, model->spec.payload_count);
	call_set_reply(call, model->spec.reply, model->spec.reply_count);
	return call;
}

void call_note_result(const struct gyre_result *result, void *arg)
{
	struct call *call = arg;
	struct iovec flat = { NULL, result->payload_len };

	if (result->buffers || result->payload)
		flat.iov_base = scratch(flat.iov_len);
	if (result->buffers)
		gyre_buffers_read(result->buffers, 0, flat.iov_base, flat.iov_len);
	if (result->payload)
		memcpy(flat.iov_base, result->payload, flat.iov_len);
	if (!result->error)
		call->poisoned |= has_run_of(POISON_BYTE, flat.iov_base ? &flat : call->reply,
					     result->payload_len);
	call->completions++;
	call->premature |= call->client->submitting;
	call->result = *result;
	if (result->cause) {
		snprintf(call->cause, sizeof(call->cause), "%s", result->cause);
		call->result.cause = call->cause;
	}
	if (result->args_len)
		call->result.args = memcpy(call->args, result->args, result->args_len);
	if (result->text) {
		snprintf(call->text, sizeof(call->text), "%s", result->text);
		call->result.text = call->text;
	}
	call->result.payload = flat.iov_base;
	if (call->keeps)
		call->result.buffers = gyre_buffers_keep(result->buffers);
}

int call_try(struct client *client, struct call *call)
{
	call->client = client;
	call->reply = call->spec.reply;
	client->submitting = true;

	int error =
		gyre_call_start(client->channel, &call->spec, call_note_result, call, &call->id);

	client->submitting = false;
	if (!error) {
		call->next = client->calls;
		client->calls = call;
	}
	return error;
}

struct call *call_start(struct client *client, struct call *call)
{
	CHECK_OK(call_try(client, call));
	return call;
}

void call_cancel(struct call *call)
{
	CHECK_OK(gyre_call_cancel(call->client->channel, call->id));
	CHECK_EQ(call->completions, 0);
}

const struct gyre_result *call_await(struct call *call)
{
	AWAIT(call->completions);
	return &call->result;
}

static const char *flaw_of(struct call *call)
{
	const struct gyre_result *result = call_await(call);
	const struct order *order = &call->order;

	if (result->error || result->outcome != GYRE_RAN || result->status != VERDICT_GOOD)
		return text("error %d, outcome %d, status %d", result->error, result->outcome,
			    result->status);
	if (result->args_len != sizeof(*order) || memcmp(call->args, order, sizeof(*order)) != 0)
		return "the reply is to another call";
	if (result->payload_len != order->read_bytes)
		return text("the reply has %zu bytes", result->payload_len);
	if (call->spec.reply_count
		    ? !pattern_holds(call->spec.reply, call->spec.reply_count, order->read_bytes,
				     ~order->tag)
		    : !pattern_holds_flat(result->payload, order->read_bytes, ~order->tag))
		return "the reply has the wrong bytes";
	return NULL;
}

bool call_succeeds(struct call *call)
{
	const char *flaw = flaw_of(call);

	if (flaw)
		fprintf(stderr, "[writing %u and reading %u bytes: %s] ", call->order.write_bytes,
			call->order.read_bytes, flaw);
	return !flaw;
}

struct call *ask(struct client *client, uint32_t method, size_t write_bytes, size_t read_bytes)
{
	return call_start(client, call_new(method, write_bytes, read_bytes));
}

bool round_trip(struct client *client, size_t write_bytes, size_t read_bytes)
{
	return call_succeeds(ask(client, WORK, write_bytes, read_bytes));
}

struct call **ask_many(struct client *client, unsigned count, uint32_t method, size_t write_bytes,
		       size_t read_bytes)
{
	struct call **calls = scratch(count * sizeof(*calls));

	for (unsigned i = 0; i < count; i++)
		calls[i] = ask(client, method, write_bytes, read_bytes);
	return calls;
}

bool all_succeed(struct call **calls, unsigned count)
{
	while (count && call_succeeds(calls[count - 1]))
		count--;
	return !count;
}

struct call *start_with_near_deadline(struct pair pair, const struct call *model)
{
	for (uint64_t timeout = 20 * GYRE_MSEC; timeout < patience(); timeout *= 2) {
		struct call *call = call_like(model);

		call->spec.timeout_ns = timeout;
		call_start(pair.client, call);
		AWAIT(pair.server->held_count || call->completions);
		if (!pair.server->held_count) {
			struct done *fence = fence_start(pair.client, NEVER);

			AWAIT(pair.server->held_count || fence->count);
		}
		if (pair.server->held_count)
			return call;
	}
	FAIL("no call reached its handler in time");
}
