/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Fences. Within a session a call can take effect only while it is unfinished or its slot is taken,
 * so a fence watches those two.
 *
 * A session that is lost with such calls leaves a doubt about its server's run. The channel asks
 * the server that it has now whether that run has ended, and no later fence passes until it has.
 */
#pragma once

#include "rpc/client/call.h"

#define DOUBTS_MAX 8U

/* A run that may still act on calls of a session that was lost. */
struct doubt {
	struct server_run run;
	/* Another run made the channel give that session up, or has had it since. So the session
	 * may still be alive on this run, which cannot tell that it is the same channel's. */
	bool strayed;
};

struct fences {
	uint32_t waiting; /* the calls in CALL_FENCE */
	struct doubt doubts[DOUBTS_MAX];
	unsigned doubt_count;
	uint64_t oldest_doubted; /* the order of the oldest call in doubt, while there is a doubt */
	struct timer interval;   /* runs until the next INQUIRY may be sent for a fence */
	uint64_t logged_at;
};

void fences_init(struct fences *fences);

/* Runs the callbacks of the fences that have passed or failed. */
void fences_review(struct fences *fences);

/* Has a fence fail at the next review, unless it can pass by then. */
void fences_fail_one(struct call *fence, int error);

/* Before its slots are reset. `told_by` is the run that has said that it has no such session. */
void fences_note_lost_session(struct fences *fences, uint64_t told_by);
void fences_note_new_session(struct fences *fences, bool stragglers);
void fences_note_ended(struct fences *fences, struct server_run run);
