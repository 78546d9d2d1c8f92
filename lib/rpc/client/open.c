/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening and closing a channel. */
#include <stdlib.h>

#include "env/random.h"
#include "env/sized.h"
#include "rpc/client/channel.h"

void gyre_channel_opts_init(struct gyre_channel_opts *opts, size_t size)
{
	struct gyre_channel_opts defaults = {
		.depth = 64,
		.shard = GYRE_SHARD_ANY,
		.timeout_ns = 10 * GYRE_SEC,
		.grace_ns = GYRE_SEC,
		.heartbeat_ns = 100 * GYRE_MSEC,
		.connect_timeout_ns = 3 * GYRE_SEC,
		.backoff_max_ns = 500 * GYRE_MSEC,
	};

	link_opts_init(&defaults.link);
	sized_init(opts, size, &defaults, sizeof(defaults));
}

static int check_opts(const struct gyre_channel_opts *opts)
{
	const struct option_range ranges[] = {
		OPTION_RANGE(opts, depth, 1, GYRE_DEPTH_MAX),
		OPTION_RANGE(opts, timeout_ns, 1, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(opts, grace_ns, 1, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(opts, heartbeat_ns, 0, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(opts, connect_timeout_ns, 1, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(opts, backoff_max_ns, 1, GYRE_TIMEOUT_MAX),
		OPTION_RANGE(opts, greeting_len, 0, opts->greeting ? GYRE_GREETING_MAX : 0),
	};

	if (opts->shard < GYRE_SHARD_ANY || opts->shard >= (int)REACTORS_MAX)
		return fail(-EINVAL, "shard is %d; it must be below %u, or GYRE_SHARD_ANY",
			    opts->shard, REACTORS_MAX);
	if (opts->checksum && opts->unchecked_tcp)
		return fail(-EINVAL,
			    "checksum and unchecked_tcp contradict each other; set only one");

	return sized_check_ranges(ranges, RTE_DIM(ranges)) ?: link_opts_check(&opts->link);
}

static void free_channel(struct gyre_channel *channel)
{
	renewal_fini(&channel->renewal);
	readers_fini(&channel->readers);
	directory_fini(&channel->directory);
	free(channel->dialer.rails);
	free(channel->slots.all);
	free(channel->calls.stash);
	free(channel->calls.all);
	free(channel);
}

/* The one end of a channel: no call is left, and no link. */
static void end(struct gyre_channel *channel)
{
	struct gyre_reactor *reactor = channel->config.reactor;
	gyre_done_fn done = channel->shared.on_closed;
	void *arg = channel->shared.closed_arg;
	int error = channel->closing.error;

	reactor_timer(reactor, &channel->ack_timer, NEVER);
	reactor_timer(reactor, &channel->calls.expiry, NEVER);
	reactor_timer(reactor, &channel->closing.drain, NEVER);
	reactor_timer(reactor, &channel->fences.interval, NEVER);
	reactor_timer(reactor, &channel->readers.patience, NEVER);
	children_unwatch(&channel->children);
	reactor_undefer(reactor, &channel->review);
	component_remove(reactor, &channel->component, error);
	free_channel(channel);
	if (done)
		done(error, arg);
}

void channel_continue_closing(struct gyre_channel *channel)
{
	uint64_t limit = channel->config.reactor->now + channel->config.opts.grace_ns;

	if (call_table_in_flight(&channel->calls) > 0 || channel->readers.live > 0)
		return;
	dialer_stop(&channel->dialer);
	if (channel->link)
		channel_leave(channel, MIN(limit, channel->closing.bye_limit));
	else if (channel->shared.in_transit == 0)
		end(channel);
}

static void cut_calls_short(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, closing.drain);

	channel->closing.bye_limit = channel->config.reactor->now + channel->config.opts.grace_ns;
	for_each_call(call, &channel->calls) {
		if (!call_is_under_way(call) && call->state != CALL_FENCE)
			continue;
		channel->closing.error = -ETIMEDOUT;
		call_give_up(call, -ESHUTDOWN);
	}
}

static void begin_closing(struct component *component, uint64_t deadline)
{
	struct gyre_channel *channel = container_of(component, struct gyre_channel, component);

	channel->shared.closing = true;
	channel->closing.begun = true;
	readers_interrupt(&channel->readers, -ESHUTDOWN, "its channel was closed");
	reactor_timer_by(channel->config.reactor, &channel->closing.drain, deadline);
	channel_schedule_review(channel);
}

const struct component_type channel_type = {
	.stage = DRAIN_CHANNELS,
	.drain = begin_closing,
	.verify = channel_verify,
};

static void run_close(struct job *job)
{
	struct gyre_channel *channel = container_of(job, struct gyre_channel, shared.close);

	channel->shared.in_transit--;
	begin_closing(&channel->component, channel->shared.close_deadline);
}

int gyre_channel_close(struct gyre_channel *channel, uint64_t drain_ns, gyre_done_fn done,
		       void *arg)
{
	struct channel_shared *shared = &channel->shared;

	if (atomic_exchange(&shared->closing, true))
		return fail(-EALREADY, "the channel is being closed already");
	shared->in_transit++;
	shared->on_closed = done;
	shared->closed_arg = arg;
	shared->close_deadline = time_after(clock_now(), drain_ns);
	reactor_post(channel->config.reactor, &shared->close);
	return 0;
}

static void run_open(struct job *job)
{
	struct gyre_channel *channel = container_of(job, struct gyre_channel, shared.open);

	component_add(channel->config.reactor, &channel->component);
	children_init(&channel->children);
	dialer_review(&channel->dialer);
}

static int configure(struct gyre_channel *channel, const struct gyre_channel_opts *given)
{
	struct gyre_channel_opts *opts = &channel->config.opts;

	gyre_channel_opts_init(opts, sizeof(*opts));

	int error = sized_import(opts, sizeof(*opts), given, "gyre_channel_opts");

	if (!error)
		error = check_opts(opts);
	if (!error)
		error = credentials_from_opts(opts->key, opts->credentials,
					      &channel->renewal.in_use)
				?: credentials_check_for_channel(channel->renewal.in_use);
	if (error)
		return error;
	copy_bytes(channel->greeting, opts->greeting, opts->greeting_len);
	channel->greeting_len = opts->greeting_len;
	opts->key = opts->greeting = opts->credentials = NULL;
	random_fill(&channel->config.id, sizeof(channel->config.id));
	return 0;
}

static int init_parts(struct gyre_channel *channel)
{
	uint32_t depth = channel->config.opts.depth;

	channel->shared.open.run = run_open;
	channel->shared.close.run = run_close;
	channel->closing.bye_limit = NEVER;
	timer_init(&channel->closing.drain, cut_calls_short);
	channel_init(channel);
	channel->slots.all = calloc(depth + SPARE_SLOTS, sizeof(*channel->slots.all));
	if (!channel->slots.all)
		return fail_errno("cannot allocate a channel's slots");
	return call_table_init(&channel->calls, channel->config.reactor, depth);
}

int gyre_channel_open(struct gyre_reactor *reactor, const char *addresses,
		      const struct gyre_channel_opts *opts, struct gyre_channel **result)
{
	struct gyre_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return fail_errno("cannot allocate a channel");
	channel->config.reactor = reactor;

	int error = configure(channel, opts);

	if (!error)
		error = dialer_init(&channel->dialer, addresses);
	if (!error)
		error = init_parts(channel);
	if (!error)
		error = component_reserve(reactor, &channel->component, &channel_type);
	if (error) {
		free_channel(channel);
		return error;
	}
	*result = channel;
	reactor_post(reactor, &channel->shared.open);
	return 0;
}

struct gyre_reactor *gyre_channel_reactor(const struct gyre_channel *channel)
{
	return channel->config.reactor;
}

bool gyre_channel_is_idempotent(const struct gyre_channel *channel, uint32_t method)
{
	if (method < GYRE_METHODS)
		return method_set_has(&channel->session.idempotent, method);

	const struct gyre_method_info *info = directory_guess(&channel->directory, method);

	return info && (info->flags & GYRE_METHOD_IDEMPOTENT);
}

uint32_t gyre_channel_class_of(const struct gyre_channel *channel, const struct gyre_call *call)
{
	if (call->method < GYRE_METHODS)
		return channel_class_of(channel, call->method, call->flags);

	const struct gyre_method_info *info = directory_guess(&channel->directory, call->method);

	return info ? channel_class_of(channel, info->number, call->flags) : 0;
}
