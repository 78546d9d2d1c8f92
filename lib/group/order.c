/* SPDX-License-Identifier: BSD-3-Clause */

#include "group/group.h"

#include <stdio.h>

#include "env/sized.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_attempt(attempt, order)                                                           \
	for (struct attempt *attempt = (order)->attempts;                                          \
	     attempt < (order)->attempts + GYRE_GROUP_FANOUT; attempt++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether the result must wait, since an attempt can still touch memory that the caller lent. */
static bool holds_callers_memory(const struct order *order)
{
	for (unsigned i = 0; i < GYRE_GROUP_FANOUT && !order->quorum.need; i++) {
		const struct attempt *attempt = &order->attempts[i];

		if (attempt->state == ATTEMPT_SENT &&
		    (order->call.payload_count ||
		     (order_has_reply_memory(order) && attempt->kind != ATTEMPT_HEDGE)))
			return true;
	}
	return false;
}

/* When a queued attempt is next looked at. Nothing tells the group of a parent's cancel. */
static uint64_t next_look(const struct order *order, uint64_t now)
{
	bool is_child = (order->call.flags & GYRE_CALL_CONTEXT) && order->call.parent;

	return is_child ? MIN(order_deadline(order), now + ORPHAN_POLL_NS) : order_deadline(order);
}

void order_set_timer(struct order *order)
{
	uint64_t due = order->state == ORDER_OPEN && order->hedge_at ? order->hedge_at : UINT64_MAX;
	uint64_t now = gyre_now();

	for_each_attempt(attempt, order) {
		if (attempt->state == ATTEMPT_QUEUED)
			due = MIN(due, next_look(order, now));
	}
	/* A result that waits for the caller's memory goes on when an attempt ends. */
	if (order->live == 0 || (order->state == ORDER_DECIDED && !holds_callers_memory(order)))
		due = now;
	if (due == UINT64_MAX)
		return;
	order->timer_runs = true;
	gyre_timer_start(order->timer, due > now ? due - now : 0, 0);
}

static ALWAYS_INLINE void order_free(struct order *order)
{
	struct gyre_group *group = order->group;

	if (unlikely(order->timer_runs))
		gyre_timer_stop(order->timer);
	if (unlikely(order->spare_count))
		hedge_free_memory(order);
	order->state = ORDER_FREE;
	order->generation++;
	SLIST_INSERT_HEAD(&group->free_orders, order, entry);
	if (--group->orders_in_use == 0 && unlikely(group->closing.begun))
		group_review_soon(group);
}

static void deliver(struct order *order, const struct gyre_result *result)
{
	if (order->hedge_has_won)
		hedge_copy_reply(order, result->payload_len);
	order->state = ORDER_DELIVERED;
	order->group->answerer = order->answerer;
	order->group->order_limit += order->live == 0;
	order->fn(result, order->arg);
	order->group->order_limit = order->group->opts.calls;
}

/* Runs the callbacks that are due, and frees an order that is over. */
static void conclude(struct order *order)
{
	if (order->state == ORDER_DECIDED && !holds_callers_memory(order)) {
		deliver(order, &order->result);
		gyre_buffers_free(order->result.buffers);
	}
	if (order->state != ORDER_DELIVERED || order->live > 0)
		return;

	gyre_done_fn released = order->quorum.need ? order->quorum.released : NULL;
	int error = order->quorum.first_error;
	void *arg = order->arg;

	order_free(order);
	if (released)
		released(error, arg);
}

static const struct gyre_result no_memory = {
	.error = -ENOMEM,
	.outcome = GYRE_RAN,
	.cause = "there was no memory for its reply",
};

static void keep_buffers(struct gyre_result *result)
{
	result->buffers = gyre_buffers_keep(result->buffers);
	if (!result->buffers)
		*result = no_memory;
	else if (result->payload)
		result->payload = result->buffers->iov->iov_base;
}

/* Copies a short payload to the order's spare memory, which only a hedged order has already. */
static void keep_payload(struct order *order, struct gyre_result *result)
{
	struct gyre_reactor *reactor = order->group->reactor;

	if (order->spare_count == 0) {
		if (gyre_buffer_alloc(gyre_reactor_runtime(reactor), reactor, result->payload_len,
				      &order->spare->iov_base) != 0) {
			*result = no_memory;
			return;
		}
		order->spare_count = 1;
	}
	result->payload = memcpy(order->spare->iov_base, result->payload, result->payload_len);
}

void order_keep(struct order *order, const struct gyre_result *result, gyre_member_id answerer)
{
	order->result = *result;
	order->answerer = answerer;
	if (result->error) {
		snprintf(order->kept.cause, sizeof(order->kept.cause), "%s", result->cause);
		order->result.cause = order->kept.cause;
		return;
	}
	order->result.args = order->kept.args;
	if (result->args_len > 0)
		memcpy(order->kept.args, result->args, result->args_len);
	if (result->text)
		order->result.text =
			memcpy(order->kept.text, result->text, strlen(result->text) + 1);
	if (result->buffers)
		keep_buffers(&order->result);
	else if (result->payload && result->payload_len > 0)
		keep_payload(order, &order->result);
}

/* A quorum's other calls go on, so that its remaining members get the data. */
void order_decide_as_kept(struct order *order)
{
	order->state = ORDER_DECIDED;
	for_each_attempt(attempt, order) {
		if (!order->quorum.need || attempt->kind == ATTEMPT_PROBE)
			attempt_stop(attempt, -ECANCELED);
	}
}

void order_decide(struct order *order, const struct gyre_result *result, gyre_member_id answerer,
		  bool may_deliver)
{
	order->answerer = answerer;
	order_decide_as_kept(order);
	if (may_deliver && !holds_callers_memory(order))
		deliver(order, result);
	else
		order_keep(order, result, answerer);
}

static void decide_without_member(struct order *order)
{
	char cause[CAUSE_MAX] = "none of its candidates is a member of the group";
	const struct member *member = choose_member(order, HEALTH_DEAD);

	if (member)
		snprintf(cause, sizeof(cause), "no candidate is up; member %" PRIu64 " is down: %s",
			 member->id, member->cause);
	order_decide(order,
		     &(struct gyre_result){
			     .error = -ENOTCONN, .outcome = GYRE_NOT_RUN, .cause = cause },
		     0, false);
	order_set_timer(order);
}

/* A reply that has begun to arrive may have overwritten the payload. */
static bool reply_may_cover_payload(const struct gyre_call *call, const struct iovec *reply,
				    size_t count)
{
	for (const struct iovec *in = reply; in < reply + count; in++) {
		for (size_t i = 0; i < call->payload_count; i++) {
			uintptr_t start = (uintptr_t)call->payload[i].iov_base;

			if (start < (uintptr_t)in->iov_base + in->iov_len &&
			    (uintptr_t)in->iov_base < start + call->payload[i].iov_len)
				return true;
		}
	}
	return false;
}

/* The `arg` of a channel's call is its attempt. */
static const struct iovec *ask_for_memory(size_t length, size_t *count, void *arg)
{
	struct order *order = ((struct attempt *)arg)->order;
	const struct iovec *memory = order->memory_for(length, count, order->arg);

	order->has_lost_payload |= memory && reply_may_cover_payload(&order->call, memory, *count);
	return memory;
}

static bool may_run_again(const struct order *order, const struct member *first)
{
	return gyre_channel_is_idempotent(first->channel, order->call.method) &&
	       !order->has_lost_payload &&
	       (order->call.reply_count == 0 ||
		!reply_may_cover_payload(&order->call, order->call.reply, order->call.reply_count));
}

/* The two servers may be of different releases. */
bool order_may_run_twice(const struct order *order, const struct member *first,
			 const struct member *second)
{
	return may_run_again(order, first) &&
	       gyre_channel_is_idempotent(second->channel, order->call.method);
}

static bool retry(struct order *order, struct member *from, const struct gyre_result *result)
{
	bool has_run = result->outcome != GYRE_NOT_RUN;
	/* An attempt that never left costs no retry, and may wait for the same member. */
	bool never_left = !has_run && result->error == -ENOTCONN;
	/* Nor is a member that lacks the method a sign of overload, as during an upgrade. */
	bool is_free =
		never_left ||
		(!has_run && (result->error == -ENOSYS || result->error == -EPROTONOSUPPORT));

	/* A channel itself sends again what it safely can after a restart. */
	if (order->stop_reason || result->error == -EMSGSIZE || result->error == -EINVAL ||
	    result->error == -ECANCELED || result->error == -ENOMEM ||
	    (has_run && result->error == -ECONNRESET) || gyre_now() >= order_deadline(order))
		return false;
	if (never_left && order->tried_ids[order->tried - 1] == from->id)
		order->tried--;

	struct member *to = choose_member(order, HEALTH_DOWN);

	if (!to || (has_run && !may_run_again(order, from)))
		return false;
	if (!is_free && !order->has_paid && !budget_spend(order->group, &order->group->retries))
		return false;
	order->has_paid = false;
	/* The next member may not have said yet what it thinks of the method. */
	order->call.flags |= has_run ? GYRE_CALL_REPEATS : 0;
	attempt_begin(order, to, ATTEMPT_CALL);
	return true;
}

static void take_failure(struct order *order, struct member *member,
			 const struct gyre_result *result, bool from_channel)
{
	struct gyre_result failure = *result;

	/* The attempt that it was hedged with may yet succeed. */
	if (order->live > 0 || retry(order, member, result))
		return;
	failure.outcome = order->worst;
	order_decide(order, &failure, member->id, from_channel);
}

static OUT_OF_LINE void take_any_result(struct attempt *attempt, const struct gyre_result *result,
					bool from_channel)
{
	struct order *order = attempt->order;
	struct member *member = attempt->member;

	if (result->outcome != GYRE_NOT_RUN && order->worst != GYRE_MAY_HAVE_RUN)
		order->worst = result->outcome;
	if (order->quorum.need) {
		quorum_take_result(attempt, result, from_channel);
	} else if (order->state == ORDER_OPEN && result->error) {
		take_failure(order, member, result, from_channel);
	} else if (order->state == ORDER_OPEN) {
		hedge_note_time(order);
		order->hedge_has_won =
			attempt->kind == ATTEMPT_HEDGE && order->call.reply_count > 0;
		order_decide(order, result, member->id, from_channel);
	}
	if (from_channel)
		conclude(order);
	else
		order_set_timer(order);
}

void order_take_result(struct attempt *attempt, const struct gyre_result *result, bool from_channel)
{
	struct order *order = attempt->order;

	attempt_free(attempt);
	if (unlikely(result->error || !order->is_plain)) {
		take_any_result(attempt, result, from_channel);
		return;
	}
	/* Its place is free for a call that the callback starts. */
	order_free(order);
	order->group->answerer = attempt->member->id;
	order->fn(result, order->arg);
}

void order_on_timer(void *arg)
{
	struct order *order = arg;
	uint64_t now = gyre_now();

	for_each_attempt(attempt, order) {
		if (attempt->state == ATTEMPT_QUEUED && now >= order_deadline(order))
			attempt_stop(attempt, -ETIMEDOUT);
		else if (attempt->state == ATTEMPT_QUEUED && gyre_call_is_orphan(&order->call))
			attempt_stop(attempt, -ECANCELED);
	}
	if (order->state == ORDER_OPEN && order->hedge_at && now >= order->hedge_at) {
		order->hedge_at = 0;
		hedge_begin(order);
	}
	order_set_timer(order);
	conclude(order);
}

void order_stop(struct order *order, int reason)
{
	order->stop_reason = order->stop_reason ?: reason;
	order->hedge_at = 0;
	for_each_attempt(attempt, order)
		attempt_stop(attempt, reason);
}

static gyre_memory_fn memory_for_of(const struct gyre_call *call)
{
	return call->flags & GYRE_CALL_ANY_REPLY ? call->memory_for : NULL;
}

static OUT_OF_LINE int check_policy(const struct gyre_call *call, const struct gyre_policy *policy)
{
	size_t named = policy->member_count ?: policy->key ? policy->copies ?: 1 : 0;

	if (named > GYRE_GROUP_FANOUT)
		return fail(-EINVAL, "a call can have at most %u candidates", GYRE_GROUP_FANOUT);
	if ((policy->member_count && (!policy->members || policy->key)) ||
	    (!policy->key && (policy->key_len || policy->copies)))
		return fail(-EINVAL,
			    "a policy takes members with their count, or a key, or neither");
	for (size_t i = 0; i < policy->member_count; i++) {
		for (size_t j = 0; j < i; j++) {
			if (policy->members[i] == policy->members[j])
				return fail(-EINVAL, "the policy names a member twice");
		}
	}
	if (policy->need > named)
		return fail(-EINVAL, "the policy needs %u replies from %zu candidates",
			    policy->need, named);
	if (policy->need && (call->reply_count || memory_for_of(call) || policy->hedge_ns ||
			     policy->hedge_percentile))
		return fail(-EINVAL, "a call to several members has no reply memory and no hedge");
	if (policy->need ? call->payload_count && !policy->released : policy->released != NULL)
		return fail(-EINVAL,
			    "`released` goes with `need`, and a payload must then have it");
	if (policy->hedge_percentile > 99 || policy->hedge_ns > GYRE_TIMEOUT_MAX)
		return fail(-EINVAL, "hedge_percentile may be at most 99, and hedge_ns an hour");
	return sized_check_unknown(policy->reserved, sizeof(policy->reserved), "gyre_policy");
}

/* What a channel would only find wrong later, once the call has left the queue. */
static ALWAYS_INLINE int check_call(const struct gyre_call *call, gyre_result_fn fn)
{
	if (unlikely(call->args_len > GYRE_ARGS_MAX))
		return fail(-EMSGSIZE, "the arguments have %zu bytes, and the limit is %u",
			    call->args_len, GYRE_ARGS_MAX);
	if (unlikely(!fn || (call->args_len && !call->args)))
		return fail(-EINVAL, "the call lacks its callback, or its arguments");
	if (unlikely(call->timeout_ns > GYRE_TIMEOUT_MAX))
		return fail(-EINVAL, "a timeout may be at most an hour");
	return 0;
}

static OUT_OF_LINE void apply_policy(struct order *order, const struct gyre_policy *policy)
{
	uint64_t delay = hedge_delay(order->group, order->call.method, policy);

	order->is_restricted = policy->member_count || policy->key;
	order->named = (uint8_t)policy->member_count;
	if (policy->key)
		order->named = (uint8_t)gyre_group_rank(order->group, policy->key, policy->key_len,
							order->candidates, policy->copies ?: 1);
	else if (order->named)
		memcpy(order->candidates, policy->members, order->named * sizeof(*policy->members));
	/* In a quorum, a copy for which the group has no member counts as a failure. */
	while (policy->need && order->named < policy->copies)
		order->candidates[order->named++] = 0;
	order->quorum =
		(struct quorum){ .need = (uint8_t)policy->need, .released = policy->released };
	order->is_gauged = policy->hedge_percentile > 0;
	order->is_plain = !policy->need && !delay && !order->is_gauged;
	order->hedge_at = delay ? order->started + delay : 0;
}

static ALWAYS_INLINE struct order *order_new(struct gyre_group *group, const struct gyre_call *call)
{
	struct order *order = SLIST_FIRST(&group->free_orders);

	SLIST_REMOVE_HEAD(&group->free_orders, entry);
	group->orders_in_use++;
	group->calls++;
	order->state = ORDER_OPEN;
	order->call = *call;
	order->call.flags |= GYRE_CALL_FAIL_FAST; /* so that it comes back to the group */
	order->call.timeout_ns = call->timeout_ns ?: group->channel_opts.timeout_ns;
	order->memory_for = memory_for_of(call);
	if (unlikely(order->memory_for))
		order->call.memory_for = ask_for_memory;
	if (call->args_len > 0)
		order->call.args = memcpy(order->args, call->args, call->args_len);
	order->started = gyre_now();
	order->hedge_at = 0;
	order->timer_runs = order->is_gauged = order->hedge_has_won = order->is_restricted = false;
	order->has_paid = order->has_lost_payload = false;
	order->is_plain = true;
	order->tried = order->quorum.need = 0;
	order->worst = GYRE_NOT_RUN;
	order->stop_reason = 0;
	return order;
}

int gyre_group_call(struct gyre_group *group, const struct gyre_call *call,
		    const struct gyre_policy *policy, gyre_result_fn fn, void *arg,
		    gyre_call_id *id)
{
	int error = group_check(group) ?: check_call(call, fn);

	if (!error && policy)
		error = check_policy(call, policy);
	if (unlikely(error))
		return error;
	if (unlikely(group->orders_in_use >= group->order_limit)) {
		if (id)
			*id = UINT64_MAX;
		return group_refuse(group,
				    &(struct refusal){ fn, policy ? policy->released : NULL, arg });
	}

	struct order *order = order_new(group, call);

	order->fn = fn;
	order->arg = arg;
	if (id)
		*id = order->generation << ID_INDEX_BITS | (uint64_t)(order - group->orders + 1);
	if (policy)
		apply_policy(order, policy);
	if (unlikely(order->quorum.need)) {
		quorum_begin(order);
		return 0;
	}

	struct member *member = choose_first_member(order);

	if (likely(member))
		attempt_begin_first(order, member);
	else
		decide_without_member(order);
	if (unlikely(order->hedge_at))
		order_set_timer(order);
	return 0;
}

int gyre_group_cancel(struct gyre_group *group, gyre_call_id id)
{
	uint64_t index = (id & ((UINT64_C(1) << ID_INDEX_BITS) - 1)) - 1;

	if (!gyre_reactor_is_current(group->reactor))
		return group_check(group);

	struct order *order = index <= group->opts.calls ? &group->orders[index] : NULL;

	if (!order || order->generation != id >> ID_INDEX_BITS || order->state != ORDER_OPEN ||
	    order->stop_reason)
		return fail(-ENOENT, "the call has completed, or its result is settled");
	order_stop(order, -ECANCELED);
	return 0;
}

gyre_member_id gyre_group_answerer(const struct gyre_group *group)
{
	return group->answerer;
}
