/* SPDX-License-Identifier: BSD-3-Clause */

/* What only the RDMA transport has to get right. The first argument is an rdma:// address. */
#include "fixture.h"

int main(int argc, char **argv)
{
	return run_tests(NULL, argc, argv);
}
