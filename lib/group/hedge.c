/* SPDX-License-Identifier: BSD-3-Clause */

#include "group/group.h"

#include "mem/vector.h"

#define SAMPLES_MIN     64U   /* before a percentile is believed */
#define SAMPLES_MAX     2048U /* at which all counts are halved, so that old ones fade */
#define ESTIMATE_PERIOD 32U   /* samples */

/* Four buckets for each power of two. */
static unsigned bucket_of(uint64_t ns)
{
	unsigned power = 63U - (unsigned)__builtin_clzll(ns | 4);

	return MIN(4 * (power - 2) + (unsigned)(ns >> (power - 2) & 3), GAUGE_BUCKETS - 1);
}

static uint64_t end_of_bucket(unsigned bucket)
{
	return (UINT64_C(5) + bucket % 4) << bucket / 4;
}

static uint64_t estimate(const struct gauge *gauge, uint32_t percentile)
{
	unsigned bucket = 0;

	for (uint32_t seen = gauge->counts[0]; 100 * seen < percentile * gauge->total;)
		seen += gauge->counts[++bucket];
	return end_of_bucket(bucket);
}

static struct gauge *gauge_of(struct gyre_group *group, uint32_t method)
{
	for (unsigned i = 0; i < GAUGES; i++) {
		struct gauge *gauge = &group->gauges[(method + i) % GAUGES];

		if (gauge->is_taken && gauge->method != method)
			continue;
		gauge->is_taken = true;
		gauge->method = method;
		return gauge;
	}
	return &group->gauges[method % GAUGES];
}

/* 0 stands for no hedge. */
uint64_t hedge_delay(struct gyre_group *group, uint32_t method, const struct gyre_policy *policy)
{
	struct gauge *gauge = policy->hedge_percentile ? gauge_of(group, method) : NULL;

	if (!gauge || gauge->total < SAMPLES_MIN)
		return policy->hedge_ns;
	if (gauge->percentile != policy->hedge_percentile ||
	    gauge->since_estimate >= ESTIMATE_PERIOD) {
		gauge->percentile = policy->hedge_percentile;
		gauge->estimate = estimate(gauge, gauge->percentile);
		gauge->since_estimate = 0;
	}
	return MAX(gauge->estimate, policy->hedge_ns);
}

void hedge_note_time(struct order *order)
{
	if (!order->is_gauged)
		return;

	struct gauge *gauge = gauge_of(order->group, order->call.method);

	gauge->counts[bucket_of(gyre_now() - order->started)]++;
	gauge->since_estimate++;
	if (++gauge->total < SAMPLES_MAX)
		return;
	gauge->total = 0;
	for (unsigned i = 0; i < GAUGE_BUCKETS; i++)
		gauge->total += gauge->counts[i] /= 2;
}

void hedge_free_memory(struct order *order)
{
	struct gyre_reactor *reactor = order->group->reactor;

	while (order->spare_count > 0)
		gyre_buffer_free(gyre_reactor_runtime(reactor), reactor,
				 order->spare[--order->spare_count].iov_base);
}

static bool take_memory(struct order *order)
{
	struct gyre_reactor *reactor = order->group->reactor;
	const struct gyre_call *call = &order->call;
	size_t left = call->payload_count ? GYRE_BUFFER_MAX : 0; /* any eager reply fits in that */

	if (call->flags & GYRE_CALL_ANY_REPLY)
		return !order->memory_for; /* each attempt's channel finds its own */
	if (call->reply_count > 0)
		left = iov_length(call->reply, call->reply_count);
	if (left > HEDGE_SEGMENTS * (size_t)GYRE_BUFFER_MAX || (call->reply_count && left == 0))
		return false;
	for (; left > 0; order->spare_count++) {
		struct iovec *segment = &order->spare[order->spare_count];

		segment->iov_len = MIN(left, GYRE_BUFFER_MAX);
		left -= segment->iov_len;
		if (gyre_buffer_alloc(gyre_reactor_runtime(reactor), reactor, segment->iov_len,
				      &segment->iov_base) != 0)
			return false;
	}
	return true;
}

void hedge_begin(struct order *order)
{
	struct member *member = choose_member(order, HEALTH_UP);
	const struct member *first = order->attempts->member; /* it has had one attempt at a time */

	if (member && order_may_run_twice(order, first, member) && take_memory(order) &&
	    budget_spend(order->group, &order->group->hedges)) {
		order->call.flags |= GYRE_CALL_REPEATS; /* the member may restart meanwhile */
		attempt_begin(order, member, ATTEMPT_HEDGE);
	} else {
		hedge_free_memory(order);
	}
}

void hedge_copy_reply(const struct order *order, size_t length)
{
	struct vector reply;

	vector_init(&reply, order->call.reply, (uint32_t)length);
	for (uint32_t at = 0; at < length; at += GYRE_BUFFER_MAX)
		vector_scatter(&reply, at, order->spare[at / GYRE_BUFFER_MAX].iov_base,
			       (uint32_t)MIN(length - at, GYRE_BUFFER_MAX));
}
