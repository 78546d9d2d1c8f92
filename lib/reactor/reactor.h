/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A reactor, as the layers above it see it. A function here is for the reactor's own thread,
 * unless its comment says otherwise.
 */
#pragma once

#include <gyre/memory.h>
#include <gyre/stats.h>

#include "env/error.h"
#include "reactor/drain.h"
#include "reactor/runtime.h"
#include "reactor/sleep.h"

#define BUFFER_WAITS_MAX 256U

struct rte_ring;

/* Who posts: a thread that can be preempted at any moment must not share a ring with reactors. */
enum sender {
	SENDER_REACTOR,
	SENDER_OTHER,
	SENDERS
};

/* Those who wait on one reactor for the pool to have buffers again. */
struct buffer_waits {
	struct task_list tasks;
	unsigned task_count;
	unsigned classes; /* a bit for each class that a task has asked for since the last retry */

	/* The application's gyre_buffer_wait() calls, in a ring. One task serves them in order. */
	struct task serve;
	unsigned first;
	unsigned count;
	struct {
		enum buffer_class kind;
		gyre_buffer_fn fn;
		void *arg;
	} ring[BUFFER_WAITS_MAX];
};

/* Set before the reactor's first turn. Any thread may read it. */
struct reactor_fixed {
	const void *(*identity)(void); /* gyre_reactor_opts.identity */
	uint64_t spin_ns;
	uint64_t created_at;
	struct rte_ring *rings[SENDERS]; /* the application's messages */
	unsigned index;                  /* in the runtime's table of reactors */
	int core;                        /* that its thread is bound to; -1 if the host runs it */
};

/* Any thread may use this, atomically. What is written often has a cache line of its own. */
struct reactor_shared {
	_Atomic(const void *) owner; /* reactor_caller() of the thread that runs the reactor */
	_Atomic enum gyre_mode mode;
	_Alignas(CACHE_LINE) struct inbox inbox;
	_Alignas(CACHE_LINE) struct drain_shared drain;
	atomic_uint senders; /* threads that are in the middle of posting a message */
};

/* Belongs to the thread that starts or stops the runtime. Unused if the host runs the reactor. */
struct reactor_runtime {
	pthread_t thread;
	bool has_thread;
	struct job stop;
	struct drain_order drain;
};

/* Every member but `gyre` and the last three belongs to the reactor's own thread. */
struct gyre_reactor {
	uint64_t now; /* the clock when this turn began, or when the last handler ended */
	struct gyre *const gyre;
	uint64_t began;     /* the clock when this turn began */
	uint64_t worked_at; /* the clock when the last turn that did work ended */
	struct task_list tasks;
	struct timer_heap timers;
	struct source_set sources;
	struct sleep sleep;
	bool in_turn;
	bool stopping; /* the reactor's thread exits after this turn */
	struct gyre_reactor_stats counters;
	TAILQ_HEAD(, gyre_poller) pollers;
	struct gyre_poller *next_poller; /* the one to run after the poller that is running */
	LIST_HEAD(, gyre_timer) application_timers;
	struct pool_cache cache;
	LIST_HEAD(, component) components;
	struct attachment_list attachments; /* upper layers' state, freed with the reactor */
	struct drain drain;
	struct buffer_waits buffer_waits;

	_Alignas(CACHE_LINE) struct reactor_fixed fixed;
	struct reactor_shared shared;
	struct reactor_runtime runtime;
};

/*
 * Asserts that every derived field and counter has its recomputed value, in the reactor and in each
 * of its components. Call it between turns. A debug build does so after each turn.
 */
void reactor_verify(struct gyre_reactor *reactor);

static inline const void *reactor_caller(const struct gyre_reactor *reactor)
{
	return reactor->fixed.identity ? reactor->fixed.identity() : __builtin_thread_pointer();
}

static inline bool reactor_is_owned_by(const struct gyre_reactor *reactor, const void *thread)
{
	return atomic_load_explicit(&reactor->shared.owner, memory_order_relaxed) == thread;
}

