/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel's counters, and what each of its calls and streams is waiting for. */
#include "rpc/stats.h"
#include "env/sized.h"
#include "rpc/client/channel.h"

struct gyre_channel *component_channel(struct component *component)
{
	return component->type == &channel_type
		       ? container_of(component, struct gyre_channel, component)
		       : NULL;
}

int gyre_reactor_channels(struct gyre_reactor *reactor,
			  void (*fn)(struct gyre_channel *channel, void *arg), void *arg)
{
	int error = reactor_check(reactor);
	struct component *component;

	if (error)
		return error;
	LIST_FOREACH(component, &reactor->components, entry) {
		if (component_channel(component))
			fn(component_channel(component), arg);
	}
	return 0;
}

int gyre_channel_stats(struct gyre_channel *channel, struct gyre_channel_stats *stats, size_t size)
{
	int error = reactor_check(channel->config.reactor);

	if (error)
		return error;

	struct gyre_channel_stats now = channel->stats;

	now.state = channel->shared.closing ? GYRE_CHANNEL_CLOSING : channel_public_state(channel);
	now.rail = (uint32_t)(channel->dialer.current - channel->dialer.rails);
	now.transport = channel->dialer.current->address.transport->scheme;
	now.in_flight = call_table_in_flight(&channel->calls);
	now.readers = channel->readers.live;
	now.credits = link_credits(channel->link);
	now.sealed = channel->link && channel->link->seal;
	now.checked = channel->link && channel->link->checked && !now.sealed;
	now.draining = channel->state == CHANNEL_DRAINING;
	now.slots = channel->slots.regular;
	now.eager_bytes = channel->session.terms.eager_bytes;
	now.max_payload = channel->session.terms.max_payload;
	now.shard = channel->session.shard;
	now.id = link_id(&channel->config.id);
	now.address = channel->dialer.current->address.text;
	sized_export(stats, size, &now, sizeof(now));
	return 0;
}

const char *gyre_wait_name(enum gyre_wait wait)
{
	static const char *const names[] = { "link", "slot",    "credit", "buffer",
					     "wire", "handler", "name" };

	return (unsigned)wait < RTE_DIM(names) ? names[wait] : NULL;
}

int gyre_channel_calls(struct gyre_channel *channel,
		       void (*fn)(const struct gyre_call_info *call, void *arg), void *arg)
{
	int error = reactor_check(channel->config.reactor);
	uint64_t now = clock_now();

	if (error)
		return error;
	for_each_call(call, &channel->calls) {
		if (call->state == CALL_FREE || call->state == CALL_FENCE)
			continue;

		struct gyre_call_info info = {
			.id = call_id(call),
			.method = call->method,
			.waiting_for = explain_wait(call),
			.age_ns = MAX(now, call->started) - call->started,
			.method_name = explain_name(call),
			.trace_id = call_trace_id(call),
		};

		fn(&info, arg);
	}
	return 0;
}

const char *gyre_stream_wait_name(enum gyre_stream_wait wait)
{
	static const char *const names[] = {
		"link", "opening", "sender", "buffer", "wire", "reader"
	};

	return (unsigned)wait < RTE_DIM(names) ? names[wait] : NULL;
}

static enum gyre_stream_wait reader_wait(const struct reader *reader)
{
	if (!channel_link_works(reader->channel))
		return GYRE_STREAM_WAIT_LINK;
	if (reader->state == READER_OPENING)
		return GYRE_STREAM_WAIT_OPENING;
	if (reader->paused || reader->state == READER_ENDING)
		return GYRE_STREAM_WAIT_READER;
	return reader->bundle ? GYRE_STREAM_WAIT_WIRE : GYRE_STREAM_WAIT_SENDER;
}

int gyre_channel_streams(struct gyre_channel *channel,
			 void (*fn)(const struct gyre_stream_info *stream, void *arg), void *arg)
{
	int error = reactor_check(channel->config.reactor);
	uint64_t now = clock_now();

	if (error)
		return error;
	for_each_reader(reader, &channel->readers) {
		if (!state_in(reader->state, READER_OPENING, READER_OPEN, READER_ENDING))
			continue;

		bool named = reader->method >= GYRE_METHODS;
		struct gyre_stream_info info = {
			.id = reader->id,
			.method = named ? GYRE_METHOD_PING : reader->method,
			.waiting_for = reader_wait(reader),
			.method_name = named ? names_at(reader->method - NAME_BASE) : NULL,
			.trace_id = reader->trace_id,
			.age_ns = time_between(reader->opened_at, now),
			.messages = reader->messages,
		};

		fn(&info, arg);
	}
	return 0;
}
