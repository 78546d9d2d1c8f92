/* SPDX-License-Identifier: BSD-3-Clause */

/* What the parts of the shim share. */
#pragma once

#include <rdma/rdma_cma.h>

#include "shim.h"

/* The function that ours stands in front of. */
#define REAL(name) ((typeof(name) *)real_function(#name))

/* Holds the shim's one lock until the end of the scope. */
#define LOCKED __attribute__((cleanup(shim_unlock), unused)) bool locked = shim_lock()

struct profile {
	const char *name;
	uint32_t inline_max;
	int sge_max;
	int read_sge_max;
	int entries_max; /* of a completion queue */
	bool claims_windows;
	bool grants_windows;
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

/* queues.c */
int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad);
int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *completions);

/* events.c */
void events_attach(struct ibv_context *context);
