/* SPDX-License-Identifier: BSD-3-Clause */

/* One reactor's io_uring, which carries out commands on the disk. Reactor only. */
#ifndef BLOCK_RING_H
#define BLOCK_RING_H

#include "command.h"
#include "disk.h"

#include <gyre/reactor.h>

#include <liburing.h>
#include <sys/queue.h>

struct ring {
	struct io_uring uring;
	struct disk *disk;
	struct gyre_poller *poller; /* NULL unless it is open */
	/*
	 * Linux reports lost writes once to each open file, so of two syncs that overlap on one,
	 * either may succeed. Hence a ring opens the disk for itself, and runs one sync at a time.
	 */
	int sync_fd;
	SLIST_HEAD(, job) syncing;  /* those that the sync under way is for */
	SLIST_HEAD(, job) unsynced; /* those that came too late for it, and share the next */
};

enum job_step {
	JOB_TRANSFER,  /* read or write the data */
	JOB_FALLOCATE, /* have the kernel zero the range */
	JOB_FILL,      /* write zeroes, since it cannot */
	JOB_SYNC,
};

/* A command on its way through the ring, one step at a time. */
struct job {
	const struct command *command;
	gyre_done_fn done;
	void *arg;

	enum job_step step;
	uint64_t moved;
	SLIST_ENTRY(job) entry;
};

/* For up to `jobs` at a time. It says why it fails. */
bool ring_open(struct ring *ring, struct gyre_reactor *reactor, struct disk *disk, unsigned jobs);

/* No job may be left. */
void ring_close(struct ring *ring);

/* Has the job's `done` run, later, when all of its command is done or a part has failed. */
void ring_start(struct ring *ring, struct job *job);

/* Whether a command goes through the page cache, though writes may go round it. */
bool ring_mixes_caching(const struct ring *ring, const struct command *command);

#endif
