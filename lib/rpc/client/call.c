/* SPDX-License-Identifier: BSD-3-Clause */

/* The ways in which a call leaves the usual path: sent again, settled early, cancelled, expired. */
#include <stdlib.h>

#include "env/log.h"
#include "rpc/client/channel.h"

#define ID_INDEX_BITS 13

static_assert(GYRE_DEPTH_MAX + SPARE_CALLS <= 1U << ID_INDEX_BITS,
	      "an id can hold any call's index");

static size_t index_of(const struct call *call)
{
	return (size_t)(call - call->channel->calls.all);
}

static size_t stash_bytes(const struct gyre_reactor *reactor)
{
	return GYRE_ARGS_MAX + reactor->gyre->opts.eager_bytes;
}

static uint8_t *stash_of(const struct call *call)
{
	const struct call_table *table = &call->channel->calls;

	return table->stash + index_of(call) * stash_bytes(table->reactor);
}

struct wire_header *call_waiting_reply(const struct call *call)
{
	return (struct wire_header *)(stash_of(call) + GYRE_ARGS_MAX);
}

gyre_call_id call_id(const struct call *call)
{
	return call->order << ID_INDEX_BITS | index_of(call);
}

void call_queue_to_send(struct call *call)
{
	struct gyre_channel *channel = call->channel;

	if (call->hold.count > 0) {
		call_move(&channel->calls, call, CALL_AWAITS_RELEASE);
		return;
	}
	if (unlikely(call->history.lacks_memory)) {
		call_move(&channel->calls, call, CALL_NEEDS_MEMORY);
		channel_schedule_review(channel);
		return;
	}
	if ((call->flags & CALL_NAMED) && !call->slot &&
	    !directory_resolve(&channel->directory, call)) {
		call_move(&channel->calls, call, CALL_NEEDS_NAME);
		return;
	}
	call_move(&channel->calls, call, call->slot ? CALL_NEEDS_RESEND : CALL_NEEDS_SLOT);
	channel->queued_classes |= 1U << call_class(call);
	if (channel->link)
		link_schedule(channel->link);
	else
		channel_schedule_review(channel); /* the server may have refused the channel */
}

void call_revoke(struct call *call)
{
	struct link *link = call->channel->link;

	if (call->history.exposed)
		link->remote->revoke(link, &call->hold);
	call->history.exposed = false;
}

static void complete_soon(struct call *call)
{
	call_move(&call->channel->calls, call, CALL_COMPLETING);
	channel_schedule_review(call->channel);
}

static void on_memory_released(struct hold *hold)
{
	struct call *call = container_of(hold, struct call, hold);

	call->landing = 0; /* the link may have ended before all had come */
	if (call->state == CALL_AWAITS_RELEASE)
		call_queue_to_send(call);
	else if (call->state == CALL_RELEASING)
		complete_soon(call);
}

/* `call->result` has been set. */
static void settle(struct call *call)
{
	struct call_table *table = &call->channel->calls;

	if (call->hold.count == 0) {
		complete_soon(call);
		return;
	}
	call_move(table, call, CALL_RELEASING);
	call->grace_ends = clock_now() + call->channel->config.opts.grace_ns;
	reactor_timer_by(table->reactor, &table->expiry, call->grace_ends);
}

void call_fail(struct call *call, int error)
{
	bool may_have_run = call->history.ran || call->history.unanswered;

	call->failure = (struct call_failure){ .waiting_for = explain_wait(call) };
	call->result = (struct gyre_result){
		.error = error,
		.outcome = may_have_run ? GYRE_MAY_HAVE_RUN : GYRE_NOT_RUN,
	};
	settle(call);
}

void call_give_up(struct call *call, int error)
{
	if (call->state == CALL_FENCE) {
		fences_fail_one(call, error);
		return;
	}
	if (call->slot) {
		call->slot->order = call->order;
		slots_cancel(&call->channel->slots, call->slot);
		channel_schedule_pump(call->channel);
	}
	call_fail(call, error);
}

