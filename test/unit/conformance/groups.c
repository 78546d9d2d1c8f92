/* SPDX-License-Identifier: BSD-3-Clause */

/* Groups: queueing, the choice of a member, retries, hedges and quorums. */
#include "team.h"

TEST(calls_beyond_a_channels_depth_wait_with_their_deadlines_running)
{
	struct gyre_channel_opts channel = channel_opts();
	struct gyre_group_opts opts = group_opts();
	struct gyre_policy policy = first(1);

	channel.depth = 1;
	opts.calls = 3;

	struct team *team = team_new(opts, channel);
	struct call *held = send_to_first(team, 1, HOLD), *hasty = call_new(WORK, 64, 64);
	struct call *queued = send_to_first(team, 1, WORK);

	hasty->spec.timeout_ns = GYRE_MSEC;
	send_by(team, hasty, &policy);
	CHECK_FAILS(send_to_first(team, 1, WORK), -EAGAIN, GYRE_NOT_RUN);
	CHECK_FAILS(hasty, -ETIMEDOUT, GYRE_NOT_RUN);
	CHECK_SAYS(hasty->cause, "queue");

	struct call *unwanted = send_to_first(team, 1, WORK);

	CHECK_OK(gyre_group_cancel(team->group, unwanted->id));
	CHECK_EQ(unwanted->completions, 0);
	CHECK_FAILS(unwanted, -ECANCELED, GYRE_NOT_RUN);
	CHECK_EQ(gyre_group_cancel(team->group, unwanted->id), -ENOENT);
	CHECK_FAILS(send_by(team, call_new(WORK, SERVER_PAYLOAD_MAX + 1, 0), NULL), -EMSGSIZE,
		    GYRE_NOT_RUN);
	CHECK_EQ(queued->completions, 0);
	server_answer(team->servers[0], server_take(team->servers[0]));
	CHECK(call_succeeds(held) && call_succeeds(queued));
}

TEST(a_call_goes_to_the_least_loaded_member_that_is_up)
{
	struct team *team = usual_team();
	struct call *held = send_to_first(team, 1, HOLD);

	AWAIT(team->servers[0]->held_count);
	for (unsigned i = 0; i < 4; i++)
		CHECK(call_succeeds(send_by(team, call_new(WORK, 64, 64), NULL)));
	CHECK(team->servers[1]->runs == 2 && team->servers[2]->runs == 2);
	lose_member(team, 1);
	for (unsigned i = 0; i < 2; i++)
		CHECK(call_succeeds(send_by(team, call_new(WORK, 64, 64), NULL)) && answerer == 3);
	server_release(team->servers[0]);
	CHECK(call_succeeds(held));
}

TEST(keys_spread_evenly_and_move_only_with_their_member)
{
	struct team *team = usual_team();
	gyre_member_id before[3000][MEMBERS], after[MEMBERS];
	unsigned shares[MEMBERS + 1] = { 0 };

	for (uint32_t key = 0; key < COUNT_OF(before); key++) {
		CHECK_EQ(gyre_group_rank(team->group, &key, sizeof(key), before[key], MEMBERS), 3);
		shares[before[key][0]]++;
	}
	for (unsigned id = 1; id <= MEMBERS; id++)
		CHECK(shares[id] > 900 && shares[id] < 1100);
	for (uint32_t key = 0; key < 8; key++) {
		struct gyre_policy policy = { .key = &key, .key_len = sizeof(key) };

		CHECK(call_succeeds(send_by(team, call_new(WORK, 64, 64), &policy)));
		CHECK_EQ(answerer, before[key][0]);
	}
	/* Data is placed by this order, so it is pinned. */
	for (size_t length = 1; length <= 4; length++) {
		gyre_group_rank(team->group, "gyre", length, after, MEMBERS);
		CHECK_EQ(100 * after[0] + 10 * after[1] + after[2],
			 ((int[]){ 213, 312, 132, 123 })[length - 1]);
	}
	CHECK_OK(gyre_group_remove(team->group, 2, 0));
	for (uint32_t key = 0; key < COUNT_OF(before); key++) {
		CHECK_EQ(gyre_group_rank(team->group, &key, sizeof(key), after, MEMBERS), 2);
		CHECK_EQ(after[0], before[key][before[key][0] == 2]);
	}
}

