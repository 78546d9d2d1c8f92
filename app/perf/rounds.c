/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The short rounds in which the modes take turns. A machine's speed can change by the second, as
 * when a hypervisor moves two virtual cores apart, so only figures of one round can be compared.
 */
#include "rounds.h"

#include <gyre/base.h>

#include <math.h>
#include <stdlib.h>

#define ROUND_NS (100 * GYRE_MSEC)
/* A slow schedule gets longer rounds, since the median of fewer calls says little. */
#define ROUND_CALLS_MIN 50

unsigned rounds_count(uint64_t duration_ns, double rate)
{
	double count = fmin((double)duration_ns / ROUND_NS, ROUNDS_MAX);

	if (rate > 0)
		count = fmin(count, rate * (double)duration_ns / GYRE_SEC / ROUND_CALLS_MIN);
	return (unsigned)fmax(count, 1);
}

uint64_t rounds_length(uint64_t duration_ns, double rate, unsigned index, unsigned count)
{
	/* Each round starts with a call, so one that ended between two calls would add to them. */
	double step = rate > 0 ? GYRE_SEC / rate : 1;
	double steps = (double)duration_ns / step;
	double before = floor(steps * index / count);

	if (index == count - 1)
		return duration_ns - (uint64_t)ceil(before * step);
	return (uint64_t)((floor(steps * (index + 1) / count) - before) * step);
}

static int compare(const void *first, const void *second)
{
	double a = *(const double *)first, b = *(const double *)second;

	return (a > b) - (a < b);
}

struct spread rounds_spread(const double *values, const double *bases, unsigned count)
{
	double sorted[ROUNDS_MAX];
	unsigned known = 0;

	for (unsigned i = 0; i < count; i++) {
		sorted[known] = bases ? values[i] / bases[i] : values[i];
		known += !isnan(sorted[known]);
	}
	if (known == 0)
		return (struct spread){ NAN, NAN, NAN };
	qsort(sorted, known, sizeof(*sorted), compare);
	return (struct spread){
		.low = sorted[known / 10],
		.median = (sorted[(known - 1) / 2] + sorted[known / 2]) / 2,
		.high = sorted[known - 1 - known / 10],
	};
}
