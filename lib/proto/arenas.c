/* SPDX-License-Identifier: BSD-3-Clause */

#include "arenas.h"

#include <sys/mman.h>

/* The latest comes first, since it is the likeliest to have its pages. */
struct spare_arena {
	struct spare_arena *next;
	size_t size;
};

void *arena_map(size_t size)
{
	void *arena = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (arena != MAP_FAILED)
		return arena;
	gyre_fail(-ENOMEM, "cannot map an arena of %zu bytes: %s", size, strerror(errno));
	return NULL;
}

static struct spare_arena *unlink_spare(struct arenas *arenas, struct spare_arena **link)
{
	struct spare_arena *spare = *link;

	if (spare) {
		*link = spare->next;
		arenas->count--;
	}
	return spare;
}

void *arenas_take(struct arenas *arenas, size_t size)
{
	struct spare_arena **link = &arenas->spares;

	pthread_mutex_lock(&arenas->lock);
	while (*link && (*link)->size != size)
		link = &(*link)->next;

	void *arena = unlink_spare(arenas, link);

	pthread_mutex_unlock(&arenas->lock);
	return arena;
}

void arenas_put(struct arenas *arenas, void *arena, size_t size, unsigned most)
{
	struct spare_arena *spare = arena, *oldest = NULL;

	pthread_mutex_lock(&arenas->lock);
	*spare = (struct spare_arena){ arenas->spares, size };
	arenas->spares = spare;
	if (++arenas->count > most) {
		struct spare_arena **link = &arenas->spares;

		while ((*link)->next)
			link = &(*link)->next;
		oldest = unlink_spare(arenas, link);
	}
	pthread_mutex_unlock(&arenas->lock);
	if (oldest)
		munmap(oldest, oldest->size);
}

void arenas_unmap_spares(struct arenas *arenas)
{
	for (struct spare_arena *spare; (spare = unlink_spare(arenas, &arenas->spares));)
		munmap(spare, spare->size);
}
