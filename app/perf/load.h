/* SPDX-License-Identifier: BSD-3-Clause */

/* The measuring loop: one reactor's share of a run's calls. */
#ifndef PERF_LOAD_H
#define PERF_LOAD_H

#include "histogram.h"
#include "protocol.h"

#include <gyre/gyre.h>

#include <stdatomic.h>
#include <sys/queue.h>

/* What went wrong. Unlike the times, this counts during the warm-up too. */
struct faults {
	uint64_t errors;       /* calls that failed */
	uint64_t may_have_run; /* among those */
	int first_error;
	uint64_t wrong_bytes;
	uint64_t repeats;
};

enum mix_kind {
	MIX_READ,
	MIX_WRITE,
	MIX_KINDS,
};

/* Reads and writes in a random order, which is the same in every run. */
struct mix {
	uint32_t read_percent;
	uint32_t size;     /* of each call's payload, which goes one way */
	uint32_t segments; /* of that payload */
	unsigned seed;
	struct histogram latency[MIX_KINDS];
};

/* Makes one call at a time. The run's setup fills in `channel`, `group`, `call` and `args`. */
struct lane {
	struct load *load;
	struct gyre_channel *channel;
	struct gyre_group *group; /* if not NULL, it takes the calls in the channel's place */
	uint64_t since;           /* when the call in flight began, or was to begin */
	struct gyre_call call;
	struct perf_disk_args args; /* PERF_VERIFY sends only its first member */
	enum mix_kind kind;         /* of the call in flight, in a mix */
	STAILQ_ENTRY(lane) entry;
};

/* A stretch of calls. With an interval of 0, a lane starts its next call when the last one ends. */
struct phase {
	uint64_t start_ns; /* of the schedule */
	uint64_t end_ns;
	uint64_t cutoff_ns; /* until when calls that are behind the schedule still start */
	double interval_ns;
};

struct load {
	_Alignas(64) struct phase phase;
	struct gyre_reactor *reactor;
	uint32_t reply_len;
	bool verify;
	bool has_groups;
	uint64_t back_to_back_until; /* 0 with a schedule, a mix, groups, or replies to verify */
	struct mix *mix;             /* NULL if all calls are alike */

	STAILQ_HEAD(, lane) idle;
	uint32_t busy; /* lanes that are not idle */
	uint64_t scheduled;
	struct gyre_timer *timer;

	/* The main thread may read what follows once this is set. */
	atomic_bool finished;
	uint64_t finish_ns;
	uint64_t unsent; /* calls of the schedule that missed the cutoff */
	struct faults faults;
	struct histogram latency;
};

/* These are for the main thread. The load wakes that thread when it has finished. */
void load_init(struct load *load, struct gyre_reactor *reactor, uint32_t reply_len, bool verify);
void load_add_lane(struct load *load, struct lane *lane);
void load_begin(struct load *load, const struct phase *phase);
void load_end_early(struct load *load);

void load_faults_add(struct faults *faults, int error, enum gyre_outcome outcome);
void load_faults_merge(struct faults *into, const struct faults *from);

#endif
