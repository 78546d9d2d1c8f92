/* SPDX-License-Identifier: BSD-3-Clause */

/* Waiting on a reactor until the pool has buffers again. */
#include "reactor/reactor.h"

void buffer_wait_start(struct gyre_reactor *reactor, struct task *task, unsigned classes)
{
	struct buffer_waits *waits = &reactor->buffer_waits;

	task_add(&waits->tasks, task);
	waits->classes |= classes;
	pool_set_awaited(&reactor->cache, reactor->cache.awaited | classes);
}

void buffer_wait_cancel(struct gyre_reactor *reactor, struct task *task)
{
	task_remove(&reactor->buffer_waits.tasks, task);
}

void buffer_waits_retry(struct pool_cache *cache)
{
	struct buffer_waits *waits = &container_of(cache, struct gyre_reactor, cache)->buffer_waits;
	struct task *task;
	unsigned count = 0;

	/* Each task gets one try. Those that fail start to wait again, which refills `classes`. */
	TAILQ_FOREACH(task, &waits->tasks, entry)
		count++;
	waits->classes = 0;
	tasks_run(&waits->tasks, count);
	pool_set_awaited(cache, waits->classes);
}

static void serve_first_wait(struct buffer_waits *waits, void *buffer)
{
	unsigned first = waits->first;

	waits->first = (first + 1) % BUFFER_WAITS_MAX;
	waits->count--;
	waits->ring[first].fn(buffer, waits->ring[first].arg);
}

static void serve_waits(struct task *task)
{
	struct gyre_reactor *reactor = container_of(task, struct gyre_reactor, buffer_waits.serve);
	struct buffer_waits *waits = &reactor->buffer_waits;

	for (unsigned n = waits->count; n > 0; n--) {
		enum buffer_class kind = waits->ring[waits->first].kind;
		void *buffer = pool_lend(&reactor->gyre->pool, &reactor->cache, kind);

		if (!buffer) {
			buffer_wait_start(reactor, task, 1U << kind);
			return;
		}
		serve_first_wait(waits, buffer);
	}
}

int buffer_wait_for_application(struct gyre_reactor *reactor, enum buffer_class kind,
				gyre_buffer_fn fn, void *arg)
{
	struct buffer_waits *waits = &reactor->buffer_waits;

	if (reactor->shared.drain.stage >= DRAIN_CHANNELS)
		return fail(-ESHUTDOWN, "the reactor is being drained");
	if (waits->count == BUFFER_WAITS_MAX)
		return -EAGAIN;

	unsigned last = (waits->first + waits->count++) % BUFFER_WAITS_MAX;

	waits->ring[last].kind = kind;
	waits->ring[last].fn = fn;
	waits->ring[last].arg = arg;
	waits->serve.run = serve_waits;
	buffer_wait_start(reactor, &waits->serve, 1U << kind);
	reactor_post(reactor, &reactor->cache.recall);
	return 0;
}

void buffer_waits_end(struct gyre_reactor *reactor)
{
	while (reactor->buffer_waits.count > 0)
		serve_first_wait(&reactor->buffer_waits, NULL);
}
