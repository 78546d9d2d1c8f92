/* SPDX-License-Identifier: BSD-3-Clause */

/* The payloads of --verify: bytes that depend on the call, the direction and the offset. */
#ifndef PERF_PATTERN_H
#define PERF_PATTERN_H

#include "protocol.h"

#include <stddef.h>
#include <sys/uio.h>

enum pattern_direction {
	PATTERN_TO_SERVER,
	PATTERN_TO_CLIENT,
};

/* Writes the call's payload for that direction. The memory that `iov` names must hold it. */
void pattern_fill(const struct perf_verify_args *call, enum pattern_direction direction,
		  const struct iovec *iov);

/* Counts the wrong bytes in a payload of `length`, among them any too many or too few. */
uint64_t pattern_check(const struct perf_verify_args *call, enum pattern_direction direction,
		       const struct iovec *iov, size_t length);

/* Counts the places at which two blocks differ. */
uint64_t pattern_differences(const void *first, const void *second, size_t length);

#endif
