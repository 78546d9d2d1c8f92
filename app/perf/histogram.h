/* SPDX-License-Identifier: BSD-3-Clause */

/* Times in nanoseconds, counted in buckets that are under 1% wide. */
#ifndef PERF_HISTOGRAM_H
#define PERF_HISTOGRAM_H

#include <stdint.h>

/* Each power of two is cut into 2^7 buckets. */
#define HISTOGRAM_FINE_BITS 7U
#define HISTOGRAM_BUCKETS   ((64U - HISTOGRAM_FINE_BITS + 1U) << HISTOGRAM_FINE_BITS)

struct histogram {
	uint64_t count;
	uint64_t max;
	uint64_t buckets[HISTOGRAM_BUCKETS];
};

static inline void histogram_add(struct histogram *histogram, uint64_t ns)
{
	unsigned top_bit = 63U - (unsigned)__builtin_clzll(ns | 1U << HISTOGRAM_FINE_BITS);
	unsigned shift = top_bit - HISTOGRAM_FINE_BITS;

	histogram->buckets[(shift << HISTOGRAM_FINE_BITS) + (ns >> shift)]++;
	histogram->count++;
	if (ns > histogram->max)
		histogram->max = ns;
}

void histogram_merge(struct histogram *into, const struct histogram *from);

/* The time that stands for a bucket: its middle, but never more than the maximum. */
uint64_t histogram_value(const struct histogram *histogram, unsigned bucket);

/* The least time that this fraction of all do not exceed. NAN if there are none. */
double histogram_quantile(const struct histogram *histogram, double fraction);

#endif
