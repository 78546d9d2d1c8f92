/* SPDX-License-Identifier: BSD-3-Clause */

/* The server process that gyre-perf starts when it is given no address. */
#ifndef PERF_CHILD_H
#define PERF_CHILD_H

#include "options.h"

#include <sys/types.h>

struct child {
	pid_t pid;
	int report_fd;
	/* All that the server tells its parent, in one write. */
	struct child_report {
		int status;
		char text[1024]; /* with EXIT_SUCCESS its address, else why it could not start */
	} report;
};

/*
 * Forks the server, which the kernel kills when the calling thread ends. Call it before there are
 * other threads. Like the functions below it returns an exit status, and has explained a failure.
 */
int child_start(struct child *child, const struct options *options);

/* Waits until the server listens on the address in `report.text`. */
int child_await(struct child *child);

/* Ends the server, and fails if that had crashed. */
int child_stop(struct child *child);

#endif
