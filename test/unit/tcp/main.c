/* SPDX-License-Identifier: BSD-3-Clause */

/* What only TCP must do. */
#include "fixture.h"

int main(int argc, char **argv)
{
	return run_tests("tcp://127.0.0.1:0", argc, argv);
}
