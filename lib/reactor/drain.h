/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Draining: shutting down what runs on a reactor, stage by stage. The reactor knows these objects
 * only as components, and a stage ends when the last of its components has been removed.
 */
#pragma once

#include <gyre/base.h>

#include "env/inbox.h"
#include "env/thread.h"
#include "reactor/task.h"

struct gyre_reactor;

/* An order: a reactor passes through the stages as they are listed, so they may be compared. */
enum drain_stage {
	DRAIN_NOT,      /* no drain has begun */
	DRAIN_SERVERS,  /* shards go first, because their handlers may still need channels */
	DRAIN_GROUPS,   /* groups close the channels that are theirs */
	DRAIN_CHANNELS, /* channels close, and all links end */
	DRAIN_ABANDON,  /* requests that handlers have kept past the time limit are dropped */
	DRAIN_MESSAGES, /* messages are refused; last, since every other stage may need them */
	DRAIN_STAGES,
};

/* The part of a drain that any thread may use. */
struct drain_shared {
	_Atomic enum drain_stage stage;
	atomic_uint components[DRAIN_STAGES]; /* reserved and not yet removed, by their stage */
	atomic_uint links;                    /* counted apart, since they outlive their owners */
};

/* The part that belongs to the reactor's thread. */
struct drain {
	enum drain_stage last; /* `done` is called when this stage has ended */
	uint64_t deadline;
	int error; /* the latest that a component reported */
	gyre_done_fn done;
	void *arg;
	struct task check; /* begins the next stage if the present one has ended */
};

/* Has the drain, if there is one, see whether its stage has ended. It reports `error` if not 0. */
void drain_recheck(struct gyre_reactor *reactor, int error);

/* DRAIN_CHANNELS also waits for every link. Any thread may add one; the reactor removes it. */
void drain_add_link(struct gyre_reactor *reactor);
void drain_remove_link(struct gyre_reactor *reactor);

/* Whether nothing is left of `stage` and of the stages before it. */
bool drain_reached(struct gyre_reactor *reactor, enum drain_stage stage);

/* Runs the stages from `first` to `last`, and then `done`, which may be NULL. */
void drain_begin(struct gyre_reactor *reactor, enum drain_stage first, enum drain_stage last,
		 uint64_t deadline, gyre_done_fn done, void *arg);
