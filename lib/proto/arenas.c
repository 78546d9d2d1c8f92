/* SPDX-License-Identifier: BSD-3-Clause */

#include "arenas.h"

#include <stdlib.h>
#include <sys/mman.h>

void *arena_map(size_t size)
{
	void *arena = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (arena != MAP_FAILED)
		return arena;
	gyre_fail(-ENOMEM, "cannot map an arena of %zu bytes: %s", size, strerror(errno));
	return NULL;
}

int arenas_create(struct arenas *arenas, unsigned count, size_t size)
{
	if (arenas->all)
		return 0;
	arenas->all = calloc(count, sizeof(*arenas->all));
	if (!arenas->all)
		return fail(-ENOMEM, "there is no memory for a server's arenas");
	pthread_mutex_init(&arenas->lock, NULL);
	TAILQ_INIT(&arenas->waiters);
	for (; arenas->count < count; arenas->count++) {
		arenas->all[arenas->count].memory = arena_map(size);
		if (!arenas->all[arenas->count].memory)
			return -ENOMEM;
	}
	return 0;
}

void arenas_destroy(struct arenas *arenas, size_t size)
{
	for (unsigned i = 0; i < arenas->count; i++)
		munmap(arenas->all[i].memory, size);
	if (arenas->all)
		pthread_mutex_destroy(&arenas->lock);
	free(arenas->all);
}

/* The first that is free, since it is the likeliest to have its pages. Under the lock. */
static struct arena *take(struct arenas *arenas, const struct gyre_session *fetcher)
{
	struct arena *found = NULL;
	unsigned held = 0;

	for (struct arena *arena = arenas->all; arena < arenas->all + arenas->count; arena++) {
		if (arena->is_taken)
			held += fetcher && arena->fetcher == fetcher;
		else
			found = found ?: arena;
	}
	if (!found || held >= MAX(arenas->count / 2, 1))
		return NULL;
	found->is_taken = true;
	found->fetcher = fetcher;
	return found;
}

/* Under the lock. A waiter that is being answered cannot be woken, and is about to leave. */
static void wake(struct waiter *waiter, struct arena *arena)
{
	waiter->is_woken = true;
	if (gyre_request_wake(waiter->request, waiter->on_woken, waiter))
		waiter->arena = arena;
	else if (arena)
		arena->is_taken = false;
}

/* Under the lock. Afterwards no waiter may have a free arena, so a newcomer overtakes none. */
static void hand_over(struct arenas *arenas)
{
	struct waiter *waiter;

	TAILQ_FOREACH(waiter, &arenas->waiters, entry) {
		struct arena *arena = waiter->is_woken ? NULL : take(arenas, waiter->fetcher);

		if (arena)
			wake(waiter, arena);
	}
}

static void send_to_back(struct arenas *arenas, const struct gyre_session *fetcher)
{
	struct waiters moved = TAILQ_HEAD_INITIALIZER(moved);

	for (struct waiter *next, *waiter = TAILQ_FIRST(&arenas->waiters); waiter; waiter = next) {
		next = TAILQ_NEXT(waiter, entry);
		if (waiter->fetcher == fetcher) {
			TAILQ_REMOVE(&arenas->waiters, waiter, entry);
			TAILQ_INSERT_TAIL(&moved, waiter, entry);
		}
	}
	TAILQ_CONCAT(&arenas->waiters, &moved, entry);
}

struct arena *arenas_take(struct arenas *arenas, const struct gyre_session *fetcher)
{
	pthread_mutex_lock(&arenas->lock);

	struct arena *arena = take(arenas, fetcher);

	pthread_mutex_unlock(&arenas->lock);
	return arena;
}

void arenas_put(struct arenas *arenas, struct arena *arena)
{
	pthread_mutex_lock(&arenas->lock);
	if (arena->fetcher)
		send_to_back(arenas, arena->fetcher);
	arena->is_taken = false;
	hand_over(arenas);
	pthread_mutex_unlock(&arenas->lock);
}

void arenas_join(struct arenas *arenas, struct waiter *waiter)
{
	pthread_mutex_lock(&arenas->lock);
	TAILQ_INSERT_TAIL(&arenas->waiters, waiter, entry);

	struct arena *arena = take(arenas, waiter->fetcher);

	if (arena)
		wake(waiter, arena);
	pthread_mutex_unlock(&arenas->lock);
}

void arenas_wake(struct arenas *arenas, struct waiter *waiter)
{
	pthread_mutex_lock(&arenas->lock);
	if (!waiter->is_woken)
		wake(waiter, NULL);
	pthread_mutex_unlock(&arenas->lock);
}

void arenas_leave(struct arenas *arenas, struct waiter *waiter)
{
	pthread_mutex_lock(&arenas->lock);
	TAILQ_REMOVE(&arenas->waiters, waiter, entry);
	pthread_mutex_unlock(&arenas->lock);
}

bool arenas_are_wanted(void *arg)
{
	struct arenas *arenas = arg;
	const struct waiter *waiter;
	bool wanted = false;

	pthread_mutex_lock(&arenas->lock);
	TAILQ_FOREACH(waiter, &arenas->waiters, entry)
		wanted |= !waiter->is_woken;
	pthread_mutex_unlock(&arenas->lock);
	return wanted;
}
