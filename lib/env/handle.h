/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Handles that can be told from stale ones, for objects whose structs are reused.
 *
 * A handle is the index of an entry in one table of the process, and that entry's generation. The
 * table only grows, so a handle can be looked up safely long after its object has been freed. An
 * entry repeats a handle only after 2^34 generations.
 */
#pragma once

#include <stdatomic.h>

#include "env/util.h"

#define HANDLE_PAGE_ENTRIES 1024U
#define HANDLE_PAGES        65536U

struct handle_entry {
	_Atomic uintptr_t handle; /* valid at present; only the object's owner changes it */
	void *object;
};

/* The low bits of a handle are its entry's offset in bytes, as if the pages lay in a row. */
#define HANDLE_PAGE_BYTES (HANDLE_PAGE_ENTRIES * sizeof(struct handle_entry))
#define HANDLE_GENERATION (HANDLE_PAGES * HANDLE_PAGE_BYTES)

extern __attribute__((visibility("hidden"))) struct handle_entry *handle_pages[HANDLE_PAGES];

/* Consecutive pages of the table, which belong to whoever has claimed them. */
struct handle_range {
	uint32_t first_page;
	uint32_t pages;
};

/* Any thread; these two take a lock. Releasing a range that is all zeros does nothing. */
int handles_claim(struct handle_range *range, uint32_t count);
void handles_release(struct handle_range range);

/* Gives the range's nth entry to an object. */
struct handle_entry *handle_assign(struct handle_range range, uint32_t n, void *object);

/* The handle that is valid for an entry at present. */
static inline void *handle_of(const struct handle_entry *entry)
{
	return (void *)atomic_load_explicit(&entry->handle, memory_order_relaxed);
}

/* The object of a handle, or NULL if that has been revoked. */
static inline void *handle_find(const void *handle)
{
	uintptr_t bits = (uintptr_t)handle;
	const uint8_t *page = (uint8_t *)handle_pages[bits / HANDLE_PAGE_BYTES % HANDLE_PAGES];
	const struct handle_entry *entry = (const void *)(page + bits % HANDLE_PAGE_BYTES);

	if (unlikely(handle_of(entry) != handle))
		return NULL;
	assume(entry->object);
	return entry->object;
}

/* Makes the entry's handle stale. handle_of() gives a new one from now on. */
static inline void handle_revoke(struct handle_entry *entry)
{
	atomic_store_explicit(&entry->handle, (uintptr_t)handle_of(entry) + HANDLE_GENERATION,
			      memory_order_relaxed);
}