TEST(only_what_was_not_run_or_is_idempotent_goes_elsewhere)
{
	struct team *team = usual_team();
	struct call *once = send_to_first(team, 2, HOLD);
	struct call *repeatable = send_to_first(team, 2, HOLD_IDEMPOTENT);
	struct call *in_place = call_new(HOLD_IDEMPOTENT, 20 * KIB, 0);
	struct gyre_policy policy = first(2);

	call_set_reply(in_place, in_place->spec.payload, 1);
	send_by(team, in_place, &policy);
	server_release(team->servers[1]);
	AWAIT(team->servers[0]->held_count == 3);
	CHECK_OK(gyre_group_remove(team->group, 1, 0));
	CHECK_FAILS(once, -ESHUTDOWN, GYRE_MAY_HAVE_RUN);
	CHECK_FAILS(in_place, -ESHUTDOWN, GYRE_MAY_HAVE_RUN);
	CHECK(call_succeeds(repeatable));
	CHECK_EQ(team->servers[1]->runs, 1);
	CHECK_FAILS(send_to_first(team, 1, WORK), -ENOTCONN, GYRE_NOT_RUN);
}

TEST(an_idempotent_call_waits_for_a_member_that_has_just_been_added)
{
	struct team *team = usual_team();
	struct server *newcomer = server_new(NULL);
	gyre_member_id ids[] = { 1, 4 };
	struct gyre_policy policy = { .members = ids, .member_count = COUNT_OF(ids) };
	struct call *call = send_by(team, call_new(HOLD_IDEMPOTENT, 64, 64), &policy);

	server_release(newcomer);
	AWAIT(team->servers[0]->held_count);
	reactor_pause(newcomer->reactor);
	CHECK_OK(gyre_group_add(team->group, 4, newcomer->address));
	CHECK_OK(gyre_group_remove(team->group, 1, 0));
	AWAIT(team->servers[0]->closed || gyre_request_cancelled(team->servers[0]->held[0]));
	reactor_resume(newcomer->reactor);
	CHECK(call_succeeds(call) && answerer == 4);
}

TEST(a_member_that_lacks_a_method_uses_up_no_retries)
{
	struct gyre_group_opts opts = group_opts();
	struct gyre_server_opts older = server_opts();
	gyre_member_id ids[] = { 4, 1 };
	struct gyre_policy policy = { .members = ids, .member_count = COUNT_OF(ids) };

	opts.calls = 2;
	older.method_count = 1;

	struct team *team = team_new(opts, channel_opts());

	CHECK_OK(gyre_group_add(team->group, 4, server_new(&older)->address));
	CHECK(call_succeeds(send_by(team, call_new(WORK, 64, 64),
				    &(struct gyre_policy){ ids, .member_count = 1 })));
	for (unsigned i = 0; i < 10; i++)
		CHECK(call_succeeds(send_by(team, call_new(WORK_IDEMPOTENT, 64, 64), &policy)));
}

/* Member 4 has HOLD_IDEMPOTENT as a method that must run once, and WORK in a higher class. */
static struct server *add_connecting_dissenter(struct team *team)
{
	static const struct gyre_method methods[] = {
		{ HOLD_IDEMPOTENT, .handler = handle_hold },
		{ WORK, .handler = handle_work, .class_id = 1 },
	};
	struct gyre_server_opts opts = server_opts();

	opts.methods = methods;
	opts.method_count = COUNT_OF(methods);

	struct server *server = server_new(&opts);

