/* SPDX-License-Identifier: BSD-3-Clause */

/* A stand-in for a disk, on one reactor: it holds each request for a time, and then finishes it. */
#ifndef PERF_DISK_H
#define PERF_DISK_H

#include <gyre/gyre.h>

#include <sys/queue.h>

/* Zeroed, it is ready for use. Only its reactor may use it, until that has stopped. */
struct disk {
	struct gyre_timer *timer;            /* NULL until the first request */
	TAILQ_HEAD(job_list, job) under_way; /* the one that is due first comes first */
	struct job_list spare;
};

/* Has finish(request, NULL) run from the reactor's timers, once `delay_ns` have passed. -ENOMEM. */
int disk_submit(struct disk *disk, struct gyre_request *request, uint64_t delay_ns,
		gyre_handler_fn finish);

/* Finishes a request at once, if the disk has it. */
void disk_hurry(struct disk *disk, struct gyre_request *request);

/* After the reactor has stopped. */
void disk_fini(struct disk *disk);

#endif
