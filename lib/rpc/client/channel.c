/* SPDX-License-Identifier: BSD-3-Clause */

/* A channel's states, the link in use, and what the application is told of them. */
#include <stdio.h>

#include "env/log.h"
#include "rpc/client/client_send.h"

#define LINKLESS STATES(CHANNEL_CONNECTING, CHANNEL_DOWN, CHANNEL_SWITCHING)
#define LOSS     STATES(CHANNEL_DOWN, CHANNEL_LEAVING)

static const uint16_t channel_moves[CHANNEL_STATES] = {
	[CHANNEL_CONNECTING] = STATES(CHANNEL_UP, CHANNEL_DOWN),
	[CHANNEL_DOWN] = STATES(CHANNEL_UP),
	[CHANNEL_SWITCHING] = STATES(CHANNEL_UP, CHANNEL_DOWN),
	[CHANNEL_UP] =
		STATES(CHANNEL_SWITCHING, CHANNEL_SILENT, CHANNEL_DRAINING, CHANNEL_PARTING) | LOSS,
	[CHANNEL_PARTING] = STATES(CHANNEL_SWITCHING, CHANNEL_SILENT, CHANNEL_DRAINING) | LOSS,
	[CHANNEL_SILENT] = STATES(CHANNEL_UP) | LOSS,
	[CHANNEL_DRAINING] = STATES(CHANNEL_DRAINING_SILENT) | LOSS,
	[CHANNEL_DRAINING_SILENT] = STATES(CHANNEL_DRAINING) | LOSS,
	[CHANNEL_LEAVING] = STATES(CHANNEL_DOWN, CHANNEL_SWITCHING),
};

static size_t derive_payload_max(const struct gyre_channel *channel)
{
	return channel->link ? channel->session.terms.max_payload : GYRE_PAYLOAD_MAX;
}

/* Whatever makes this true either schedules the review, which stores it, or sets the flag. */
static bool derive_has_waiters(const struct gyre_channel *channel)
{
	return channel->wants_room || channel->fences.waiting > 0 || channel->closing.begun ||
	       channel_is_draining(channel) || channel->state == CHANNEL_PARTING ||
	       !TAILQ_EMPTY(&channel->blocking);
}

/* `channel->link` has been set to suit the new state. */
static void channel_move(struct gyre_channel *channel, enum channel_state to)
{
	channel->leaves_for_name = channel->state == CHANNEL_PARTING && to == CHANNEL_LEAVING;
	STATE_MOVE(channel_state, channel, channel_moves, to);
	channel->payload_max = derive_payload_max(channel);
	dialer_review(&channel->dialer);
	readers_note_state(&channel->readers);
	channel_schedule_pump(channel);
	channel_schedule_review(channel);
}

static void notify(struct gyre_channel *channel, const struct gyre_channel_event *event)
{
	const struct gyre_channel_opts *opts = &channel->config.opts;

	if (opts->on_state && !channel->shared.closing)
		opts->on_state(channel, event, opts->arg);
}

void channel_report_down(struct gyre_channel *channel, const struct rail *rail, int error,
			 const char *cause)
{
	struct gyre_channel_event event = {
		.state = GYRE_CHANNEL_DOWN,
		.error = error,
		.cause = channel->stats.last_cause,
		.address = rail->address.text,
		.connected = rail->connected,
	};

	if (state_in(channel->state, CHANNEL_CONNECTING, CHANNEL_SWITCHING))
		channel_move(channel, CHANNEL_DOWN);
	channel->stats.last_error = error;
	snprintf(channel->stats.last_cause, sizeof(channel->stats.last_cause), "%s", cause);
	for_each_call(call, &channel->calls) {
		if (call_is(call, CALL_UNSENT) && (call->flags & GYRE_CALL_FAIL_FAST) &&
		    !call->history.sent)
			call_give_up(call, -ENOTCONN);
	}
	notify(channel, &event);
}

