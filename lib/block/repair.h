/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Bringing one mirror level. Regions in which it may differ are marked, and a thread compares them
 * one at a time, each under a claim, while other I/O goes on. Any thread may call these.
 */
#pragma once

#include "block/target.h"

#include <pthread.h>

#define REGION_BYTES (256U << 10)

struct mirror;

/* What comparing a mirror with unknown data has shown. Nothing is copied during such a survey. */
enum survey {
	SURVEY_NONE,
	SURVEY_RUNNING,     /* the mirror is equal so far */
	SURVEY_SEEMS_BLANK, /* so far it has only zeroes, also where the primary has data */
	SURVEY_EQUAL,
	SURVEY_BLANK,
	SURVEY_CONFLICT, /* it is neither */
};

struct repair {
	struct mirror *mirror;
	pthread_t thread;
	bool started;

	pthread_mutex_t lock; /* for all that follows */
	pthread_cond_t woken;
	uint64_t size;    /* of the volume */
	uint64_t *marks;  /* a bit for each region */
	uint64_t marked;  /* how many are set */
	uint64_t cursor;  /* the region at which the search for the next mark begins */
	uint64_t in_hand; /* the region that is being compared, whose mark is clear for now */
	bool level;       /* nothing is marked, and the mirror has flushed what was copied to it */
	uint64_t term;    /* for requests to the mirror; the thread rests while this is 0 */
	bool dismissed;

	enum survey survey;
	bool saw_equal_data;
};

/* These two block. Stopping waits for the region in hand, so end the mirror's requests first. */
int repair_start(struct repair *repair, struct mirror *mirror, uint64_t size);
void repair_stop(struct repair *repair);
void repair_free(struct repair *repair);

/* Marks what it gains. */
int repair_grow(struct repair *repair, uint64_t size);
void repair_mark(struct repair *repair, uint64_t offset, uint64_t length);
void repair_mark_all(struct repair *repair);

/* Marks everything, and compares it once the term is set. */
void repair_begin_survey(struct repair *repair);
void repair_end_survey(struct repair *repair);
enum survey repair_survey(struct repair *repair);

void repair_set_term(struct repair *repair, uint64_t term);
bool repair_is_level(struct repair *repair);

/* Whether a survey has yet to pass a part of the range. If so, that part is compared next. */
bool repair_is_awaited(struct repair *repair, uint64_t offset, uint64_t length);
