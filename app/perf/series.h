/* SPDX-License-Identifier: BSD-3-Clause */

/* A series: the runs of one size, in which the modes take turns on the same connections. */
#ifndef PERF_SERIES_H
#define PERF_SERIES_H

#include "run.h"

/*
 * Fills in `results`, which has a zeroed entry for each mode, and sets `count` to the number that
 * have had a turn. Returns an exit status: failed calls are a result, so it fails only if it could
 * not begin, and has then explained why.
 */
int series_measure(struct client *client, uint32_t size, struct result *results, unsigned *count);

#endif
