/* SPDX-License-Identifier: BSD-3-Clause */

/* A group's member that uses all of its rails at once, and servers that are added twice. */
#include "team.h"

static const gyre_member_id railed_id = MEMBERS + 1;
static const struct gyre_policy to_railed = { .members = &railed_id, .member_count = 1 };

/* A team with a fourth member, which has two rails of the transport under test. */
struct railed {
	struct team *team;
	struct server *server;
	const char *rails[2];
};

static struct gyre_rail_stats rail_stats(struct team *team, uint32_t rail)
{
	struct gyre_rail_stats stats;

	CHECK_OK(gyre_group_rail_stats(team->group, railed_id, rail, &stats, sizeof(stats)));
	return stats;
}

static uint32_t in_flight(struct team *team, uint32_t rail)
{
	struct gyre_channel_stats stats;

	CHECK_OK(gyre_channel_stats(rail_stats(team, rail).channel, &stats, sizeof(stats)));
	return stats.in_flight;
}

static struct railed railed_in(struct team *team)
{
	struct railed railed = { .team = team, .server = server_new(NULL) };

	railed.rails[0] = railed.server->address;
	railed.rails[1] = server_listen(railed.server, fresh_address());
	CHECK_OK(gyre_group_add_rails(team->group, railed_id,
				      text("%s,%s", railed.rails[0], railed.rails[1])));
	AWAIT(rail_stats(team, 0).in_use && rail_stats(team, 1).in_use);
	return railed;
}

static struct railed railed_with_depth(uint32_t depth)
{
	struct gyre_channel_opts opts = channel_opts();

	opts.depth = depth;
	return railed_in(team_new(group_opts(), opts));
}

static struct call *send_railed(struct team *team, uint32_t method, size_t write, size_t read)
{
	return send_by(team, call_new(method, write, read), &to_railed);
}

TEST(calls_are_spread_by_their_bytes_in_both_directions)
{
	struct railed railed = railed_in(usual_team());
	struct team *team = railed.team;
	struct call *calls[7] = { send_railed(team, HOLD, 0, 100 * KIB) };

	for (unsigned i = 1; i <= 4; i++)
		calls[i] = send_railed(team, HOLD, 30 * KIB, 0);
	CHECK_EQ(in_flight(team, 0), 1);
	CHECK_EQ(in_flight(team, 1), 4);
	calls[5] = send_railed(team, HOLD, 0, 0);
	calls[6] = send_railed(team, HOLD, 0, 0);
	CHECK_EQ(in_flight(team, 0), 3);

	server_release(railed.server);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(answerer, railed_id);
	CHECK_EQ(rail_stats(team, 0).calls, 3);
	CHECK_EQ(rail_stats(team, 0).bytes, 100 * KIB);
	CHECK_EQ(rail_stats(team, 1).bytes, 120 * KIB);

	/* Nothing is under way any more, so the first rail wins the tie. */
	CHECK(call_succeeds(send_railed(team, WORK, 0, 0)));
	CHECK_EQ(rail_stats(team, 0).calls, 4);
}

TEST(a_reply_of_unknown_size_weighs_as_those_before_it)
{
	struct railed railed = railed_in(usual_team());
	struct team *team = railed.team;

	CHECK(call_succeeds(send_by(team, call_unsized(WORK, 0, 4 * KIB), &to_railed)));
	send_by(team, call_unsized(HOLD, 0, 4 * KIB), &to_railed);
	for (unsigned i = 0; i < 3; i++)
		send_railed(team, HOLD, 0, 0);
	CHECK_EQ(in_flight(team, 1), 3);
	server_release(railed.server);
}

TEST(calls_that_no_rail_has_room_for_take_the_first_that_gets_some)
{
	struct railed railed = railed_with_depth(1);
	struct team *team = railed.team;
	struct call *stuck = send_railed(team, HOLD, 0, 0), *calls[8];

	for (unsigned i = 0; i < COUNT_OF(calls); i++)
		calls[i] = send_railed(team, WORK, KIB, KIB);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(rail_stats(team, 1).calls, COUNT_OF(calls));
	server_release(railed.server);
	CHECK(call_succeeds(stuck));
}

