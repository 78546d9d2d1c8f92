/* SPDX-License-Identifier: BSD-3-Clause */

/* The conformance suite: what every transport must do. The first argument picks the transport. */
#include "fixture.h"

int main(int argc, char **argv)
{
	return run_tests(NULL, argc, argv);
}