	CHECK_OK(gyre_group_add(team->group, 4, server->address));
	return server;
}

static struct server *add_dissenter(struct team *team)
{
	struct server *server = add_connecting_dissenter(team);

	AWAIT(team->client->ups > MEMBERS);
	return server;
}

TEST(a_call_runs_twice_only_if_both_servers_allow_it)
{
	for (unsigned turn = 0; turn < 2; turn++) {
		const void *mark = clean_up_mark();
		struct team *team = usual_team();
		struct server *pair[] = { add_dissenter(team), team->servers[0] };
		gyre_member_id ids[] = { turn ? 1 : 4, turn ? 4 : 1 };
		struct gyre_policy policy = { .members = ids, .member_count = 2, .hedge_ns = 1 };
		struct call *call = send_by(team, call_new(HOLD_IDEMPOTENT, 64, 64), &policy);

		AWAIT(pair[turn]->held_count);
		CHECK_OK(gyre_group_remove(team->group, ids[0], 0));
		CHECK_FAILS(call, turn ? -ENOTSUP : -ESHUTDOWN, GYRE_MAY_HAVE_RUN);
		CHECK_EQ(pair[!turn]->runs, 0);
		clean_up_to(mark);
	}
}

static void pass_the_queue(struct server *(*add)(struct team *team))
{
	struct gyre_channel_opts channel = channel_opts();
	struct gyre_policy policy = { .members = (gyre_member_id[]){ 4 }, .member_count = 1 };

	channel.depth = 1;

	struct team *team = team_new(group_opts(), channel);

	add(team);
	for (unsigned i = 0; i < 2; i++)
		send_by(team, call_new(HOLD_IDEMPOTENT, 64, 64), &policy);
	CHECK(call_succeeds(send_by(team, call_new(WORK, 64, 64), &policy)));
}

TEST(a_higher_class_passes_the_queue)
{
	pass_the_queue(add_dissenter);
}

TEST(a_higher_class_passes_a_queue_that_formed_before_the_classes_were_known)
{
	pass_the_queue(add_connecting_dissenter);
}

TEST(a_higher_class_passes_a_fence_that_waits_for_room)
{
	struct gyre_channel_opts channel = channel_opts();
	struct gyre_policy policy = { .members = (gyre_member_id[]){ 4 }, .member_count = 1 };
	struct done *fence = done_new();

	channel.depth = 1;

	struct team *team = team_new(group_opts(), channel);
	struct server *server = add_dissenter(team);

	send_by(team, call_new(HOLD_IDEMPOTENT, 64, 64), &policy);
	CHECK_OK(gyre_group_fence(team->group, 4, NEVER, note_done, fence));
	CHECK(call_succeeds(send_by(team, call_new(WORK, 64, 64), &policy)));
	CHECK_EQ(fence->count, 0);
	server_release(server);
	CHECK_OK(done_await(fence));
}

TEST(a_member_that_drains_finishes_its_calls)
{
	struct gyre_group_opts opts = group_opts();

	opts.patience_ns = 0;

	struct team *team = team_new(opts, channel_opts());
	struct call *call = send_to_first(team, 1, HOLD);
	struct gyre_request *request = server_take(team->servers[0]);

	server_close(team->servers[0], NEVER);
	AWAIT(team->client->downs);
	CHECK_FAILS(send_to_first(team, 1, WORK), -ENOTCONN, GYRE_NOT_RUN);
	linger(2 * GYRE_MSEC);
	server_answer(team->servers[0], request);
	CHECK(call_succeeds(call));
}

TEST(a_removed_member_that_dies_does_not_hold_its_calls)
{
	struct team *team = usual_team();
	struct call *call = send_to_first(team, 2, HOLD_IDEMPOTENT);

	server_release(team->servers[1]);
	AWAIT(team->servers[0]->held_count);
	CHECK_OK(gyre_group_remove(team->group, 1, NEVER));
	lose_member(team, 0);
	CHECK(call_succeeds(call));
}

