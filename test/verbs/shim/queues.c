/* SPDX-License-Identifier: BSD-3-Clause */

/* Queue pairs: what is posted on them is checked, and what they complete can be lost or spoilt. */
#include <stdlib.h>
#include <sys/queue.h>

#include "internal.h"

#define SENDS_MAX   1024U
#define MESSAGE_MAX (1U << 30)
#define PROBE_ID    UINT64_MAX

struct record {
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	enum side side;
	bool loses_completions, loses_frames;
	bool has_received;
	bool fences_next; /* its last work request was a bind or a local invalidation */
	uint32_t receives;
	enum ibv_wc_status status;
	/* Places in the send queue, which as on mlx5 only a polled completion frees. */
	uint32_t taken, freed;
	bool signalled[SENDS_MAX];
	LIST_ENTRY(record) entry;
};

/* Marks in a completion queue's cq_context, for which Gyre has no use. */
static char dead;   /* it yields nothing */
static char faulty; /* its next completion is lost, and that poll fails */
static char to_arm;

static LIST_HEAD(, record) records;
static int probe_status;
static uint32_t swapped_key; /* for the next SEND_WITH_INV, or 0 */

static struct record *record_of(const struct ibv_context *context, uint32_t number)
{
	struct record *record;

	LIST_FOREACH(record, &records, entry) {
		if (record->qp->qp_num == number && record->qp->context == context)
			break;
	}
	return record;
}

static struct record *must_find(const struct ibv_qp *qp)
{
	struct record *record = record_of(qp->context, qp->qp_num);

	if (!record)
		breach("a queue pair was used after its end");
	return record;
}

/* When a queue pair fails, each work request on it completes, signalled or not. */
static void check_promises(const struct ibv_cq *cq)
{
	const struct record *record;
	uint32_t promised = 0;

	LIST_FOREACH(record, &records, entry) {
		promised += record->qp->send_cq == cq ? record->cap.max_send_wr : 0;
		promised += record->qp->recv_cq == cq ? record->cap.max_recv_wr : 0;
	}
	if (promised > (uint32_t)cq->cqe)
		breach("a completion queue of %d entries could get %u", cq->cqe, promised);
}

static bool is_within_limits(const struct ibv_qp_cap *cap)
{
	LOCKED;

	if (cap->max_recv_sge > 1 && (profile->quirks & REFUSES_CONDUITS))
		return false;
	return cap->max_inline_data <= profile->inline_max &&
	       cap->max_recv_sge <= (uint32_t)profile->sge_max &&
	       cap->max_send_sge <= (uint32_t)profile->sge_max && cap->max_send_wr <= SENDS_MAX;
}

static struct domain *find_domain(struct ibv_pd **pd)
{
	LOCKED;

	return domain_unwrap(pd);
}

int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	struct ibv_qp_cap cap = qp_init_attr->cap;
	struct domain *domain = find_domain(&pd);

	if (!is_within_limits(&cap) || (domain && (profile->quirks & DOMAINS_FAIL))) {
		errno = EINVAL;
		return -1;
	}
	if (profile->quirks & GRANTS_ALL_INLINE)
		qp_init_attr->cap.max_inline_data = cap.max_inline_data = profile->inline_max;
	if (profile->quirks & SENDS_LATE)
		qp_init_attr->cap.max_inline_data = 0;
	if (REAL(rdma_create_qp)(id, pd, qp_init_attr) != 0)
		return -1;

	LOCKED;
	struct record *record = malloc(sizeof(*record));

	if (!record)
		breach("out of memory");
	/* Not an entry or a byte more than was asked for. */
	qp_init_attr->cap = cap;
	*record = (struct record){ .qp = id->qp, .cap = cap, .side = CLIENT };
	LIST_INSERT_HEAD(&records, record, entry);
	domain_join(domain, id->qp);
	counts.queue_pairs++;
	counts.latest_inline = cap.max_inline_data;
	check_promises(id->qp->send_cq);
	check_promises(id->qp->recv_cq);
	return 0;
}

