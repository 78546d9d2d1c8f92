/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Telling quick, slow and stalled clients apart.
 *
 * While any request waits for its client, or any call for room, the shard ticks. A session that is
 * in that state for more than a tick is *watched*, and each tick judges its pace and sets its
 * ration. Time is counted in ticks, so a stall of this reactor, however long, is one.
 */
#pragma once

#include "rpc/pulse.h"
#include "rpc/server/admission.h"

#define PROGRESS_TICK_NS (25 * GYRE_MSEC)

struct shard;

/* The rate of one direction of a link, measured only while it has a backlog. */
struct meter {
	uint64_t moved;     /* bytes since the last tick */
	uint64_t bytes, ns; /* sums in which the older part fades */
	uint64_t observed_ns;
	uint32_t dry_ticks; /* in a row, in which nothing has moved */
	bool had_backlog;   /* at the last tick */
};

/* A session's. */
struct progress {
	enum pace pace; /* never PACE_STALLED, which only its ration says */
	bool watched;
	bool awaited;      /* at this tick a request waits for the client */
	bool lags, lagged; /* a request has waited long for its link: at this tick, at the last */
	bool moved_lately; /* payloads have moved since the last tick of the session's heartbeat */
	uint32_t quiet_ticks; /* since the client was last heard */
	uint32_t burst_bytes; /* moved since `burst_from` */
	uint64_t burst_from;
	uint64_t burst_at; /* when a burst last showed that the link is quick */
	struct pulse pulse;
	uint64_t probed_at;
	struct meter meters[DIRECTIONS];
	uint32_t reply_bytes;      /* the longest reply in the latest backlog */
	uint64_t overloaded_until; /* its calls have lately been more than its link can carry */
	LIST_ENTRY(gyre_session) entry;
};

/* A shard's. */
struct progress_watch {
	struct timer tick;
	uint64_t ticked_at;
	uint64_t logged_at;
	uint32_t slow; /* how many of the sessions were slow at the last tick */
	LIST_HEAD(, gyre_session) sessions;
};

void progress_init(struct progress_watch *watch);

/* Has the shard tick, since a request has begun to wait for its client. */
void progress_start(struct shard *shard);

void progress_watch(struct gyre_session *session);
void progress_unwatch(struct gyre_session *session);

/* Bytes of a payload have arrived, or the link has taken them. */
void progress_note_moved(struct gyre_session *session, enum direction way, uint32_t bytes);

/* The session has a new link. */
void progress_forget_link(struct progress *progress);

/*
 * forecast.c, at each tick: meters the session's link, and fails the calls that it cannot carry in
 * time. Returns whether the link has a backlog.
 */
bool forecast_review(struct gyre_session *session, uint64_t elapsed_ns);

/* forecast.c: how many bytes the session's lanes should each hold at most. */
uint64_t forecast_ration(const struct gyre_session *session);

/* reclaim.c: takes from the stalled sessions whatever others are short of. */
void reclaim_room(struct shard *shard);
