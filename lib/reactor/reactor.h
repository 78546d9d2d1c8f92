/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A reactor, as the layers above it see it. A function here is for the reactor's own thread,
 * unless its comment says otherwise.
 */
#pragma once

#include <gyre/memory.h>
#include <gyre/stats.h>

#include "env/error.h"
#include "reactor/component.h"
#include "reactor/shared.h"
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

struct gyre_poller {
	struct gyre_reactor *reactor;
	gyre_poller_fn fn;
	void *arg;
	int fd;
	TAILQ_ENTRY(gyre_poller) entry;
};

/* Set before the reactor's first turn. Any thread may read it. */
struct reactor_fixed {
	const void *(*identity)(void); /* gyre_reactor_opts.identity */
	uint64_t spin_ns;
	uint64_t created_at;
	struct rte_ring *rings[SENDERS]; /* the application's messages */
	unsigned index;                  /* in the runtime's table of reactors */
	int core;                        /* as in gyre_reactor_stats */
};

/* Any thread may use this, atomically. What is written often has a cache line of its own. */
struct reactor_shared {
	_Atomic(const void *) owner; /* reactor_caller() of the thread that runs the reactor */
	_Atomic enum gyre_mode mode;
	atomic_bool avoids_polling; /* the application wants poll mode, and has adaptive mode */
	_Alignas(CACHE_LINE) struct inbox inbox;
	_Alignas(CACHE_LINE) struct drain_shared drain;
	atomic_uint senders; /* threads that are in the middle of posting a message */
	TAILQ_ENTRY(gyre_reactor) among_hosted; /* not atomic: current.c has a lock for it */
};

/* Belongs to whoever calls turn_start_thread(). Unused if the host runs the reactor. */
struct reactor_thread {
	pthread_t id;
	bool started;
	struct job stop;
};

/* Every member but `gyre` and the last three belongs to the reactor's own thread. */
struct gyre_reactor {
	uint64_t now; /* the clock when this turn began, or when the last handler ended */
	struct gyre *const gyre;
	uint64_t began;     /* the clock when this turn began */
	uint64_t worked_at; /* the clock when the last turn that did work ended */
	struct task_list tasks;
	struct flush_list flushes;
	struct timer_heap timers;
	struct source_set sources;
	struct sleep sleep;
	_Alignas(2) bool in_turn;
	/* The host's next poll may find a backlog, or have to see to the reactor's descriptor. */
	bool needs_full_poll;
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
	struct reactor_thread thread;
};

/*
 * Asserts that every derived field and counter has its recomputed value, in the reactor and in each
 * of its components. Call it between turns. A debug build does so after each turn.
 */
void reactor_verify(struct gyre_reactor *reactor);

/* Any thread: what identifies the calling thread, in the host's sense if it gave `identity`. */
static inline const void *reactor_caller(const struct gyre_reactor *reactor)
{
	return reactor->fixed.identity ? reactor->fixed.identity() : __builtin_thread_pointer();
}

static inline bool reactor_is_owned_by(const struct gyre_reactor *reactor, const void *thread)
{
	return atomic_load_explicit(&reactor->shared.owner, memory_order_relaxed) == thread;
}

/* Any thread. */
static inline enum gyre_mode reactor_mode(const struct gyre_reactor *reactor)
{
	return atomic_load_explicit(&reactor->shared.mode, memory_order_relaxed);
}

/* Any thread: whether the host runs the reactor, and no thread of the runtime's. */
static inline bool reactor_is_hosted(const struct gyre_reactor *reactor)
{
	return reactor->fixed.core == GYRE_CORE_HOST;
}

/* Any thread: whether it is the one that runs the reactor. */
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

/* The same for a function that is only for the reactors that the host runs. */
static inline int reactor_check_host(const struct gyre_reactor *reactor)
{
	if (unlikely(!reactor_is_hosted(reactor)))
		return fail(-EPERM, "the runtime runs this reactor, not the host");
	return reactor_check(reactor);
}

/* Any thread: whether it is the control thread, or runs one of the runtime's own reactors. */
static inline bool runtime_owns_thread(const struct gyre *gyre)
{
	for (unsigned i = 0; i < gyre->own_reactor_count; i++) {
		if (reactor_is_current(gyre->own_reactors[i]))
			return true;
	}
	return control_is_current(gyre->control);
}

/*
 * Call this after giving the reactor work. A host may call Gyre between turns, while the reactor
 * is asleep; the reactor's descriptor must then become readable, so that the host polls again.
 */