void note_server(const struct ibv_qp *qp)
{
	must_find(qp)->side = SERVER;
}

bool is_conduit(const struct ibv_qp *qp)
{
	return must_find(qp)->cap.max_recv_sge > 1;
}

bool is_client(const struct ibv_qp *qp)
{
	return must_find(qp)->side == CLIENT;
}

/* rdma_destroy_qp() comes here, and would swallow an error. */
int ibv_destroy_qp(struct ibv_qp *qp)
{
	LOCKED;
	struct record *record = record_of(qp->context, qp->qp_num);

	late_forget(qp);
	domain_leave(qp);

	int error = REAL(ibv_destroy_qp)(qp);

	if (error)
		breach("cannot destroy a queue pair: %s", strerror(error));
	if (!record) /* rdma_create_qp() is undoing its own work */
		return 0;
	LIST_REMOVE(record, entry);
	free(record);
	counts.queue_pairs--;
	return 0;
}

/* Returns their bytes. */
static uint64_t check_entries(const struct ibv_sge *entries, int count, int max)
{
	uint64_t bytes = 0;

	if (count > max)
		breach("a work request has %d entries, and the limit is %d", count, max);
	for (int i = 0; i < count; i++) {
		if (entries[i].length == 0)
			breach("an entry has no length, which some NICs read as 2 GiB");
		bytes += entries[i].length;
	}
	return bytes;
}

static void check_iwarp(const struct record *record, const struct ibv_send_wr *wr)
{
	if (record->side == SERVER && !record->has_received)
		breach("on iWARP the connecting side must send first");
	if (wr->opcode == IBV_WR_RDMA_READ)
		breach("on iWARP a READ needs its local buffer open to the peer");
}

static bool refuses(const struct ibv_qp *qp)
{
	return (profile->quirks & REFUSES_IN_ERROR) && qp->state == IBV_QPS_ERR;
}

static void check_send(struct record *record, const struct ibv_send_wr *wr)
{
	uint64_t bytes = check_entries(wr->sg_list, wr->num_sge, (int)record->cap.max_send_sge);

	if (wr->opcode == IBV_WR_RDMA_READ)
		check_entries(wr->sg_list, wr->num_sge, profile->read_sge_max);
	if ((wr->send_flags & IBV_SEND_INLINE) && bytes > record->cap.max_inline_data)
		breach("%lu bytes are too many to go inline", (unsigned long)bytes);
	if (bytes > MESSAGE_MAX)
		breach("%lu bytes are too many for one message", (unsigned long)bytes);
	if (profile->quirks & IWARP)
		check_iwarp(record, wr);
	if (record->taken - record->freed == record->cap.max_send_wr)
		breach("the send queue is full until a completion has been polled");
	if (wr->opcode > IBV_WR_SEND_WITH_INV)
		breach("not every device has opcode %d", wr->opcode);
	record->signalled[record->taken++ % SENDS_MAX] = wr->send_flags & IBV_SEND_SIGNALED;
}

static bool is_send(const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_INV;
}

static bool lacks(enum ibv_wr_opcode opcode)
{
	return (opcode == IBV_WR_BIND_MW && (profile->quirks & REFUSES_BINDS)) ||
	       (opcode == IBV_WR_SEND_WITH_INV && (profile->quirks & REFUSES_INVALIDATIONS));
}

static void spoil_invalidation(struct ibv_send_wr *wr)
{
	if (swapped_key)
		wr->invalidate_rkey = swapped_key;
	swapped_key = 0;
	if (profile->quirks & INVALIDATIONS_FAIL)
		wr->invalidate_rkey = ~wr->invalidate_rkey;
	if (profile->quirks & DROPS_INVALIDATIONS)
		wr->opcode = IBV_WR_SEND;
}