TEST(the_calls_of_a_cut_rail_go_on_and_run_once)
{
	struct gyre_group_opts impatient = group_opts();

	impatient.patience_ns = 0;

	struct railed railed = railed_in(team_new(impatient, channel_opts()));
	struct team *team = railed.team;
	struct call *calls[8];

	for (unsigned i = 0; i < COUNT_OF(calls); i++)
		calls[i] = send_railed(team, HOLD, 20 * KIB, 20 * KIB);
	AWAIT(railed.server->held_count == COUNT_OF(calls));
	CHECK_GE(cut_links(railed.rails[1]), 1);
	AWAIT(team->client->ups >= MEMBERS + 3);
	server_release(railed.server);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK_EQ(railed.server->runs, COUNT_OF(calls));
	CHECK_EQ(railed.server->opened, 2);
}

/* Of eight equal calls that start together, how many the second rail's channel gets. */
static uint32_t second_share(struct team *team)
{
	struct call *calls[8];

	for (unsigned i = 0; i < COUNT_OF(calls); i++)
		calls[i] = send_railed(team, WORK, KIB, 0);

	uint32_t share = in_flight(team, 1);

	CHECK(all_succeed(calls, COUNT_OF(calls)));
	return share;
}

TEST(a_channel_gets_its_share_only_on_its_own_rail)
{
	struct team *team = usual_team();
	struct server *server = server_new(NULL);
	const char *late = vacant_address();

	CHECK_OK(
		gyre_group_add_rails(team->group, railed_id, text("%s,%s", server->address, late)));
	AWAIT(team->client->ups == MEMBERS + 2);
	CHECK(!rail_stats(team, 1).in_use);
	CHECK_EQ(second_share(team), 0);
	server_listen(server, late);
	AWAIT(rail_stats(team, 1).in_use);
	CHECK_EQ(second_share(team), 4);
}

TEST(a_member_is_down_once_all_of_its_rails_are_and_follows_a_restart)
{
	struct gyre_group_opts impatient = group_opts();

	impatient.patience_ns = 0;

	struct railed railed = railed_in(team_new(impatient, channel_opts()));
	struct team *team = railed.team;

	server_close(railed.server, 0);
	done_await(railed.server->finished);
	AWAIT(!rail_stats(team, 0).in_use && !rail_stats(team, 1).in_use);
	CHECK_FAILS(send_railed(team, WORK, 0, 0), -ENOTCONN, GYRE_NOT_RUN);

	struct server *successor = server_start(reactor_new(), NULL, railed.rails[0]);

	server_listen(successor, railed.rails[1]);
	AWAIT(rail_stats(team, 0).in_use && rail_stats(team, 1).in_use);
	CHECK(call_succeeds(send_railed(team, WORK, 0, 0)));
}

TEST(a_rail_of_another_transport_is_only_a_fall_back)
{
	struct team *team = usual_team();
	struct server *server = server_new(NULL);
	const char *other = server_listen(server, other_transport_address());

	CHECK_OK(gyre_group_add_rails(team->group, railed_id,
				      text("%s,%s", server->address, other)));

	struct call *call = send_railed(team, HOLD, KIB, KIB);

	AWAIT(server->held_count == 1);
	CHECK(rail_stats(team, 1).channel == NULL);
	CHECK_SAYS(rail_stats(team, 1).address, other);
	server->barred = scheme_of(test_address);
	CHECK_GE(cut_links(server->address), 1);
	AWAIT(rail_stats(team, 1).in_use);
	server_release(server);
	CHECK(call_succeeds(call));
	CHECK_EQ(rail_stats(team, 1).bytes, 2 * KIB);
}

TEST(a_rail_that_leads_to_another_server_gets_no_calls)
{
	struct team *team = usual_team();
	struct server *meant = server_new(NULL), *stranger = server_new(NULL);
	struct call *calls[8];

	CHECK_OK(gyre_group_add_rails(team->group, railed_id,
				      text("%s,%s", meant->address, stranger->address)));
	AWAIT(team->client->ups == MEMBERS + 2);
	for (unsigned i = 0; i < COUNT_OF(calls); i++)
		calls[i] = send_railed(team, WORK, KIB, 0);
	CHECK(all_succeed(calls, COUNT_OF(calls)));
	CHECK(meant->runs == 0 || stranger->runs == 0);
}

