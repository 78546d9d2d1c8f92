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
#include "rpc/server/allowance.h"

#define PROGRESS_TICK_NS (25 * GYRE_MSEC)

struct shard;

/* The rate of one direction of a link, measured only while payloads wait to move that way. */
struct meter {
	uint64_t moved;       /* bytes since the last tick */
	uint64_t bytes, ns;   /* the rate is their quotient; both are halved from time to time */
	uint64_t own_ns;      /* `ns`, with each tick divided among the shard's flows */
	uint64_t observed_ns; /* for how long in all it has been measured */
	uint32_t dry_ticks;   /* how many ticks in a row have moved nothing */
	bool had_backlog;     /* payloads were waiting at the last tick */
};

/* What the shard knows of one session's progress. */
struct progress {
	enum pace pace; /* only its ration says whether it is overloaded or stalled */
	bool watched;
	bool awaited;      /* this tick has found a request that waits for the client */
	bool lags;         /* this tick has found one that has done so for long */
	bool moved_lately; /* payloads have moved since the last tick of the session's heartbeat */
	uint32_t quiet_ticks; /* since the client was last heard */
	uint64_t lagged_at;   /* the last tick at which `lags` was true */
	uint64_t backlog_at;  /* the last tick at which payloads were waiting for the link */
	/* A burst is a run of bytes that only a quick link can carry in so short a time. */
	uint32_t burst_bytes; /* moved since `burst_from` */
	uint64_t burst_from;
	uint64_t burst_at; /* when there last was one */
	struct pulse pulse;
	uint64_t probed_at; /* when a PING was last due, to time the link's queues */
	struct meter meters[DIRECTIONS];
	uint32_t reply_bytes; /* the longest of the recent replies that waited for the link */
	uint64_t overloaded_until;
	/* While it is overloaded: for how long its started calls would fill a link of their own. */
	double started_ns;
	LIST_ENTRY(gyre_session) entry;
};

/* A shard's tick, and the sessions that it watches. */
struct progress_watch {
	struct timer tick;
	uint64_t ticked_at;
	uint64_t logged_at;
	LIST_HEAD(, gyre_session) sessions;
	struct allowance allowance;
	uint64_t overloaded_until; /* the latest `overloaded_until` of its sessions */
	/* What the last tick found. */
	uint32_t slow, stalled;     /* how many of the sessions had that pace */
	uint32_t busy;              /* how many flows they had: see progress_flows() */
	uint32_t free_flows;        /* how many of those flows were not an overloaded session's */
	uint32_t failed;            /* how many calls reclaim_room() failed */
	uint64_t rates[DIRECTIONS]; /* of all the sessions together */
};

/* A flow is a direction of a session's link in which payloads waited, at the last tick. */
static inline uint32_t progress_flows(const struct progress *progress)
{
	return progress->meters[TO_SERVER].had_backlog + progress->meters[TO_CLIENT].had_backlog;
}

void progress_init(struct progress_watch *watch);

/* Has the shard tick, since a request has begun to wait for its client. */
void progress_start(struct shard *shard);

void progress_watch(struct gyre_session *session);
void progress_unwatch(struct gyre_session *session);

/* Bytes of a payload have arrived, or the link has taken them. */
void progress_note_moved(struct gyre_session *session, enum direction way, uint32_t bytes);

void progress_take_pong(struct gyre_session *session, const struct wire_header *pong);

/* The session has a new link. */
void progress_forget_link(struct progress *progress);

/*
 * forecast.c, at each tick: meters the session's link, and fails the calls that it cannot carry in
 * time. Returns whether the link has a backlog.
 */
bool forecast_review(struct gyre_session *session, uint64_t elapsed_ns);

/* forecast.c: in bytes a second, or 0 if it is not known. */
uint64_t forecast_rate(const struct progress *progress, enum direction way);

/* forecast.c: whether its calls have lately been more than its link can carry. */
bool forecast_is_overloaded(const struct gyre_session *session);

/* forecast.c: the length to expect of a reply for which the client has `reply_max` bytes. */
uint32_t forecast_reply(const struct progress *progress, uint32_t reply_max);

/* forecast.c: the time for a call's bytes if no other flow shared the link; 0 if not known. */
double forecast_ns_alone(const struct progress *progress, uint32_t payload_len, uint32_t reply_len);

/* reclaim.c: takes from the stalled sessions what others are short of. */
void reclaim_room(struct shard *shard, bool may_fail);
