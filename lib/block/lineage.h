/* SPDX-License-Identifier: BSD-3-Clause */

/* How the copies of a volume are related, and what a primary and a mirror tell each other of it. */
#pragma once

#include "block/protocol.h"

#define GENERATION_MEMORY 16U

/*
 * Within one generation, every acknowledged write has gone to the same copies. A new one begins
 * before that could end: when a primary's mirrors change, or a mirror takes a client's write.
 * Number 0 belongs to a copy that has never been written to or mirrored.
 */
struct block_generation {
	uint64_t number;
	/* A random mark for this generation and each before it, at its number modulo the size. */
	uint64_t marks[GENERATION_MEMORY];
};

/* A primary, as it introduces itself. */
struct block_caller {
	struct block_id copy;
	uint64_t term;  /* random for each of its runs and mirrors */
	uint64_t trial; /* random for each comparison with a stranger, or 0 */
};

/* Flags of a block_state. */
#define STATE_BEHIND   (1U << 0) /* it lacks acknowledged writes */
#define STATE_LOSSY    (1U << 1) /* it may have lost writes that were not flushed */
#define STATE_BLANK    (1U << 2) /* it is all holes; not told to a caller that it follows */
#define STATE_LEADS    (1U << 3) /* it runs with mirrors of its own */
#define STATE_TAKEN    (1U << 4) /* another primary has it, and is alive */
#define STATE_FOLLOWS  (1U << 5) /* it takes requests with the caller's term */
#define STATE_ON_TRIAL (1U << 6) /* it takes requests with the caller's trial */
#define STATE_UNPROVEN (1U << 7) /* its data may not be that of its generation */
#define STATE_CRASHED  (1U << 8) /* its target has crashed since it was last joined */

/* A copy, as it answers a primary. */
struct block_state {
	struct block_id volume;
	struct block_id copy; /* random; it tells the copies of a volume apart */
	struct block_generation generation;
	uint64_t size;
	uint64_t joins;   /* from the latest block_join that it has recorded */
	uint64_t version; /* changes whenever anything changes that a primary's decision rests on */
	uint64_t flags;
};

/*
 * Makes a copy the caller's mirror, unless its state has another version by now (-EAGAIN). With a
 * term of 0 the copy is only on trial: it gives sums, and records nothing.
 */
struct block_join {
	struct block_caller caller;
	uint64_t version;
	struct block_id volume;
	struct block_generation generation;
	uint64_t joins; /* higher each time, so that a copy which was rolled back is noticed */
	uint64_t flags; /* STATE_BEHIND, or 0 */
};

static_assert(sizeof(struct block_state) == 200 && sizeof(struct block_join) == 208,
	      "the layout is that of the wire");

/* What a copy is to a primary. */
enum relation {
	/* Copies that cannot be mirrors. */
	RELATION_ITSELF,
	RELATION_NEWER, /* it has acknowledged writes that the primary lacks */
	RELATION_LEADS,
	RELATION_OTHER_VOLUME,
	RELATION_FORKED, /* each has gone on without the other */
	RELATION_WRONG_SIZE,
	RELATION_TAKEN,
	/* Copies that can be mirrors. */
	RELATION_UNKNOWN,    /* only its data can show whether anything would be lost */
	RELATION_BEHIND,     /* it lacks acknowledged writes */
	RELATION_MAY_DIFFER, /* it has them all, but may differ anywhere in others */
	RELATION_MEMBER,     /* it differs at most where the primary knows that it may */
	RELATION_EQUAL,
};

/* What a primary knows of itself beyond its record. */
struct standing {
	uint64_t disk_size;
	bool blank;
	bool first;    /* it has had no mirror yet in this run */
	bool rebooted; /* its host has restarted while it last ran */
};

struct record;

uint64_t lineage_random(void); /* never 0 */
void lineage_begin_generation(struct block_generation *generation);
bool lineage_is_same(const struct block_generation *a, const struct block_generation *b);

enum relation lineage_judge(const struct record *own, const struct standing *standing,
			    const struct block_state *other);