static void report_up(struct gyre_channel *channel, bool new_session, int renewal,
		      const char *cause)
{
	struct gyre_channel_event event = {
		.state = GYRE_CHANNEL_UP,
		.cause = cause,
		.address = channel->dialer.current->address.text,
		.new_session = new_session,
		.greeting = channel->session.greeting,
		.greeting_len = channel->session.greeting_len,
		.incarnation = channel->session.run.incarnation,
		.renewal = renewal,
	};

	notify(channel, &event);
}

void channel_report_failed_renewal(struct gyre_channel *channel, int error, const char *cause)
{
	report_up(channel, false, error, cause);
}

void channel_begin_parting(struct gyre_channel *channel)
{
	if (channel->state == CHANNEL_UP)
		channel_move(channel, CHANNEL_PARTING);
}

static void come_up(struct gyre_channel *channel, bool new_session)
{
	bool is_renewing = channel->renewal.is_renaming || channel->renewal.link_is_stale;

	if (channel->state != CHANNEL_CONNECTING)
		log_line(GYRE_LOG_NOTICE, "%s: up, %s%s", channel->dialer.current->address.text,
			 new_session ? "with a new session" : "and the session goes on",
			 is_renewing ? ", still under the earlier credentials" : "");
	channel_move(channel, CHANNEL_UP);
	if (channel->renewal.is_renaming)
		channel_begin_parting(channel);
	report_up(channel, new_session, is_renewing ? -EINPROGRESS : 0, "the server answers");
}

/* Whatever was under way on the link must be done again on the next. */
static void detach_link(struct gyre_channel *channel, bool another_follows)
{
	if (!channel_is_silent(channel))
		channel->dialer.missing_since = channel->config.reactor->now;
	if (channel_is_draining(channel))
		readers_interrupt(&channel->readers, -ESHUTDOWN, SERVER_DRAINS);
	channel->shuns_invalidations |= channel->link->invalidation_failed;
	channel->link = NULL;
	channel->pending = 0;
	channel->directory.asked = false;
	heartbeat_stop(&channel->heartbeat);
	reactor_timer(channel->config.reactor, &channel->bye_timer, NEVER);
	channel_move(channel, another_follows && channel_public_state(channel) == GYRE_CHANNEL_UP
				      ? CHANNEL_SWITCHING
				      : CHANNEL_DOWN);
	for_each_call(call, &channel->calls) {
		call->history.exposed = call->history.arriving = false;
		if (!call_is(call, STATES(CALL_SENT, CALL_DEFERRED, CALL_UPLOADING)))
			continue;
		if (call_has_lost_payload(call) && !channel->session.knows_extensions)
			call_give_up(call, -ECONNRESET);
		else
			call_queue_to_send(call);
	}
}

static void on_link_lost(struct link *link, int error, const char *cause)
{
	struct gyre_channel *channel = link->owner;
	struct dialer *dialer = &channel->dialer;
	bool leaving = channel->state == CHANNEL_LEAVING;
	bool silent = channel_is_silent(channel);
	/* A server drops the old link when it takes a new one, and we may hear of that first. */
	bool replaced = dialer_is_proving(dialer) && !silent;

	detach_link(channel, replaced || channel->leaves_for_name);
	if (leaving) {
		/* The server has finished all that it started, so no doubt about it is left. */
		client_session_forget(&channel->session, &channel->session.idempotent);
		channel->session.shard = -1;
		dialer->current->backoff = dialer->current->retry_at = dialer->next_dial_at = 0;
		return;
	}
	if (replaced)
		return;
	if (!silent)
		dialer_note_failed_link(dialer);
	dialer->current->last_error = error;
	log_line(GYRE_LOG_WARNING, "%s: the link is lost: %s", dialer->current->address.text,
		 cause);
	channel_report_down(channel, dialer->current, error, cause);
}

