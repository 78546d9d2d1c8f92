/* SPDX-License-Identifier: BSD-3-Clause */

/* Times in nanoseconds, counted in buckets that are under 1% wide. */
#include "histogram.h"

#include <math.h>
#include <sys/param.h>

void histogram_merge(struct histogram *into, const struct histogram *from)
{
	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->buckets[i] += from->buckets[i];
	into->count += from->count;
	into->max = MAX(into->max, from->max);
}

uint64_t histogram_value(const struct histogram *histogram, unsigned bucket)
{
	unsigned shift = MAX(bucket >> HISTOGRAM_FINE_BITS, 1) - 1;
	uint64_t lowest = (uint64_t)(bucket - (shift << HISTOGRAM_FINE_BITS)) << shift;

	return MIN(lowest + (UINT64_C(1) << shift) / 2, histogram->max);
}

double histogram_quantile(const struct histogram *histogram, double fraction)
{
	uint64_t rank = (uint64_t)fmax(ceil(fraction * (double)histogram->count), 1);
	unsigned bucket = 0;

	if (histogram->count == 0)
		return NAN;
	if (rank >= histogram->count)
		return (double)histogram->max;
	for (uint64_t below = 0; (below += histogram->buckets[bucket]) < rank;)
		bucket++;
	return (double)histogram_value(histogram, bucket);
}
