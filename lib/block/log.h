/* SPDX-License-Identifier: BSD-3-Clause */

/* Lines for the host's log. Any thread. */
#pragma once

#include "block/protocol.h"

__attribute__((format(printf, 2, 3))) void block_say(const struct block_log *log,
						     const char *format, ...);

/* Keeps one kind of line to one a second. It starts as zeroes. */
struct block_throttle {
	_Atomic uint64_t quiet_until;
};

bool block_throttle_passes(struct block_throttle *throttle);

struct block_failure {
	const char *kind; /* of the copy that failed: "disk", "mirror" or "target" */
	const char *name;
	enum block_method method;
	uint64_t offset;
	uint64_t length;
	int error;
	const char *cause; /* or NULL */
};

void block_say_failure(const struct block_log *log, struct block_throttle *throttle,
		       const struct block_failure *failure);
