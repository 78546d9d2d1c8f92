/* SPDX-License-Identifier: BSD-3-Clause */

/* The connection manager: what both sides ask for is checked, and iWARP rejects in its own way. */
#include "internal.h"

#define REJECT_NO_LISTENER 8

static void check_reads(const struct rdma_conn_param *param)
{
	if (param->initiator_depth > profile->reads_max ||
	    param->responder_resources > profile->reads_max)
		breach("the device allows only %d READs at once", profile->reads_max);
}

int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	LOCKED;

	check_reads(conn_param);
	return REAL(rdma_connect)(id, conn_param);
}

int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	LOCKED;

	check_reads(conn_param);
	note_server(id->qp);
	return REAL(rdma_accept)(id, conn_param);
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	if (REAL(rdma_get_cm_event)(channel, event) != 0)
		return -1;

	LOCKED;
	struct rdma_cm_event *taken = *event;

	if (taken->event == RDMA_CM_EVENT_REJECTED && (profile->quirks & IWARP))
		taken->status = taken->status == REJECT_NO_LISTENER ? -ECONNRESET : -ECONNREFUSED;
	return 0;
}