static inline void reactor_keep_awake(struct gyre_reactor *reactor)
{
	if (unlikely(!reactor->in_turn))
		sleep_note_backlog(reactor);
}

static inline bool reactor_has_deferred_work(const struct gyre_reactor *reactor)
{
	return !TAILQ_EMPTY(&reactor->tasks) || !SLIST_EMPTY(&reactor->flushes);
}

/* Has a task run at the end of this turn, unless it is queued already. */
static inline void reactor_defer(struct gyre_reactor *reactor, struct task *task)
{
	task_add(&reactor->tasks, task);
	reactor_keep_awake(reactor);
}

/* Has a flush that is not queued run at the end of this turn. */
static inline void reactor_flush_later(struct gyre_reactor *reactor, struct flush *flush)
{
	SLIST_INSERT_HEAD(&reactor->flushes, flush, entry);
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

/* Any thread: has the reactor run a job at the start of a turn. */
static inline void reactor_post(struct gyre_reactor *reactor, struct job *job)
{
	inbox_post(&reactor->shared.inbox, job);
}

/* Take a small buffer, or NULL, and give any buffer back, through the reactor's cache. */
static inline struct buffer *reactor_get_small(struct gyre_reactor *reactor)
{
	return pool_get_small(&reactor->cache);
}

static inline void reactor_put(struct gyre_reactor *reactor, struct buffer *buffer)
{
	pool_put(&reactor->gyre->pool, &reactor->cache, buffer);
}

/* Whether a job or a message may be waiting. It costs one load. */
static inline bool reactor_has_messages(struct gyre_reactor *reactor)
{
	return inbox_is_pending(&reactor->shared.inbox);
}

/* reactor.c: any thread. The last two wait for the control thread. */
int reactor_check_opts(const struct gyre_reactor_opts *opts);
int reactor_new(struct gyre *gyre, const struct gyre_reactor_opts *opts,
		struct gyre_reactor **reactor);
void reactor_free(struct gyre_reactor *reactor);

/*
 * Before the first turn: puts adaptive mode in the place of poll mode, until the application sets a
 * mode, or makes a poller that works only in poll mode.
 */
void reactor_avoid_polling(struct gyre_reactor *reactor);

/* current.c: tells gyre_reactor_current() of the calling thread's reactor, or of a host's. */
void current_set_own(struct gyre_reactor *reactor);
void current_add_hosted(struct gyre_reactor *reactor);
void current_remove_hosted(struct gyre_reactor *reactor);

/* turn.c: any thread. A thread on `core`, or on GYRE_CORE_ANY, runs the turns until stopped. */
int turn_start_thread(struct gyre_reactor *reactor, int core);
void turn_stop_thread(struct gyre_reactor *reactor);

/* buffer_wait.c */
/* Runs `task` once, when the pool may have a buffer of one of `classes`, a bit for each. */
void buffer_wait_start(struct gyre_reactor *reactor, struct task *task, unsigned classes);
void buffer_wait_cancel(struct gyre_reactor *reactor, struct task *task);
/* gyre_buffer_wait(), after its arguments have been checked. */
int buffer_wait_for_application(struct gyre_reactor *reactor, enum buffer_class kind,
				gyre_buffer_fn fn, void *arg);
/* The `retry` of the reactor's cache: runs each waiting task. */
void buffer_waits_retry(struct pool_cache *cache);
/* At DRAIN_CHANNELS: answers each of the application's waits with NULL. */
void buffer_waits_end(struct gyre_reactor *reactor);

/* message.c */
int messages_init(struct gyre_reactor *reactor, uint32_t capacity);
void messages_fini(struct gyre_reactor *reactor);
/* At DRAIN_MESSAGES, when new messages are refused: runs all that were accepted before. */
void messages_end(struct gyre_reactor *reactor);
/* Runs a bounded number of jobs and messages, and says whether there were any. */
bool messages_run(struct gyre_reactor *reactor);
/* Any thread: posts a job that is sure to run, or else fails with -ESHUTDOWN. */
int message_post_job(struct gyre_reactor *reactor, struct job *job);
/*
 * From a thread that may block: posts a message, waiting for space in the ring. The caller must
 * hold a component of the reactor, since that keeps it from DRAIN_MESSAGES, which would refuse.
 */
void message_post_blocking(struct gyre_reactor *reactor, gyre_fn fn, void *arg);

/* poller.c and timer.c: the application's. */
void pollers_free(struct gyre_reactor *reactor);
void timers_free(struct gyre_reactor *reactor);