void channel_adopt_link(struct gyre_channel *channel, struct rail *rail, struct link *link,
			const struct handshake *welcome)
{
	static const struct link_events events = {
		.receive = client_receive,
		.place = client_receive_place,
		.progress = client_receive_progress,
		.landed = client_receive_landed,
		.pump = client_send_pump,
		.lost = on_link_lost,
	};
	struct dialer *dialer = &channel->dialer;
	bool resumed = welcome->flags & SESSION_RESUMED;

	if (channel->link) {
		link_close(channel->link);
		detach_link(channel, true);
	}
	if (resumed)
		slots_resume(&channel->slots);
	else
		client_session_begin(&channel->session, &rail->terms, welcome);
	channel->session.has_orphans = welcome->flags & SESSION_ORPHANS;

	if (!(welcome->flags & SESSION_CONDUIT))
		link->conduit.ops = NULL;
	link->events = &events;
	link->owner = channel;
	channel->link = link;
	channel->stats.reconnects += dialer->linked_at != 0;
	channel->renewal.link_is_stale = dialer->epoch <= channel->renewal.stale_epoch;
	dialer->current = rail;
	dialer->linked_at = MAX(channel->config.reactor->now, 1);
	heartbeat_start(&channel->heartbeat);
	readers_resume(&channel->readers);
	identity_note_answer(rail, link, channel->session.run.incarnation);
	if (!resumed)
		fences_note_new_session(&channel->fences, welcome->flags & SESSION_STRAGGLERS);
	come_up(channel, !resumed);
}

void channel_on_silence(struct gyre_channel *channel, uint64_t duration)
{
	struct dialer *dialer = &channel->dialer;
	char cause[CAUSE_MAX];

	channel_move(channel,
		     channel_is_draining(channel) ? CHANNEL_DRAINING_SILENT : CHANNEL_SILENT);
	channel->link->silent = true;
	dialer->missing_since = channel->config.reactor->now;
	dialer_note_failed_link(dialer);
	snprintf(cause, sizeof(cause),
		 "the server has not answered for %lu ms; a handler is slow, or the path is cut",
		 (unsigned long)(duration / GYRE_MSEC));
	log_line(GYRE_LOG_WARNING, "%s: %s", dialer->current->address.text, cause);
	channel_report_down(channel, dialer->current, -ETIMEDOUT, cause);
}

void channel_on_end_of_silence(struct gyre_channel *channel)
{
	channel->heartbeat.quiet_ticks = 0;
	channel->link->silent = false;
	if (channel_is_draining(channel))
		channel_move(channel, CHANNEL_DRAINING);
	else
		come_up(channel, false);
}

void channel_on_draining(struct gyre_channel *channel)
{
	if (!state_in(channel->state, CHANNEL_UP, CHANNEL_PARTING))
		return;
	channel_move(channel, CHANNEL_DRAINING);
	channel_report_down(channel, channel->dialer.current, -ESHUTDOWN,
			    "the server is draining; calls wait for its successor");
}

void channel_leave(struct gyre_channel *channel, uint64_t limit)
{
	reactor_timer_by(channel->config.reactor, &channel->bye_timer, limit);
	if (channel->state == CHANNEL_LEAVING)
		return;
	channel_move(channel, CHANNEL_LEAVING);
	readers_interrupt(&channel->readers, -ESHUTDOWN, SERVER_DRAINS);
	dialer_stop(&channel->dialer);
	heartbeat_stop(&channel->heartbeat);
	channel_send_later(channel, MSG_BYE);
}

static void on_bye_unanswered(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, bye_timer);

	link_fail(channel->link, -ETIMEDOUT, "the server did not answer the goodbye");
}

/* Whether the server has finished every call that it has. One that drains turns some back. */
static bool server_is_done(const struct gyre_channel *channel)
{
	for_each_slot(slot, &channel->slots) {
		bool turned_back = channel_is_draining(channel) && slot->call &&
				   slot->call->state == CALL_DEFERRED;

		if (slot_is_taken(slot) && !turned_back)
			return false;
	}
	return !channel->session.has_orphans;
}

