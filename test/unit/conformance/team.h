/* SPDX-License-Identifier: BSD-3-Clause */

/* A group of three servers, whose calls take notes as a client's do. */
#pragma once

#include "fixture.h"

#define MEMBERS 3U

/* Member i + 1 is servers[i]. The client stands for the group, to the functions for calls. */
struct team {
	struct gyre_group *group; /* NULL once closed */
	struct server *servers[MEMBERS];
	struct client *client;
	struct done *closed;
};

extern struct done *released;   /* notes the runs of on_released() */
extern gyre_member_id answerer; /* of the latest result */
extern struct gyre_group *calling;
extern const gyre_member_id in_order[MEMBERS];

struct gyre_group_opts group_opts(void);

/* All of them wait until every member is up. A NULL `server` stands for server_opts(). */
struct team *team_of(const struct gyre_server_opts *server, struct gyre_group_opts opts,
		     struct gyre_channel_opts channel);
struct team *team_new(struct gyre_group_opts opts, struct gyre_channel_opts channel);
struct team *usual_team(void);

void team_close(struct team *team, uint64_t drain_ns);
void lose_member(struct team *team, unsigned index);

/* The policy whose candidates are the first `count` members. */
struct gyre_policy first(size_t count);

void on_result(const struct gyre_result *result, void *call);
void on_released(int error, void *call);

struct call *send_by(struct team *team, struct call *call, const struct gyre_policy *policy);
struct call *send_to_first(struct team *team, size_t count, uint32_t method);
