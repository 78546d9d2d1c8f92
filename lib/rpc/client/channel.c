/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening and closing a channel, and telling the application of its state. */
#include "rpc/client/channel.h"

#include <stdio.h>
#include <stdlib.h>

#include <sodium/utils.h>

#include "env/clock.h"
#include "env/log.h"
#include "env/random.h"
#include "env/sized.h"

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

	int error = options_check(ranges, RTE_DIM(ranges));

	return error ? error : link_opts_check(&opts->link);
}

static void notify(struct gyre_channel *channel, const struct gyre_channel_event *event)
{
	channel->state = event->state;
	if (event->state == GYRE_CHANNEL_DOWN)
		calls_fail_fast(channel);
	if (channel->opts.on_state && !channel->closing)
		channel->opts.on_state(channel, event, channel->opts.arg);
}

void channel_report(struct gyre_channel *channel, struct rail *rail, int error, const char *cause)
{
	struct gyre_channel_stats *counters = &channel->counters;
	struct gyre_channel_event event = {
		.state = GYRE_CHANNEL_DOWN,
		.error = error,
		.cause = counters->last_cause,
		.address = rail->address.text,
		.connected = rail->connected,
	};

	counters->last_error = error;
	snprintf(counters->last_cause, sizeof(counters->last_cause), "%s", cause);
	notify(channel, &event);
}

void channel_report_up(struct gyre_channel *channel, bool new_session)
{
	struct gyre_channel_event event = {
		.state = GYRE_CHANNEL_UP,
		.cause = "the server answers",
		.address = channel->rail->address.text,
		.new_session = new_session,
		.greeting = channel->session.greeting,
		.greeting_len = channel->session.greeting_len,
		.incarnation = channel->session.run.incarnation,
	};

	if (channel->state != GYRE_CHANNEL_CONNECTING)
		log_line(GYRE_LOG_NOTICE, "%s: up, %s", event.address,
			 new_session ? "with a new session" : "and the session goes on");
	notify(channel, &event);
}

static void channel_free(struct gyre_channel *channel)
{
	sodium_memzero(channel->key, sizeof(channel->key));
	free(channel->rails);
	free(channel->slots);
	free(channel->stash);
	free(channel->calls);
	free(channel);
}

/* The one end of a channel: no call is left, and no link. */
static void channel_end(struct gyre_channel *channel)
{
	struct gyre_reactor *reactor = channel->reactor;
	gyre_done_fn done = channel->closed;
	void *arg = channel->closed_arg;
	int error = channel->close_error;

	reactor_timer(reactor, &channel->ack_timer, NEVER);
	reactor_timer(reactor, &channel->expiry, NEVER);
	reactor_timer(reactor, &channel->close_timer, NEVER);
	reactor_timer(reactor, &channel->doubts.interval, NEVER);
	reactor_undefer(reactor, &channel->chores);
	component_remove(reactor, &channel->component, error);
	channel_free(channel);
	if (done)
		done(error, arg);
}

static void continue_closing(struct gyre_channel *channel)
{
	if (channel->in_flight > 0)
		return;
	rails_stop(channel);
	if (channel->link) {
		uint64_t limit = channel->reactor->now + channel->opts.grace_ns;

		client_leave(channel, MIN(limit, channel->close_limit));
	} else if (channel->visitors == 0) {
		channel_end(channel);
	}
}

/* All that must not happen inside a function that the application called, or inside a pump. */
static void do_chores(struct task *task)
{
	struct gyre_channel *channel = container_of(task, struct gyre_channel, chores);

	calls_complete_ended(channel);
	if (channel->fences > 0)
		fences_review(channel);
	if (!TAILQ_EMPTY(&channel->blocked))
		blocked_callers_review(channel);
	if (channel->wants_room && channel->in_flight < channel->opts.depth) {
		channel->wants_room = false;
		if (channel->opts.on_room && !channel->closing)
			channel->opts.on_room(channel, channel->opts.arg);
	}
	if (channel->session.draining)
		client_leave_if_drained(channel);
	/* Whatever sets one of these defers the chores, or sets the flag itself. */
	channel->watchful = channel->wants_room || channel->fences > 0 || channel->winding_down ||
			    channel->session.draining || !TAILQ_EMPTY(&channel->blocked);
	if (channel->winding_down)
		continue_closing(channel);
}

static void cut_calls_short(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, close_timer);

	channel->close_limit = channel->reactor->now + channel->opts.grace_ns;
	for_each_call(call, channel) {
		if (call->state == CALL_FREE || call->state == CALL_ENDING)
			continue;
		channel->close_error = -ETIMEDOUT;
		call_give_up(call, -ESHUTDOWN);
	}
}