TEST(retries_keep_to_the_budget)
{
	struct gyre_group_opts opts = group_opts();

	opts.calls = 4;

	struct team *team = team_new(opts, channel_opts());
	const unsigned calls = 100;
	uint64_t sent = 0;

	for (unsigned i = 0; i < calls; i++) {
		struct call *refused = call_new(gyre_method_named("work"), 0, 0);

		refused->spec.flags = GYRE_CALL_REPEATS;
		CHECK_FAILS(send_by(team, refused, NULL), -ENOTSUP, GYRE_NOT_RUN);
		CHECK_SAYS(refused->cause, "idempotent");
	}
	for (gyre_member_id id = 1; id <= MEMBERS; id++) {
		struct gyre_channel_stats stats;

		CHECK_OK(gyre_channel_stats(gyre_group_channel(team->group, id), &stats,
					    sizeof(stats)));
		sent += stats.calls;
	}
	CHECK_GE(sent, calls + calls / 10);
	CHECK_LE(sent, calls + calls / 10 + opts.calls);
}

TEST(no_call_waits_for_its_deadline_on_a_member_that_has_stopped)
{
	struct gyre_channel_opts channel = channel_opts();
	struct gyre_group_opts opts = group_opts();

	channel.heartbeat_ns = 25 * GYRE_MSEC * MIN(slowdown(), 20);
	opts.patience_ns = 4 * channel.heartbeat_ns;

	struct team *team = team_new(opts, channel);
	struct call *once = send_to_first(team, 3, HOLD);
	struct call *repeatable = send_to_first(team, 3, HOLD_IDEMPOTENT);

	server_release(team->servers[1]);
	server_release(team->servers[2]);
	AWAIT(team->servers[0]->held_count == 2);
	reactor_pause(team->servers[0]->reactor);
	CHECK(call_succeeds(repeatable));
	CHECK_FAILS(once, -ENOTCONN, GYRE_MAY_HAVE_RUN);
	CHECK_SAYS(once->cause, "member 1 is down");
	CHECK_FAILS(send_to_first(team, 1, WORK), -ENOTCONN, GYRE_NOT_RUN);
	reactor_resume(team->servers[0]->reactor);
}

TEST(a_call_with_no_other_place_waits_for_a_restart)
{
	struct team *team = usual_team();

	lose_member(team, 0);

	struct call *call = send_to_first(team, 1, WORK);

	server_start(reactor_new(), NULL, team->servers[0]->address);
	CHECK(call_succeeds(call));
}

static void keep_member(const struct gyre_member_info *member, void *members)
{
	((struct gyre_member_info *)members)[member->id - 1] = *member;
	CHECK_EQ(*member->cause != '\0', member->state == GYRE_CHANNEL_DOWN);
}

static void keep_group(struct gyre_group *group, void *found)
{
	*(struct gyre_group **)found = group;
}

TEST(a_group_shows_its_counts_and_where_its_calls_are)
{
	struct gyre_group_opts opts = group_opts();
	struct gyre_policy hedged = first(2);
	struct gyre_member_info members[MEMBERS];
	struct gyre_group_stats stats;
	struct gyre_group *found = NULL;

	opts.calls = 2;
	hedged.hedge_ns = GYRE_MSEC;

	struct team *team = team_new(opts, channel_opts());

	CHECK_OK(gyre_reactor_groups(team->client->reactor, keep_group, (void *)&found));
	CHECK(found == team->group);
	send_by(team, call_new(HOLD_IDEMPOTENT, 0, 0), &hedged);
	AWAIT(team->servers[1]->held_count == 1);
	lose_member(team, 2);
	send_by(team, call_new(WORK, 0, 0),
		&(struct gyre_policy){ .members = &in_order[2], .member_count = 1 });
	CHECK_FAILS(send_to_first(team, 1, WORK), -EAGAIN, GYRE_NOT_RUN);

	CHECK_OK(gyre_group_stats(team->group, &stats, sizeof(stats)));
	CHECK(stats.members == MEMBERS && stats.members_up == 2 && stats.in_flight == 2);
	CHECK(stats.calls == 2 && stats.hedges == 1 && stats.retries == 0 && stats.refused == 1);
	CHECK_OK(gyre_group_members(team->group, keep_member, members));
	CHECK(members[0].state == GYRE_CHANNEL_UP && members[0].channels_up == 1);
	CHECK(members[0].in_flight == 1 && members[0].queued == 0 && members[0].calls >= 1);
	CHECK(members[2].state == GYRE_CHANNEL_DOWN && members[2].channels_up == 0);
	CHECK(members[2].in_flight == 0 && members[2].queued == 1);
	server_release(team->servers[0]);
	server_release(team->servers[1]);
}

