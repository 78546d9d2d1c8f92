/* SPDX-License-Identifier: BSD-3-Clause */

/* NUMA nodes and the sizes of pages. */
#include "machine.h"

int main(int argc, char **argv)
{
	if (!getenv("GUEST") || !getenv("LAB")) {
		fprintf(stderr, "these tests change the machine's settings; run test/numa/lab\n");
		return 2;
	}
	return run_tests("shm://gyre-test", argc, argv);
}
