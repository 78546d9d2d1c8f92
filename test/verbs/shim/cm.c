/* SPDX-License-Identifier: BSD-3-Clause */

/* The connection manager: what both sides ask for is checked, and iWARP rejects in its own way. */
#include "internal.h"

#define REJECT_NO_LISTENER   8
#define COMMON_REQUEST_BYTES 48

static enum rdma_cm_event_type next_disconnect = RDMA_CM_EVENT_DISCONNECTED;
static bool cuts_request;

void shim_cut_next_request(void)
{
	LOCKED;

	cuts_request = true;
}

void shim_swap_disconnect(enum rdma_cm_event_type type)
{
	LOCKED;

	next_disconnect = type;
}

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
	if (is_conduit(id->qp) && (profile->quirks & LOSES_CONDUITS))
		return 0;
	if (is_conduit(id->qp) && (profile->quirks & SPOILS_TOKENS))
		((uint8_t *)conn_param->private_data)[conn_param->private_data_len - 1] ^= 0x80;
	if (cuts_request)
		conn_param->private_data_len = COMMON_REQUEST_BYTES;
	cuts_request = false;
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

	counts.established += taken->event == RDMA_CM_EVENT_ESTABLISHED;
	if (taken->event == RDMA_CM_EVENT_REJECTED && (profile->quirks & IWARP))
		taken->status = taken->status == REJECT_NO_LISTENER ? -ECONNRESET : -ECONNREFUSED;
	if (taken->event == RDMA_CM_EVENT_DISCONNECTED && taken->id->qp &&
	    is_client(taken->id->qp)) {
		taken->event = next_disconnect;
		next_disconnect = RDMA_CM_EVENT_DISCONNECTED;
	}
	return 0;
}
