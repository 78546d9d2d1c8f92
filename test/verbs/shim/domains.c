/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Thread domains, which Soft-RoCE lacks. A provider takes no lock to post in one, so the shim
 * aborts if two threads are ever inside together. It also aborts if the thread that creates queue
 * pairs posts on one, since nothing keeps that thread apart from the reactor.
 *
 * A queue pair's domain is in its qp_context, for which Gyre has no use.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "internal.h"

struct domain {
	struct ibv_td td;
	struct ibv_pd parent; /* the parent domain, if `real` is set */
	struct ibv_pd *real;
	pthread_t creator;
	unsigned queue_pairs;
	atomic_bool entered;
	LIST_ENTRY(domain) entry;
};

static LIST_HEAD(, domain) domains;

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *attributes)
{
	LOCKED;

	if (!(profile->quirks & THREAD_DOMAINS) ||
	    ((profile->quirks & FEW_DOORBELLS) && counts.thread_domains > 0)) {
		errno = profile->quirks & THREAD_DOMAINS ? ENOMEM : EOPNOTSUPP;
		return NULL;
	}

	struct domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		breach("out of memory");
	domain->td.context = domain->parent.context = context;
	domain->creator = pthread_self();
	LIST_INSERT_HEAD(&domains, domain, entry);
	counts.thread_domains++;
	return &domain->td;
}

static int dealloc_td(struct ibv_td *td)
{
	LOCKED;
	struct domain *domain = (struct domain *)td;

	if (domain->real)
		breach("a thread domain was freed before its parent domain");
	LIST_REMOVE(domain, entry);
	free(domain);
	counts.thread_domains--;
	return 0;
}

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context,
					  struct ibv_parent_domain_init_attr *attributes)
{
	LOCKED;
	struct domain *domain = (struct domain *)attributes->td;

	if (!domain || domain->real)
		breach("it has one parent domain for each thread domain, and no others");
	domain->real = attributes->pd;
	return &domain->parent;
}

void domains_attach(struct ibv_context *context)
{
	struct verbs_context *extended = verbs_get_ctx(context);

	extended->alloc_td = alloc_td;
	extended->dealloc_td = dealloc_td;
	extended->alloc_parent_domain = alloc_parent_domain;
}

struct domain *domain_unwrap(struct ibv_pd **pd)
{
	struct domain *domain;

	LIST_FOREACH(domain, &domains, entry) {
		if (*pd == &domain->parent) {
			*pd = domain->real;
			break;
		}
	}
	return domain;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	LOCKED;
	struct domain *domain = domain_unwrap(&pd);

	if (!domain)
		return REAL(ibv_dealloc_pd)(pd);
	if (domain->queue_pairs > 0)
		breach("a parent domain was freed before its queue pairs");
	domain->real = NULL;
	return 0;
}

void domain_join(struct domain *domain, struct ibv_qp *qp)
{
	qp->qp_context = domain;
	if (domain)
		domain->queue_pairs++;
}

void domain_leave(struct ibv_qp *qp)
{
	struct domain *domain = qp->qp_context;

	if (domain)
		domain->queue_pairs--;
}

struct domain *domain_enter(const struct ibv_qp *qp)
{
	struct domain *domain = qp->qp_context;

	if (domain && pthread_equal(domain->creator, pthread_self()))
		breach("the thread that created a thread domain posts in it");
	if (domain && atomic_exchange(&domain->entered, true))
		breach("two threads post in one thread domain at once");
	return domain;
}

void domain_exit(struct domain *const *domain)
{
	if (*domain)
		(*domain)->entered = false;
}

struct ibv_td *shim_thread_domain(struct ibv_qp *qp)
{
	return qp->qp_context;
}
