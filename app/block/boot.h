/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Noticing that a target's host has restarted, and so may have lost changes that were acknowledged
 * but not flushed. The target cannot know that. It names its host's boot, and a client compares.
 */
#ifndef BLOCK_BOOT_H
#define BLOCK_BOOT_H

#include "protocol.h"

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
	_Atomic uint64_t boot;    /* of the host that acknowledged the latest change or flush */
	_Atomic uint64_t changes; /* how many were acknowledged without FUA */
	_Atomic uint64_t flushed; /* and how many of those a flush has covered */
	_Atomic bool lost;        /* for good, since nobody knows who has yet to hear of it */
};

/* To be taken before a request is sent. A flush covers only the changes acknowledged by then. */
static inline uint64_t boot_watch_mark(const struct boot_watch *watch)
{
	return watch->changes;
}

/*
 * The order of the steps stands in for a lock. A thread that counts a change of the new boot also
 * sees that boot, and one that sees the new boot also sees the loss.
 */
static inline void boot_watch_compare(struct boot_watch *watch, uint64_t boot)
{
	uint64_t flushed = watch->flushed;
	bool unflushed = watch->changes > flushed;

	if (watch->boot == boot)
		return;
	if (unflushed)
		watch->lost = true;
	watch->boot = boot;
}

/*
 * For each request that has succeeded, before its caller is told. `boot` is from the greeting of
 * the session that answered. Returns false for a flush that must fail all the same.
 */
static inline bool boot_watch_accept(struct boot_watch *watch, uint64_t boot, uint32_t method,
				     uint32_t flags, uint64_t mark)
{
	if (block_method_changes(method) && !(flags & BLOCK_FUA)) {
		boot_watch_compare(watch, boot);
		watch->changes++;
	}
	if (method != BLOCK_FLUSH)
		return true;
	boot_watch_compare(watch, boot);

	uint64_t flushed = watch->flushed;

	while (flushed < mark && !atomic_compare_exchange_weak(&watch->flushed, &flushed, mark))
		continue;
	return !watch->lost;
}

#endif
