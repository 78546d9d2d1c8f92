/* SPDX-License-Identifier: BSD-3-Clause */

/* Creating and freeing thread domains, on the control thread. */
#include "transport/rdma/domain.h"

#include <stdlib.h>

static void destroy(struct thread_domain *domain)
{
	if (domain->pd)
		ibv_dealloc_pd(domain->pd);
	if (domain->td)
		ibv_dealloc_td(domain->td);
	free(domain);
}

static struct thread_domain *create(struct rdma_device *device, struct gyre_reactor *reactor)
{
	struct ibv_parent_domain_init_attr parent = { .pd = device->pd };
	struct thread_domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		return NULL;
	parent.td = domain->td = ibv_alloc_td(device->context, &(struct ibv_td_init_attr){ 0 });
	if (domain->td)
		domain->pd = ibv_alloc_parent_domain(device->context, &parent);
	if (!domain->pd) {
		destroy(domain);
		return NULL;
	}
	domain->reactor = reactor;
	LIST_INSERT_HEAD(&device->on_control.domains, domain, entry);
	return domain;
}

struct thread_domain *domain_get(struct rdma_device *device, struct gyre_reactor *reactor)
{
	struct thread_domain *domain;

	LIST_FOREACH(domain, &device->on_control.domains, entry) {
		if (domain->reactor == reactor)
			break;
	}
	if (!domain)
		domain = create(device, reactor);
	if (domain)
		domain->links++;
	return domain;
}

void domain_put(struct thread_domain *domain)
{
	if (!domain || --domain->links > 0)
		return;
	LIST_REMOVE(domain, entry);
	destroy(domain);
}
