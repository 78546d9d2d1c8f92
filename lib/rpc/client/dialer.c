/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which rail to try, and when.
 *
 * Without a working link a channel tries all of its rails, in order and a little apart, and takes
 * the first that answers. With one it tries only those that it prefers, and moves back only to one
 * that has sat out its hold-down time and passed probation. That time doubles whenever a rail fails
 * soon after it was taken, so the channel does not flap. New credentials get a new link on the rail
 * in use.
 */
#include <stdlib.h>

#include "env/log.h"
#include "env/random.h"
#include "rpc/client/channel.h"

#define STAGGER_NS       (200 * GYRE_MSEC)
#define FIRST_STAGGER_NS GYRE_SEC /* a first RDMA link has a device to open */
#define BACKOFF_MIN_NS   (5 * GYRE_MSEC)
#define HOLD_DOWN_MIN_NS GYRE_SEC
#define HOLD_DOWN_MAX_NS (64 * GYRE_SEC)
/* A link that has lasted this long resets its rail's back-off. */
#define STEADY_NS GYRE_SEC
/* A silent link may just have a slow handler behind it, and a second one on its rail would too. */
#define SAME_RAIL_TICKS 30U

static bool needs_link(const struct gyre_channel *channel)
{
	return !channel->link || channel_is_silent(channel);
}

static bool is_wanted(const struct gyre_channel *channel, const struct rail *rail)
{
	if (channel_is_silent(channel))
		return rail != channel->dialer.current ||
		       channel->heartbeat.quiet_ticks >= SAME_RAIL_TICKS;
	if (channel->state == CHANNEL_UP && rail == channel->dialer.current)
		return channel->renewal.link_is_stale;
	return !channel->link || (channel->state == CHANNEL_UP && rail < channel->dialer.current);
}

bool dialer_is_proving(const struct dialer *dialer)
{
	for_each_rail(rail, dialer) {
		if (rail->state == RAIL_PROVING)
			return true;
	}
	return false;
}

/* Starts an attempt if its time has come, and else returns that time. */
static uint64_t consider_dialling(struct dialer *dialer, struct rail *rail, uint64_t now)
{
	uint64_t due = MAX(rail->retry_at, needs_link(rail->channel) ? dialer->next_dial_at
								     : rail->held_down_until);

	if (due > now)
		return due;
	dialer->next_dial_at = now + (dialer->linked_at ? STAGGER_NS : FIRST_STAGGER_NS);
	rail_dial(rail);
	return NEVER;
}

static void review(struct timer *timer)
{
	struct dialer *dialer = container_of(timer, struct dialer, review);
	struct gyre_channel *channel = channel_of(dialer);
	struct gyre_reactor *reactor = channel->config.reactor;

	for_each_rail(rail, dialer) {
		if (rail->state == RAIL_PROVING)
			continue;
		if (!is_wanted(channel, rail))
			rail_abort(rail);
		else if (rail->state == RAIL_IDLE)
			reactor_timer_by(reactor, timer,
					 consider_dialling(dialer, rail, reactor->now));
		else if (rail->state == RAIL_CLEARED)
			rail_connect(rail);
		else if (rail->state == RAIL_CHALLENGED && !dialer_is_proving(dialer) &&
			 (needs_link(channel) || rail == dialer->current ||
			  rail->probes >= PROBATION_PROBES))
			rail_prove(rail);
	}
}

void dialer_review(struct dialer *dialer)
{
	struct gyre_reactor *reactor = channel_of(dialer)->config.reactor;

	reactor_timer_by(reactor, &dialer->review, reactor->now);
}

void dialer_stop(struct dialer *dialer)
{
	for_each_rail(rail, dialer)
		rail_abort(rail);
	reactor_timer(channel_of(dialer)->config.reactor, &dialer->review, NEVER);
}

