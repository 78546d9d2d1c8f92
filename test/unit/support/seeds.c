/* SPDX-License-Identifier: BSD-3-Clause */

/* Runs a property for a range of seeds. */
#include "dice.h"

void for_each_seed(unsigned usual, void (*property)(uint64_t *dice))
{
	const char *range = getenv("GYRE_TEST_SEEDS");
	unsigned long first = 1;
	unsigned long last = rounds(SANITIZED ? usual / 10 : usual);

	if (range) {
		char *end;

		first = strtoul(range, &end, 10);
		last = *end == '-' ? strtoul(end + 1, &end, 10) : first;
		if (*end || first > last)
			FAIL("GYRE_TEST_SEEDS is \"%s\"; give a seed, or a range like 1-500",
			     range);
	}
	printf("seed");
	for (unsigned long seed = first; seed <= last; seed++) {
		uint64_t dice = seed * UINT64_C(0x9e3779b97f4a7c15);

		printf(" %lu", seed);
		log_clear();
		alarm((unsigned)(4 * patience() / GYRE_SEC));
		property(&dice);
		world_clean_up();
	}
	printf(" ");
}