/* The payload stays in the frame's own buffer if the link can part with that. */
void call_keep_reply(struct call *call, const struct gyre_result *result)
{
	struct call_table *table = &call->channel->calls;
	struct link *link = call->channel->link;
	uint8_t *stash = stash_of(call);
	bool has_body = result->payload && !wire_is_inline((uint32_t)result->payload_len);
	struct buffer *spare =
		has_body && link->transport->exchange ? reactor_get_small(table->reactor) : NULL;

	call_revoke(call);
	call->result = *result;
	call->result.args = memcpy(stash, result->args, result->args_len);
	if (result->text)
		call->result.text = memcpy(stash, result->text, strlen(result->text) + 1);
	if (spare)
		call->reply_buffer = link->transport->exchange(link, spare);
	else if (result->payload)
		call->result.payload =
			memcpy(stash + GYRE_ARGS_MAX, result->payload, result->payload_len);
	settle(call);
}

void call_table_complete(struct call_table *table)
{
	char cause[CAUSE_MAX];
	struct call *call;

	/* The loop is bounded, because a callback may start a call and cancel it. */
	for (uint32_t n = call_table_in_flight(table);
	     n > 0 && (call = call_table_first(table, CALL_COMPLETING)); n--) {
		/* The callback's next call may take over this one's struct. */
		struct gyre_result result = call->result;
		struct buffer *buffer = call->reply_buffer;

		if (call->slot)
			call->slot->call = NULL;
		call->slot = NULL;
		call->reply_buffer = NULL;
		if (result.error) {
			call->channel->stats.errors++;
			explain_failure(call, cause);
			result.cause = cause;
			if (call_trace_id(call))
				log_line(GYRE_LOG_DEBUG, "%s: a call has failed: %s",
					 call->channel->dialer.current->address.text, cause);
		}
		call_complete(table, call, &result);
		if (buffer)
			reactor_put(table->reactor, buffer);
	}
}

int gyre_call_cancel(struct gyre_channel *channel, gyre_call_id id)
{
	uint32_t index = (uint32_t)(id & ((1U << ID_INDEX_BITS) - 1));
	int error = reactor_check(channel->config.reactor);

	if (error)
		return error;

	struct call *call = index < channel->calls.used ? &channel->calls.all[index] : NULL;

	if (!call || call_id(call) != id || !call_is_under_way(call))
		return fail(-ENOENT, "the call has completed, or is about to");
	call_give_up(call, -ECANCELED);
	return 0;
}

/* Only ending the link makes sure that memory comes back from a peer that does not answer. */
static void end_grace(struct call *call, uint64_t now)
{
	struct gyre_channel *channel = call->channel;
	uint64_t grace = channel->config.opts.grace_ns;
	/* Our own stall is not the peer's fault, and a young link is not the one that holds it. */
	bool blameless = now - call->grace_ends - DEADLINE_LEEWAY_NS > grace ||
			 now - channel->dialer.linked_at < grace;

	call->grace_ends = now + grace;
	if (channel->link && !blameless)
		link_fail(channel->link, -ETIMEDOUT,
			  "a call's memory was still in use %lu ms after its end",
			  (unsigned long)(grace / GYRE_MSEC));
}

/* When the expiry timer has to act on a call, or NEVER. */
static uint64_t expires_at(const struct call *call)
{
	if (call_is(call, STATES(CALL_FREE, CALL_COMPLETING)))
		return NEVER;
	return time_after(call->state == CALL_RELEASING ? call->grace_ends : call->deadline,
			  DEADLINE_LEEWAY_NS);
}

/* One timer serves all calls. It is only ever moved earlier, so a call that succeeds costs none. */
static void expire(struct timer *timer)
{
	struct gyre_channel *channel = container_of(timer, struct gyre_channel, calls.expiry);
	uint64_t now = channel->config.reactor->now;
	uint64_t next = NEVER;

	for_each_call(call, &channel->calls) {
		if (expires_at(call) <= now && call->state == CALL_RELEASING)
			end_grace(call, now);
		else if (expires_at(call) <= now)
			call_give_up(call, -ETIMEDOUT);
		next = MIN(next, expires_at(call));
	}
	reactor_timer_by(channel->config.reactor, timer, next);
	if (channel->has_waiters)
		channel_schedule_review(channel);
}

