/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which rail to try, and when.
 *
 * Without a working link a channel tries all of its rails, in order and a little apart, and takes
 * the first that answers. With one it tries only those that it prefers, and moves back only to one
 * that has sat out its distrust and passed probation. Distrust doubles each time that a rail fails
 * soon after it was taken, so the channel does not flap.
 */
#include "env/log.h"
#include "rpc/client/channel.h"

#define STAGGER_NS       (200 * GYRE_MSEC)
#define FIRST_STAGGER_NS GYRE_SEC /* a first RDMA link has a device to open */
#define BACKOFF_MIN_NS   (5 * GYRE_MSEC)
#define DISTRUST_MIN_NS  GYRE_SEC
#define DISTRUST_MAX_NS  (64 * GYRE_SEC)
/* A link that lasted this long was a good one, as far as back-off goes. */
#define STEADY_NS GYRE_SEC
/* A silent link may just have a slow handler behind it, and a second one on its rail would too. */
#define SAME_RAIL_TICKS 30U

static bool needs_link(const struct gyre_channel *channel)
{
	return !channel->link || channel->silent;
}

static bool is_wanted(const struct rail *rail)
{
	const struct gyre_channel *channel = rail->channel;

	if (!channel->link)
		return true;
	if (channel->session.leaving)
		return false;
	if (channel->silent)
		return rail != channel->rail || channel->quiet_ticks >= SAME_RAIL_TICKS;
	return rail < channel->rail && !channel->session.draining;
}

bool rails_proving(const struct gyre_channel *channel)
{
	for_each_rail(rail, channel) {
		if (rail->state == DIAL_PROVING)
			return true;
	}
	return false;
}

/* Starts an attempt if its time has come, and else returns that time. */
static uint64_t consider_dialling(struct rail *rail)
{
	struct gyre_channel *channel = rail->channel;
	uint64_t now = channel->reactor->now;
	uint64_t due =
		MAX(rail->retry_at, needs_link(channel) ? channel->next_dial_at : rail->trusted_at);

	if (due > now)
		return due;
	channel->next_dial_at = now + (channel->linked_at ? STAGGER_NS : FIRST_STAGGER_NS);
	dial_start(rail);
	return NEVER;
}

static void review(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, review);

	for_each_rail(rail, channel) {
		if (rail->state == DIAL_PROVING)
			continue;
		if (!is_wanted(rail))
			dial_abort(rail);
		else if (rail->state == DIAL_IDLE)
			reactor_timer_by(channel->reactor, timer, consider_dialling(rail));
		else if (rail->state == DIAL_CLEARED)
			dial_connect(rail);
		else if (rail->state == DIAL_CHALLENGED && !rails_proving(channel) &&
			 (needs_link(channel) || dial_has_passed_probation(rail)))
			dial_prove(rail);
	}
}

void rails_review(struct gyre_channel *channel)
{
	reactor_timer_by(channel->reactor, &channel->review, channel->reactor->now);
}

void rails_init(struct gyre_channel *channel)
{
	timer_init(&channel->review, review);
	channel->rail = channel->rails;
	for_each_rail(rail, channel) {
		rail->channel = channel;
		dial_init(rail);
	}
}

void rails_stop(struct gyre_channel *channel)
{
	for_each_rail(rail, channel)
		dial_abort(rail);
	reactor_timer(channel->reactor, &channel->review, NEVER);
}

/* The wait varies by up to a quarter, so that a server's clients do not all come back at once. */
static void back_off(struct rail *rail)
{
	struct gyre_channel *channel = rail->channel;
	uint8_t chance = channel->id.bytes[channel->dials % SECRET_BYTES];

	rail->retry_at = channel->reactor->now + rail->backoff - rail->backoff * chance / 1024;
	rail->backoff = MIN(MAX(rail->backoff * 2, BACKOFF_MIN_NS), channel->opts.backoff_max_ns);
	if (channel->rail_count > 1)
		rail->retry_at += BACKOFF_MIN_NS; /* the others go first */
	channel->next_dial_at = 0;
}

static bool all_have_failed(const struct gyre_channel *channel)
{
	for_each_rail(rail, channel) {
		if (rail->failures == 0)
			return false;
	}
	return true;
}

void rail_attempt_failed(struct rail *rail, int error, const char *cause)
{
	struct gyre_channel *channel = rail->channel;
	/* A name with several addresses may fail in two ways by turns. */
	bool news = error != rail->last_error && error != rail->earlier_error;

	rail->failures++;
	if (error != rail->last_error)
		rail->earlier_error = rail->last_error;
	rail->last_error = error;
	back_off(rail);
	rails_review(channel);

	if (news)
		log_line(GYRE_LOG_WARNING, "%s: %s", rail->address.text, cause);
	if (channel->state == GYRE_CHANNEL_CONNECTING
		    ? all_have_failed(channel)
		    : needs_link(channel) && (news || channel->state == GYRE_CHANNEL_UP))
		channel_report(channel, rail, error, cause);
}

void rail_failed_in_use(struct rail *rail)
{
	uint64_t now = rail->channel->reactor->now;
	uint64_t lasted = now - rail->channel->linked_at;

	if (lasted >= STEADY_NS)
		rail->backoff = 0;
	back_off(rail);
	rail->distrust = lasted >= DISTRUST_MAX_NS ? 0 : rail->distrust * 2;
	rail->distrust = MIN(MAX(rail->distrust, DISTRUST_MIN_NS), DISTRUST_MAX_NS);
	rail->trusted_at = now + rail->distrust;
}
