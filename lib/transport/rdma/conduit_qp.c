/* SPDX-License-Identifier: BSD-3-Clause */

/* Posting a conduit's pieces, and taking their completions. On the reactor. */
#include "transport/rdma/link.h"

#define POST_BATCH 16U

static uint32_t reach(struct link *base, enum conduit_way way, struct vector *vector, uint32_t at,
		      uint32_t length)
{
	struct rdma_link *link = rdma_link_of(base);
	struct ibv_sge entries[PIECE_ENTRIES_MAX];

	remote_map(link, vector, at, &length, entries, conduit_qp_entries(link->device),
		   way == CONDUIT_IN ? NEED_WRITING : NEED_READING);
	return length;
}

/* Returns the number of entries, which is 0 for a void piece; or fails the link, and returns -1. */
static int describe(struct rdma_link *link, enum conduit_way way, const struct piece *piece,
		    struct ibv_sge entries[PIECE_ENTRIES_MAX])
{
	uint32_t length = piece->length;

	if (!piece->vector)
		return 0;

	unsigned count = remote_map(link, piece->vector, piece->at, &length, entries,
				    conduit_qp_entries(link->device),
				    way == CONDUIT_IN ? NEED_WRITING : NEED_READING);

	if (length == piece->length)
		return (int)count;
	link_fail(&link->link, -EFAULT,
		  "memory was unregistered while a call was using it, or the peer cuts it wrongly");
	return -1;
}

/* Returns verbs' result. */
static int post_batch(struct rdma_link *link, enum conduit_way way, uint32_t first, uint32_t count)
{
	struct conduit_qp *conduit = &link->conduit_qp;
	struct ibv_sge entries[POST_BATCH][PIECE_ENTRIES_MAX];
	struct ibv_send_wr sends[POST_BATCH], *bad_send;
	struct ibv_recv_wr receives[POST_BATCH], *bad_receive;
	uint64_t id = (uintptr_t)link | WR_SEND;

	for (uint32_t i = 0; i < count; i++) {
		const struct piece *piece = piece_at(&conduit->queues[way], first + i);
		int used = describe(link, way, piece, entries[i]);

		if (used < 0)
			return 0;
		if (way == CONDUIT_IN) {
			receives[i] = (struct ibv_recv_wr){
				.wr_id = id | WR_PIECE_IN,
				.next = i + 1 < count ? &receives[i + 1] : NULL,
				.sg_list = entries[i],
				.num_sge = used,
			};
			continue;
		}
		sends[i] = (struct ibv_send_wr){
			.wr_id = id | WR_PIECE_OUT,
			.next = i + 1 < count ? &sends[i + 1] : NULL,
			.sg_list = entries[i],
			.num_sge = used,
			.opcode = IBV_WR_SEND,
			.send_flags = piece->signalled ? IBV_SEND_SIGNALED : 0,
		};
		conduit->signalled += piece->signalled;
		link->link.reactor->counters.signalled += piece->signalled;
	}
	if (way == CONDUIT_IN)
		return ibv_post_recv(conduit->qp, receives, &bad_receive);
	link->link.reactor->counters.doorbells++;
	rdma_link_watch(link);
	return ibv_post_send(conduit->qp, sends, &bad_send);
}

static void post(struct link *base, enum conduit_way way, uint32_t first, uint32_t count)
{
	struct rdma_link *link = rdma_link_of(base);
	int result = 0;

	for (uint32_t done = 0; done < count && !result && link_is_open(base); done += POST_BATCH)
		result = post_batch(link, way, first + done, MIN(count - done, POST_BATCH));
	if (result) {
		int error = explain_post(link->device, "a piece of a payload", result);

		conduit_fail(base, error, gyre_last_error());
	}
}

const struct conduit_ops conduit_qp_ops = {
	.reach = reach,
	.dial = conduit_cm_dial,
	.post = post,
};

/* A link that has ended gets everything back when it is reclaimed, and only counts its sends. */
void conduit_qp_completed(struct rdma_link *link, const struct ibv_wc *completion)
{
	struct link *base = &link->link;
	bool failed = completion->status != IBV_WC_SUCCESS;
	bool is_send = completion->wr_id & WR_PIECE_OUT;

	if (failed)
		link->conduit_qp.signalled = 0;
	else
		link->conduit_qp.signalled -= is_send;
	if (is_send)
		link->conduit_qp.stuck_ticks = 0;
	if (!link_is_open(base))
		return;
	if (failed && base->conduit.used)
		explain_completion(link, completion);
	else if (failed)
		conduit_fail(base, -EIO, ibv_wc_status_str(completion->status));
	else if (is_send)
		conduit_sent(base);
	else
		conduit_received(base, completion->byte_len);
}
