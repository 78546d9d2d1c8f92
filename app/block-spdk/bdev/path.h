/* SPDX-License-Identifier: BSD-3-Clause */

/* A path: one spdk_thread's channel to a disk's target, and the I/O on it. */
#ifndef BDEV_GYRE_PATH_H
#define BDEV_GYRE_PATH_H

#include "disk.h"

/* What the module keeps in each spdk_bdev_io. */
struct path_io {
	struct path *path;
	enum block_method method;
	int error;
	uint64_t mark; /* of the disk's boot watch, for a flush */
};

/* Makes the disk an I/O device whose channels are paths. */
void bdev_gyre_register_paths(struct disk *disk);

void bdev_gyre_submit(struct spdk_io_channel *channel, struct spdk_bdev_io *bdev_io);

#endif