int dialer_init(struct dialer *dialer, const char *addresses)
{
	if (!addresses)
		return fail(-EINVAL, "a channel needs an address");
	dialer->rail_count = 1;
	for (const char *at = addresses; *at; at++)
		dialer->rail_count += *at == ',';
	if (dialer->rail_count > GYRE_RAILS_MAX)
		return fail(-EINVAL, "%u addresses are given; a channel has at most %u",
			    dialer->rail_count, GYRE_RAILS_MAX);
	dialer->current = dialer->rails = calloc(dialer->rail_count, sizeof(*dialer->rails));
	if (!dialer->rails)
		return fail_errno("cannot allocate a channel");
	random_fill(&dialer->nonce_seed, sizeof(dialer->nonce_seed));
	timer_init(&dialer->review, review);

	for_each_rail(rail, dialer) {
		size_t length = strcspn(addresses, ",");
		int error = address_parse(&rail->address, addresses, length);

		if (error)
			return error;
		if (rail->address.transport->has_ports && rail->address.port == 0)
			return fail(-EINVAL, "address \"%s\" has port 0; give the server's port",
				    rail->address.text);
		if (address_is_any(&rail->address))
			return fail(-EINVAL,
				    "address \"%s\" has the host *, which only a server can listen "
				    "on; give the server's name or IP address",
				    rail->address.text);
		rail_init(rail, channel_of(dialer));
		addresses += length + 1;
	}
	return 0;
}

/* The wait varies by up to a quarter, so that a server's clients do not all come back at once. */
static void back_off(struct dialer *dialer, struct rail *rail)
{
	const struct channel_config *config = &channel_of(dialer)->config;
	uint8_t chance = config->id.bytes[dialer->dials % SECRET_BYTES];

	rail->retry_at = config->reactor->now + rail->backoff - rail->backoff * chance / 1024;
	rail->backoff = MIN(MAX(rail->backoff * 2, BACKOFF_MIN_NS), config->opts.backoff_max_ns);
	if (dialer->rail_count > 1)
		rail->retry_at += BACKOFF_MIN_NS; /* the others go first */
	dialer->next_dial_at = 0;
}

/* A name with several addresses has failed once a server has answered, or all have been tried. */
static bool has_failed(const struct rail *rail)
{
	return rail->failures > 0 && (rail->connected || rail->failures >= rail->endpoint_count);
}

static bool all_have_failed(const struct dialer *dialer)
{
	for_each_rail(rail, dialer) {
		if (!has_failed(rail))
			return false;
	}
	return true;
}

int dialer_refusal(const struct dialer *dialer)
{
	if (dialer->linked_at != 0 || !all_have_failed(dialer))
		return 0;
	for_each_rail(rail, dialer) {
		if (rail->refused)
			return rail->last_error;
	}
	return 0;
}

void dialer_note_failed_attempt(struct dialer *dialer, struct rail *rail, int error,
				const char *cause)
{
	struct gyre_channel *channel = channel_of(dialer);
	/* A name with several addresses may fail in two ways by turns. */
	bool news = error != rail->last_error && error != rail->earlier_error;

	/* The count picks the name's next address, so an attempt that goes on must not skip any. */
	if (rail->state == RAIL_IDLE || rail->failures == 0)
		rail->failures++;
	if (error != rail->last_error)
		rail->earlier_error = rail->last_error;
	rail->last_error = error;
	back_off(dialer, rail);
	dialer_review(dialer);
	channel_schedule_review(channel);

	if (news)
		log_line(GYRE_LOG_WARNING, "%s: %s", rail->address.text, cause);
	if (channel->state == CHANNEL_CONNECTING
		    ? all_have_failed(dialer)
		    : channel->state == CHANNEL_SWITCHING || (news && needs_link(channel)))
		channel_report_down(channel, rail, error, cause);
	else if (news && channel->state == CHANNEL_UP && rail == dialer->current &&
		 channel->renewal.link_is_stale)
		channel_report_failed_renewal(channel, error, cause);
}

void dialer_note_failed_link(struct dialer *dialer)
{
	struct rail *rail = dialer->current;
	uint64_t now = channel_of(dialer)->config.reactor->now;
	uint64_t lasted = now - dialer->linked_at;

	if (lasted >= STEADY_NS)
		rail->backoff = 0;
	back_off(dialer, rail);
	rail->hold_down = lasted >= HOLD_DOWN_MAX_NS ? 0 : rail->hold_down * 2;
	rail->hold_down = MIN(MAX(rail->hold_down, HOLD_DOWN_MIN_NS), HOLD_DOWN_MAX_NS);
	rail->held_down_until = now + rail->hold_down;
}
