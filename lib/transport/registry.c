/* SPDX-License-Identifier: BSD-3-Clause */

/* The transports that Gyre has. */
#include "transport/transport.h"

const struct transport *transport_find(const char *scheme, size_t length)
{
	static const struct transport *const all[] = { &rdma_transport, &tcp_transport,
						       &shm_transport };

	for (size_t i = 0; i < RTE_DIM(all); i++) {
		if (strlen(all[i]->scheme) == length && memcmp(all[i]->scheme, scheme, length) == 0)
			return all[i];
	}
	return NULL;
}
