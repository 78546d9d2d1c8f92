/* SPDX-License-Identifier: BSD-3-Clause */

/* A target: one bdev, served with the block protocol. */
#ifndef BLOCK_SPDK_TARGET_H
#define BLOCK_SPDK_TARGET_H

#include <spdk/bdev.h>

#include <gyre/spdk.h>

#include "protocol.h"

#define TRANSFER_MAX (1U << 20)

struct target {
	struct spdk_bdev_desc *desc;
	struct block_info info;
	struct block_info greeting; /* the same, for the wire */
	bool can_flush;
	struct gyre_server *server;
	struct worker *workers;
	unsigned worker_count;
};

/* One spdk_thread, which takes requests, has the bdev carry them out, and replies. */
struct worker {
	struct target *target;
	struct spdk_thread *thread;
	struct gyre_reactor *_Atomic reactor;
	struct spdk_io_channel *channel;
	SLIST_HEAD(, command) spare;
	unsigned busy;                            /* commands that the bdev has */
	void (*when_idle)(struct worker *worker); /* runs as that falls to 0 */
};

/* Fills in the methods, the greeting and the callbacks of the target's server. */
void target_describe(struct target *target, bool read_only, struct gyre_server_opts *opts);

void worker_free_commands(struct worker *worker);

#endif
