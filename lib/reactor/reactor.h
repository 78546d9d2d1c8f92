/* SPDX-License-Identifier: BSD-3-Clause */

/* A reactor, as the layers above it see it. Unless it says otherwise, all is for its own thread. */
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

/* The application's gyre_buffer_wait() requests, in a ring. */
struct buffer_waits {
	struct task retry;
	unsigned first;
	unsigned count;
	struct {
		enum buffer_class kind;
		gyre_buffer_fn fn;
		void *arg;
	} ring[BUFFER_WAITS_MAX];
};

struct gyre_reactor {
	uint64_t now; /* when this turn began, or the last handler ended */
	struct gyre *gyre;
	uint64_t began;     /* this turn */
	uint64_t worked_at; /* when the last turn that did work ended */
	struct task_list tasks;
	struct timer_heap timers;
	struct source_set sources;
	struct sleep sleep;
	bool in_turn;
	bool stopping;
	struct gyre_reactor_stats counters;
	TAILQ_HEAD(, gyre_poller) pollers;
	struct gyre_poller *next_poller;
	LIST_HEAD(, gyre_timer) application_timers;

	struct pool_cache cache;
	struct task_list hungry; /* tasks to run when buffers come back */
	unsigned hungry_count;
	unsigned wanted; /* the classes that those need */

	/* Other threads read these. */
	_Alignas(CACHE_LINE) _Atomic(const void *) owner;
	const void *(*identity)(void);
	_Atomic enum gyre_mode mode;
	uint64_t spin_ns;
	struct rte_ring *rings[SENDERS];
	unsigned index; /* in the runtime's table */
	int core;       /* or -1 if the host runs it */

	/* And they write these. */
	_Alignas(CACHE_LINE) struct inbox inbox;
	_Alignas(CACHE_LINE) struct drain drain;

	uint64_t born_at;
	uint64_t damage_logged_at; /* limits the log lines about damaged frames */
	pthread_t thread;
	bool has_thread;
	struct job stop;
	struct buffer_waits buffer_waits;
	LIST_HEAD(, throttle) gates; /* the channels': one for each address that is being dialled */
};

static inline const void *reactor_caller(const struct gyre_reactor *reactor)
{
	return reactor->identity ? reactor->identity() : __builtin_thread_pointer();
}

static inline bool reactor_is_owned_by(const struct gyre_reactor *reactor, const void *thread)
{
	return atomic_load_explicit(&reactor->owner, memory_order_relaxed) == thread;
}

static inline bool reactor_is_current(const struct gyre_reactor *reactor)
{
	return likely(reactor_is_owned_by(reactor, __builtin_thread_pointer())) ||
	       (reactor->identity && reactor_is_owned_by(reactor, reactor->identity()));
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
static inline void reactor_stir(struct gyre_reactor *reactor)
{
	if (unlikely(reactor->sleep.asleep))
		sleep_stay_awake(reactor);
}

static inline void reactor_defer(struct gyre_reactor *reactor, struct task *task)
{
	task_add(&reactor->tasks, task);
	reactor_stir(reactor);
}

static inline void reactor_undefer(struct gyre_reactor *reactor, struct task *task)
{
	task_remove(&reactor->tasks, task);
}

/* Starts or moves a timer; NEVER stops it. */
static inline void reactor_timer(struct gyre_reactor *reactor, struct timer *timer, uint64_t due)
{
	timer_heap_set(&reactor->timers, timer, due);
	reactor_stir(reactor);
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
	inbox_post(&reactor->inbox, job);
}

static inline struct buffer *reactor_get_small(struct gyre_reactor *reactor)
{
	return pool_get(&reactor->gyre->pool, &reactor->cache, BUFFER_SMALL);
}

static inline void reactor_put(struct gyre_reactor *reactor, struct buffer *buffer)
{
	pool_put(&reactor->gyre->pool, &reactor->cache, buffer);
}

/* buffers.c: runs `task` once, when buffers of one of `classes` may have come back. */
void reactor_await_buffers(struct gyre_reactor *reactor, struct task *task, unsigned classes);
void reactor_forget_buffers(struct gyre_reactor *reactor, struct task *task);
void buffers_came_back(struct pool_cache *cache);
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
bool mail_run(struct gyre_reactor *reactor);
/* From a thread that may block: posts a message, waiting for room in the ring. */
void reactor_post_patiently(struct gyre_reactor *reactor, gyre_fn fn, void *arg);

static inline bool reactor_has_mail(struct gyre_reactor *reactor)
{
	return inbox_flag_is_up(&reactor->inbox);
}

/* hooks.c */
bool pollers_run(struct gyre_reactor *reactor);
void hooks_free(struct gyre_reactor *reactor);
