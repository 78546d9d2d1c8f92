/* SPDX-License-Identifier: BSD-3-Clause */

/* Which of a channel's rails to try, and when; and which runs of a server it may take on them. */
#pragma once

#include "rpc/client/rail.h"

struct dialer {
	struct rail *rails; /* in order of preference */
	unsigned rail_count;
	struct rail *current; /* of the link in use, or of the last one */
	uint64_t linked_at;   /* when that link came up; 0 before the first */
	/* While no link answers: when the session's run was last heard of. */
	uint64_t missing_since;
	uint64_t next_dial_at;
	uint64_t dials;
	uint64_t epoch; /* of the latest PROOF */
	struct secret nonce_seed;
	struct timer review;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_rail(each, dialer)                                                                \
	for (struct rail *each = (dialer)->rails; each < (dialer)->rails + (dialer)->rail_count;   \
	     each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* `dialer->rails` is the caller's to free, also after an error. */
int dialer_init(struct dialer *dialer, const char *addresses);

/* Has it start, continue and abort attempts as the channel's state calls for, in the next turn. */
void dialer_review(struct dialer *dialer);

/* Aborts all attempts, until the next review. */
void dialer_stop(struct dialer *dialer);

bool dialer_is_proving(const struct dialer *dialer);
void dialer_note_failed_attempt(struct dialer *dialer, struct rail *rail, int error,
				const char *cause);

/*
 * The error with which calls fail at once, or 0: the channel has never been up, every rail has been
 * tried, and the latest attempt on one was refused for a cause that lasts.
 */
int dialer_refusal(const struct dialer *dialer);

/* The link in use has failed, or fallen silent. */
void dialer_note_failed_link(struct dialer *dialer);

/* identity.c: notes what the attempt's name lookup found, and that a run has answered on `link`. */
void identity_note_lookup(struct rail *rail);
void identity_note_answer(struct rail *rail, const struct link *link, uint64_t incarnation);

/* Whether the attempt may go on with this run. If not, this fails its link. */
bool identity_admits(struct rail *rail, uint64_t incarnation);
