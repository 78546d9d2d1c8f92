/* SPDX-License-Identifier: BSD-3-Clause */

/* When a fence may pass, and the doubts about earlier runs that hold it up. */
#include "env/log.h"
#include "rpc/client/channel.h"

#define INQUIRY_INTERVAL_NS (20 * GYRE_MSEC)

/* The order of the oldest call that the present session may still run, or NEVER. */
static uint64_t oldest_at_server(const struct gyre_channel *channel)
{
	uint64_t oldest = channel->session.has_orphans ? 0 : NEVER;

	for_each_slot(slot, &channel->slots) {
		if (slot_is_cancelled(slot))
			oldest = MIN(oldest, slot->order);
		else if (slot->call && slot->call->history.unanswered)
			oldest = MIN(oldest, slot->call->order);
	}
	return oldest;
}

/* The order of the oldest call that has not completed, or of the next to be started. */
static uint64_t oldest_unfinished(const struct call_table *table)
{
	uint64_t oldest = table->last_order + 1;

	for_each_call(call, table) {
		if (!call_is(call, STATES(CALL_FREE, CALL_FENCE)))
			oldest = MIN(oldest, call->order);
	}
	return oldest;
}

/* Asks about the first doubt, unless the server could only answer wrongly or not at all. */
static void inquire(struct fences *fences)
{
	struct gyre_channel *channel = channel_of(fences);
	const struct client_session *session = &channel->session;
	const struct doubt *first = fences->doubts;

	if (fences->doubt_count > 0 && channel->link && session->knows_extensions &&
	    !(first->strayed && first->run.incarnation == session->run.incarnation))
		channel_send_later(channel, MSG_INQUIRY);
}

static void on_interval_over(struct timer *timer)
{
	channel_schedule_review(container_of(timer, struct gyre_channel, fences.interval));
}

void fences_init(struct fences *fences)
{
	timer_init(&fences->interval, on_interval_over);
}

void fences_note_lost_session(struct fences *fences, uint64_t told_by)
{
	const struct gyre_channel *channel = channel_of(fences);
	uint64_t oldest = oldest_at_server(channel);

	if (oldest == NEVER)
		return;
	fences->oldest_doubted =
		MIN(oldest, fences->doubt_count > 0 ? fences->oldest_doubted : NEVER);
	/* In a full list the last stands for several runs, which only vouching can settle. */
	if (fences->doubt_count == DOUBTS_MAX)
		fences->doubts[DOUBTS_MAX - 1].run = (struct server_run){ 0 };
	else
		fences->doubts[fences->doubt_count++] =
			(struct doubt){ .run = channel->session.run,
					.strayed = told_by != channel->session.run.incarnation };
}

/* A run that is still serving can settle only those doubts about itself that have not strayed. */
static void remove_doubts(struct fences *fences, uint64_t incarnation)
{
	bool serving = incarnation == channel_of(fences)->session.run.incarnation;
	unsigned kept = 0;

	for (unsigned i = 0; i < fences->doubt_count; i++) {
		const struct doubt *doubt = &fences->doubts[i];

		if (doubt->run.incarnation != incarnation || (serving && doubt->strayed))
			fences->doubts[kept++] = *doubt;
	}
	fences->doubt_count = kept;
}

void fences_note_new_session(struct fences *fences, bool stragglers)
{
	uint64_t incarnation = channel_of(fences)->session.run.incarnation;

	for (unsigned i = 0; i < fences->doubt_count; i++)
		fences->doubts[i].strayed |= fences->doubts[i].run.incarnation != incarnation;
	/* The channel went back to the lost session's shard, which speaks for that with SETTLED. */
	if (!stragglers)
		remove_doubts(fences, incarnation);
	inquire(fences);
}

void fences_note_ended(struct fences *fences, struct server_run run)
{
	unsigned before = fences->doubt_count;

	remove_doubts(fences, run.incarnation);
	if (fences->doubt_count < before)
		inquire(fences);
	channel_schedule_review(channel_of(fences));
}

static int fail_for_doubt(struct fences *fences)
{
	const struct gyre_channel *channel = channel_of(fences);
	uint64_t place = fences->doubts[0].run.place;

	if (log_due(&fences->logged_at, channel->config.reactor->now))
		log_line(GYRE_LOG_WARNING,
			 "%s: a fence has failed, because an earlier run of the server may still "
			 "act on calls: %s",
			 channel->dialer.current->address.text,
			 place != 0 && place == channel->session.run.place
				 ? "it is still at work"
				 : "the new run cannot see it. Once it has surely ended, have the "
				   "server call gyre_server_vouch(), or open a new channel");
	return -ENOLINK;
}

void fences_fail_one(struct call *fence, int error)
{
	fence->result.error = error;
	fence->deadline = NEVER;
	channel_schedule_review(fence->channel);
}

void fences_review(struct fences *fences)
{
	struct gyre_channel *channel = channel_of(fences);
	struct gyre_reactor *reactor = channel->config.reactor;
	uint64_t doubted = fences->doubt_count > 0 ? fences->oldest_doubted : NEVER;
	uint64_t unfinished = oldest_unfinished(&channel->calls);
	uint64_t at_server = oldest_at_server(channel);
	uint64_t oldest = MIN(MIN(unfinished, at_server), doubted);

	for_each_call(fence, &channel->calls) {
		if (fence->state != CALL_FENCE || (fence->order >= oldest && !fence->result.error))
			continue;

		int error = fence->order < oldest ? 0 : fence->result.error;

		if (error == -ETIMEDOUT && fence->order >= doubted)
			error = fail_for_doubt(fences);
		fences->waiting--;
		call_table_put(&channel->calls, fence);
		fence->caller.on_fenced(error, fence->caller.arg);
	}
	if (fences->waiting > 0 && fences->doubt_count > 0 && fences->interval.due == NEVER) {
		inquire(fences);
		reactor_timer(reactor, &fences->interval, reactor->now + INQUIRY_INTERVAL_NS);
	}
}
