/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The parts of a target, and who owns each.
 *
 * A worker on each reactor takes requests from their arrival to their reply. One ordinary thread,
 * the steward, owns the record and makes every decision that rests on it: as a primary (primary.c),
 * or as a mirror (follower.c). It tells the workers by giving each a new view.
 */
#pragma once

#include "block/client.h"
#include "block/copy.h"
#include "block/order.h"
#include "block/repair.h"

#include <gyre/request.h>

/* A primary that a mirror has not heard from for this long is taken to be gone. */
#define LEASE_NS (3 * GYRE_SEC)

/* Requests of one class that a reactor takes at a time. */
#define CLASS_REQUESTS 256U

enum gate {
	GATE_OPEN,
	GATE_WAIT,
	GATE_STALE,    /* refuse: the copy may lack acknowledged writes */
	GATE_UNFIT,    /* refuse: a mirror cannot take the change */
	GATE_TAKEOVER, /* the steward must begin a generation first, once any primary is gone */
};

/* All that a worker decides by. */
struct view {
	struct block_info info;
	enum gate reads;   /* of clients; a primary's requests pass by their term */
	enum gate changes; /* and flushes, but for GATE_TAKEOVER */
	/* What a primary's requests may carry, or 0. With the trial it can only read. */
	uint64_t term;
	uint64_t trial;
	struct block_state state; /* of a primary, whose steward may be waiting for the asker */
	struct mirror_view {
		uint64_t term; /* for its requests; 0 while it takes none */
		uint32_t block_size;
		bool is_missed; /* it is what requests wait for */
		/* This mirror may have the right data, so reads wait for their comparison. */
		bool gates_reads;
	} mirrors[BLOCK_MIRRORS_MAX];
};

/* A request, as the gate sees it. */
struct passage {
	struct block_command command;
	struct block_id volume; /* these two are from its block_args */
	uint64_t term;
	uint64_t asked_at; /* when it first asked for a takeover, or 0 */
};

/* What the gate says, unless it refuses with a negative errno. */
enum {
	VERDICT_RUN,
	VERDICT_WAIT, /* until the next view */
	VERDICT_SKIP, /* it succeeds without doing anything */
};

struct session {
	struct worker *worker; /* NULL once its target has gone */
	struct gyre_session *handle;
	struct block_info greeting;
	LIST_ENTRY(session) entry;
};

struct worker {
	struct block_target *target;
	struct gyre_reactor *reactor;
	void *queue;     /* the disk's */
	int queue_error; /* 0 while that is open */
	struct view view;
	struct block_client *clients[BLOCK_MIRRORS_MAX];
	LIST_HEAD(, session) sessions;
	SLIST_HEAD(, io) spare;
	TAILQ_HEAD(io_list, io) parked; /* until the next view, which may let them go on */
	unsigned busy;                  /* ios and errands */
	bool stopping;
	struct latch idle;
};

/* A primary's BLOCK_STATE or BLOCK_JOIN, on its way to the steward and back. */
struct errand {
	struct worker *worker;
	struct gyre_request *request;
	bool is_join;
	struct block_join join; /* only its `caller`, for BLOCK_STATE */
	int status;
	struct block_state state;
	STAILQ_ENTRY(errand) entry;
};

/* In the order of how far a mirror has come. */
enum mirror_phase {
	MIRROR_AWAY,
	MIRROR_CONTESTED,   /* it has another primary, which may have just died */
	MIRROR_REFUSED,     /* it has answered, and will not do */
	MIRROR_ON_TRIAL,    /* a survey compares its data, and changes wait for the outcome */
	MIRROR_SEEMS_BLANK, /* the survey goes on, and changes go on without it */
	MIRROR_READY,       /* it will do, and is joined when all others will too */
	MIRROR_JOINED,
};

/* The steward's, unless a comment says otherwise. */
struct mirror {
	struct block_target *target;
	const char *address;
	struct block_remote *remote;
	struct block_client *control; /* for the steward and the repair, on the first reactor */
	struct block_link link;       /* of `control`, under the steward's lock */
	struct repair repair;
	struct block_throttle failures;

	struct block_call question; /* for its state, with `caller` as the arguments */
	struct block_caller caller;
	bool answered; /* the latest question */
	enum mirror_phase phase;
	enum relation relation;     /* when it was last judged */
	struct block_state state;   /* its latest answer */
	struct block_id copy;       /* that `repair` keeps track of */
	struct block_id first_copy; /* that answered at its address */
	uint64_t term;              /* these two are for its block_caller */
	uint64_t trial;
	uint64_t trial_began;
	uint64_t taken_since; /* when it first said that another primary has it, or 0 */
	uint32_t block_size;
	bool trim_zeroes;
	bool has_joined;                   /* in this run */
	_Atomic bool failed_a_sync;        /* set by workers: it may have lost writes */
	char trouble[BLOCK_CAUSE_MAX * 2]; /* what the log last said is amiss, or "" */
};

struct steward {
	pthread_t thread;
	bool started;
	bool start_decided;
	struct latch start; /* opens with the outcome of the wait for mirrors */

	pthread_mutex_t lock; /* for all that follows; the steward reads `view` without it */
	pthread_cond_t woken;
	STAILQ_HEAD(errand_list, errand) errands;
	bool kicked;
	bool dismissed;
	struct view view; /* as last published */
};

