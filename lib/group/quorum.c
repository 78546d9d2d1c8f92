/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An order that goes to several members, and the counting of their votes.
 *
 * A quorum must consist of different servers, though the application may have added one server
 * twice. Two votes of one run are clearly one server's. Two runs may be one server too, before and
 * after a restart, unless both were alive at the same moment. So each vote has a span of time in
 * which its run is known to have been alive, and a quorum is `need` spans that share a moment.
 *
 * Usually all voters were up when the order began, and that is the moment. If one came up later,
 * the others get a probe, whose answer extends their spans.
 */
#include "group/group.h"

/* Adds a voter, or lets it stand in for the same server's other member if it is healthier. */
static unsigned add_voter(struct member **voters, unsigned count, struct member *member)
{
	for (unsigned i = 0; i < count; i++) {
		if (members_are_twins(member, voters[i])) {
			voters[i] = member->health < voters[i]->health ? member : voters[i];
			return count;
		}
	}
	voters[count] = member;
	return count + 1;
}

void quorum_begin(struct order *order)
{
	static const struct gyre_result absent = {
		.error = -ENOTCONN,
		.outcome = GYRE_NOT_RUN,
		.cause = "too few of its candidates are members that are up, and different servers",
	};
	struct member *members[GYRE_GROUP_FANOUT];
	unsigned count = 0;

	for (unsigned i = 0; i < order->named; i++) {
		struct member *member = member_find(order->group, order->candidates[i]);

		if (member && member->health != HEALTH_DEAD)
			count = add_voter(members, count, member);
	}
	/* A call that cannot reach its quorum is sent to nobody. */
	if (count < order->quorum.need) {
		order->quorum.first_error = absent.error;
		order_decide(order, &absent, 0, false);
		order_set_timer(order);
		return;
	}
	order->quorum.failures = (uint8_t)(order->named - count);
	order->quorum.first_error = order->quorum.failures ? absent.error : 0;
	for (unsigned i = 0; i < count; i++)
		attempt_begin(order, members[i], ATTEMPT_CALL);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_vote(each, quorum)                                                                \
	for (struct vote *each = (quorum)->votes; each < (quorum)->votes + (quorum)->successes;    \
	     each++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool is_reached(struct quorum *quorum)
{
	for_each_vote(latest, quorum) {
		unsigned alive = 0;

		for_each_vote(vote, quorum)
			alive += vote->alive_from <= latest->alive_from &&
				 latest->alive_from <= vote->alive_until;
		if (alive >= quorum->need)
			return true;
	}
	return false;
}

/* Probes each voter that is not known to have been alive since the newest run was first seen. */
static void probe_voters(struct order *order)
{
	struct quorum *quorum = &order->quorum;
	uint64_t newest = 0;

	for_each_vote(vote, quorum)
		newest = MAX(newest, vote->alive_from);
	for_each_vote(vote, quorum) {
		struct member *member = member_find(order->group, vote->voter);

		if (order->state != ORDER_OPEN || order->stop_reason)
			return;
		if (vote->alive_until >= newest || vote->is_probed || !member ||
		    member->health == HEALTH_DEAD)
			continue;
		vote->is_probed = true;
		vote->probed_at = gyre_now();
		order->tried = 0;
		attempt_begin(order, member, ATTEMPT_PROBE);
	}
}

/* Goes on with an order that has enough votes to have kept a reply, but no quorum yet. */
static void review_votes(struct order *order, bool may_deliver)
{
	if (is_reached(&order->quorum)) {
		order_decide_as_kept(order);
		return;
	}
	probe_voters(order);
	if (order->state != ORDER_OPEN || order->live > 0)
		return;

	const struct gyre_result unproven = {
		.error = order->stop_reason ?: -ENOTUNIQ,
		.outcome = GYRE_MAY_HAVE_RUN,
		.cause = "a member came up during the call and another has not answered since, so "
			 "the two may be one server that has restarted",
	};

	order->quorum.first_error = order->quorum.first_error ?: unproven.error;
	gyre_buffers_free(order->result.buffers);
	order_decide(order, &unproven, 0, may_deliver);
}

/* A voter that fails its probe is not probed again. */
static void take_probe(const struct attempt *attempt, const struct gyre_result *result)
{
	for_each_vote(vote, &attempt->order->quorum) {
		if (vote->voter == attempt->member->id && result->error == -ENOSYS &&
		    vote->run == attempt->leg->run) {
			vote->alive_until = vote->probed_at;
			vote->is_probed = false;
		}
	}
}

/* Returns false if the attempt's run has voted before. */
static bool add_vote(const struct attempt *attempt)
{
	struct quorum *quorum = &attempt->order->quorum;
	const struct leg *leg = attempt->leg;

	for_each_vote(vote, quorum) {
		if (vote->run == leg->run)
			return false;
	}
	quorum->votes[quorum->successes++] = (struct vote){
		.voter = attempt->member->id,
		.run = leg->run,
		.alive_from = leg->run_seen_at,
		.alive_until = MAX(leg->run_seen_at, attempt->order->started),
	};
	return true;
}

static void take_success(struct order *order, const struct gyre_result *result,
			 gyre_member_id voter, bool may_deliver)
{
	/* Only the vote that first makes up the number supplies the result. */
	if (order->state != ORDER_OPEN || order->quorum.successes != order->quorum.need)
		return;
	if (is_reached(&order->quorum))
		order_decide(order, result, voter, may_deliver);
	else
		order_keep(order, result, voter);
}

static void take_failure(struct order *order, const struct gyre_result *result,
			 gyre_member_id voter, bool may_deliver)
{
	struct quorum *quorum = &order->quorum;
	struct gyre_result decisive = *result;

	quorum->failures++;
	quorum->first_error = quorum->first_error ?: result->error ?: -EREMOTEIO;
	if (order->state != ORDER_OPEN || order->named - quorum->failures >= quorum->need)
		return;
	if (result->error &&
	    (order->worst != GYRE_NOT_RUN || quorum->successes + quorum->failures < order->named))
		decisive.outcome = GYRE_MAY_HAVE_RUN;
	order_decide(order, &decisive, voter, may_deliver);
}

void quorum_take_result(struct attempt *attempt, const struct gyre_result *result,
			bool from_channel)
{
	static const struct gyre_result second_vote = {
		.error = -ENOTUNIQ,
		.outcome = GYRE_RAN,
		.cause = "two of its candidates are one server, which counts once",
	};
	struct order *order = attempt->order;
	struct member *member = attempt->member;
	bool never_left = result->error == -ENOTCONN && result->outcome == GYRE_NOT_RUN;
	bool is_wanted = attempt->kind != ATTEMPT_PROBE || order->state == ORDER_OPEN;

	if (never_left && is_wanted && member->health != HEALTH_DEAD && !member->is_removed &&
	    !order->stop_reason) {
		order->tried = 0;
		attempt_begin(order, member, attempt->kind);
		return;
	}
	if (attempt->kind == ATTEMPT_PROBE)
		take_probe(attempt, result);
	else if (result->error || result->status)
		take_failure(order, result, member->id, from_channel);
	else if (add_vote(attempt))
		take_success(order, result, member->id, from_channel);
	else
		take_failure(order, &second_vote, member->id, from_channel);
	if (order->state == ORDER_OPEN && order->quorum.successes >= order->quorum.need)
		review_votes(order, from_channel);
}