TEST(a_hedge_wins_and_the_loser_never_touches_the_reply)
{
	struct team *team = usual_team();
	struct gyre_policy policy = first(2);
	const size_t sizes[] = { 0, 64, 300 * KIB };

	policy.hedge_ns = GYRE_MSEC;
	for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
		size_t size = sizes[i / 2];
		struct call *call = call_new(HOLD_IDEMPOTENT, i % 2 * 20 * KIB, 0);
		struct iovec *reply = scratch(2 * sizeof(*reply));

		reply[0] = *registered_segment(size / 3 + 1);
		reply[1] = *registered_segment(size + 1);
		if (size)
			call_set_reply(call, reply, 2);
		else
			call->order.read_bytes = 200; /* it arrives in the result */
		send_by(team, call, &policy);

		struct gyre_request *loser = server_take(team->servers[0]);

		server_answer(team->servers[1], server_take(team->servers[1]));
		CHECK(call_succeeds(call) && answerer == 2);
		AWAIT(gyre_request_cancelled(loser));
		memset(reply[0].iov_base, GUARD_BYTE, 1);
		server_answer(team->servers[0], loser);
		linger(2 * GYRE_MSEC);
		CHECK_EQ(*(uint8_t *)reply[0].iov_base, GUARD_BYTE);
	}

	struct call *once = send_by(team, call_new(HOLD, 64, 64), &policy);
	struct gyre_request *request = server_take(team->servers[0]);

	linger(10 * GYRE_MSEC);
	CHECK_EQ(team->servers[1]->held_count, 0);
	server_answer(team->servers[0], request);
	CHECK(call_succeeds(once));
}

TEST(a_percentile_hedges_once_it_has_been_measured)
{
	struct team *team = usual_team();
	struct gyre_policy policy = first(2);

	policy.hedge_percentile = 99;
	server_release(team->servers[0]);
	server_release(team->servers[1]);
	for (unsigned i = 0; i < 64; i++)
		CHECK(call_succeeds(send_by(team, call_new(HOLD_IDEMPOTENT, 0, 64), &policy)));
	CHECK_EQ(team->servers[1]->runs, 0);
	team->servers[0]->released = false;
	CHECK(call_succeeds(send_by(team, call_new(HOLD_IDEMPOTENT, 0, 64), &policy)));
	CHECK_EQ(answerer, 2);
}

static struct call *send_to_all(struct team *team, uint32_t need)
{
	struct gyre_policy policy = first(MEMBERS);

	policy.need = need;
	policy.released = on_released;
	released = done_new();
	return send_by(team, call_new(HOLD, 200 * KIB, 0), &policy);
}