static void count_post(struct record *record, const struct ibv_send_wr *list)
{
	bool wrote = false, replied = false, sent = false;
	unsigned unsignalled_invalidations = 0;

	for (const struct ibv_send_wr *wr = list; wr; wr = wr->next) {
		counts.posted[wr->opcode]++;
		counts.empty_sends += is_send(wr) && wr->num_sge == 0;
		counts.fenced += record->fences_next || (wr->send_flags & IBV_SEND_FENCE);
		record->fences_next =
			wr->opcode == IBV_WR_BIND_MW || wr->opcode == IBV_WR_LOCAL_INV;
		wrote |= wr->opcode == IBV_WR_RDMA_WRITE;
		replied = wrote && is_send(wr);
		sent |= is_send(wr);
		unsignalled_invalidations += wr->opcode == IBV_WR_LOCAL_INV;
		if (sent)
			counts.late_invalidations += unsignalled_invalidations;
		if (sent || (wr->send_flags & IBV_SEND_SIGNALED))
			unsignalled_invalidations = 0;
	}
	counts.writes_with_reply += replied;
}

static int accept_post(struct record *record, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
	count_post(record, list);
	for (struct ibv_send_wr *wr = list; wr; wr = wr->next) {
		check_send(record, wr);
		window_follow(record->qp->context, wr);
		if (wr->opcode == IBV_WR_BIND_MW && (profile->quirks & BINDS_FAIL))
			record->status = IBV_WC_MW_BIND_ERR;
		if (wr->num_sge > 0 && is_conduit(record->qp) &&
		    (profile->quirks & BREAKS_CONDUITS))
			wr->sg_list->lkey = 0;
		if (wr->opcode == IBV_WR_SEND_WITH_INV)
			spoil_invalidation(wr);
	}
	if (!(profile->quirks & SENDS_LATE))
		return provider.post_send(record->qp, list, bad);
	late_post(record->qp, list);
	return 0;
}

/* A post stops at the first work request that the provider lacks. Those before it are live. */
int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad)
{
	IN_DOMAIN_OF(qp);
	LOCKED;
	struct ibv_send_wr *last = list;

	*bad = list;
	if (refuses(qp) || lacks(list->opcode))
		return EINVAL;
	while (last->next && !lacks(last->next->opcode))
		last = last->next;

	struct ibv_send_wr *refused = last->next;

	last->next = NULL;

	int error = accept_post(must_find(qp), list, bad);

	last->next = refused;
	if (error || !refused)
		return error;
	*bad = refused;
	return EINVAL;
}

int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad)
{
	IN_DOMAIN_OF(qp);
	LOCKED;
	struct record *record = must_find(qp);

	*bad = list;
	if (refuses(qp))
		return EINVAL;
	for (const struct ibv_recv_wr *wr = list; wr; wr = wr->next) {
		check_entries(wr->sg_list, wr->num_sge, (int)record->cap.max_recv_sge);
		if (record->receives++ == record->cap.max_recv_wr)
			breach("the receive queue is full until a completion has been polled");
	}
	return provider.post_recv(qp, list, bad);
}

static void free_places(struct record *record)
{
	while (record->freed != record->taken && !record->signalled[record->freed++ % SENDS_MAX])
		continue;
}

/* Soft-RoCE sets IBV_WC_IP_CSUM_OK where it means IBV_WC_WITH_INV. */
static void follow_invalidation(const struct ibv_context *context, struct ibv_wc *completion)
{
	if (!(completion->wc_flags & (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)))
		return;
	window_note_closed(context, completion->invalidated_rkey);
	if (profile->quirks & MELLANOX)
		completion->wc_flags = IBV_WC_WITH_INV;
}

