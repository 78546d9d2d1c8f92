/* SPDX-License-Identifier: BSD-3-Clause */

/* The serve command. */
#ifndef BLOCK_SERVE_H
#define BLOCK_SERVE_H

#include "block/target.h"
#include "keys.h"

#include <gyre/runtime.h>

struct options {
	const char *file;
	char **addresses; /* up to a NULL */
	bool read_only;
	bool no_key;
	struct keys keys;
	struct gyre_credentials *credentials; /* as `keys` were at the start; or NULL */
	struct block_target_opts target;      /* the record, the id and the mirrors */
	struct gyre_opts runtime;
};

/* Serves until SIGTERM or SIGINT, and returns the exit status. */
int serve(const struct options *options);

#endif
