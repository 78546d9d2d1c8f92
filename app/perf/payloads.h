/* SPDX-License-Identifier: BSD-3-Clause */

/* The client's payload memory, registered so that RDMA uses it in place. */
#ifndef PERF_PAYLOADS_H
#define PERF_PAYLOADS_H

#include <gyre/gyre.h>

#define PAYLOAD_REGIONS 2U

struct payloads {
	struct gyre *gyre;
	uint32_t segments; /* of each payload; 0 if they are empty */
	struct iovec *iov;
	struct iovec regions[PAYLOAD_REGIONS];
};

/*
 * Makes `count` payloads of `size` bytes. With several segments, each payload alternates between
 * two registrations, and no two segments touch. Returns an exit status, and has explained a
 * failure. payloads_destroy() follows either way.
 */
int payloads_create(struct payloads *payloads, struct gyre *gyre, size_t count, uint32_t size,
		    uint32_t segments);
void payloads_destroy(struct payloads *payloads);

static inline const struct iovec *payloads_at(const struct payloads *payloads, size_t index)
{
	return payloads->segments ? payloads->iov + index * payloads->segments : NULL;
}

#endif
