/* SPDX-License-Identifier: BSD-3-Clause */

/* Seeded properties of the real transports: whatever its shape, a payload arrives as it was sent.
 */
#include "fixture.h"

int main(int argc, char **argv)
{
	poison_bypass_caches();
	return run_tests(NULL, argc, argv);
}
