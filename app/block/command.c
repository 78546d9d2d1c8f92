/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a command of a request, and naming one in the log. */
#include "command.h"

#include "console.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

void command_init(struct command *command, const struct gyre_request *request,
		  const struct block_args *args)
{
	const struct iovec *segment = gyre_request_buffer(request, NULL);

	command->method = gyre_request_method(request);
	command->args = *args;
	command->segments = 0;
	/* A trim may leave anything behind, but the copies must stay alike. */
	if (command->method == BLOCK_TRIM) {
		command->method = BLOCK_ZERO;
		command->args.flags |= BLOCK_MAY_TRIM;
	}
	if (command->method == BLOCK_ZERO)
		return;
	for (uint64_t left = args->length; left > 0; segment++) {
		size_t length = MIN(left, segment->iov_len);

		command->data[command->segments++] = (struct iovec){ segment->iov_base, length };
		left -= length;
	}
}

void command_log_failure(const struct command *command, uint64_t *quiet_until, const char *kind,
			 const char *name, int error, const char *cause)
{
	char what[80] = "flush";

	if (gyre_now() < *quiet_until)
		return;
	*quiet_until = gyre_now() + GYRE_SEC;
	if (command->method != BLOCK_FLUSH)
		snprintf(what, sizeof(what), "%s of %" PRIu64 " bytes at %" PRIu64,
			 command->method == BLOCK_READ ? "read" : "write", command->args.length,
			 command->args.offset);
	console_say("%s %s: a %s failed: %s%s%s", kind, name, what, strerror(-error),
		    *cause ? "; " : "", cause);
}
