/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Reactors, which are Gyre's single-threaded event loops: their modes, messages, timers and
 * pollers. The last functions let the host, the application that embeds Gyre, run a reactor on a
 * thread of its own. Such a reactor is called a host's reactor.
 */
#ifndef GYRE_REACTOR_H
#define GYRE_REACTOR_H

#include <gyre/base.h>

#ifdef __cplusplus
extern "C" {
#endif

struct gyre_timer;
struct gyre_poller;

/* What a reactor does when it has no work. */
enum gyre_mode {
	GYRE_MODE_POLL,     /* spins */
	GYRE_MODE_EVENT,    /* sleeps */
	GYRE_MODE_ADAPTIVE, /* spins for `spin_ns`, then sleeps */
};

typedef void (*gyre_fn)(void *arg);

struct gyre_reactor_opts {
	size_t size;
	enum gyre_mode mode; /* default: poll */
	uint32_t messages;   /* the capacity of each message ring; default 4096 */
	/*
	 * How long an idle reactor in adaptive mode spins before it sleeps; default 25 us. Work
	 * that comes after a pause of 16 times as long is unlikely to be followed by more. So the
	 * reactor then spins for only a quarter of this time, until three more turns have had work.
	 */
	uint64_t spin_ns;
	/*
	 * For a host with its own kind of threads, such as spdk_thread: returns a pointer that
	 * identifies the calling thread. "Reactor only" functions check that pointer. Default NULL:
	 * they check the operating system's thread. Only for gyre_reactor_create(); gyre_start()
	 * refuses it.
	 */
	const void *(*identity)(void);
	uint64_t reserved[4]; /* zero; space for later members, since the size cannot change */
};

void gyre_reactor_opts_init(struct gyre_reactor_opts *opts, size_t size);

/* "poll", "event" or "adaptive"; NULL for any other value. Any thread. */
const char *gyre_mode_name(enum gyre_mode mode);

/* Any thread. The mode takes effect from the next turn. -EINVAL: no such mode. */
int gyre_reactor_set_mode(struct gyre_reactor *reactor, enum gyre_mode mode);
enum gyre_mode gyre_reactor_mode(const struct gyre_reactor *reactor);

/* Any thread. */
struct gyre *gyre_reactor_runtime(const struct gyre_reactor *reactor);
bool gyre_reactor_is_current(const struct gyre_reactor *reactor);

/*
 * The reactor of `gyre` that the calling thread runs, or NULL. If `gyre` is NULL, the reactor may
 * belong to any runtime. If a host's thread runs several reactors, this returns the one whose turn
 * is in progress, and between turns the oldest.
 *
 * Any thread. On a thread that gyre_start() did not make, it takes a shared lock and searches the
 * hosts' reactors, so keep the result where speed matters.
 */
struct gyre_reactor *gyre_reactor_current(const struct gyre *gyre);

/*
 * Posts a message that has the reactor `to` run fn(arg). Any thread: `from` is the reactor that the
 * calling thread runs, or NULL if it runs none. Reactors and ordinary threads post to separate
 * rings, so a preempted ordinary thread never delays a reactor. Messages from one sender arrive in
 * order.
 *
 * A message that was accepted always runs: at the latest inside gyre_reactor_destroy(), or as the
 * last step of gyre_stop(). The reactor's channels and shards are gone by then.
 *
 * -EAGAIN: the ring is full. -EPERM: the caller does not run `from`. -EINVAL: no `fn`. -ESHUTDOWN:
 * `to` is running its last messages, and is about to be freed.
 */
int gyre_reactor_post(struct gyre_reactor *from, struct gyre_reactor *to, gyre_fn fn, void *arg);

/*
 * Has `reactor` run fn(arg), and blocks until it has. If the message ring is full, it waits for
 * space. On the reactor's own thread it just calls `fn`.
 *
 * -EDEADLK: called on another of the runtime's own threads, the control thread included. A host's
 * other reactors must not call it either, which is not checked. -EINVAL and -ESHUTDOWN: as for
 * gyre_reactor_post().
 */
int gyre_reactor_post_wait(struct gyre_reactor *reactor, gyre_fn fn, void *arg);

/*
 * Timers. Reactor only. Creating a timer allocates; starting and stopping do not. Starting a timer
 * that is running reschedules it. With a `period_ns` of 0 it fires once. A timer may be destroyed
 * from its own callback. Timers that are left are freed with the reactor. -ENOMEM. -EINVAL: no
 * `fn`.
 */
int gyre_timer_create(struct gyre_reactor *reactor, gyre_fn fn, void *arg,
		      struct gyre_timer **timer);
int gyre_timer_start(struct gyre_timer *timer, uint64_t delay_ns, uint64_t period_ns);
int gyre_timer_stop(struct gyre_timer *timer);
int gyre_timer_destroy(struct gyre_timer *timer);

/* Runs once in every turn, and returns whether it did work. */
typedef bool (*gyre_poller_fn)(void *arg);

/*
 * Pollers, which are functions that the reactor calls in every turn. Reactor only.
 *
 * In event or adaptive mode the reactor goes to sleep when no poller has work. It stays awake while
 * `fd` is readable; pass -1 for none. The descriptor stays the caller's, and must outlive the
 * poller. A poller may be destroyed from its own callback. Pollers that are left are freed with the
 * reactor.
 *
 * -ENOMEM. -EINVAL: no `fn`. An error of epoll_ctl().
 */
int gyre_poller_create(struct gyre_reactor *reactor, gyre_poller_fn fn, void *arg, int fd,
		       struct gyre_poller **poller);
int gyre_poller_destroy(struct gyre_poller *poller);

/*
 * Creates a reactor that the calling thread owns, and runs with gyre_reactor_poll(). It blocks
 * briefly. The host must drain and destroy the reactor before gyre_stop().
 *
 * -EINVAL, -ENOMEM. -ENOSPC: the runtime has 1024 reactors.
 */
int gyre_reactor_create(struct gyre *gyre, const struct gyre_reactor_opts *opts,
			struct gyre_reactor **reactor);

/*
 * Runs one turn, which does a bounded amount of work and never blocks. Reactor only. Returns 1 if
 * there was work, else 0.
 *
 * -EPERM: the wrong thread, or a reactor that gyre_start() made. -EDEADLK: called inside a turn.
 */
int gyre_reactor_poll(struct gyre_reactor *reactor);

/*
 * A descriptor that is readable whenever gyre_reactor_poll() should be called. In poll mode that is
 * always, and in the other modes whenever the reactor is not asleep. Any thread. The descriptor
 * belongs to the reactor, so do not read or close it.
 */
int gyre_reactor_fd(const struct gyre_reactor *reactor);

/*
 * Makes the calling thread the owner of a host's reactor. The host must make sure that the former
 * owner no longer uses it. -EPERM: not the host's reactor.
 */
int gyre_reactor_adopt(struct gyre_reactor *reactor);

/*
 * Starts to drain a host's reactor: it leaves its servers, then closes its groups and channels,
 * giving them `drain_ns` in all. Keep polling until `done` has run; its error is -ETIMEDOUT if work
 * was cut short. Reactor only. -EALREADY: a drain has begun. -EPERM: not the host's reactor.
 */
int gyre_reactor_drain(struct gyre_reactor *reactor, uint64_t drain_ns, gyre_done_fn done,
		       void *arg);

/*
 * Runs the messages that a host's reactor still has, and frees it. Reactor only; it blocks briefly.
 *
 * -EBUSY: it still has servers, channels or links, so drain it. After a drain that timed out,
 * answer the requests that handlers still hold, and poll until this succeeds. -EDEADLK: inside a
 * turn.
 */
int gyre_reactor_destroy(struct gyre_reactor *reactor);

#ifdef __cplusplus
}
#endif
#endif