static inline bool reactor_is_current(const struct gyre_reactor *reactor)
{
	return likely(reactor_is_owned_by(reactor, __builtin_thread_pointer())) ||
	       (reactor->fixed.identity && reactor_is_owned_by(reactor, reactor->fixed.identity()));
}

/* The check at the top of every function that is "reactor only". */
static inline int reactor_check(const struct gyre_reactor *reactor)
{
	if (likely(reactor_is_current(reactor)))
		return 0;
	return fail(-EPERM, "called on a thread that does not run the reactor; "
			    "use gyre_reactor_post() to get there");
}

/* A host can call in while its reactor sleeps, and must then be told to poll. */
static inline void reactor_keep_awake(struct gyre_reactor *reactor)
{
	if (unlikely(reactor->sleep.asleep))
		sleep_stay_awake(reactor);
}

static inline void reactor_defer(struct gyre_reactor *reactor, struct task *task)
{
	task_add(&reactor->tasks, task);
	reactor_keep_awake(reactor);
}

static inline void reactor_undefer(struct gyre_reactor *reactor, struct task *task)
{
	task_remove(&reactor->tasks, task);
}

/* Starts or moves a timer; NEVER stops it. */
static inline void reactor_timer(struct gyre_reactor *reactor, struct timer *timer, uint64_t due)
{
	timer_heap_set(&reactor->timers, timer, due);
	reactor_keep_awake(reactor);
}

/* Makes sure that a timer fires by `due`. */
static inline void reactor_timer_by(struct gyre_reactor *reactor, struct timer *timer, uint64_t due)
{
	if (unlikely(due < timer->due))
		reactor_timer(reactor, timer, due);
}

/* Any thread. */
static inline void reactor_post(struct gyre_reactor *reactor, struct job *job)
{
	inbox_post(&reactor->shared.inbox, job);
}

static inline struct buffer *reactor_get_small(struct gyre_reactor *reactor)
{
	return pool_get(&reactor->gyre->pool, &reactor->cache, BUFFER_SMALL);
}

static inline void reactor_put(struct gyre_reactor *reactor, struct buffer *buffer)
{
	pool_put(&reactor->gyre->pool, &reactor->cache, buffer);
}

/* buffer_wait.c: runs `task` once, when buffers of one of `classes` may have come back. */
void buffer_wait_start(struct gyre_reactor *reactor, struct task *task, unsigned classes);
void buffer_wait_cancel(struct gyre_reactor *reactor, struct task *task);
void buffer_waits_retry(struct pool_cache *cache);
void buffer_waits_init(struct gyre_reactor *reactor);
void buffer_waits_end(struct gyre_reactor *reactor);

/* reactor.c: any thread. */
int reactor_check_opts(const struct gyre_reactor_opts *opts);
int reactor_check_host(const struct gyre_reactor *reactor);
int reactor_new(struct gyre *gyre, const struct gyre_reactor_opts *opts,
		struct gyre_reactor **reactor);
void reactor_free(struct gyre_reactor *reactor);

/* turn.c: any thread. */
int reactor_start_thread(struct gyre_reactor *reactor, unsigned core);
void reactor_stop_thread(struct gyre_reactor *reactor);

/* message.c */
int messages_init(struct gyre_reactor *reactor, uint32_t capacity);
void messages_fini(struct gyre_reactor *reactor);
/* At DRAIN_MESSAGES, when no more are accepted: runs all the messages that were. */
void messages_end(struct gyre_reactor *reactor);
/* Runs some jobs and messages, and says whether there were any. */
bool messages_run(struct gyre_reactor *reactor);
/* From a thread that may block: posts a message, waiting for room in the ring. */
void message_post_blocking(struct gyre_reactor *reactor, gyre_fn fn, void *arg);

static inline bool reactor_has_messages(struct gyre_reactor *reactor)
{
	return inbox_flag_is_up(&reactor->shared.inbox);
}

/* hooks.c */
bool pollers_run(struct gyre_reactor *reactor);
void hooks_free(struct gyre_reactor *reactor);