/* Whether Gyre gets to see it. */
static bool passes(const struct ibv_cq *cq, struct ibv_wc *completion)
{
	struct record *record = record_of(cq->context, completion->qp_num);
	bool sent = completion->status == IBV_WC_SUCCESS && !(completion->opcode & IBV_WC_RECV);

	if (completion->wr_id == PROBE_ID) {
		probe_status = (int)completion->status;
		return false;
	}
	if (completion->status == IBV_WC_RNR_RETRY_EXC_ERR ||
	    completion->status == IBV_WC_LOC_LEN_ERR)
		breach("a SEND has found no receive, or too short a one, which ends iWARP at once");
	if (cq->cq_context == &dead ||
	    (record && (sent ? record->loses_completions : record->loses_frames))) {
		counts.completions_lost++;
		return false;
	}
	if (!record && (profile->quirks & DISCARDS_COMPLETIONS))
		return false;
	if (record && sent)
		free_places(record);
	if (record && !sent && completion->status == IBV_WC_SUCCESS) {
		record->has_received = true;
		record->receives--;
		follow_invalidation(cq->context, completion);
	}
	if (record && record->status != IBV_WC_SUCCESS)
		completion->status = record->status;
	/* After an error these mean nothing. */
	if (completion->status != IBV_WC_SUCCESS)
		completion->opcode = completion->byte_len = UINT8_MAX;
	return true;
}

int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	LOCKED;

	if (!(profile->quirks & ARMS_IN_POLL))
		return provider.req_notify_cq(cq, solicited_only);
	cq->cq_context = &to_arm;
	return 0;
}

/* It returns fewer than `max` only if the queue is empty, as a provider does. */
int poll_cq(struct ibv_cq *cq, int max, struct ibv_wc *completions)
{
	LOCKED;
	int count = 0;

	if (cq->cq_context == &to_arm) {
		cq->cq_context = NULL;
		provider.req_notify_cq(cq, 0);
	}
	if (cq->cq_context == &faulty) {
		if (provider.poll_cq(cq, 1, completions) == 0)
			return 0;
		cq->cq_context = NULL;
		return -EIO;
	}
	while (count < max && provider.poll_cq(cq, 1, &completions[count]) == 1)
		count += passes(cq, &completions[count]);
	return count;
}

static struct ibv_qp *newest(enum side side, bool conduit)
{
	LOCKED;
	const struct record *record;

	LIST_FOREACH(record, &records, entry) {
		if (record->side == side && is_conduit(record->qp) == conduit)
			return record->qp;
	}
	return NULL;
}

struct ibv_qp *shim_queue_pair(enum side side)
{
	return newest(side, false);
}

struct ibv_qp *shim_conduit(enum side side)
{
	return newest(side, true);
}

void shim_lose_completions(struct ibv_qp *qp)
{
	LOCKED;

	must_find(qp)->loses_completions = true;
}

void shim_lose_frames(struct ibv_qp *qp)
{
	LOCKED;

	must_find(qp)->loses_frames = true;
}

void shim_swap_invalidation(uint32_t key)
{
	LOCKED;

	swapped_key = key;
}

void shim_kill_completion_queue(struct ibv_qp *qp)
{
	LOCKED;

	must_find(qp)->qp->send_cq->cq_context = &dead;
}

void shim_fail_poll(struct ibv_qp *qp)
{
	LOCKED;

	must_find(qp)->qp->send_cq->cq_context = &faulty;
}

void shim_fail_completions(struct ibv_qp *qp, enum ibv_wc_status status)
{
	LOCKED;

	must_find(qp)->status = status;
}

void shim_flush_all(void)
{
	LOCKED;
	const struct record *record;

	LIST_FOREACH(record, &records, entry)
		ibv_modify_qp(record->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
			      IBV_QP_STATE);
}

int shim_probe(struct ibv_qp *qp, const uint8_t *address, uint32_t key)
{
	LOCKED;
	uint8_t bytes[SHIM_PROBE_BYTES];
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr = {
		.wr_id = PROBE_ID,
		.sg_list = &(struct ibv_sge){ (uintptr_t)bytes, sizeof(bytes), 0 },
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)address, key },
	};

	memset(bytes, UINT8_MAX, sizeof(bytes));
	probe_status = SHIM_NO_ANSWER;
	return provider.post_send(must_find(qp)->qp, &wr, &bad);
}

int shim_probe_status(void)
{
	LOCKED;

	return probe_status;
}