TEST(a_quorum_completes_early_and_says_later_that_the_payload_is_free)
{
	struct team *team = usual_team();
	struct call *call = send_to_all(team, 2);

	server_answer(team->servers[2], server_take(team->servers[2]));
	linger(2 * GYRE_MSEC);
	CHECK_EQ(call->completions, 0);
	server_answer(team->servers[0], server_take(team->servers[0]));
	CHECK(call_succeeds(call) && answerer == 1 && released->count == 0);
	server_answer(team->servers[1], server_take(team->servers[1]));
	CHECK_OK(done_await(released));

	/* Two refusals decide it, while the third member still has the call. */
	call = send_to_all(team, 2);
	for (unsigned i = 0; i < 2; i++)
		CHECK_OK(gyre_reply(server_take(team->servers[i]),
				    &(struct gyre_reply){ .status = 7 }));
	CHECK(call_await(call)->status == 7 && released->count == 0);
	server_answer(team->servers[2], server_take(team->servers[2]));
	CHECK_EQ(done_await(released), -EREMOTEIO);

	CHECK_OK(gyre_group_remove(team->group, 3, 0));
	CHECK_FAILS(send_to_all(team, 3), -ENOTCONN, GYRE_NOT_RUN);
	CHECK_EQ(done_await(released), -ENOTCONN);
	CHECK_EQ(team->servers[0]->runs, 2);
}

TEST(a_quorum_with_fewer_members_than_copies_says_that_one_is_lacking)
{
	struct team *team = usual_team();
	struct gyre_policy policy = {
		.key = "", .copies = MEMBERS + 1, .need = MEMBERS, .released = on_released
	};

	CHECK(call_succeeds(send_by(team, call_new(WORK, 0, 0), &policy)));
	CHECK_EQ(done_await(released), -ENOTCONN);
}

TEST(bad_policies_and_members_are_refused)
{
	struct team *team = usual_team();
	struct call *call = call_new(WORK, 64, 0);
	const gyre_member_id twice[] = { 1, 1 };
	const struct {
		struct gyre_policy policy;
		const char *words;
	} cases[] = {
		{ { .key = "k", .copies = GYRE_GROUP_FANOUT + 1 }, "at most 8" },
		{ { .members = twice, .member_count = 2 }, "twice" },
		{ { .copies = 2 }, "or a key" },
		{ { .key = "k", .need = 2 }, "needs 2 replies from 1" },
		{ { .key = "k", .need = 1 }, "released" },
		{ { .key = "k", .need = 1, .hedge_ns = 1 }, "no hedge" },
		{ { .hedge_percentile = 100 }, "at most 99" },
		{ { .reserved = { 1 } }, "gyre_policy" },
	};

	for (size_t i = 0; i < COUNT_OF(cases); i++)
		CHECK_REFUSED(gyre_group_call(team->group, &call->spec, &cases[i].policy, on_result,
					      call, NULL),
			      -EINVAL, cases[i].words);
	CHECK_REFUSED(gyre_group_add(team->group, 1, "shm://x"), -EEXIST, "member 1");
	CHECK_REFUSED(gyre_group_add(team->group, 4, "nowhere"), -EINVAL, "nowhere");
	CHECK_REFUSED(gyre_group_remove(team->group, 4, 0), -ENOENT, "no member 4");
}

TEST(closing_a_group_gives_queued_calls_their_time)
{
	struct gyre_channel_opts channel = channel_opts();

	channel.depth = 1;
	for (unsigned patient = 0; patient < 2; patient++) {
		struct team *team = team_new(group_opts(), channel);
		struct call *held = send_to_first(team, 1, HOLD);
		struct call *queued = send_to_first(team, 1, WORK);
		struct gyre_request *request = server_take(team->servers[0]);

		team_close(team, patient ? NEVER : 0);
		if (!patient) {
			CHECK_FAILS(held, -ESHUTDOWN, GYRE_MAY_HAVE_RUN);
			CHECK_FAILS(queued, -ESHUTDOWN, GYRE_NOT_RUN);
		}
		server_answer(team->servers[0], request);
		CHECK(!patient || (call_succeeds(held) && call_succeeds(queued)));
		CHECK_EQ(done_await(team->closed), patient ? 0 : -ETIMEDOUT);
	}
}
