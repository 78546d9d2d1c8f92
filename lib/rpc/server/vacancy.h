/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeping to max_sessions. A session is vacant while it has no link and no request, as is one whose
 * client has died. When the server is full, the one that has been vacant for longest makes way for
 * a new one, whichever shard it is on.
 */
#pragma once

#include "env/inbox.h"

struct gyre_server;
struct gyre_session;

/* A session's place among the vacant ones. */
struct vacancy {
	bool listed;
	uint64_t since;
	TAILQ_ENTRY(gyre_session) entry;
};

/* One shard's vacant sessions. */
struct vacancies {
	TAILQ_HEAD(, gyre_session) sessions; /* oldest first; for the shard's reactor alone */
	_Atomic uint64_t oldest_since;       /* when the first became vacant, or NEVER */
	struct job make_way;
};

/* A server's counts, for any thread. */
struct session_counts {
	atomic_uint all;
	atomic_uint occupied; /* those that are not vacant */
	struct job choose;    /* has the control thread pick the shard that makes way */
};

void vacancy_init(struct vacancies *vacancies);
void vacancy_init_counts(struct session_counts *counts);

/* Counts a new session in, unless max_sessions are occupied. */
bool vacancy_admit(struct gyre_server *server);

/* Call it when a session has gained or lost its link, or has freed a request without one. */
void vacancy_update(struct gyre_session *session);

/* Counts a session out that has just ended. */
void vacancy_release(struct gyre_session *session);
