/* SPDX-License-Identifier: BSD-3-Clause */

/* Random choices that follow from a seed. `dice` is the state of random_next(). */
#pragma once

#include "fixture.h"

/* Every number below `bound` is as likely as any other. */
static inline uint32_t roll(uint64_t *dice, size_t bound)
{
	return (uint32_t)((uint64_t)random_next(dice) * bound >> 32);
}

static inline bool one_in(uint64_t *dice, size_t odds)
{
	return roll(dice, odds) == 0;
}

/* A number up to `most`. Every order of magnitude is about as likely as any other. */
static inline uint32_t roll_magnitude(uint64_t *dice, size_t most)
{
	unsigned bits = 64 - (unsigned)__builtin_clzll(most | 1);
	size_t bound = (size_t)2 << roll(dice, bits);

	return roll(dice, MIN(bound, most + 1));
}

/* An offset into `length` bytes, often near one of their ends, where lengths and padding lie. */
static inline uint32_t roll_offset(uint64_t *dice, size_t length)
{
	switch (roll(dice, 3)) {
	case 0:
		return roll(dice, MIN(length, 64));
	case 1:
		return (uint32_t)length - 1 - roll(dice, MIN(length, 16));
	default:
		return roll(dice, length);
	}
}

/*
 * Runs `property` for the seeds from 1 to `usual`, or fewer on a slow machine or under a sanitizer;
 * or for those that GYRE_TEST_SEEDS names, as in "17" or "1-5000". It prints each seed first, so
 * that a failure or a crash comes right after its seed.
 */
void for_each_seed(unsigned usual, void (*property)(uint64_t *dice));
