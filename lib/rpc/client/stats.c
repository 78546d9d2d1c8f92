/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel's counters, and what each of its calls is waiting for. */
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
	static const char *const names[] = {
		"link", "slot", "credit", "buffer", "wire", "handler"
	};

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
