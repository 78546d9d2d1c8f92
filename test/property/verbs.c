/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands in front of ibv_post_send(). A work request that is to be damaged gets a copy of its data
 * as its source, with one bit flipped, so the sender's memory stays right for the next try.
 */
#include "verbs.h"

#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#define COPIES_MAX 16U

/* Only the test's thread posts sends. */
static struct {
	uint64_t dice;
	enum ibv_wr_opcode opcode;
	unsigned odds;
	unsigned most;
	unsigned flips;
	struct ibv_mr *copies[COPIES_MAX];
} plan;

static typeof(ibv_post_send) *real_post_send;

static void leave_alone(void *unused)
{
	plan.most = 0;
	for (unsigned i = 0; i < plan.flips; i++)
		CHECK_OK(ibv_dereg_mr(plan.copies[i]));
}

void verbs_mistreat(uint64_t *dice, enum ibv_wr_opcode opcode, unsigned odds, unsigned most)
{
	CHECK_LE(most, COPIES_MAX);
	plan = (typeof(plan)){ random_next(dice), opcode, odds, most, 0, { NULL } };
	defer(leave_alone, NULL);
}

unsigned verbs_flips(void)
{
	return plan.flips;
}

/* The peer is in this process, so the source of a READ can be copied like that of a WRITE. */
static struct ibv_mr *damaged_copy(struct ibv_qp *qp, const struct ibv_send_wr *wr)
{
	size_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;

	uint8_t *copy = scratch(length);
	uint8_t *end = copy;

	if (wr->opcode == IBV_WR_RDMA_READ)
		memcpy(copy, (void *)wr->wr.rdma.remote_addr, length);
	for (int i = 0; wr->opcode != IBV_WR_RDMA_READ && i < wr->num_sge; i++)
		end = mempcpy(end, (void *)wr->sg_list[i].addr, wr->sg_list[i].length);

	size_t at = roll_offset(&plan.dice, length);

	copy[at] ^= (uint8_t)(1U << roll(&plan.dice, 8));

	int access = wr->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : 0;
	struct ibv_mr *region = ibv_reg_mr(qp->pd, copy, length, access);

	CHECK(region);
	return plan.copies[plan.flips++] = region;
}

/* It posts one work request at a time, and leaves the caller's list as it is. */
static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	if (plan.flips >= plan.most)
		return real_post_send(qp, wr, bad);
	for (; wr; wr = wr->next) {
		struct ibv_send_wr one = *wr;
		struct ibv_sge source;

		one.next = NULL;
		if (plan.flips < plan.most && wr->opcode == plan.opcode && wr->num_sge > 0 &&
		    one_in(&plan.dice, plan.odds)) {
			const struct ibv_mr *copy = damaged_copy(qp, wr);

			source = (struct ibv_sge){ (uintptr_t)copy->addr, (uint32_t)copy->length,
						   copy->lkey };
			if (wr->opcode == IBV_WR_RDMA_READ) {
				one.wr.rdma.remote_addr = source.addr;
				one.wr.rdma.rkey = copy->rkey;
			} else {
				one.sg_list = &source;
				one.num_sge = 1;
			}
		}

		int error = real_post_send(qp, &one, bad);

		if (error) {
			*bad = wr;
			return error;
		}
	}
	return 0;
}

/* ibv_post_send() is inline, and calls through the device's table. */
int rdma_create_qp(struct rdma_cm_id *id, struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	typeof(rdma_create_qp) *real = dlsym(RTLD_NEXT, __func__);

	if (id->verbs->ops.post_send != post_send) {
		real_post_send = id->verbs->ops.post_send;
		id->verbs->ops.post_send = post_send;
	}
	return real(id, pd, qp_init_attr);
}
