/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Fences. Within a session a call can take effect only while it is unfinished or its slot is taken,
 * so a fence watches those two.
 *
 * A session that is lost with such calls leaves a doubt about its server's run. The channel asks
 * the server that it has now whether that run has ended, and no later fence passes until it has.
 */
#include "env/log.h"
#include "rpc/client/channel.h"

#define INQUIRY_INTERVAL_NS (20 * GYRE_MSEC)

int gyre_channel_fence(struct gyre_channel *channel, uint64_t timeout_ns, gyre_done_fn done,
		       void *arg)
{
	int error = call_check_start(channel, timeout_ns);

	if (error)
		return error;
	if (!done)
		return fail(-EINVAL, "a fence needs a callback");

	struct call *fence = call_new(channel, timeout_ns);

	if (!fence)
		return -EAGAIN;
	fence->state = CALL_FENCE;
	fence->on_fenced = done;
	fence->arg = arg;
	fence->result.error = 0;
	channel->fences++;
	channel_defer_chores(channel);
	return 0;
}

/* The order of the oldest call that the present session may still run, or NEVER. */
static uint64_t oldest_at_server(const struct gyre_channel *channel)
{
	uint64_t oldest = channel->session.unsettled ? 0 : NEVER;

	for_each_slot(slot, channel) {
		if (slot->order != 0 &&
		    (!slot->call || slot->call->is.unanswered || slot->cancelled))
			oldest = MIN(oldest, slot->order);
	}
	return oldest;
}

/* The order of the oldest call that may still take effect, but for the doubts; or NEVER. */
static uint64_t oldest_unfinished(const struct gyre_channel *channel)
{
	uint64_t oldest = oldest_at_server(channel);

	for_each_call(call, channel) {
		if (call->state != CALL_FREE && call->state != CALL_FENCE)
			oldest = MIN(oldest, call->order);
	}
	return oldest;
}

/* Asks about the first doubt, unless the server could only answer wrongly or not at all. */
static void inquire(struct gyre_channel *channel)
{
	const struct client_session *session = &channel->session;
	const struct doubt *first = channel->doubts.list;

	if (channel->doubts.count > 0 && channel->link && session->takes_inquiries &&
	    !(first->strayed && first->run.incarnation == session->run.incarnation))
		client_owe(channel, MSG_INQUIRY);
}

static void inquire_again(struct timer *timer)
{
	channel_defer_chores(container_of(timer, struct gyre_channel, doubts.interval));
}

void doubts_init(struct doubts *doubts)
{
	timer_init(&doubts->interval, inquire_again);
}

void doubts_note_lost_session(struct gyre_channel *channel)
{
	struct doubts *doubts = &channel->doubts;
	uint64_t oldest = oldest_at_server(channel);

	/* A channel says BYE only when the server has had its last word on all that it started. */
	if (oldest == NEVER || channel->session.leaving)
		return;
	doubts->oldest_call = doubts->count > 0 ? MIN(doubts->oldest_call, oldest) : oldest;
	/* With no room left the last stands for several runs, which only vouching can settle. */
	if (doubts->count == DOUBTS_MAX)
		doubts->list[DOUBTS_MAX - 1].run = (struct server_run){ 0 };
	else
		doubts->list[doubts->count++] = (struct doubt){ .run = channel->session.run };
}

/* `strayed_too` includes the doubts that only the run's real end can settle. */
static void remove_doubts(struct doubts *doubts, uint64_t incarnation, bool strayed_too)
{
	unsigned kept = 0;

	for (const struct doubt *doubt = doubts->list; doubt < doubts->list + doubts->count;
	     doubt++) {
		if (doubt->run.incarnation != incarnation || (doubt->strayed && !strayed_too))
			doubts->list[kept++] = *doubt;
	}
	doubts->count = kept;
}

void doubts_note_new_session(struct gyre_channel *channel, bool stragglers)
{
	struct doubts *doubts = &channel->doubts;
	uint64_t incarnation = channel->session.run.incarnation;

	for (unsigned i = 0; i < doubts->count; i++)
		doubts->list[i].strayed |= doubts->list[i].run.incarnation != incarnation;
	/* The channel went back to the lost session's shard, which speaks for that with SETTLED. */
	if (!stragglers)
		remove_doubts(doubts, incarnation, false);
	inquire(channel);
}

void doubts_note_ended(struct gyre_channel *channel, struct server_run run)
{
	unsigned before = channel->doubts.count;

	remove_doubts(&channel->doubts, run.incarnation,
		      run.incarnation != channel->session.run.incarnation);
	if (channel->doubts.count < before)
		inquire(channel);
	channel_defer_chores(channel);
}

static int fail_for_doubt(struct gyre_channel *channel)
{
	const struct server_run *run = &channel->doubts.list[0].run;

	if (log_due(&channel->doubts.logged_at, channel->reactor->now))
		log_line(GYRE_LOG_WARNING,
			 "%s: a fence has failed, because an earlier run of the server may still "
			 "act "
			 "on calls: %s",
			 channel->rail->address.text,
			 run->place != 0 && run->place == channel->session.run.place
				 ? "it is still at work"
				 : "the new run cannot see it. Once it has surely ended, have the "
				   "server "
				   "call gyre_server_vouch(), or open a new channel");
	return -ENOLINK;
}

void fences_review(struct gyre_channel *channel)
{
	struct doubts *doubts = &channel->doubts;
	uint64_t unfinished = oldest_unfinished(channel);
	uint64_t doubted = doubts->count > 0 ? doubts->oldest_call : NEVER;
	/* A callback may start calls and then a fence, which must wait for the next review. */
	uint64_t oldest = MIN(MIN(unfinished, doubted), channel->last_order + 1);

	for_each_call(fence, channel) {
		if (fence->state != CALL_FENCE || (fence->order >= oldest && !fence->result.error))
			continue;

		int error = fence->order < oldest ? 0 : fence->result.error;

		if (error == -ETIMEDOUT && fence->order >= doubted)
			error = fail_for_doubt(channel);
		channel->fences--;
		call_free(channel, fence);
		fence->on_fenced(error, fence->arg);
	}
	if (channel->fences > 0 && doubts->count > 0 && doubts->interval.due == NEVER) {
		inquire(channel);
		reactor_timer(channel->reactor, &doubts->interval,
			      channel->reactor->now + INQUIRY_INTERVAL_NS);
	}
}
