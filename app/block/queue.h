/* SPDX-License-Identifier: BSD-3-Clause */

/* One reactor's queue, which carries out commands on the disk as series of system calls. */
#ifndef BLOCK_QUEUE_H
#define BLOCK_QUEUE_H

#include "block/target.h"
#include "disk.h"
#include "engine.h"

struct queue {
	struct disk *disk;
	struct engine *engine;
	/*
	 * Linux reports lost writes once to each open file, so of two syncs that overlap on one,
	 * either may succeed. Hence a queue opens the disk for itself, and runs one sync at a time.
	 */
	int sync_fd;
	SLIST_HEAD(, progress) syncing;  /* those that the sync under way is for */
	SLIST_HEAD(, progress) unsynced; /* those that came too late for it, and share the next */
};

/* Its `disk` is a struct disk, and each of its queues a struct queue. */
extern const struct block_disk_ops queue_ops;

#endif
