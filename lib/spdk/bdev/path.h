/* SPDX-License-Identifier: BSD-3-Clause */

/* A path: one spdk_thread's client of a disk's target, and the I/O on it. */
#pragma once

#include "disk.h"

/* What the module keeps in each spdk_bdev_io. */
struct path_io {
	struct path *path;
	struct block_request request;
};

/* Makes the disk an I/O device whose channels are paths. */
void path_register_device(struct disk *disk);

void path_submit(struct spdk_io_channel *channel, struct spdk_bdev_io *bdev_io);

/* Writes an object about the path. On the channel's thread. */
void path_describe(struct spdk_io_channel *channel, struct spdk_json_write_ctx *json);

/* Writes the member "link". On the client's thread. */
void path_describe_link(const struct block_client *client, struct spdk_json_write_ctx *json);
