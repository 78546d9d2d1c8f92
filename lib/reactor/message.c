/* SPDX-License-Identifier: BSD-3-Clause */

/* What other threads send to a reactor: the application's messages, and Gyre's own jobs. */
#include <stdlib.h>
#include <unistd.h>

#include <rte_ring.h>

#include "reactor/reactor.h"

#define BUDGET     32U
#define JOB_BUDGET 16U
#define RETRY_US   50U

struct message {
	gyre_fn fn;
	void *arg;
};

struct awaited {
	struct message message;
	struct latch done;
};

static struct rte_ring *ring_new(uint32_t capacity)
{
	size_t bytes = (size_t)rte_ring_get_memsize_elem(sizeof(struct message),
							 rte_align32pow2(capacity + 1));
	struct rte_ring *ring = aligned_alloc(RTE_CACHE_LINE_SIZE, bytes);

	if (!ring)
		return NULL;
	/*
	 * In relaxed-tail mode without a limit on its lag, no sender spins on one that is
	 * preempted.
	 */
	rte_ring_init(ring, "gyre", capacity, RING_F_MP_RTS_ENQ | RING_F_SC_DEQ | RING_F_EXACT_SZ);
	rte_ring_set_prod_htd_max(ring, capacity);
	return ring;
}

int messages_init(struct gyre_reactor *reactor, uint32_t capacity)
{
	for (unsigned sender = 0; sender < SENDERS; sender++) {
		reactor->fixed.rings[sender] = ring_new(capacity);
		if (!reactor->fixed.rings[sender])
			return fail_errno("cannot allocate a ring of %u messages", capacity);
	}
	return 0;
}

void messages_fini(struct gyre_reactor *reactor)
{
	for (unsigned sender = 0; sender < SENDERS; sender++)
		free(reactor->fixed.rings[sender]);
}

/* rte_ring_empty(), but with an atomic load of the tail, which other threads write. */
static bool ring_empty(const struct rte_ring *ring)
{
	return __atomic_load_n(&ring->prod.tail, __ATOMIC_RELAXED) == ring->cons.tail;
}

static bool rings_empty(const struct gyre_reactor *reactor)
{
	return ring_empty(reactor->fixed.rings[SENDER_REACTOR]) &&
	       ring_empty(reactor->fixed.rings[SENDER_OTHER]);
}

static bool any_is_waiting(struct gyre_reactor *reactor)
{
	return !inbox_empty(&reactor->shared.inbox) || !rings_empty(reactor);
}

/* DPDK orders its rings with barriers that ThreadSanitizer does not follow. */
#ifdef __SANITIZE_THREAD__
#define RING_ACCESS __attribute__((noinline, no_sanitize("thread")))
#else
#define RING_ACCESS
#endif

RING_ACCESS static unsigned ring_take(struct rte_ring *ring, struct message *messages)
{
	unsigned count =
		rte_ring_sc_dequeue_burst_elem(ring, messages, sizeof(*messages), BUDGET, NULL);

	tsan_acquire(ring);
	return count;
}

RING_ACCESS static bool ring_add(struct rte_ring *ring, const struct message *message)
{
	tsan_release(ring);
	return rte_ring_mp_rts_enqueue_bulk_elem(ring, message, sizeof(*message), 1, NULL) == 1;
}

static void run_rings(struct gyre_reactor *reactor)
{
	for (unsigned sender = 0; sender < SENDERS; sender++) {
		struct message messages[BUDGET];
		unsigned count = ring_take(reactor->fixed.rings[sender], messages);

		reactor->counters.messages += count;
		for (unsigned i = 0; i < count; i++)
			messages[i].fn(messages[i].arg);
	}
}

OUT_OF_LINE bool messages_run(struct gyre_reactor *reactor)
{
	inbox_set_pending(&reactor->shared.inbox, false);
	if (!any_is_waiting(reactor))
		return false;
	inbox_take(&reactor->shared.inbox);
	inbox_run(&reactor->shared.inbox, JOB_BUDGET);
	run_rings(reactor);
	if (any_is_waiting(reactor))
		inbox_set_pending(&reactor->shared.inbox, true);
	return true;
}

void messages_end(struct gyre_reactor *reactor)
{
	/* Either a sender in post() sees the stage, or we see that sender and wait for it. */
	assert(reactor->shared.drain.stage == DRAIN_MESSAGES);
	while (reactor->shared.senders > 0)
		usleep(RETRY_US);
	while (!rings_empty(reactor))
		run_rings(reactor);
}

/* The caller counts among the reactor's `senders`. */
static int check_accepts(const struct gyre_reactor *to)
{
	if (to->shared.drain.stage == DRAIN_MESSAGES)
		return fail(-ESHUTDOWN, "the reactor is being stopped or destroyed");
	return 0;
}

int message_post_job(struct gyre_reactor *reactor, struct job *job)
{
	reactor->shared.senders++;

	int error = check_accepts(reactor);

	if (!error)
		reactor_post(reactor, job);
	reactor->shared.senders--;
	return error;
}

static int try_post(struct gyre_reactor *to, enum sender sender, struct message message)
{
	int error = check_accepts(to);

	if (error)
		return error;
	if (!ring_add(to->fixed.rings[sender], &message))
		return -EAGAIN;
	inbox_wake(&to->shared.inbox);
	return 0;
}

static int post(struct gyre_reactor *to, enum sender sender, struct message message, bool blocking)
{
	int error;

	to->shared.senders++;
	while ((error = try_post(to, sender, message)) == -EAGAIN && blocking)
		usleep(RETRY_US);
	to->shared.senders--;
	return error;
}

int gyre_reactor_post(struct gyre_reactor *from, struct gyre_reactor *to, gyre_fn fn, void *arg)
{
	int error = from ? reactor_check(from) : 0;

	if (error)
		return error;
	if (!fn)
		return fail(-EINVAL, "a message needs a function");
	return post(to, from ? SENDER_REACTOR : SENDER_OTHER, (struct message){ fn, arg }, false);
}

void message_post_blocking(struct gyre_reactor *reactor, gyre_fn fn, void *arg)
{
	post(reactor, SENDER_OTHER, (struct message){ fn, arg }, true);
}

static void run_awaited(void *arg)
{
	struct awaited *awaited = arg;

	awaited->message.fn(awaited->message.arg);
	latch_open(&awaited->done);
}

int gyre_reactor_post_wait(struct gyre_reactor *reactor, gyre_fn fn, void *arg)
{
	struct awaited awaited = { .message = { fn, arg } };

	if (!fn)
		return fail(-EINVAL, "a message needs a function");
	if (reactor_is_current(reactor)) {
		fn(arg);
		return 0;
	}
	if (runtime_owns_thread(reactor->gyre))
		return fail(-EDEADLK, "the runtime's threads must not wait for a reactor; use "
				      "gyre_reactor_post()");
	latch_init(&awaited.done);

	int error = post(reactor, SENDER_OTHER, (struct message){ run_awaited, &awaited }, true);

	return error ? error : latch_wait(&awaited.done);
}
