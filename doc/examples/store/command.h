/* SPDX-License-Identifier: BSD-3-Clause */

/* command.h: a client's input and output. */
#pragma once

#include "store.h"

static char bytes[OBJECT_MAX + 1]; /* one too many, so that a longer input is refused, not cut */
static struct iovec memory = { bytes, OBJECT_MAX };

/* Describes the call for "put NAME", which sends standard input, or for "get NAME". */
static inline struct gyre_call describe(const char *verb, const char *name)
{
	struct gyre_call call = { .args = name, .args_len = strlen(name) };

	if (strcmp(verb, "put") == 0) {
		memory.iov_len = fread(bytes, 1, sizeof(bytes), stdin);
		if (ferror(stdin))
			err(1, "standard input");
		call.method = PUT;
		call.payload = &memory;
		call.payload_count = 1;
	} else if (strcmp(verb, "get") == 0) {
		call.method = GET;
		call.reply = &memory;
		call.reply_count = 1;
	} else {
		errx(2, "%s is neither put nor get", verb);
	}
	return call;
}

/* Prints the payload of a reply. If the call has failed, it ends the program with the reason. */
static inline void print(const struct gyre_result *result)
{
	if (result->error)
		errx(1, "%s", result->cause);
	if (result->status)
		errx(1, "%s", result->text ? result->text : "the server has refused the call");
	if (fwrite(bytes, 1, result->payload_len, stdout) != result->payload_len || fflush(stdout))
		err(1, "standard output");
}
