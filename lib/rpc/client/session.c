/* SPDX-License-Identifier: BSD-3-Clause */

/* The link that a channel uses, its heartbeat, and what becomes of calls and slots across links. */
#include <stdio.h>

#include "env/log.h"
#include "rpc/client/channel.h"

#define SILENT_TICKS 4U
#define IDLE_TICKS   50U

/* Whatever was under way on the link must be done again on the next. */
static void let_go_of_link(struct gyre_channel *channel)
{
	if (!channel->silent)
		channel->missing_since = channel->reactor->now;
	channel->link = channel->plain_link = NULL;
	channel->words_owed = 0;
	channel->payload_max = GYRE_PAYLOAD_MAX;
	channel->silent = channel->resting = false;
	channel->quiet_ticks = 0;
	reactor_timer(channel->reactor, &channel->pulse, NEVER);
	reactor_timer(channel->reactor, &channel->farewell, NEVER);

	for_each_call(call, channel) {
		call->is.exposed = false;
		if (call->state == CALL_SENT || call->state == CALL_DEFERRED ||
		    call->state == CALL_UPLOADING)
			call_requeue(call);
	}
}

/* Cancels and acknowledgements may have been lost with the last link. */
static void repeat_words(struct gyre_channel *channel)
{
	channel->cancels_owed = 0;
	SLIST_INIT(&channel->unacknowledged);
	SLIST_INIT(&channel->vacant);
	for (uint32_t i = channel->terms.slots; i > 0; i--) {
		struct slot *slot = &channel->slots[i - 1];

		slot->owes_cancel = slot->cancelled;
		channel->cancels_owed += slot->owes_cancel;
		if (slot->order == 0)
			SLIST_INSERT_HEAD(slot->sequence ? &channel->unacknowledged
							 : &channel->vacant,
					  slot, entry);
	}
	channel->acks_due = true;
}

static void reset_slots(struct gyre_channel *channel)
{
	channel->cancels_owed = 0;
	SLIST_INIT(&channel->unacknowledged);
	SLIST_INIT(&channel->vacant);
	for (uint32_t i = channel->terms.slots; i > 0; i--) {
		struct slot *slot = &channel->slots[i - 1];

		*slot = (struct slot){ .index = (uint16_t)(i - 1) };
		SLIST_INSERT_HEAD(&channel->vacant, slot, entry);
	}
}

/* A call starts over in the next session only if that cannot make it take effect twice. */
static void orphan(struct call *call, const struct method_set *successor)
{
	const struct method_set *former = &call->channel->session.idempotent;

	call->slot = NULL;
	if (call->state == CALL_ENDING)
		return;
	call->is.ran |= call->is.unanswered;
	call->is.unanswered = call->is.writable = false;
	call->hold.moved = 0;
	if (call->is.ran &&
	    !(method_set_has(former, call->method) && method_set_has(successor, call->method)))
		call_give_up(call, -ECONNRESET);
	else
		call_requeue(call);
}

/* `successor` has the methods that will be idempotent in the next session. */
void client_forget_session(struct gyre_channel *channel, const struct method_set *successor)
{
	struct client_session *session = &channel->session;

	doubts_note_lost_session(channel);
	for_each_call(call, channel) {
		if (call->slot)
			orphan(call, successor);
	}
	channel->terms.slots = 0;
	reset_slots(channel);
	session->exists = session->draining = session->leaving = session->unsettled = false;
	channel_defer_chores(channel);
}

static void lost(struct link *link, int error, const char *cause)
{
	struct gyre_channel *channel = link->owner;
	bool was_silent = channel->silent;

	let_go_of_link(channel);
	rails_review(channel);
	channel_defer_chores(channel);

	if (channel->session.leaving) {
		client_forget_session(channel, &channel->session.idempotent);
		channel->session.home = -1;
		channel->rail->backoff = channel->rail->retry_at = channel->next_dial_at = 0;
		return;
	}
	/* A server drops the old link when it takes a new one, and we may hear of that first. */
	if (rails_proving(channel) && !was_silent)
		return;
	if (!was_silent)
		rail_failed_in_use(channel->rail);
	channel->rail->last_error = error;
	log_line(GYRE_LOG_WARNING, "%s: the link is lost: %s", channel->rail->address.text, cause);
	channel_report(channel, channel->rail, error, cause);
}

static void begin_session(struct gyre_channel *channel, const struct rail *rail,
			  const struct handshake *welcome)
{
	struct client_session *session = &channel->session;

	if (session->exists)
		client_forget_session(channel, &welcome->idempotent);
	/* Calls that lost their session earlier could not yet know what this server declares. */
	for_each_call(call, channel) {
		if ((call->state == CALL_QUEUED || call->state == CALL_STRANDED) && call->is.ran &&
		    !method_set_has(&welcome->idempotent, call->method))
			call_give_up(call, -ECONNRESET);
	}
	if (welcome->incarnation != session->run.incarnation)
		identity_forget(channel);
	channel->terms = rail->terms;
	reset_slots(channel);
	*session = (struct client_session){
		.exists = true,
		.home = (int)welcome->shard,
		.takes_inquiries = welcome->length[FIELD_PLACE] > 0,
		.run = { welcome->incarnation, welcome->place },
		.timeout_ns = welcome->session_timeout_ns ?: SESSION_TIMEOUT_DEFAULT_NS,
		.token = welcome->token,
		.idempotent = welcome->idempotent,
		.greeting_len = welcome->length[FIELD_GREETING],
	};
	memcpy(session->greeting, welcome->greeting, session->greeting_len);
}

