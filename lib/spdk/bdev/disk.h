/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * bdev_gyre: a block target, seen as an SPDK bdev. A disk is what bdev_gyre_create makes: a target
 * that is being watched, and its bdev once the geometry is known. All of this runs on SPDK's
 * application thread.
 */
#pragma once

#include <spdk/bdev_module.h>

#include <gyre/spdk.h>

#include "../keyring.h"
#include "block/client.h"

/* The parameters of bdev_gyre_create. Zero stands for one that was left out. */
struct disk_opts {
	char *name;
	char *address;
	struct spdk_uuid uuid;   /* the bdev's */
	struct spdk_uuid volume; /* the only one that is accepted */
	uint64_t num_blocks;     /* lets a lazy disk register before its target has answered */
	uint32_t block_size;
	uint32_t queue_depth;
	uint32_t timeout_ms;
	bool checksum;
	bool unchecked_tcp;
	bool lazy; /* a target that cannot be used is waited for, and is no error */
	struct keyring_key key;
	struct certificate_opts files;
	bool unsealed;
};

/* Frees its strings. */
void disk_opts_free(const struct disk_opts *opts);

/* `text` is the cause of an error, or else the disk's name. */
typedef void (*disk_done_fn)(int error, const char *text, void *arg);

enum disk_state {
	DISK_CONNECTING, /* the first attempts are under way, and `done` awaits their result */
	DISK_WAITING,    /* it is lazy, and has no bdev until its target can be used */
	DISK_REGISTERED, /* it has a bdev */
	DISK_CLOSED,     /* it is off the list, and lasts until its clients have closed */
};

struct disk {
	struct spdk_bdev bdev;
	struct disk_opts opts;
	enum disk_state state;
	struct block_remote *remote;
	struct block_info info; /* what the bdev was made from */
	disk_done_fn done;
	void *done_arg;
	_Atomic unsigned references; /* one for each client: the watcher, and the paths */

	/* A client that does no I/O. It learns the geometry, and asks for it to notice growth. */
	struct block_client *watcher;
	struct block_request query;
	uint64_t next_query; /* by gyre_now(); UINT64_MAX while one is under way */
	bool logged_misfit;  /* the log has said that the target is not what was assumed */

	TAILQ_ENTRY(disk) entry;
};

/* Takes over the strings of `opts`. `done` may run before this returns. */
void disk_create(const struct disk_opts *opts, disk_done_fn done, void *arg);

/* -ENODEV: there is no such disk, and `done` does not run. */
int disk_delete(const char *name, spdk_bdev_unregister_cb done, void *arg);

/* In the order of their creation, starting from NULL. */
struct disk *disk_next(struct disk *disk);
struct disk *disk_find(const char *name);

/* Any thread. */
void disk_release(struct disk *disk);
