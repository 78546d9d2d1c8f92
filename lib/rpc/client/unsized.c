/* SPDX-License-Identifier: BSD-3-Clause */

/* Finding the memory for a reply of unknown size, and showing that to the caller. */
#include "rpc/client/channel.h"

#define NO_MEMORY "its memory_for gave no memory, or too little, for the reply"

static bool ask_caller(const struct call *call, uint32_t length, struct vector *memory)
{
	size_t count = 0;
	const struct iovec *iov = call->unsized.memory_for(length, &count, call->caller.arg);

	if (!iov || iov_length(iov, count) < length)
		return false;
	vector_init(memory, iov, length);
	return true;
}

/* A short reply goes to the caller's memory only now. The call's struct is free, but intact. */
static void complete_in_callers_memory(const struct call *call, struct gyre_result *result)
{
	struct vector memory;

	if (result->payload && result->payload_len > 0) {
		if (ask_caller(call, (uint32_t)result->payload_len, &memory))
			vector_write(&memory, 0, result->payload, memory.length);
		else
			*result = (struct gyre_result){ .error = -ENOMEM,
							.outcome = GYRE_RAN,
							.cause = NO_MEMORY };
	}
	result->payload = NULL;
}

void unsized_complete(const struct gyre_result *given, void *arg)
{
	struct call *call = arg;
	struct gyre_channel *channel = call->channel;
	struct bundle *bundle = call->unsized.bundle, borrowed;
	struct gyre_result result = *given;
	struct iovec bytes = { (void *)result.payload, result.payload_len };

	if (unlikely(call->unsized.memory_for)) {
		complete_in_callers_memory(call, &result);
	} else if (likely(!result.error && !bundle)) {
		result.buffers =
			bundle_borrow(&borrowed, &channel->config.reactor->gyre->pool, &bytes);
	} else if (!result.error) {
		bundle_trim(bundle, result.payload_len);
		result.buffers = &bundle->shown;
		result.payload = bundle_flat(bundle);
	}
	call->caller.on_result(&result, call->caller.arg);
	if (likely(!bundle))
		return;
	bundle_put(bundle);
	if (call_table_first(&channel->calls, CALL_NEEDS_MEMORY))
		channel_schedule_review(channel);
}

/* Whether a reply is on its way into a bundle, and so needs nothing but the link to complete. */
static bool any_is_arriving(const struct call_table *table)
{
	for_each_call(call, table) {
		if (call_is_under_way(call) && call->history.arriving)
			return true;
	}
	return false;
}

/*
 * The pool may be with requests that wait for this very call, or with the application. So a call
 * waits for it only behind another reply, and else takes from the heap.
 */
static int find_memory(struct call_table *table, struct call *call)
{
	struct gyre_reactor *reactor = table->reactor;
	struct unsized *unsized = &call->unsized;

	bundle_put(unsized->bundle);
	unsized->bundle = NULL;
	vector_init(&call->reply, NULL, 0);
	if (unsized->memory_for)
		return ask_caller(call, unsized->length, &call->reply) ? 0 : -ENOMEM;
	unsized->bundle = bundle_from_pool(&reactor->gyre->pool, &reactor->cache, unsized->length);
	if (!unsized->bundle && any_is_arriving(table))
		return -EAGAIN;
	unsized->bundle = unsized->bundle ?: bundle_from_heap(unsized->length);
	if (!unsized->bundle)
		return -ENOMEM;
	vector_init(&call->reply, unsized->bundle->iov, unsized->length);
	call->history.arriving = true;
	return 0;
}

void unsized_review(struct call_table *table)
{
	struct call *call;

	while ((call = call_table_first(table, CALL_NEEDS_MEMORY))) {
		int error = find_memory(table, call);

		if (error == -EAGAIN)
			return;
		if (error) {
			call_give_up(call, error);
			call->result.outcome = GYRE_RAN;
			continue;
		}
		call->history.lacks_memory = call->history.writable = false;
		call->history.received = 0;
		call_queue_to_send(call);
	}
}