void channel_continue_parting(struct gyre_channel *channel)
{
	if (channel->state != CHANNEL_PARTING || !server_is_done(channel))
		return;
	readers_interrupt(&channel->readers, -ECONNRESET, "its channel has taken another identity");
	channel_leave(channel, channel->config.reactor->now + channel->config.opts.grace_ns);
}

static bool has_wanted_room(const struct gyre_channel *channel)
{
	bool room = channel->calls.headroom > 0;

	for (unsigned i = 0; i <= CLASS_TOO_DEEP && channel->session.has_classes && !room; i++)
		room = (channel->wants_room >> i & 1) && call_table_has_spare(&channel->calls, i);
	return room;
}

static void review(struct task *task)
{
	struct gyre_channel *channel = container_of(task, struct gyre_channel, review);
	const struct gyre_channel_opts *opts = &channel->config.opts;
	int refusal = dialer_refusal(&channel->dialer);
	struct call *call;

	while (refusal && (call = call_table_first(&channel->calls, CALL_NEEDS_SLOT)
					  ?: call_table_first(&channel->calls, CALL_NEEDS_NAME)))
		call_fail(call, refusal);
	if (channel->directory.wanted)
		directory_review(&channel->directory);
	unsized_review(&channel->calls);
	call_table_complete(&channel->calls);
	readers_review(&channel->readers);
	if (channel->fences.waiting > 0)
		fences_review(&channel->fences);
	if (!TAILQ_EMPTY(&channel->blocking))
		blocking_review(&channel->blocking);
	if (channel->wants_room && has_wanted_room(channel)) {
		channel->wants_room = 0;
		if (opts->on_room && !channel->shared.closing)
			opts->on_room(channel, opts->arg);
	}
	if (channel->renewal.is_renaming)
		renewal_review(&channel->renewal);
	if (channel_is_draining(channel) && server_is_done(channel) &&
	    !readers_are_reading(&channel->readers))
		channel_leave(channel, channel->config.reactor->now + opts->grace_ns);
	channel->has_waiters = derive_has_waiters(channel);
	if (channel->closing.begun)
		channel_continue_closing(channel);
}

void channel_init(struct gyre_channel *channel)
{
	channel->session.shard = -1;
	channel->payload_max = derive_payload_max(channel);
	channel->review.run = review;
	TAILQ_INIT(&channel->blocking);
	timer_init(&channel->bye_timer, on_bye_unanswered);
	timer_init(&channel->ack_timer, client_send_acks_now);
	heartbeat_init(&channel->heartbeat);
	fences_init(&channel->fences);
	readers_init(&channel->readers);
	channel->directory.wanted = channel->config.opts.prefetch_names;
}

void channel_verify(struct component *component)
{
	const struct gyre_channel *channel =
		container_of(component, struct gyre_channel, component);
	uint32_t fences = 0;

	assert((channel->link == NULL) == (LINKLESS >> channel->state & 1));
	assert(channel->state != CHANNEL_UP || !channel->renewal.is_renaming);
	assert(channel->payload_max == derive_payload_max(channel));
	assert(channel->has_waiters || channel->review.queued || !derive_has_waiters(channel));
	assert(channel->slots.regular ==
	       (channel->session.exists ? channel->session.terms.slots : 0));
	assert(channel->link ? channel->session.exists : channel->pending == 0);
	for_each_call(call, &channel->calls) {
		assert(channel->link ||
		       !call_is(call, STATES(CALL_SENT, CALL_DEFERRED, CALL_UPLOADING)));
		fences += call->state == CALL_FENCE;
	}
	assert(fences == channel->fences.waiting);
	if (channel->link)
		link_verify(channel->link);
	call_table_verify(&channel->calls);
	slots_verify(&channel->slots);
}