TEST(a_fence_waits_for_every_rail_even_if_they_are_full)
{
	struct railed railed = railed_with_depth(1);
	struct team *team = railed.team;
	struct call *calls[] = { send_railed(team, HOLD, 0, 0), NULL };
	struct done *fence = done_new(), *hasty = done_new();

	AWAIT(railed.server->held_count == 1);
	calls[1] = send_railed(team, HOLD, 0, 0);
	AWAIT(railed.server->held_count == 2);
	CHECK_OK(gyre_group_fence(team->group, railed_id, NEVER, note_done, fence));
	CHECK_OK(gyre_group_fence(team->group, railed_id, GYRE_MSEC, note_done, hasty));
	CHECK_EQ(done_await(hasty), -ETIMEDOUT);

	server_answer(railed.server, server_take(railed.server));
	CHECK(call_succeeds(calls[0]));
	CHECK(call_succeeds(send_railed(team, WORK, 0, 0)));
	CHECK_OK(gyre_group_cancel(team->group, calls[1]->id));
	CHECK_FAILS(calls[1], -ECANCELED, GYRE_MAY_HAVE_RUN);
	linger(10 * GYRE_MSEC);
	CHECK_EQ(fence->count, 0);
	server_release(railed.server);
	CHECK_OK(done_await(fence));
}

TEST(a_fence_that_waits_for_room_ends_with_its_group)
{
	struct railed railed = railed_with_depth(1);
	struct done *fence = done_new();

	send_railed(railed.team, HOLD, 0, 0);
	send_railed(railed.team, HOLD, 0, 0);
	AWAIT(railed.server->held_count == 2);
	CHECK_OK(gyre_group_fence(railed.team->group, railed_id, NEVER, note_done, fence));
	team_close(railed.team, 0);
	CHECK_EQ(done_await(fence), -ESHUTDOWN);
}

TEST(the_rails_of_a_member_are_no_second_server)
{
	struct railed railed = railed_in(usual_team());
	struct team *team = railed.team;
	struct gyre_policy hedged = to_railed;
	struct gyre_policy quorum = { .key = "", .copies = MEMBERS + 2, .need = MEMBERS + 2 };

	hedged.hedge_ns = 1;

	struct call *call = send_by(team, call_new(HOLD_IDEMPOTENT, 0, 0), &hedged);

	AWAIT(railed.server->held_count == 1);
	linger(10 * GYRE_MSEC);
	server_release(railed.server);
	CHECK(call_succeeds(call));
	CHECK_FAILS(send_by(team, call_new(WORK, 0, 0), &quorum), -ENOTCONN, GYRE_NOT_RUN);
	CHECK_EQ(railed.server->runs, 1);
}

/* Adds the first member's server once more, on another address. */
static void add_twin(struct team *team)
{
	CHECK_OK(gyre_group_add(team->group, railed_id,
				server_listen(team->servers[0], fresh_address())));
}

static const gyre_member_id twins_then_other[] = { 1, MEMBERS + 1, 2 };

TEST(a_server_that_is_added_twice_has_one_vote)
{
	struct team *team = usual_team();
	struct gyre_policy quorum = { .members = twins_then_other, .member_count = 2, .need = 2 };

	add_twin(team);
	CHECK_FAILS(send_by(team, call_new(WORK_IDEMPOTENT, 0, 0), &quorum), -ENOTUNIQ,
		    GYRE_MAY_HAVE_RUN);
	CHECK_FAILS(send_by(team, call_new(WORK, 0, 0), &quorum), -ENOTCONN, GYRE_NOT_RUN);
	quorum.member_count = 3;
	CHECK(call_succeeds(send_by(team, call_new(WORK, 0, 0), &quorum)));
	CHECK_EQ(team->servers[0]->runs, 3);
	CHECK_EQ(team->servers[1]->runs, 1);
}

