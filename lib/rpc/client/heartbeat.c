/* SPDX-License-Identifier: BSD-3-Clause */

/* Noticing that the link in use has fallen silent. */
#include "rpc/client/channel.h"

#define SILENT_TICKS  4U
#define EXCUSED_TICKS 26U
#define IDLE_TICKS    50U

/*
 * Each idle channel has its own tick in a period that all share. So those that came up together do
 * not ping together, and a reactor with thousands is still disturbed only once in a tick.
 */
static uint64_t next_idle_tick(const struct channel_config *config)
{
	uint64_t interval = config->opts.heartbeat_ns;
	uint64_t tick = config->reactor->now / interval + 2;
	uint16_t own;

	memcpy(&own, config->id.bytes, sizeof(own));
	return (tick + (own + IDLE_TICKS - tick % IDLE_TICKS) % IDLE_TICKS) * interval;
}

/* Congestion stops the count just short of silence. Each PING makes the path show itself again. */
static bool excuse_silence(struct heartbeat *heartbeat)
{
	struct gyre_channel *channel = channel_of(heartbeat);

	if (heartbeat->quiet_ticks != SILENT_TICKS - 1 ||
	    heartbeat->excused_ticks == EXCUSED_TICKS || !link_is_congested(channel->link))
		return false;
	heartbeat->excused_ticks++;
	channel_send_later(channel, MSG_PING);
	return true;
}

static void on_tick(struct timer *timer)
{
	struct heartbeat *heartbeat = container_of(timer, struct heartbeat, tick);
	struct gyre_channel *channel = channel_of(heartbeat);
	const struct channel_config *config = &channel->config;
	bool queued = call_table_first(&channel->calls, CALL_NEEDS_SLOT);

	if (heartbeat->heard)
		heartbeat->quiet_ticks = heartbeat->excused_ticks = 0;
	else if (!excuse_silence(heartbeat))
		heartbeat->quiet_ticks++;
	heartbeat->heard = false;
	heartbeat->idle = heartbeat->quiet_ticks == 0 && call_table_in_flight(&channel->calls) == 0;
	reactor_timer(config->reactor, timer,
		      heartbeat->idle ? next_idle_tick(config)
				      : config->reactor->now + config->opts.heartbeat_ns);
	if (!queued)
		memset(heartbeat->pulse.round_trips, 0, sizeof(heartbeat->pulse.round_trips));
	if (queued && heartbeat->quiet_ticks != 1 &&
	    pulse_may_ping(&heartbeat->pulse, config->reactor->now))
		channel_send_later(channel, MSG_PING);
	if (heartbeat->quiet_ticks == 1) {
		channel->stats.heartbeats++;
		pulse_may_ping(&heartbeat->pulse, config->reactor->now);
		channel_send_later(channel, MSG_PING);
	} else if (heartbeat->quiet_ticks == SILENT_TICKS && !channel_is_silent(channel)) {
		channel_on_silence(channel, (SILENT_TICKS + heartbeat->excused_ticks) *
						    config->opts.heartbeat_ns);
	}
	if (channel_is_silent(channel))
		dialer_review(&channel->dialer);
}

void heartbeat_init(struct heartbeat *heartbeat)
{
	timer_init(&heartbeat->tick, on_tick);
}

void heartbeat_start(struct heartbeat *heartbeat)
{
	const struct channel_config *config = &channel_of(heartbeat)->config;

	heartbeat->heard = true;
	heartbeat->pulse = (struct pulse){ 0 };
	if (config->opts.heartbeat_ns)
		heartbeat_quicken(heartbeat, config->reactor->now);
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
	heartbeat->idle = false;
	heartbeat->quiet_ticks = 0;
	reactor_timer(channel_of(heartbeat)->config.reactor, &heartbeat->tick, NEVER);
}

OUT_OF_LINE void heartbeat_quicken(struct heartbeat *heartbeat, uint64_t now)
{
	const struct channel_config *config = &channel_of(heartbeat)->config;

	heartbeat->idle = false;
	reactor_timer_by(config->reactor, &heartbeat->tick, now + config->opts.heartbeat_ns);
}
