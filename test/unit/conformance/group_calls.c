/* SPDX-License-Identifier: BSD-3-Clause */

/* Calls through a group whose replies have no known size, that name a method, or have a parent. */
#include "team.h"

#define LONG (200 * KIB)

static struct team *reserving_team(void)
{
	struct gyre_server_opts opts = server_opts_with(GYRE_METHOD_RESERVES, NULL);

	return team_of(&opts, group_opts(), channel_opts());
}

static struct gyre_policy hedged(void)
{
	struct gyre_policy policy = first(2);

	policy.hedge_ns = GYRE_MSEC;
	return policy;
}

static struct gyre_policy quorum_of(uint32_t need)
{
	struct gyre_policy policy = first(MEMBERS);

	policy.need = need;
	policy.released = on_released;
	return policy;
}

/* A group learns of a member's names a round trip after that is up. */
static void await_names(struct team *team)
{
	for (gyre_member_id id = 1; id <= MEMBERS; id++)
		AWAIT(gyre_channel_is_idempotent(gyre_group_channel(team->group, id),
						 gyre_method_named("hold-idempotent")));
}

TEST(a_group_passes_on_replies_of_unknown_size_also_after_a_retry)
{
	struct team *team = reserving_team();
	struct gyre_policy policy = first(2);
	struct call *calls[4];

	for (size_t i = 0; i < COUNT_OF(calls); i++) {
		calls[i] = call_unsized(HOLD_IDEMPOTENT, 64, i / 2 ? LONG : 100);
		send_by(team, i % 2 ? call_giving_memory(calls[i]) : calls[i], &policy);
	}
	AWAIT(team->servers[0]->held_count == COUNT_OF(calls));
	server_release(team->servers[1]);
	lose_member(team, 0);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(answerer, 2);
}

TEST(a_hedge_of_unknown_size_wins_with_buffers_of_its_own)
{
	struct team *team = reserving_team();
	struct gyre_policy policy = hedged();

	server_release(team->servers[1]);
	await_names(team);
	for (unsigned i = 0; i < 4; i++) {
		struct call *call = call_unsized(gyre_method_named("hold-idempotent"), i % 2 * LONG,
						 i / 2 ? LONG : 100);

		call->keeps = true;
		CHECK(call_succeeds(send_by(team, call, &policy)));
		CHECK_EQ(answerer, 2);

		const struct gyre_buffers *kept = call->result.buffers;

		CHECK(pattern_holds(kept->iov, kept->count, call->order.read_bytes,
				    ~call->order.tag));
		gyre_buffers_free(kept);
	}
}

TEST(a_call_that_gives_its_own_memory_is_neither_hedged_nor_sent_to_several)
{
	struct team *team = reserving_team();
	struct gyre_policy policy = quorum_of(2);
	struct call *call = call_giving_memory(call_unsized(HOLD_IDEMPOTENT, 0, LONG));

	CHECK_EQ(gyre_group_call(team->group, &call->spec, &policy, on_result, call, NULL),
		 -EINVAL);
	policy = hedged();
	send_by(team, call, &policy);
	AWAIT(team->servers[0]->held_count);
	linger(5 * GYRE_MSEC);
	server_release(team->servers[0]);
	CHECK(call_succeeds(call));
	CHECK_EQ(team->servers[1]->runs, 0);
}

TEST(a_quorum_has_the_buffers_or_the_text_of_the_member_that_decided_it)
{
	struct team *team = reserving_team();
	struct gyre_policy policy = quorum_of(2);
	struct call *call = send_by(team, call_unsized(HOLD, LONG, LONG), &policy);

	for (unsigned i = 0; i < 2; i++)
		server_answer(team->servers[i], server_take(team->servers[i]));
	AWAIT(call->completions);
	CHECK(call_succeeds(call));
	CHECK_EQ(released->count, 0);
	server_answer(team->servers[2], server_take(team->servers[2]));
	CHECK_OK(done_await(released));

	policy = quorum_of(MEMBERS);
	call = send_by(team, call_unsized(HOLD, 0, 0), &policy);
	CHECK_OK(gyre_reply_error(server_take(team->servers[1]), 28, "the disk is full"));
	CHECK_EQ(call_await(call)->status, 28);
	CHECK_SAYS(call->text, "the disk is full");
}

