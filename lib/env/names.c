/* SPDX-License-Identifier: BSD-3-Clause */

/* The table of names: open addressing without a lock, since an entry is never removed. */
#include "env/names.h"

#include <stdatomic.h>
#include <stdlib.h>

static _Atomic(char *) places[NAME_PLACES];
static atomic_uint count;

/* FNV-1a. */
static uint32_t hash_of(const char *name)
{
	uint32_t hash = 2166136261U;

	for (; *name; name++)
		hash = (hash ^ (uint8_t)*name) * 16777619U;
	return hash;
}

/* Returns what the place holds afterwards, which may be another thread's name. */
static const char *fill(_Atomic(char *) *place, const char *name)
{
	char *copy = count < NAMES_MAX ? strdup(name) : NULL;
	char *other = NULL;

	if (copy && atomic_compare_exchange_strong(place, &other, copy))
		count++;
	else
		free(copy);
	return *place;
}

int names_intern(const char *name)
{
	for (uint32_t index = hash_of(name) % NAME_PLACES;; index = (index + 1) % NAME_PLACES) {
		const char *found = places[index] ?: fill(&places[index], name);

		if (!found)
			return -1;
		if (strcmp(found, name) == 0)
			return (int)index;
	}
}

const char *names_at(uint32_t index)
{
	return index < NAME_PLACES ? places[index] : NULL;
}
