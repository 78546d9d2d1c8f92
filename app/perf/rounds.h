/* SPDX-License-Identifier: BSD-3-Clause */

/* The short rounds in which the modes take turns: how many, how long, and whether they agree. */
#ifndef PERF_ROUNDS_H
#define PERF_ROUNDS_H

#include <stdbool.h>
#include <stdint.h>

#define ROUNDS_MAX 1000U

/* Into how many rounds to cut a run. `rate` is the calls a second of its schedule, or 0. */
unsigned rounds_count(uint64_t duration_ns, double rate);

/* The length of round `index` of `count`. Together they have the whole run's time and calls. */
uint64_t rounds_length(uint64_t duration_ns, double rate, unsigned index, unsigned count);

/* Which of `count` modes has turn `place` of a round. Every second round runs backwards. */
static inline unsigned rounds_mode_at(unsigned round, unsigned place, unsigned count)
{
	return round % 2 ? count - 1 - place : place;
}

/* One figure over the rounds. The range leaves out the lowest and the highest tenth of them. */
struct spread {
	double low;
	double median;
	double high;
};

/*
 * The spread of values[i] / bases[i], or of the values alone if `bases` is NULL. A round with a NAN
 * does not count, and without any other the result is all NAN.
 */
struct spread rounds_spread(const double *values, const double *bases, unsigned count);

static inline bool spread_is_wide(struct spread spread)
{
	return spread.high > 1.25 * spread.low;
}

#endif
