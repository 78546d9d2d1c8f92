/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Thread domains. The queue pairs of one reactor on one device share a domain, which promises the
 * provider that one thread at a time posts on them. mlx5 then takes no lock to post, and gives the
 * domain a doorbell register of its own. So only the reactor may post, even a first receive.
 *
 * Completion queues stay outside the domain, and keep their locks: the control thread destroys
 * queue pairs, and providers edit the completion queue when it does.
 *
 * Both functions are for the control thread.
 */
#pragma once

#include "transport/rdma/device.h"

struct thread_domain {
	struct gyre_reactor *reactor;
	struct ibv_td *td;
	struct ibv_pd *pd; /* a parent domain, which joins `td` to the device's protection domain */
	unsigned links;    /* that refer to it */
	LIST_ENTRY(thread_domain) entry;
};

/* Finds or creates a reactor's domain. NULL if the device has none, or no doorbell left for one. */
struct thread_domain *domain_get(struct rdma_device *device, struct gyre_reactor *reactor);

/* Gives a reference back, once its queue pairs have been destroyed. NULL is allowed. */
void domain_put(struct thread_domain *domain);
