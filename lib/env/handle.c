/* SPDX-License-Identifier: BSD-3-Clause */

/* The table of handles: claiming its pages, and giving them back. */
#include "env/handle.h"

#include <pthread.h>
#include <stdlib.h>

#include "env/error.h"

struct handle_entry *handle_pages[HANDLE_PAGES];

#define MARK_BUCKET_BITS 12

/* The marks that later ones have pushed out of their entries. A bucket forgets its oldest. */
static struct mark_bucket {
	_Atomic uintptr_t added;
	_Atomic uintptr_t handles[7];
} old_marks[1U << MARK_BUCKET_BITS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool claimed[HANDLE_PAGES];

/* A page is never freed, and so keeps its generations from one claim to the next. */
static bool make_page(uint32_t page)
{
	if (handle_pages[page])
		return true;

	struct handle_entry *entries = calloc(HANDLE_PAGE_ENTRIES, sizeof(*entries));

	for (uint32_t i = 0; entries && i < HANDLE_PAGE_ENTRIES; i++)
		atomic_init(&entries[i].handle, page * HANDLE_PAGE_BYTES + i * sizeof(*entries));
	handle_pages[page] = entries;
	return entries != NULL;
}

/* Page 0 is left out, so that no handle is NULL. */
static bool find_free_pages(struct handle_range *range)
{
	uint32_t found = 0;

	for (uint32_t page = 1; page < HANDLE_PAGES && make_page(page); page++) {
		found = claimed[page] ? 0 : found + 1;
		if (found == range->pages) {
			range->first_page = page + 1 - found;
			return true;
		}
	}
	return false;
}

int handles_claim(struct handle_range *range, uint32_t count)
{
	struct handle_range wanted = { .pages = howmany(count, HANDLE_PAGE_ENTRIES) };

	pthread_mutex_lock(&lock);

	bool found = find_free_pages(&wanted);

	if (found) {
		memset(claimed + wanted.first_page, true, wanted.pages);
		*range = wanted;
	}
	pthread_mutex_unlock(&lock);
	return found ? 0 : fail(-ENOMEM, "the process has no space for %u more handles", count);
}

void handles_release(struct handle_range range)
{
	pthread_mutex_lock(&lock);
	memset(claimed + range.first_page, false, range.pages);
	pthread_mutex_unlock(&lock);
}

struct handle_entry *handle_assign(struct handle_range range, uint32_t n, void *object)
{
	struct handle_entry *page = handle_pages[range.first_page + n / HANDLE_PAGE_ENTRIES];

	page[n % HANDLE_PAGE_ENTRIES].object = object;
	return &page[n % HANDLE_PAGE_ENTRIES];
}

static struct mark_bucket *bucket_of(uintptr_t handle)
{
	return &old_marks[handle * 0x9e3779b97f4a7c15U >> (64 - MARK_BUCKET_BITS)];
}

void handle_cancel(const void *handle)
{
	struct handle_entry *entry = handle_entry_of(handle);
	uintptr_t old = entry->cancelled;

	if (old != 0) {
		struct mark_bucket *bucket = bucket_of(old);

		bucket->handles[bucket->added++ % RTE_DIM(bucket->handles)] = old;
	}
	entry->cancelled = (uintptr_t)handle;
}

bool handle_was_cancelled(const void *handle)
{
	const struct mark_bucket *bucket = bucket_of((uintptr_t)handle);

	for (size_t i = 0; i < RTE_DIM(bucket->handles); i++) {
		if (bucket->handles[i] == (uintptr_t)handle)
			return true;
	}
	return false;
}