/* If the callbacks took more than the leeway, their calls' deadlines count from their end. */
void call_table_unshare_clock(struct call_table *table)
{
	uint64_t shared = table->shared_now;
	uint64_t now = clock_now();

	table->shared_now = 0;
	if (likely(now <= shared + DEADLINE_LEEWAY_NS))
		return;
	for_each_call(call, table) {
		if (call->started != shared)
			continue;
		call->started = now;
		call->deadline = time_after(call->deadline, now - shared);
	}
}

bool call_table_has_spare(const struct call_table *table, unsigned class_id)
{
	if (class_id == 0)
		return false;
	for_each_call(call, table) {
		/* One that waits for its name may still have an earlier run's number. */
		if (!call_is(call, STATES(CALL_FREE, CALL_FENCE, CALL_NEEDS_NAME)) &&
		    call_class(call) == class_id)
			return false;
	}
	/* A new server may have put the calls that went beyond the depth in other classes. */
	return call_table_in_flight(table) < table->depth + SPARE_CALLS;
}

OUT_OF_LINE struct call *call_table_grow(struct call_table *table)
{
	assert(table->used < table->depth + SPARE_CALLS);
	table->all[table->used] = (struct call){
		.channel = container_of(table, struct gyre_channel, calls),
		.hold.released = on_memory_released,
	};
	return &table->all[table->used++];
}

/* The arrays are not cleared, so that an idle channel leaves their pages untouched. */
int call_table_init(struct call_table *table, struct gyre_reactor *reactor, uint32_t depth)
{
	*table = (struct call_table){
		.reactor = reactor,
		.depth = depth,
		.headroom = (int32_t)depth,
		.all = aligned_alloc(CACHE_LINE, (depth + SPARE_CALLS) * sizeof(*table->all)),
		.stash = malloc((depth + SPARE_CALLS) * stash_bytes(reactor)),
	};
	for (unsigned state = 0; state < CALL_STATES; state++)
		TAILQ_INIT(&table->queues[state]);
	timer_init(&table->expiry, expire);
	if (!table->all || !table->stash)
		return fail(-ENOMEM, "cannot allocate a channel of depth %u", depth);
	return 0;
}

static void verify_call(const struct call *call)
{
	const unsigned slotless = STATES(CALL_FREE, CALL_FENCE) | CALL_SLOTLESS;
	const unsigned unheld =
		CALL_UNSENT | STATES(CALL_FREE, CALL_FENCE, CALL_NEEDS_MEMORY, CALL_COMPLETING);

	if (call->slot)
		assert(!call_is(call, slotless) && call->slot->call == call &&
		       slot_is_cancelled(call->slot) == call_is(call, CALL_SETTLED));
	else
		assert(call_is(call, slotless | CALL_SETTLED | STATES(CALL_AWAITS_RELEASE)));
	if (call->hold.count > 0)
		assert(!call_is(call, unheld));
	else
		assert(!call_is(call, STATES(CALL_AWAITS_RELEASE, CALL_RELEASING)));
	assert(call->landing == 0 || call->hold.count > 0);
	assert(call->channel->calls.expiry.due <= expires_at(call));
}

void call_table_verify(const struct call_table *table)
{
	uint32_t counts[CALL_STATES] = { 0 };

	for_each_call(call, table) {
		verify_call(call);
		counts[call->state]++;
	}
	assert(call_table_in_flight(table) == table->used - counts[CALL_FREE]);
	for (const struct call *call = table->free; call; call = call->next_free) {
		assert(call->state == CALL_FREE);
		counts[CALL_FREE]--;
	}
	for (unsigned state = 0; state < CALL_STATES; state++) {
		const struct call *call;

		TAILQ_FOREACH(call, &table->queues[state], entry) {
			assert(call->state == state);
			counts[state]--;
		}
		assert(counts[state] == 0 || !((CALL_QUEUED | STATES(CALL_FREE)) >> state & 1));
	}
}
