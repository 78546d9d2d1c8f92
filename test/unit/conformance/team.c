/* SPDX-License-Identifier: BSD-3-Clause */

/* The group of the tests of groups. */
#include "team.h"

struct done *released;
gyre_member_id answerer;

void team_close(struct team *team, uint64_t drain_ns)
{
	CHECK_OK(gyre_group_close(team->group, drain_ns, note_done, team->closed));
	team->group = NULL;
}

static void team_end(void *arg)
{
	struct team *team = arg;

	if (team->group)
		team_close(team, 0);
	done_await(team->closed);
	for (const struct call *call = team->client->calls; call; call = call->next)
		CHECK(call->completions == 1 && !call->premature && !call->poisoned);
}

struct gyre_group_opts group_opts(void)
{
	struct gyre_group_opts opts;

	gyre_group_opts_init(&opts, sizeof(opts));
	opts.calls = 64;
	opts.patience_ns = NEVER;
	return opts;
}

struct team *team_of(const struct gyre_server_opts *server, struct gyre_group_opts opts,
		     struct gyre_channel_opts channel)
{
	struct team *team = scratch(sizeof(*team));

	for (unsigned i = 0; i < MEMBERS; i++)
		team->servers[i] = server_new(server);
	channel.arg = team->client = scratch(sizeof(*team->client));
	team->client->reactor = reactor_new();
	team->closed = done_new();
	released = done_new();
	opts.channel = &channel;
	CHECK_OK(gyre_group_open(team->client->reactor, &opts, &team->group));
	defer(team_end, team);
	CHECK(gyre_group_reactor(team->group) == team->client->reactor);
	for (unsigned i = 0; i < MEMBERS; i++)
		CHECK_OK(gyre_group_add(team->group, i + 1, team->servers[i]->address));
	AWAIT(team->client->ups == MEMBERS);
	return team;
}

struct team *team_new(struct gyre_group_opts opts, struct gyre_channel_opts channel)
{
	return team_of(NULL, opts, channel);
}

struct team *usual_team(void)
{
	return team_new(group_opts(), channel_opts());
}

struct gyre_group *calling;

void on_result(const struct gyre_result *result, void *call)
{
	answerer = gyre_group_answerer(calling);
	call_note_result(result, call);
}

void on_released(int error, void *call)
{
	note_done(error, released);
}

struct call *send_by(struct team *team, struct call *call, const struct gyre_policy *policy)
{
	calling = team->group;
	call->client = team->client;
	call->reply = call->spec.reply;
	team->client->submitting = true;
	CHECK_OK(gyre_group_call(team->group, &call->spec, policy, on_result, call, &call->id));
	team->client->submitting = false;
	call->next = team->client->calls;
	return team->client->calls = call;
}

const gyre_member_id in_order[MEMBERS] = { 1, 2, 3 };

struct gyre_policy first(size_t count)
{
	return (struct gyre_policy){ .members = in_order, .member_count = count };
}

struct call *send_to_first(struct team *team, size_t count, uint32_t method)
{
	struct gyre_policy policy = first(count);

	return send_by(team, call_new(method, 20 * KIB, 20 * KIB), &policy);
}

/* Its held requests stay for the clean-up to answer. */
void lose_member(struct team *team, unsigned index)
{
	unsigned downs = team->client->downs;

	server_close(team->servers[index], 0);
	AWAIT(team->client->downs > downs);
}
