/* SPDX-License-Identifier: BSD-3-Clause */

/* Prints the address of one of this machine's active RDMA ports, and fails if it has none. */
#include <stdio.h>

#include <gyre/gyre.h>

int main(void)
{
	char host[GYRE_ADDRESS_MAX];

	return gyre_rdma_host(host, sizeof(host)) != 0 || puts(host) < 0;
}