TEST(a_group_finds_each_members_own_number_for_a_name)
{
	static const struct gyre_method methods[] = {
		{ 40, 0, "work", handle_work, .class_id = 0 },
		{ WORK, 0, "rare", handle_work, .class_id = 0 },
	};
	static const gyre_member_id candidates[] = { 1, 9 };
	struct gyre_server_opts opts = server_opts();
	struct gyre_policy policy = { .members = candidates, .member_count = 2 };

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);

	struct server *newer = server_new(&opts);
	struct team *team = usual_team();

	CHECK_OK(gyre_group_add(team->group, 9, newer->address));
	CHECK(call_succeeds(send_by(team, call_new(gyre_method_named("rare"), 64, 64), &policy)));
	CHECK_EQ(answerer, 9);
	CHECK_FAILS(send_by(team, call_new(gyre_method_named("none"), 0, 0), &policy), -ENOSYS,
		    GYRE_NOT_RUN);
	CHECK_FAILS(send_by(team, call_new(GYRE_METHOD_INVALID, 0, 0), &policy), -EINVAL,
		    GYRE_NOT_RUN);
	policy.need = 2;
	CHECK(call_succeeds(send_by(team, call_new(gyre_method_named("work"), 0, 0), &policy)));
	CHECK_EQ(newer->runs, 2);
}

TEST(a_named_call_that_ran_is_retried_only_if_it_is_idempotent)
{
	struct team *team = usual_team();

	await_names(team);

	struct call *once = send_to_first(team, 2, gyre_method_named("hold"));
	struct call *again = send_to_first(team, 2, gyre_method_named("hold-idempotent"));

	AWAIT(team->servers[0]->held_count == 2);
	server_release(team->servers[1]);
	lose_member(team, 0);
	CHECK(call_succeeds(again));
	CHECK_OK(gyre_group_remove(team->group, 1, 0));
	CHECK_EQ(call_await(once)->outcome, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(team->servers[1]->runs, 1);
}

static struct call *send_child(struct team *team, const struct gyre_request *parent,
			       struct gyre_policy policy)
{
	struct call *child = call_new(HOLD_IDEMPOTENT, 0, 0);

	gyre_call_set_parent(&child->spec, parent);
	return send_by(team, child, &policy);
}

TEST(a_parents_cancel_ends_its_children_in_a_group_even_in_the_queue)
{
	struct gyre_channel_opts narrow = channel_opts();

	narrow.depth = 1;

	struct team *team = team_new(group_opts(), narrow);
	struct pair front = pair_new(NULL, NULL);
	struct call *call = call_new(HOLD, 0, 0);
	struct gyre_policy third = { .members = in_order + 2, .member_count = 1 };

	gyre_call_set_trace(&call->spec, 99);
	call_start(front.client, call);

	struct gyre_request *parent = server_take(front.server);
	struct call *stranger = send_by(team, call_new(HOLD, 0, 0), &third);
	struct call *sent = send_child(team, parent, first(2));
	struct call *queued = send_child(team, parent, third);

	AWAIT(team->servers[0]->held_count);
	CHECK_EQ(gyre_request_trace_id(team->servers[0]->held[0]), 99);
	call_cancel(call);
	CHECK_FAILS(sent, -ECANCELED, GYRE_MAY_HAVE_RUN);
	CHECK_FAILS(queued, -ECANCELED, GYRE_NOT_RUN);
	CHECK_FAILS(send_child(team, parent, first(2)), -ECANCELED, GYRE_NOT_RUN);
	CHECK_EQ(team->servers[1]->runs, 0);
	CHECK_OK(gyre_reply(parent, NULL));
	server_release(team->servers[2]);
	CHECK(call_succeeds(stranger));
}

TEST(a_quorums_straggler_sends_from_a_held_buffer_after_the_reply)
{
	struct team *team = usual_team();
	struct pair front = pair_new(NULL, NULL);
	struct gyre_policy policy = quorum_of(2);
	struct call *call = ask(front.client, HOLD, LONG, 0), *copies = call_new(WORK, 0, 0);
	struct gyre_request *parent = server_take(front.server);
	struct gyre_hold *hold;

	copies->order = call->order;
	copies->spec.payload = gyre_request_buffer(parent, &copies->spec.payload_count);
	CHECK_OK(gyre_request_hold(parent, &hold));
	gyre_call_set_parent(&copies->spec, parent);
	reactor_pause(team->servers[2]->reactor);
	CHECK(call_succeeds(send_by(team, copies, &policy)));
	CHECK_OK(gyre_reply(parent, NULL));
	CHECK_OK(call_await(call)->error);
	CHECK(round_trip(front.client, LONG, LONG));
	reactor_resume(team->servers[2]->reactor);
	CHECK_OK(done_await(released));
	CHECK_OK(gyre_hold_release(hold));
}
