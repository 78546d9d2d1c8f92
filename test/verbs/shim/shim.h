/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands between Gyre and verbs, and does what Soft-RoCE never does: it has a NIC's limits, reports
 * faults, and loses completions. It also aborts the process on a breach of a contract that hardware
 * enforces: a zero-length entry, too many entries, inline bytes or READs, a work queue filled
 * beyond the completions that were polled, a completion queue promised more than it holds, an
 * access outside a window, a SEND that finds no receive or too short a one, a rule of iWARP, a
 * registration with remote rights, or a thread domain that two threads use.
 *
 * Link it ahead of Gyre, or preload it and name a profile in GYRE_TEST_DEVICE.
 */
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

#define SHIM_PROBE_BYTES 16U
#define SHIM_NO_ANSWER   (-1)

enum side {
	CLIENT,
	SERVER
};

/* A piece of memory that a peer might reach. */
struct target {
	uint8_t *address;
	uint64_t length;
	uint32_t key;
};

struct shim_counts {
	/* Objects that exist now. */
	unsigned queue_pairs;
	unsigned completion_queues;
	unsigned windows;
	unsigned registrations;
	unsigned thread_domains;

	/* Since shim_reset(). */
	unsigned posted[IBV_WR_SEND_WITH_INV + 1]; /* by opcode */
	unsigned writes_with_reply; /* posts in which a SEND follows the last WRITE */
	unsigned fenced; /* work requests that follow a bind or a local invalidation, as on mlx5 */
	unsigned
		late_invalidations; /* local ones whose completion waits for a SEND of their post */
	uint64_t bound_bytes;       /* that windows were bound over */
	unsigned empty_sends;
	unsigned relaxed_registrations;
	unsigned established; /* ends of connections, by their events */
	unsigned completions_lost;
	unsigned overruns;
	unsigned events_handled; /* of those that were raised */
	uint64_t vectors;        /* a bit for each completion vector in use */
	uint32_t latest_inline;  /* bytes that the newest queue pair was granted */
	struct target latest_window;
	struct target first_registration;
};

/* Clears the counts, and picks a profile of profiles.c for the runtimes that start from now on. */
void shim_reset(const char *name);

struct shim_counts shim_counts(void);

/* The newest queue pair of that side that is a link's own, or that is a conduit's; or NULL. */
struct ibv_qp *shim_queue_pair(enum side side);
struct ibv_qp *shim_conduit(enum side side);

/* From now on none of its sends is seen to complete. */
void shim_lose_completions(struct ibv_qp *qp);

/* From now on none of its receives is seen to complete. */
void shim_lose_frames(struct ibv_qp *qp);

/* The next SEND_WITH_INV of any queue pair names this key in place of its own. */
void shim_swap_invalidation(uint32_t key);

/* The next DISCONNECTED of a client is reported as this event. */
void shim_swap_disconnect(enum rdma_cm_event_type type);

/* The next connect request ends behind its 48 common bytes, and so offers no feature. */
void shim_cut_next_request(void);

/* The thread domain of a queue pair, or NULL. */
struct ibv_td *shim_thread_domain(struct ibv_qp *qp);

/* From now on its completion queue yields nothing at all, and no event says so. */
void shim_kill_completion_queue(struct ibv_qp *qp);

/* The poll that would yield its completion queue's next entry fails, and the entry is lost. */
void shim_fail_poll(struct ibv_qp *qp);

/* From now on its completions have this status. */
void shim_fail_completions(struct ibv_qp *qp, enum ibv_wc_status status);

/* Moves every queue pair to the error state, which flushes all that is posted on it. */
void shim_flush_all(void);

/* Has the device report an event about a queue pair, or about its completion queue or port. */
void shim_raise(struct ibv_qp *qp, enum ibv_event_type type);

/* Writes SHIM_PROBE_BYTES of 0xff to the peer's memory, behind Gyre's back. */
int shim_probe(struct ibv_qp *qp, const uint8_t *address, uint32_t key);

/* The status of that write, once Gyre has polled its queue; until then SHIM_NO_ANSWER. */
int shim_probe_status(void);