static void wind_down(struct component *component, uint64_t deadline)
{
	struct gyre_channel *channel = container_of(component, struct gyre_channel, component);

	channel->closing = true;
	channel->winding_down = true;
	reactor_timer_by(channel->reactor, &channel->close_timer, deadline);
	channel_defer_chores(channel);
}

const struct component_type channel_type = { .stage = DRAIN_CHANNELS, .drain = wind_down };

static void run_close(struct job *job)
{
	struct gyre_channel *channel = container_of(job, struct gyre_channel, close);

	channel->visitors--;
	wind_down(&channel->component, channel->close_deadline);
}

int gyre_channel_close(struct gyre_channel *channel, uint64_t drain_ns, gyre_done_fn done,
		       void *arg)
{
	if (atomic_exchange(&channel->closing, true))
		return fail(-EALREADY, "the channel is being closed already");
	channel->visitors++;
	channel->closed = done;
	channel->closed_arg = arg;
	channel->close_deadline = time_after(clock_now(), drain_ns);
	reactor_post(channel->reactor, &channel->close);
	return 0;
}

static void run_start(struct job *job)
{
	struct gyre_channel *channel = container_of(job, struct gyre_channel, start);

	component_add(channel->reactor, &channel->component);
	rails_review(channel);
}

static int parse_rails(struct gyre_channel *channel, const char *addresses)
{
	unsigned count = 1;

	if (!addresses)
		return fail(-EINVAL, "a channel needs an address");
	for (const char *at = addresses; *at; at++)
		count += *at == ',';
	if (count > GYRE_RAILS_MAX)
		return fail(-EINVAL, "%u addresses are given; a channel has at most %u", count,
			    GYRE_RAILS_MAX);
	channel->rails = calloc(count, sizeof(*channel->rails));
	if (!channel->rails)
		return fail_errno("cannot allocate a channel");

	for (; channel->rail_count < count; channel->rail_count++) {
		struct address *address = &channel->rails[channel->rail_count].address;
		size_t length = strcspn(addresses, ",");
		int error = address_parse(address, addresses, length);

		if (error)
			return error;
		if (address->transport->has_ports && address->port == 0)
			return fail(-EINVAL, "address \"%s\" has port 0; give the server's port",
				    address->text);
		addresses += length + 1;
	}
	return 0;
}

/* The large arrays are not cleared, so that an idle channel leaves their pages untouched. */
static int allocate_calls(struct gyre_channel *channel)
{
	size_t depth = channel->opts.depth;

	channel->calls = aligned_alloc(CACHE_LINE, depth * sizeof(*channel->calls));
	channel->stash = malloc(depth * channel->reactor->gyre->opts.eager_bytes);
	channel->slots = calloc(depth, sizeof(*channel->slots));
	if (!channel->calls || !channel->stash || !channel->slots)
		return fail(-ENOMEM, "cannot allocate a channel of depth %zu", depth);
	return 0;
}

static void channel_init(struct gyre_channel *channel)
{
	struct gyre_channel_opts *opts = &channel->opts;

	if (opts->key)
		opts->key = memcpy(channel->key, opts->key, sizeof(channel->key));
	copy_bytes(channel->greeting, opts->greeting, opts->greeting_len);
	opts->greeting = channel->greeting;
	random_fill(&channel->id, sizeof(channel->id));
	random_fill(&channel->seed, sizeof(channel->seed));

	channel->start.run = run_start;
	channel->close.run = run_close;
	channel->chores.run = do_chores;
	channel->close_limit = NEVER;
	timer_init(&channel->close_timer, cut_calls_short);
	TAILQ_INIT(&channel->blocked);
	calls_init(channel);
	client_init(channel);
	doubts_init(&channel->doubts);
	rails_init(channel);
}

int gyre_channel_open(struct gyre_reactor *reactor, const char *addresses,
		      const struct gyre_channel_opts *opts, struct gyre_channel **result)
{
	struct gyre_channel *channel = calloc(1, sizeof(*channel));

	if (!channel)
		return fail_errno("cannot allocate a channel");
	channel->reactor = reactor;
	gyre_channel_opts_init(&channel->opts, sizeof(channel->opts));

	int error = sized_import(&channel->opts, sizeof(channel->opts), opts, "gyre_channel_opts");

	if (!error)
		error = check_opts(&channel->opts);
	if (!error)
		error = parse_rails(channel, addresses);
	if (!error)
		error = allocate_calls(channel);
	if (!error) {
		channel_init(channel);
		error = component_reserve(reactor, &channel->component, &channel_type);
	}
	if (error) {
		channel_free(channel);
		return error;
	}
	*result = channel;
	reactor_post(reactor, &channel->start);
	return 0;
}

struct gyre_reactor *gyre_channel_reactor(const struct gyre_channel *channel)
{
	return channel->reactor;
}