/* The steward's side of being a mirror. */
struct follower {
	struct block_id primary; /* the primary that has it, be that on trial; or none */
	uint64_t term;
	uint64_t trial;
};

/* The steward's side of being a primary. */
struct primary {
	bool is_outdated;       /* a mirror has newer data */
	bool members_answered;  /* every recorded mirror has, in this run */
	bool member_is_unnamed; /* one is at none of the addresses */
};

struct block_target {
	struct block_target_opts opts;
	struct block_server *server;
	LIST_ENTRY(block_target) entry; /* under the server's lock */
	_Atomic bool admits_sessions;

	struct copy copy; /* the steward's, while that runs */
	struct steward steward;
	struct follower follower;
	struct primary primary;
	struct mirror mirrors[BLOCK_MIRRORS_MAX];
	unsigned mirror_count;

	/* Any thread. */
	struct order order;
	uint64_t boot;
	_Atomic uint64_t disk_size;
	_Atomic uint64_t heard;  /* when the follower's primary last sent anything, or 0 */
	_Atomic unsigned parked; /* ios, on all workers */
	_Atomic bool takeover_wanted;
	_Atomic bool has_shrunk; /* and the steward has yet to act on that */
	_Atomic bool stopping;
	/* A disk reports lost writes to one flush only. No later one may pass for a success. */
	_Atomic int flush_error;
	struct block_throttle failures;
	struct block_throttle refusals;

	unsigned worker_count;
	struct worker workers[]; /* by shard */
};

struct block_server {
	struct block_server_opts opts; /* its `reactors` are those below */
	struct gyre_server *transport;
	pthread_mutex_t lock;
	LIST_HEAD(, block_target) targets;
	struct gyre_reactor *reactors[];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_mirror(mirror, target)                                                            \
	for (__auto_type mirror = (target)->mirrors;                                               \
	     mirror < (target)->mirrors + (target)->mirror_count; mirror++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* How many ios a worker may have: two classes of requests, and those that wait for a fence. */
static inline unsigned worker_capacity(const struct block_target *target)
{
	return (2 + target->mirror_count) * CLASS_REQUESTS;
}

/* server.c: not for reactors. */
int server_add(struct block_target *target);
void server_remove(struct block_target *target);

/* gate.c: reactor only. A request is admitted once, and judged whenever it has its claim. */
int gate_admit(struct worker *worker, const struct gyre_request *request, uint32_t method,
	       struct passage *passage);
int gate_judge(struct worker *worker, struct passage *passage);
void gate_report_expiry(struct worker *worker, const struct passage *passage);

/* worker.c: reactor only. */
void worker_take_io(struct worker *worker, struct gyre_request *request, uint32_t method);
void worker_resume(struct worker *worker);
void worker_finish_one(struct worker *worker);
void worker_free_ios(struct worker *worker);

/* target.c: not for reactors. These block until each worker has had its turn. */
void target_on_each_worker(struct block_target *target, gyre_fn fn);
void target_resume(struct block_target *target);

/* target.c: any thread. */
uint64_t target_exclusion(const struct block_target *target, const struct block_command *command);
struct timespec target_time_in(uint64_t ns);

/* For each result of the disk: logs a failure, and returns the result that the command has. */
int target_note_result(struct block_target *target, const struct block_command *command, int error);

/* The steward only: records a larger size. */
void target_grow(struct block_target *target, struct record *next);

/* steward.c. Starting waits for primary_start_outcome(), and returns that. */
void steward_init(struct steward *steward);
int steward_start(struct block_target *target);
void steward_stop(struct block_target *target);
void steward_kick(struct block_target *target); /* any thread */
void steward_take_errand(struct worker *worker, struct gyre_request *request);
void steward_publish(struct block_target *target);

/* follower.c: the steward only. */
void follower_start(struct block_target *target);
void follower_run_errand(struct block_target *target, struct errand *errand);
void follower_review(struct block_target *target);
void follower_describe(const struct block_target *target, struct view *view);

/* mirror.c: the steward only, or its starter. Each question is followed by its assessment. */
int mirror_open(struct mirror *mirror, struct block_target *target, const char *address);
void mirror_ask(struct mirror *mirror);
void mirror_assess(struct mirror *mirror);
bool mirror_join(struct mirror *mirror, uint64_t joins);
void mirror_refuse_twin(struct mirror *mirror, const struct mirror *twin);
void mirror_note_return(struct mirror *mirror);

/* Has the repair keep track of the copy that has answered. Returns whether it did so already. */
bool mirror_track(struct mirror *mirror);

/* roster.c: the steward only. The call returns whether the mirrors may be joined. */
bool roster_call(struct block_target *target);
void roster_join(struct block_target *target);
void roster_confirm(struct block_target *target);
bool roster_all_reach(const struct block_target *target, enum mirror_phase phase);

/* primary.c: the steward only, or its starter. */
int primary_open(struct block_target *target);
void primary_close(struct block_target *target);
void primary_review(struct block_target *target);
void primary_describe(const struct block_target *target, struct view *view);

/*
 * 0 if the target can serve, -EINPROGRESS if that is not clear yet, or else -EPERM. Only if it is
 * `patient` does it wait for comparisons and joins.
 */
int primary_start_outcome(const struct block_target *target, bool patient);
