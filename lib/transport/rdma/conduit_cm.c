/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Connecting and ending a conduit's queue pair. It is the control thread's work, but for the jobs
 * that hand the result to the reactor.
 */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include "env/crypto.h"
#include "transport/rdma/link.h"

#define CONDUIT_MAGIC 0x65727967U /* "gyre" */

/* A server that knows no conduits reads this as a link's connect request, and refuses it. */
struct conduit_request {
	uint32_t magic;
	uint8_t unused[20];
	struct conduit_token token;
};

static_assert(sizeof(struct conduit_request) == 40, "the request is part of the protocol");

#define link_of(pointer, member) container_of(pointer, struct rdma_link, conduit_qp.member)

/* On the reactor. A peer that closes the link may have sent its last frames and pieces before. */
static void report_failure(struct job *job)
{
	struct rdma_link *link = link_of(job, fail);
	struct conduit_qp *conduit = &link->conduit_qp;

	poll_link(link);
	conduit_fail(&link->link, conduit->on_control.error, conduit->on_control.cause);
}

/* Unless `error` is 0, gives the conduit up with gyre_last_error() as the cause. */
static void check_step(struct rdma_link *link, int error)
{
	struct conduit_qp *conduit = &link->conduit_qp;

	if (!error)
		return;
	conduit->on_control.error = error;
	snprintf(conduit->on_control.cause, sizeof(conduit->on_control.cause), "%s",
		 gyre_last_error());
	conduit->fail.run = report_failure;
	reactor_post(link->link.reactor, &conduit->fail);
}

static bool has_ended(const struct rdma_link *link)
{
	return link->link.on_control.error || link->conduit_qp.on_control.error;
}

static void accept_request(struct job *job)
{
	struct rdma_link *link = link_of(job, accept);
	struct conduit_qp *conduit = &link->conduit_qp;
	struct rdma_conn_param param = { .rnr_retry_count = RNR_RETRY_COUNT };

	if (has_ended(link))
		return;
	conduit->on_control.connected = rdma_accept(conduit->on_control.id, &param) == 0;
	if (!conduit->on_control.connected)
		check_step(link, fail_errno("cannot accept it"));
}

/* On the reactor. A server accepts only after this, since the first piece can arrive at once. */
static void adopt(struct job *job)
{
	struct rdma_link *link = link_of(job, adopt);
	struct conduit_qp *conduit = &link->conduit_qp;

	if (!link_is_open(&link->link))
		return;

	int error = poll_add_user(conduit->cq, &conduit->cq_user, link);

	if (error) {
		conduit_fail(&link->link, error, gyre_last_error());
		return;
	}
	conduit_adopt(&link->link, link->passive, conduit->queues, conduit->depth);
	conduit->accept.run = accept_request;
	if (link->passive)
		control_post(link_control(&link->link), &conduit->accept);
}

static void hand_to_reactor(struct rdma_link *link)
{
	link->conduit_qp.adopt.run = adopt;
	reactor_post(link->link.reactor, &link->conduit_qp.adopt);
}

static int check_port(const struct rdma_link *link, const struct rdma_cm_id *id)
{
	const struct rdma_device *device = link->device;
	struct ibv_port_attr port;

	if (id->verbs != device->context || id->port_num != link->port)
		return fail(-EXDEV, "it does not go through %s port %u", device->name, link->port);
	errno = ibv_query_port(id->verbs, id->port_num, &port);
	if (errno)
		return fail_errno("cannot query %s port %u", device->name, id->port_num);
	if (port.max_msg_sz < 1U << GRAIN_MAX)
		return fail(-EMSGSIZE, "%s port %u takes no message of more than %u bytes",
			    device->name, id->port_num, port.max_msg_sz);
	return 0;
}

/* The link's completion queue may have no entries left to promise, so the conduit finds its own. */
static int build(struct rdma_link *link)
{
	struct conduit_qp *conduit = &link->conduit_qp;
	struct rdma_device *device = link->device;
	struct rdma_cm_id *id = conduit->on_control.id;
	uint32_t depth = MIN(CONDUIT_PIECES,
			     (uint32_t)MIN(device->limits.max_qp_wr, device->limits.max_cqe / 2));
	int error = check_port(link, id)
			    ?: cq_reserve(device, link->link.reactor, 2 * depth, &conduit->cq);

	if (error)
		return error;
	conduit->depth = depth;
	conduit->queues = calloc(CONDUIT_WAYS, sizeof(*conduit->queues));
	if (!conduit->queues)
		return fail(-ENOMEM, "cannot allocate its queues");

	struct ibv_qp_init_attr attributes = {
		.send_cq = conduit->cq->verbs,
		.recv_cq = conduit->cq->verbs,
		.qp_type = IBV_QPT_RC,
		.cap = {
			.max_send_wr = depth,
			.max_recv_wr = depth,
			.max_send_sge = conduit_qp_entries(device),
			.max_recv_sge = conduit_qp_entries(device),
		},
	};

	if (rdma_create_qp(id, link->pd, &attributes) != 0)
		return explain_creation(device, "a queue pair");
	conduit->qp = id->qp;
	return 0;
}

