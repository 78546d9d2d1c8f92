/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Handles that can be told from stale ones, for objects whose structs are reused.
 *
 * A handle is the index of an entry in one table of the process, and that entry's generation. The
 * table only grows, so a handle can be looked up safely long after its object has been freed. An
 * entry repeats a handle only after 2^33 generations.
 */
#pragma once

#include <stdatomic.h>

#include "env/util.h"

#define HANDLE_PAGE_ENTRIES 1024U
#define HANDLE_PAGES        65536U

struct handle_entry {
	_Atomic uintptr_t handle; /* valid at present, unless it has HANDLE_CLAIMED */
	void *object;
	_Atomic uintptr_t cancelled; /* the latest of its handles to get handle_cancel() */
	uintptr_t unused;            /* makes the size a power of two */
};

/* The low bits of a handle are its entry's offset in bytes, as if the pages lay in a row. */
#define HANDLE_PAGE_BYTES (HANDLE_PAGE_ENTRIES * sizeof(struct handle_entry))
#define HANDLE_GENERATION (HANDLE_PAGES * HANDLE_PAGE_BYTES)
#define HANDLE_CLAIMED    1U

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

static inline struct handle_entry *handle_entry_of(const void *handle)
{
	uintptr_t bits = (uintptr_t)handle;
	uint8_t *page = (uint8_t *)handle_pages[bits / HANDLE_PAGE_BYTES % HANDLE_PAGES];

	return (void *)(page + (bits % HANDLE_PAGE_BYTES & ~(uintptr_t)HANDLE_CLAIMED));
}

/* The object of a handle, or NULL if that has been claimed or revoked. */
static inline void *handle_find(const void *handle)
{
	const struct handle_entry *entry = handle_entry_of(handle);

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

/*
 * Any thread: makes a handle stale, unless another thread has been quicker. The entry has no valid
 * handle until the object's owner calls handle_renew().
 */
static inline bool handle_claim(const void *handle)
{
	uintptr_t expected = (uintptr_t)handle;

	return atomic_compare_exchange_strong(&handle_entry_of(handle)->handle, &expected,
					      expected | HANDLE_CLAIMED);
}

/* What stands for a handle while that is claimed. It can be looked up, and claimed again. */
static inline void *handle_as_claimed(const void *handle)
{
	return (void *)((uintptr_t)handle | HANDLE_CLAIMED);
}

/* Undoes a handle_claim() that has succeeded. */
static inline void handle_unclaim(const void *handle)
{
	handle_entry_of(handle)->handle = (uintptr_t)handle;
}

static inline void handle_renew(struct handle_entry *entry)
{
	entry->handle =
		((uintptr_t)handle_of(entry) & ~(uintptr_t)HANDLE_CLAIMED) + HANDLE_GENERATION;
}

/* Like handle_of(), but NULL while the entry is claimed. */
static inline void *handle_unless_claimed(const struct handle_entry *entry)
{
	void *handle = handle_of(entry);

	return (uintptr_t)handle & HANDLE_CLAIMED ? NULL : handle;
}

/*
 * The object's owner leaves a mark that any thread can see. It is certain for as long as the handle
 * is valid. After that it lasts for some thousands of further marks in the process.
 */
void handle_cancel(const void *handle);

/* For handle_is_cancelled(): whether a mark that has had to leave its entry is this handle's. */
bool handle_was_cancelled(const void *handle);

static inline bool handle_is_cancelled(const void *handle)
{
	uintptr_t latest = handle_entry_of(handle)->cancelled;

	return unlikely(latest >= (uintptr_t)handle) &&
	       (latest == (uintptr_t)handle || handle_was_cancelled(handle));
}