void client_adopt(struct rail *rail, struct link *link, const struct handshake *welcome)
{
	static const struct link_events events = {
		.receive = client_receive,
		.place = client_place,
		.pump = client_pump,
		.lost = lost,
	};
	struct gyre_channel *channel = rail->channel;
	bool resumed = welcome->flags & SESSION_RESUMED;

	if (channel->link) {
		link_close(channel->link);
		let_go_of_link(channel);
	}
	if (resumed)
		repeat_words(channel);
	else
		begin_session(channel, rail, welcome);
	channel->session.unsettled = welcome->flags & SESSION_ORPHANS;
	channel->session.draining = channel->session.leaving = false;

	link->events = &events;
	link->owner = channel;
	channel->link = link;
	channel->payload_max = channel->terms.max_payload;
	channel->plain_link = link;
	channel->rail = rail;
	channel->counters.reconnects += channel->linked_at != 0;
	channel->linked_at = MAX(channel->reactor->now, 1);
	channel->heard = true;
	if (channel->opts.heartbeat_ns)
		reactor_timer(channel->reactor, &channel->pulse,
			      channel->linked_at + channel->opts.heartbeat_ns);

	identity_note_answer(rail, link, channel->session.run.incarnation);
	if (!resumed)
		doubts_note_new_session(channel, welcome->flags & SESSION_STRAGGLERS);
	link_schedule(link);
	rails_review(channel);
	channel_defer_chores(channel);
	channel_report_up(channel, !resumed);
}

static void fall_silent(struct gyre_channel *channel)
{
	char cause[CAUSE_MAX];

	/* New calls stay here, from where they can still go to a successor. */
	channel->plain_link = NULL;
	channel->silent = true;
	channel->missing_since = channel->reactor->now;
	rail_failed_in_use(channel->rail);
	snprintf(cause, sizeof(cause),
		 "the server has not answered for %lu ms; a handler is slow, or the path is cut",
		 (unsigned long)(SILENT_TICKS * channel->opts.heartbeat_ns / GYRE_MSEC));
	log_line(GYRE_LOG_WARNING, "%s: %s", channel->rail->address.text, cause);
	channel_report(channel, channel->rail, -ETIMEDOUT, cause);
}

void client_heard_again(struct gyre_channel *channel)
{
	channel->silent = false;
	channel->quiet_ticks = 0;
	rails_review(channel);
	if (channel->session.draining)
		return;
	channel->plain_link = channel->link;
	channel_schedule(channel);
	channel_report_up(channel, false);
}

/*
 * Each idle channel has its own tick in a period that all share. So those that came up together do
 * not ping together, and a reactor with thousands is still disturbed only once in a tick.
 */
static uint64_t next_idle_beat(const struct gyre_channel *channel)
{
	uint64_t interval = channel->opts.heartbeat_ns;
	uint64_t tick = channel->reactor->now / interval + 2;
	uint16_t own;

	memcpy(&own, channel->id.bytes, sizeof(own));
	return (tick + (own + IDLE_TICKS - tick % IDLE_TICKS) % IDLE_TICKS) * interval;
}

OUT_OF_LINE void client_stop_resting(struct gyre_channel *channel, uint64_t now)
{
	channel->resting = false;
	reactor_timer_by(channel->reactor, &channel->pulse, now + channel->opts.heartbeat_ns);
}

/* Silence is counted in ticks, and a stall of this reactor, however long, is one tick. */
static void beat(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, pulse);

	channel->quiet_ticks = channel->heard ? 0 : channel->quiet_ticks + 1;
	channel->heard = false;
	channel->resting = channel->quiet_ticks == 0 && channel->in_flight == 0;
	reactor_timer(channel->reactor, timer,
		      channel->resting ? next_idle_beat(channel)
				       : channel->reactor->now + channel->opts.heartbeat_ns);
	if (channel->quiet_ticks == 1) {
		channel->counters.heartbeats++;
		client_owe(channel, MSG_PING);
	} else if (channel->quiet_ticks == SILENT_TICKS) {
		fall_silent(channel);
	}
	if (channel->silent)
		rails_review(channel);
}

void client_note_draining(struct gyre_channel *channel)
{
	if (channel->session.draining)
		return;
	channel->session.draining = true;
	channel->plain_link = NULL;
	rails_review(channel);
	channel_defer_chores(channel);
	channel_report(channel, channel->rail, -ESHUTDOWN,
		       "the server is draining; calls wait for its successor");
}

/* Leaves once the server has finished, or turned back, every call that it knows of. */
void client_leave_if_drained(struct gyre_channel *channel)
{
	if (!channel->link || channel->session.unsettled)
		return;
	for_each_slot(slot, channel) {
		if (slot->order != 0 && !(slot->call && slot->call->state == CALL_DEFERRED))
			return;
	}
	rails_stop(channel);
	client_leave(channel, channel->reactor->now + channel->opts.grace_ns);
}

/* Says BYE, and waits until `limit` for the server to close the link, so that BYE is not lost. */
void client_leave(struct gyre_channel *channel, uint64_t limit)
{
	reactor_timer_by(channel->reactor, &channel->farewell, limit);
	if (channel->session.leaving)
		return;
	channel->session.leaving = true;
	channel->resting = false;
	reactor_timer(channel->reactor, &channel->pulse, NEVER);
	client_owe(channel, MSG_BYE);
}

static void stop_waiting(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, farewell);

	link_fail(channel->link, -ETIMEDOUT, "the server did not answer the goodbye");
}

static void acknowledge(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, ack_timer);

	if (!channel_owes_acks(channel))
		return;
	channel->acks_due = true;
	channel_schedule(channel);
}

void client_init(struct gyre_channel *channel)
{
	channel->session.home = -1;
	channel->payload_max = GYRE_PAYLOAD_MAX;
	timer_init(&channel->pulse, beat);
	timer_init(&channel->farewell, stop_waiting);
	timer_init(&channel->ack_timer, acknowledge);
}
