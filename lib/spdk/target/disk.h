/* SPDX-License-Identifier: BSD-3-Clause */

/* A bdev as the disk of a block target. */
#pragma once

#include <pthread.h>
#include <spdk/bdev.h>

#include "block/target.h"

struct bdev_disk {
	struct spdk_bdev_desc *desc;
	bool writable; /* it is open for writing, and claimed */
	bool flushes;  /* a flush is passed to the bdev; else it succeeds at once */
	bool sampled;  /* its stamp has samples, which only a record needs */

	/*
	 * A file beneath the bdev reports lost writes to only one of two flushes that overlap. So
	 * one runs at a time, and those that arrive meanwhile share the next.
	 */
	pthread_mutex_t lock;
	bool flushing;
	struct block_job *sharing; /* the flush under way, beside the job that has started it */
	struct block_job *waiting;
	_Atomic int flush_error;
};

/*
 * On the application thread, for a task. Opens the bdev, and sets the members of `opts` that
 * describe it. `opts->record` must be set already.
 */
int bdev_disk_open(struct bdev_disk *disk, const char *name, bool read_only,
		   spdk_bdev_event_cb_t on_event, void *arg, struct block_target_opts *opts);

/* On the application thread. It does nothing unless the disk is open. */
void bdev_disk_close(struct bdev_disk *disk);

uint64_t bdev_disk_size(const struct bdev_disk *disk);

/* Why a flush of this writable disk may leave data in a volatile cache, or NULL if it cannot. */
const char *bdev_disk_flush_defect(const struct bdev_disk *disk);
