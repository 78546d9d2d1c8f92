/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Noticing that a target's host has restarted, and so may have lost changes that were acknowledged
 * but not flushed. The target cannot know that. It names its host's boot, and a client compares.
 */
#ifndef BLOCK_BOOT_H
#define BLOCK_BOOT_H

#include "protocol.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

/* For block_info.boot: FNV-1a of the kernel's boot id, or 0 if that cannot be read. It blocks. */
static inline uint64_t boot_of_host(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	if (!file)
		return 0;
	for (int c; (c = getc(file)) != EOF;)
		hash = (hash ^ (uint64_t)c) * UINT64_C(0x100000001b3);
	fclose(file);
	return hash;
}

#define BOOT_LOSS "its host has restarted, and may have lost changes that were not flushed"

/* A client has one for a target, whatever channels and threads it uses. It starts as zeroes. */
struct boot_watch {
	pthread_mutex_t lock; /* so that a change is counted under the boot that it belongs to */
	uint64_t boot;        /* of the host that acknowledged the latest change or flush */
	_Atomic uint64_t
		changes;  /* how many were acknowledged without FUA; read without the lock */
	uint64_t flushed; /* how many of those changes a flush has covered */
	bool lost;        /* for good, since nobody knows who has yet to hear of it */
};

/* To be taken before a request is sent. A flush covers only the changes acknowledged by then. */
static inline uint64_t boot_watch_mark(const struct boot_watch *watch)
{
	return watch->changes;
}

/*
 * For each request that has succeeded, before its caller is told. `boot` is from the greeting of
 * the session that answered. Returns false for a flush that must fail all the same.
 */
static inline bool boot_watch_accept(struct boot_watch *watch, uint64_t boot, uint32_t method,
				     uint32_t flags, uint64_t mark)
{
	bool flush = method == BLOCK_FLUSH;

	if (!flush && (!block_method_changes(method) || (flags & BLOCK_FUA)))
		return true;
	pthread_mutex_lock(&watch->lock);
	watch->lost |= watch->boot != boot && watch->changes > watch->flushed;
	watch->boot = boot;
	if (!flush)
		watch->changes++;
	else if (watch->flushed < mark)
		watch->flushed = mark;

	bool accepted = !flush || !watch->lost;

	pthread_mutex_unlock(&watch->lock);
	return accepted;
}

#endif
