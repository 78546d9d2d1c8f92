/* SPDX-License-Identifier: BSD-3-Clause */

/* The steps of gyre-doctor ping that open a channel to one address: "connect" and "handshake". */
#include <err.h>
#include <errno.h>

#include "latch.h"
#include "ping.h"

#define POOL_BYTES (2U << 20) /* the least, so that ping works under a low memlock limit */
/* How long past its deadline ping waits for the channel's own verdict, or for a link to end. */
#define GRACE_NS (100 * GYRE_MSEC)

/* The channel's first event. The reactor fills this in, then opens `settled`. */
struct first_event {
	struct latch settled;
	enum gyre_channel_state state;
	struct link_failure failure; /* its cause lies in `stats` */
	struct gyre_channel_stats stats;
};

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct first_event *first = arg;

	if (first->state != GYRE_CHANNEL_CONNECTING || event->state == GYRE_CHANNEL_CONNECTING)
		return;
	first->state = event->state;
	first->failure =
		(struct link_failure){ event->connected, event->error, first->stats.last_cause };
	gyre_channel_stats(channel, &first->stats, sizeof(first->stats));
	latch_open(&first->settled);
}

static enum reach report_failure(const struct target *target, const struct link_failure *failure)
{
	if (failure->connected)
		ping_step_passed("connect", "the peer accepts connections");
	ping_step_failed(failure->connected ? "handshake" : "connect",
			 ping_link_causes(target, failure), "%s", failure->cause);
	return failure->connected ? REACH_FAULTY : REACH_NOBODY;
}

static enum reach try_channel(const struct target *target, const struct ping_opts *ping,
			      struct gyre_channel_opts opts, struct gyre *gyre,
			      struct first_event *first)
{
	static const struct link_failure late = { true, -ETIMEDOUT, "it did not end in time" };
	struct gyre_channel *channel;

	opts.connect_timeout_ns = ping_time_left(target);
	opts.grace_ns = GRACE_NS;
	opts.on_state = on_state;
	opts.arg = first;
	if (gyre_channel_open(gyre_reactor_at(gyre, 0), target->address, &opts, &channel)) {
		warnx("%s", gyre_last_error());
		return REACH_UNUSABLE;
	}
	/* A channel whose handshake has got halfway would give itself as long again. */
	if (!latch_opens_within(&first->settled, opts.connect_timeout_ns + GRACE_NS))
		return report_failure(target, &late);
	if (first->state != GYRE_CHANNEL_UP)
		return report_failure(target, &first->failure);
	ping_step_passed("connect", "the peer accepts connections");
	ping_step_passed("handshake", "shard %d, %u slots, payloads up to %u bytes%s",
			 first->stats.shard, first->stats.slots, first->stats.max_payload,
			 first->stats.sealed ? ", sealed" : "");
	return ping_calls(target, ping, channel, &first->stats) ? REACH_HEALTHY : REACH_FAULTY;
}

static int start_runtime(struct gyre **gyre)
{
	struct gyre_opts runtime;

	gyre_opts_init(&runtime, sizeof(runtime));
	runtime.cores = GYRE_CORES_UNPINNED;
	runtime.pool_bytes = POOL_BYTES;
	runtime.hugepages = GYRE_HUGEPAGES_NEVER;
	return gyre_start(&runtime, gyre);
}

void ping_link_prepare(void)
{
	struct gyre *gyre;

	if (start_runtime(&gyre) == 0)
		gyre_stop(gyre, 0);
}

enum reach ping_link(const struct target *target, const struct ping_opts *opts,
		     const struct gyre_channel_opts *channel)
{
	struct first_event first = { .state = GYRE_CHANNEL_CONNECTING };
	struct gyre *gyre;

	if (start_runtime(&gyre)) {
		ping_step_failed("connect", "Gyre cannot start on this host: run gyre-doctor", "%s",
				 gyre_last_error());
		return REACH_FAULTY;
	}
	latch_init(&first.settled);

	enum reach reach = try_channel(target, opts, *channel, gyre, &first);

	gyre_stop(gyre, 0);
	return reach;
}
