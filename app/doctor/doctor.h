/* SPDX-License-Identifier: BSD-3-Clause */

/* The commands of gyre-doctor. Each returns the exit status. */
#ifndef DOCTOR_H
#define DOCTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "keys.h"

/* An order, from best to worst. */
enum status {
	STATUS_HEALTHY,
	STATUS_FAULTY,
	STATUS_UNUSABLE,
};

enum format {
	FORMAT_TEXT,
	FORMAT_JSON,
	FORMAT_DOT,
};

struct ping_opts {
	const char *address;
	struct keys keys;
	uint32_t method;
	size_t size;               /* of the large call; 0 for a full frame */
	uint64_t timeout_ns;       /* for all of the command; 0 for the default */
	const char *greeting;      /* as text, or NULL */
	const char *greeting_file; /* or NULL */
};

enum status host_command(enum format format);
/* `files` ends with NULL. Without any, it scans. */
enum status fabric_command(char **files, enum format format);
enum status collect_command(void);
enum status ping_command(const struct ping_opts *opts);

/* Writes what `collect` prints. Returns whether this host has an RDMA port. */
bool collect(FILE *out);

#endif
