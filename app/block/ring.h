/* SPDX-License-Identifier: BSD-3-Clause */

/* One reactor's io_uring, which carries out commands on the disk. */
#ifndef BLOCK_RING_H
#define BLOCK_RING_H

#include "block/target.h"
#include "disk.h"

#include <liburing.h>

struct ring {
	struct io_uring uring;
	struct disk *disk;
	struct gyre_poller *poller;
	/*
	 * Linux reports lost writes once to each open file, so of two syncs that overlap on one,
	 * either may succeed. Hence a ring opens the disk for itself, and runs one sync at a time.
	 */
	int sync_fd;
	SLIST_HEAD(, progress) syncing;  /* those that the sync under way is for */
	SLIST_HEAD(, progress) unsynced; /* those that came too late for it, and share the next */
};

/* Its `disk` is a struct disk, and its queues are rings. */
extern const struct block_disk_ops ring_ops;

#endif
