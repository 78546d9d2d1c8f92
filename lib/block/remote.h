/* SPDX-License-Identifier: BSD-3-Clause */

/* What the clients of one target know together: which volume it is, and what it may have lost. */
#pragma once

#include "block/client.h"
#include "block/log.h"

#include <pthread.h>

struct block_remote {
	struct block_remote_opts opts; /* its strings are in `text` */
	const char *rails;             /* the address, without the export's name */
	struct block_hello hello;
	_Atomic unsigned references;
	/* Clients with a failed change that may yet take effect. No change is sent meanwhile. */
	_Atomic unsigned holds;
	struct block_throttle failures;
	struct block_throttle doubts;

	pthread_mutex_t lock;   /* for all that follows */
	struct block_info info; /* its magic is 0 until the volume has been seen */
	uint64_t boot;          /* of the host that acknowledged the latest change or flush */
	_Atomic uint64_t
		changes;  /* how many were acknowledged without FUA; read without the lock */
	uint64_t flushed; /* how many of those changes a flush has covered */
	bool lost;        /* for good, since nobody knows who has yet to hear of it */
	char text[];
};

/*
 * Takes in what a target says of itself. Returns 0 or a block_link.error, with a sentence in
 * `cause`, which has BLOCK_CAUSE_MAX bytes.
 */
int remote_meet(struct block_remote *remote, const struct block_info *info, char *cause);

/*
 * For each request that has succeeded, before its caller is told. `boot` is from the greeting of
 * the session that answered. Returns false for a flush that must fail all the same.
 */
bool remote_accept(struct block_remote *remote, const struct block_request *request, uint64_t boot);
