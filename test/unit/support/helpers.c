/* SPDX-License-Identifier: BSD-3-Clause */

/* Small tools of world.h: statistics, hoards of buffers, notes of callbacks, and threads. */
#include "fixture.h"

#include <pthread.h>

struct gyre_pool_stats pool_stats(struct gyre *gyre)
{
	struct gyre_pool_stats stats;

	gyre_pool_stats(gyre, &stats, sizeof(stats));
	return stats;
}

struct reactor_query {
	struct gyre_reactor *reactor;
	struct gyre_reactor_stats stats;
	int error;
};

static void query_reactor(void *arg)
{
	struct reactor_query *query = arg;

	query->error = gyre_reactor_stats(query->reactor, &query->stats, sizeof(query->stats));
}

struct gyre_reactor_stats reactor_stats(struct gyre_reactor *reactor)
{
	struct reactor_query query = { .reactor = reactor };

	CHECK_OK(gyre_reactor_post_wait(reactor, query_reactor, &query));
	CHECK_OK(query.error);
	return query.stats;
}

void hoard_release(struct hoard *hoard)
{
	while (hoard->count)
		CHECK_OK(gyre_buffer_free(hoard->gyre, hoard->reactor,
					  hoard->buffers[--hoard->count]));
}

static void hoard_end(void *hoard)
{
	hoard_release(hoard);
}

struct hoard *hoard_take(struct gyre *gyre, struct gyre_reactor *reactor, size_t size)
{
	struct gyre_pool_stats stats = pool_stats(gyre);
	size_t total = (size_t)stats.small.total + stats.large.total;
	struct hoard *hoard = scratch(sizeof(*hoard));
	int error;

	*hoard = (struct hoard){ gyre, reactor, 0, scratch((total + 1) * sizeof(void *)) };
	while (!(error = gyre_buffer_alloc(gyre, reactor, size, &hoard->buffers[hoard->count])))
		CHECK_LE(++hoard->count, total);
	CHECK_EQ(error, -EAGAIN);
	defer(hoard_end, hoard);
	return hoard;
}

struct done *done_new(void)
{
	return scratch(sizeof(struct done));
}

void note_done(int error, void *done)
{
	struct done *note = done;

	note->error = error;
	note->count++;
}

int done_await(struct done *done)
{
	AWAIT(done->count);
	CHECK_EQ(done->count, 1);
	return done->error;
}

void count_up(void *counter)
{
	atomic_fetch_add((atomic_uint *)counter, 1);
}

struct thread {
	pthread_t id;
	gyre_fn fn;
	void *arg;
	atomic_bool finished;
};

static void *thread_main(void *arg)
{
	struct thread *thread = arg;

	thread->fn(thread->arg);
	thread->finished = true;
	return NULL;
}

struct thread *thread_start(gyre_fn fn, void *arg)
{
	struct thread *thread = scratch(sizeof(*thread));

	thread->fn = fn;
	thread->arg = arg;
	CHECK_OK(pthread_create(&thread->id, NULL, thread_main, thread));
	return thread;
}

void thread_join(struct thread *thread)
{
	AWAIT(thread->finished);
	CHECK_OK(pthread_join(thread->id, NULL));
}
