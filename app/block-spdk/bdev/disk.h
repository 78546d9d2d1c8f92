/* SPDX-License-Identifier: BSD-3-Clause */

/* bdev_gyre: a block target, seen as an SPDK bdev. A disk is one such bdev. */
#ifndef BDEV_GYRE_DISK_H
#define BDEV_GYRE_DISK_H

#include <spdk/bdev_module.h>
#include <stdatomic.h>

#include <gyre/spdk.h>

#include "boot.h"
#include "protocol.h"

/* The parameters of bdev_gyre_create. */
struct disk_opts {
	char *name;
	char *address;
	struct spdk_uuid uuid;
	uint32_t block_size;
	uint32_t queue_depth;
	uint32_t timeout_ms;
	bool checksum;
	bool unchecked_tcp;
};

struct disk {
	struct spdk_bdev bdev;
	struct disk_opts opts;
	struct block_info info;
	struct boot_watch watch;
	atomic_bool loss_logged;
	atomic_bool doubt_logged; /* the log has said that an earlier run holds up fences */
	/* Changes that were reported as failed, and may still take effect. No other may start. */
	atomic_uint doubts;
	atomic_uint references; /* the bdev's, and one for each path */
};

/* Attaches the calling thread, with the runtime held until the module ends. */
int bdev_gyre_attach(struct gyre_reactor **reactor);

/* Registers the bdev of a disk whose `opts` and `info` are set, and which it then owns. */
int bdev_gyre_register(struct disk *disk);

/* -ENODEV: this module has no such bdev, and `done` does not run. */
int bdev_gyre_unregister(const char *name, spdk_bdev_unregister_cb done, void *arg);

void bdev_gyre_release(struct disk *disk);

#endif