static int send_request(struct rdma_link *link)
{
	struct conduit_request request = { CONDUIT_MAGIC, .token = link->link.conduit.token };
	struct rdma_conn_param param = {
		.private_data = &request,
		.private_data_len = sizeof(request),
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RNR_RETRY_COUNT,
	};

	if (rdma_connect(link->conduit_qp.on_control.id, &param) != 0)
		return fail_errno("cannot send its connect request");
	return 0;
}

/* Returns the conduit's failure, if the event is one. */
static int follow_event(struct rdma_link *link, const struct rdma_cm_event *event)
{
	struct conduit_qp *conduit = &link->conduit_qp;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(event->id, RESOLVE_MS) ? fail_errno("cannot find a route")
								 : 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return build(link) ?: send_request(link);
	case RDMA_CM_EVENT_ESTABLISHED:
		/* A server's end has been connected since it accepted. */
		if (!conduit->on_control.connected)
			hand_to_reactor(link);
		conduit->on_control.connected = true;
		return 0;
	case RDMA_CM_EVENT_DISCONNECTED:
		return fail(-ECONNRESET, "the peer closed the link");
	case RDMA_CM_EVENT_REJECTED:
		return fail(-ECONNRESET, "the peer rejected or closed it; see its log");
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return fail(-EHOSTUNREACH, "the peer cannot be reached (%s)",
			    strerror(abs(event->status)));
	default: /* the link's own connection hears of a changed address or a removed device too */
		return 0;
	}
}

static void take_event(struct cm_handler *handler, const struct rdma_cm_event *event)
{
	struct rdma_link *link = link_of(handler, on_control.handler);

	if (!has_ended(link))
		check_step(link, follow_event(link, event));
}

/* The link's own two addresses keep the conduit on its rail, whatever the name or route is now. */
static int start_connecting(struct rdma_link *link)
{
	typeof(link->conduit_qp.on_control) *own = &link->conduit_qp.on_control;
	struct rdma_addr ends = link->on_control.cm.id->route.addr;

	own->handler.event = take_event;

	int error = cm_create_id(link->on_control.cm.service, &own->handler, &own->id);

	if (error)
		return error;
	cm_set_options(own->id, &link->link.opts);
	ends.src_sin.sin_port = 0; /* IPv4 and IPv6 keep it at the same offset */
	if (rdma_resolve_addr(own->id, &ends.src_addr, &ends.dst_addr, RESOLVE_MS) != 0)
		return fail_errno("no RDMA port reaches the peer");
	return 0;
}

static void dial(struct job *job)
{
	struct rdma_link *link = link_of(job, dial);

	if (!has_ended(link))
		check_step(link, start_connecting(link));
}

void conduit_cm_dial(struct link *base)
{
	struct conduit_qp *conduit = &rdma_link_of(base)->conduit_qp;

	conduit->dial.run = dial;
	control_post(link_control(base), &conduit->dial);
}

/* The server's link that has this token, and has had no request with it yet; or NULL. */
static struct rdma_link *find_link(struct cm_service *service, const struct conduit_token *token)
{
	struct rdma_device *device;
	struct rdma_link *link;

	LIST_FOREACH(device, &service->devices, on_control.entry) {
		LIST_FOREACH(link, &device->on_control.links, on_control.entry) {
			if (link->passive && !has_ended(link) && !link->conduit_qp.on_control.id &&
			    crypto_is_equal(token, &link->link.conduit.token, sizeof(*token)))
				return link;
		}
	}
	return NULL;
}

bool conduit_cm_take_request(struct cm_service *service, const struct rdma_cm_event *event)
{
	struct conduit_request request;

	memcpy(&request, event->param.conn.private_data, sizeof(request));
	if (request.magic != CONDUIT_MAGIC)
		return false;

	struct rdma_link *link = find_link(service, &request.token);

	if (!link) {
		rdma_reject(event->id, NULL, 0);
		rdma_destroy_id(event->id);
		return true;
	}
	link->conduit_qp.on_control.id = event->id;
	link->conduit_qp.on_control.handler.event = take_event;
	event->id->context = &link->conduit_qp.on_control.handler;
	cm_set_options(event->id, &link->link.opts);

	int error = build(link);

	check_step(link, error);
	if (error)
		rdma_reject(event->id, NULL, 0);
	else
		hand_to_reactor(link);
	return true;
}

void conduit_cm_destroy(struct conduit_qp *conduit)
{
	struct rdma_cm_id *id = conduit->on_control.id;

	if (conduit->on_control.connected)
		rdma_disconnect(id);
	if (conduit->qp)
		rdma_destroy_qp(id);
	if (id)
		rdma_destroy_id(id);
}

void conduit_cm_release(struct conduit_qp *conduit)
{
	if (conduit->cq)
		cq_release(conduit->cq, 2 * conduit->depth);
	free(conduit->queues);
}
