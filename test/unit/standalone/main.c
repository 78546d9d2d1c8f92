/* SPDX-License-Identifier: BSD-3-Clause */

/* What does not depend on the transport. Where a test needs one, it takes shared memory. */
#include "fixture.h"

int main(int argc, char **argv)
{
	return run_tests("shm://gyre-test", argc, argv);
}
