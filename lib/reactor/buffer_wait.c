/* SPDX-License-Identifier: BSD-3-Clause */

/* The pool as the application uses it, and waiting for buffers on a reactor. */
#include "reactor/reactor.h"

void buffer_wait_start(struct gyre_reactor *reactor, struct task *task, unsigned classes)
{
	struct buffer_waits *waits = &reactor->buffer_waits;

	waits->task_count += !task->queued;
	task_add(&waits->tasks, task);
	waits->classes |= classes;
	pool_set_awaited(&reactor->cache, reactor->cache.awaited | classes);
}

void buffer_wait_cancel(struct gyre_reactor *reactor, struct task *task)
{
	reactor->buffer_waits.task_count -= task->queued;
	task_remove(&reactor->buffer_waits.tasks, task);
}

void buffer_waits_retry(struct pool_cache *cache)
{
	struct gyre_reactor *reactor = container_of(cache, struct gyre_reactor, cache);
	struct buffer_waits *waits = &reactor->buffer_waits;
	struct task *task;

	/* Each task gets one try. Those that fail start to wait again, which refills `classes`. */
	waits->classes = 0;
	for (unsigned n = waits->task_count; n > 0 && (task = TAILQ_FIRST(&waits->tasks)); n--) {
		buffer_wait_cancel(reactor, task);
		task->run(task);
	}
	pool_set_awaited(cache, waits->classes);
}

static int class_for(struct gyre *gyre, size_t size, enum buffer_class *kind)
{
	if (size > GYRE_BUFFER_MAX)
		return fail(-EMSGSIZE,
			    "no buffer has %zu bytes: the largest has %u; take several, "
			    "or register memory of your own",
			    size, GYRE_BUFFER_MAX);
	*kind = size <= gyre->pool.classes[BUFFER_SMALL].bytes ? BUFFER_SMALL : BUFFER_LARGE;
	return 0;
}

static void *lend(struct gyre *gyre, struct gyre_reactor *reactor, enum buffer_class kind)
{
	struct buffer *buffer = pool_get(&gyre->pool, reactor ? &reactor->cache : NULL, kind);

	if (!buffer)
		return NULL;
	atomic_store_explicit(&buffer->lent, true, memory_order_relaxed);
	return buffer->data;
}

static int check_caller(const struct gyre *gyre, const struct gyre_reactor *reactor)
{
	if (reactor && reactor->gyre != gyre)
		return fail(-EINVAL, "the reactor belongs to another runtime");
	return reactor ? reactor_check(reactor) : 0;
}

int gyre_buffer_alloc(struct gyre *gyre, struct gyre_reactor *reactor, size_t size, void **buffer)
{
	enum buffer_class kind;
	int error = check_caller(gyre, reactor);

	if (!error)
		error = class_for(gyre, size, &kind);
	if (error)
		return error;
	*buffer = lend(gyre, reactor, kind);
	if (*buffer)
		return 0;
	if (kind == BUFFER_SMALL)
		pool_recall(&gyre->pool);
	return -EAGAIN;
}

int gyre_buffer_free(struct gyre *gyre, struct gyre_reactor *reactor, void *data)
{
	struct buffer *buffer = pool_find(&gyre->pool, data);
	int error = check_caller(gyre, reactor);

	if (error)
		return error;
	if (!buffer || !atomic_exchange_explicit(&buffer->lent, false, memory_order_relaxed))
		return fail(-EINVAL, "%p is not a buffer that the application holds", data);
	pool_put(&gyre->pool, reactor ? &reactor->cache : NULL, buffer);
	return 0;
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
		void *buffer = lend(reactor->gyre, reactor, kind);

		if (!buffer) {
			buffer_wait_start(reactor, task, 1U << kind);
			return;
		}
		serve_first_wait(waits, buffer);
	}
}

int gyre_buffer_wait(struct gyre_reactor *reactor, size_t size, gyre_buffer_fn fn, void *arg)
{
	struct buffer_waits *waits = &reactor->buffer_waits;
	enum buffer_class kind;
	int error = reactor_check(reactor);

	if (!error)
		error = class_for(reactor->gyre, size, &kind);
	if (error)
		return error;
	if (!fn)
		return fail(-EINVAL, "waiting for a buffer needs a function");
	if (reactor->shared.drain.stage >= DRAIN_CHANNELS)
		return fail(-ESHUTDOWN, "the reactor is being drained");
	if (waits->count == BUFFER_WAITS_MAX)
		return -EAGAIN;

	unsigned last = (waits->first + waits->count++) % BUFFER_WAITS_MAX;

	waits->ring[last].kind = kind;
	waits->ring[last].fn = fn;
	waits->ring[last].arg = arg;
	buffer_wait_start(reactor, &waits->serve, 1U << kind);
	reactor_post(reactor, &reactor->cache.recall);
	return 0;
}

void buffer_waits_init(struct gyre_reactor *reactor)
{
	TAILQ_INIT(&reactor->buffer_waits.tasks);
	reactor->buffer_waits.serve.run = serve_waits;
}

void buffer_waits_end(struct gyre_reactor *reactor)
{
	while (reactor->buffer_waits.count > 0)
		serve_first_wait(&reactor->buffer_waits, NULL);
}
