/* SPDX-License-Identifier: BSD-3-Clause */

/* What the parts of the shim share. */
#pragma once

#include <rdma/rdma_cma.h>

#include "shim.h"

/* The function that ours stands in front of. */
#define REAL(name) ((typeof(name) *)real_function(#name))

/* Holds the shim's one lock until the end of the scope. */
#define LOCKED __attribute__((cleanup(shim_unlock), unused)) bool locked = shim_lock()

enum quirk {
	CLAIMS_WINDOWS = 1 << 0,
	GRANTS_WINDOWS = 1 << 1,
	WINDOWS = CLAIMS_WINDOWS | GRANTS_WINDOWS,
	BINDS_FAIL = 1 << 2,
	GRANTS_ALL_INLINE = 1 << 3,    /* however little was asked for */
	DISCARDS_COMPLETIONS = 1 << 4, /* of a queue pair that is destroyed */
	REFUSES_IN_ERROR = 1 << 5,     /* work for a queue pair that has failed */
	ARMS_IN_POLL = 1 << 6,
	IWARP = 1 << 7,
	SENDS_LATE = 1 << 8, /* see late.c; it grants any inline size, and uses none */
	THREAD_DOMAINS = 1 << 9,
	FEW_DOORBELLS = 1 << 10,         /* it has only one thread domain to give */
	DOMAINS_FAIL = 1 << 11,          /* it creates no queue pair in a thread domain */
	REFUSES_BINDS = 1 << 12,         /* when they are posted */
	REFUSES_INVALIDATIONS = 1 << 13, /* it claims SEND_WITH_INV, and refuses the post */
	INVALIDATIONS_FAIL = 1 << 14,    /* it posts SEND_WITH_INV, which the peer then rejects */
	DROPS_INVALIDATIONS = 1 << 15,   /* it sends SEND_WITH_INV as a plain SEND */
	REFUSES_RELAXED = 1 << 16,       /* it fails a registration with relaxed ordering */
	MELLANOX = 1 << 17, /* it has that vendor's id, and reports invalidations as verbs says */
	/* A conduit is known by its receives, which may have several entries. */
	REFUSES_CONDUITS = 1 << 18, /* it creates no queue pair for one */
	LOSES_CONDUITS = 1 << 19,   /* the connect request of one is never sent */
	SPOILS_TOKENS = 1 << 20,    /* that request has its last bit flipped */
	BREAKS_CONDUITS = 1 << 21,  /* one fails as soon as it is to carry a byte */
};

struct profile {
	const char *name;
	uint32_t inline_max;
	int sge_max;
	int read_sge_max;
	int entries_max; /* of a completion queue */
	int reads_max;   /* under way on one queue pair */
	unsigned quirks;
};

/* Under the lock. */
extern const struct profile *profile;
extern struct shim_counts counts;
extern struct ibv_context_ops provider;

/* device.c */
bool shim_lock(void);
void shim_unlock(const bool *locked);
void *real_function(const char *name);
__attribute__((format(printf, 1, 2), noreturn)) void breach(const char *format, ...);

/* domains.c */
struct domain;
void domains_attach(struct ibv_context *context);
/* Under the lock: the domain that `*pd` stands for, or NULL. It sets `*pd` to the real one. */
struct domain *domain_unwrap(struct ibv_pd **pd);
/* Under the lock: a queue pair has been created in the domain, or destroyed. NULL is allowed. */
void domain_join(struct domain *domain, struct ibv_qp *qp);
void domain_leave(struct ibv_qp *qp);
struct domain *domain_enter(const struct ibv_qp *qp);
void domain_exit(struct domain *const *domain);

/* Marks a queue pair's thread domain as in use until the scope ends. Put it before LOCKED. */
#define IN_DOMAIN_OF(qp)                                                                           \
	__attribute__((cleanup(domain_exit), unused)) struct domain *entered = domain_enter(qp)

/* late.c, under the lock. */
void late_post(struct ibv_qp *qp, const struct ibv_send_wr *list);
void late_forget(const struct ibv_qp *qp);

/* profiles.c */
const struct profile *profile_named(const char *name);

/* windows.c, under the lock. */
void window_adopt(const struct ibv_mw *mw);
void window_follow(const struct ibv_context *context, const struct ibv_send_wr *wr);
void window_forget(const struct ibv_mw *mw);
void window_note_closed(const struct ibv_context *context, uint32_t key); /* by the peer */

/* queues.c */
void note_server(const struct ibv_qp *qp); /* under the lock */
bool is_client(const struct ibv_qp *qp);   /* under the lock */
bool is_conduit(const struct ibv_qp *qp);  /* under the lock */
int req_notify_cq(struct ibv_cq *cq, int solicited_only);
int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad);
int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *completions);

/* events.c */
void events_attach(struct ibv_context *context);
