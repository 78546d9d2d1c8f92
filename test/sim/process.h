/* SPDX-License-Identifier: BSD-3-Clause */

/* A simulated process: a runtime with a clock of its own, and reactors that the simulator polls. */
#pragma once

#include "clock.h"
#include "reactor/reactor.h"

#define WORKERS_MAX 3U

struct worker {
	struct process *process;
	struct gyre_reactor *reactor; /* NULL once it is destroyed */
	struct source source;
	uint64_t stalled_until;
	unsigned visitors; /* requests that have moved here, and keep its reactor alive */
	bool drained;
	char name[24];
};

struct process {
	struct gyre *gyre; /* NULL once the process has ended */
	struct sim_clock clock;
	uint64_t place;    /* where its servers put up their signs; 0 if its host allows none */
	uint64_t turn_gap; /* the most between two turns, in which work gathers for the second */
	uint64_t control_delay; /* the most before each job */
	uint64_t control_due;
	uint64_t paused_until; /* neither its workers nor its control thread run before */
	struct worker workers[WORKERS_MAX];
	unsigned worker_count;
	unsigned users; /* of its runtime: the workers, and whoever else has retained it */
	bool crashed;   /* it still winds down, to return what it holds, but nobody hears of it */
	void (*after_turn)(struct worker *worker); /* may be NULL */
	void *owner;
	char name[12];
	TAILQ_ENTRY(process) entry;
};

/* Its pace is scaled to the network's, which must have a path by now. */
struct process *process_start(const char *name, unsigned workers, size_t pool_bytes,
			      uint32_t eager_bytes);

/* Drains and destroys its reactors, and then checks that every buffer is back in the pool. */
void process_end(struct process *process, uint64_t drain_ns);

void process_retain(struct process *process);
void process_release(struct process *process);

/* What follows runs on the process's control thread, or on the worker's. */
void process_enter(struct process *process);
void worker_enter(struct worker *worker);

struct process *process_of(const struct gyre *gyre);
struct worker *worker_of(const struct gyre_reactor *reactor);

/* Offers the worker a turn from `due` on, or when its stall ends. */
void worker_offer(struct worker *worker, uint64_t due);

void processes_offer(void);
bool processes_ended(void);

/* Any of the processes that have not ended. */
struct process *process_pick(void);