/* Has the first member vote, while the other member of the quorum has no server yet. */
static struct call *await_first_vote(struct team *team, struct call *call, const char *vacant)
{
	struct gyre_policy quorum = { .members = twins_then_other, .member_count = 2, .need = 2 };
	struct gyre_channel_stats stats;

	CHECK_OK(gyre_group_add(team->group, railed_id, vacant));
	send_by(team, call, &quorum);
	AWAIT(gyre_channel_stats(gyre_group_channel(team->group, 1), &stats, sizeof(stats)) == 0 &&
	      team->servers[0]->runs == 1 && stats.in_flight == 0);
	return call;
}

static struct team *patient_team(void)
{
	struct gyre_group_opts opts = group_opts();

	opts.patience_ns = 60 * GYRE_SEC;
	return team_new(opts, channel_opts());
}

TEST(a_server_that_is_added_twice_gains_no_vote_by_a_restart)
{
	struct team *team = patient_team();
	const char *vacant = vacant_address();
	struct call *call = await_first_vote(team, call_unsized(WORK, 0, 100), vacant);

	lose_member(team, 0);
	done_await(team->servers[0]->finished);

	struct server *successor = server_start(reactor_new(), NULL, team->servers[0]->address);

	server_listen(successor, vacant);
	CHECK_FAILS(call, -ENOTUNIQ, GYRE_MAY_HAVE_RUN);
	CHECK_EQ(successor->runs, 1);
}

TEST(a_late_vote_waits_until_the_earlier_voter_is_heard_from)
{
	for (unsigned kind = 0; kind < 2; kind++) {
		struct team *team = patient_team();
		const char *vacant = vacant_address();
		struct call *call =
			kind ? call_unsized(WORK, 0, 100 * KIB) : call_new(WORK, 0, 100);

		call_set_reply(call, NULL, 0);
		await_first_vote(team, call, vacant);
		reactor_pause(team->servers[0]->reactor);

		struct server *late = server_start(reactor_new(), NULL, vacant);

		AWAIT(late->runs == 1);
		linger(20 * GYRE_MSEC);
		CHECK_EQ(call->completions, 0);
		reactor_resume(team->servers[0]->reactor);
		CHECK(call_succeeds(call));
		CHECK_EQ(answerer, railed_id);
	}
}

TEST(a_hedge_passes_over_a_server_that_is_added_twice)
{
	struct team *team = usual_team();
	struct gyre_policy hedged = { .members = twins_then_other,
				      .member_count = 3,
				      .hedge_ns = 1 };

	add_twin(team);
	AWAIT(team->client->ups == MEMBERS + 1);
	server_release(team->servers[1]);
	CHECK(call_succeeds(send_by(team, call_new(HOLD_IDEMPOTENT, 0, 0), &hedged)));
	CHECK_EQ(answerer, 2);
}

TEST(mistakes_with_rails_are_refused)
{
	struct team *team = railed_in(usual_team()).team;
	struct gyre_rail_stats stats;

	CHECK_REFUSED(gyre_group_add_rails(team->group, 9, "shm://a,nowhere"), -EINVAL, "nowhere");
	CHECK_REFUSED(gyre_group_add_rails(team->group, 9, NULL), -EINVAL, "needs an address");
	CHECK_REFUSED(gyre_group_rail_stats(team->group, railed_id, 2, &stats, sizeof(stats)),
		      -ENOENT, "rail 2");
	CHECK_REFUSED(gyre_group_rail_stats(team->group, 1, 0, &stats, sizeof(stats)), -ENOENT,
		      "member 1");
	CHECK_REFUSED(gyre_group_fence(team->group, 9, 0, note_done, NULL), -ENOENT, "member 9");
	CHECK_REFUSED(gyre_group_fence(team->group, 1, 0, NULL, NULL), -EINVAL, "callback");
	CHECK(gyre_group_channel(team->group, railed_id) == NULL);

	struct call *call = call_new(WORK, 0, 0);

	call->spec.payload = NULL;
	call->spec.payload_count = 1;
	CHECK_FAILS(send_by(team, call, &to_railed), -EINVAL, GYRE_NOT_RUN);
}
