/* SPDX-License-Identifier: BSD-3-Clause */

/* A request that has been checked, as the disk and the mirrors take it. */
#ifndef BLOCK_COMMAND_H
#define BLOCK_COMMAND_H

#include "protocol.h"

#include <gyre/memory.h>

#define TRANSFER_MAX (1U << 20)

struct command {
	enum block_method method; /* a trim has become a zero with BLOCK_MAY_TRIM */
	struct block_args args;
	/* Of a read or a write: exactly `args.length` bytes of the request's own buffer. */
	struct iovec data[TRANSFER_MAX / GYRE_BUFFER_MAX];
	unsigned segments;
};

void command_init(struct command *command, const struct gyre_request *request,
		  const struct block_args *args);

/*
 * Logs that the `kind` of copy called `name` has failed the command, with a `cause` that may be "".
 * `quiet_until` is that copy's, and keeps it to a line a second.
 */
void command_log_failure(const struct command *command, uint64_t *quiet_until, const char *kind,
			 const char *name, int error, const char *cause);

#endif
