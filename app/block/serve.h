/* SPDX-License-Identifier: BSD-3-Clause */

/* The serve command. */
#ifndef BLOCK_SERVE_H
#define BLOCK_SERVE_H

#include "mirror.h"

#include <gyre/runtime.h>

struct options {
	const char *file;
	char **addresses; /* up to a NULL */
	const char *mirrors[MIRRORS_MAX];
	unsigned mirror_count;
	bool read_only;
	struct gyre_opts runtime;
};

/* Serves until SIGTERM or SIGINT, and returns the exit status. */
int serve(const struct options *options);

#endif
