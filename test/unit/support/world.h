/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The runtimes and reactors of a test. Most tests own their reactors, and turn them from the
 * test's thread while they wait for a condition. All that a test makes is undone when it ends,
 * latest first, and then every buffer must be back in its pool.
 */
#pragma once

#include <gyre/gyre.h>

#include <stdatomic.h>

#include "check.h"

/* Turns the reactors until the condition holds. */
#define AWAIT(condition)                                                                           \
	for (uint64_t limit_ = clock_ns() + patience(); !(condition); step())                      \
	(clock_ns() < limit_ ? (void)0 : FAIL("gave up waiting for %s", #condition))

/* A time that no test reaches. */
#define NEVER GYRE_TIMEOUT_MAX

#define FOR_EACH_MODE(mode)                                                                        \
	for (enum gyre_mode mode = GYRE_MODE_POLL; (mode) <= GYRE_MODE_ADAPTIVE; (mode)++)

uint64_t clock_ns(void);

/* How long AWAIT() waits. */
uint64_t patience(void);

/* Zeroed, page-aligned memory that lasts as long as the test and its clean-up. */
__attribute__((returns_nonnull)) void *scratch(size_t size);
__attribute__((format(printf, 1, 2))) const char *text(const char *format, ...);

/* Has fn(arg) run when the test ends, or at a clean_up_to() of an earlier mark. */
void defer(gyre_fn fn, void *arg);
const void *clean_up_mark(void);
void clean_up_to(const void *mark);

/* Options for a runtime with no reactor of its own. */
struct gyre_opts runtime_opts(size_t pool_bytes);
struct gyre *runtime_new(const struct gyre_opts *opts);

/* The runtimes that tests share. The second has two threads, in event mode as a test begins. */
struct gyre *shared_runtime(void);
struct gyre *threaded_runtime(void);
struct gyre_reactor *reactor_thread(unsigned index);

/* The nth core that this process may use, counting round and round. */
int allowed_core(unsigned nth);

/* Pins the calling thread, and returns what sched_setaffinity() does. */
int pin_to(int core);

/* An event-mode reactor that step() turns: of the shared runtime, or of another. */
struct gyre_reactor *reactor_new(void);
struct gyre_reactor *reactor_in(struct gyre *gyre);

/* step() passes over a paused reactor, as if its process had been stopped. */
void reactor_pause(struct gyre_reactor *reactor);
void reactor_resume(struct gyre_reactor *reactor);

/*
 * Gives one turn to each reactor whose descriptor is readable, so every test depends on the
 * wake-ups. It waits a millisecond at most.
 */
void step(void);

/* Whether the descriptor of a host's reactor says that it has nothing to do. */
bool is_asleep(struct gyre_reactor *reactor);

/* Steps for a while, to give something that must not happen the chance to. */
void linger(uint64_t ns);

struct gyre_pool_stats pool_stats(struct gyre *gyre);
struct gyre_reactor_stats reactor_stats(struct gyre_reactor *reactor);

/* Every buffer of one size that can be had. What is left of it goes back when the test ends. */
struct hoard {
	struct gyre *gyre;
	struct gyre_reactor *reactor;
	size_t count;
	void **buffers;
};

struct hoard *hoard_take(struct gyre *gyre, struct gyre_reactor *reactor, size_t size);
void hoard_release(struct hoard *hoard);

/* Notes the runs of a gyre_done_fn. */
struct done {
	atomic_uint count;
	atomic_int error;
};

struct done *done_new(void);
void note_done(int error, void *done);

/* Waits for the one run, and returns its error. */
int done_await(struct done *done);

/* A gyre_fn that adds one to an atomic_uint. */
void count_up(void *counter);

/* Runs fn(arg) on a new thread. Joining it steps meanwhile. */
struct thread *thread_start(gyre_fn fn, void *arg);
void thread_join(struct thread *thread);

/* For the runner: after a test that passed, after one that failed, and after the last. */
void world_clean_up(void);
void world_abandon(void);
void world_end(void);
