/* SPDX-License-Identifier: BSD-3-Clause */

/* Connecting and accepting, on the control thread. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "env/eal.h"
#include "env/log.h"
#include "transport/rdma/link.h"
#include "transport/verdict.h"

#define READS_MAX    16
#define EVENT_BUDGET 16

#define REJECT_NO_LISTENER 8
#define REJECT_BAD_MTU     26

/* A client's private data. Where an earlier client's ends short of `features`, those read as 0. */
struct cm_request {
	uint8_t request[CONNECT_BYTES];
	uint32_t features; /* a set of enum cm_feature; a server ignores unknown ones */
};

enum cm_feature {
	CM_REPLIES_INVALIDATE = 1 << 0, /* a reply may close a window of its call */
};

static_assert(sizeof(struct cm_request) <= 56, "rdma_connect() carries no more");

static const uint8_t cm_moves[CM_STATES] = {
	[CM_NEW] = STATES(CM_RESOLVING_ADDRESS, CM_ADMITTED, CM_CLOSED),
	[CM_RESOLVING_ADDRESS] = STATES(CM_RESOLVING_ROUTE, CM_CLOSED),
	[CM_RESOLVING_ROUTE] = STATES(CM_REQUESTED, CM_CLOSED),
	[CM_REQUESTED] = STATES(CM_CONNECTED, CM_CLOSED),
	[CM_ADMITTED] = STATES(CM_CONNECTED, CM_CLOSED),
	[CM_CONNECTED] = STATES(CM_CLOSED),
};

static void cm_move(struct cm_connection *cm, enum cm_state to)
{
	STATE_MOVE(rdma_cm_state, cm, cm_moves, to);
}

static struct rdma_link *link_of(struct cm_connection *cm)
{
	return container_of(cm, struct rdma_link, on_control.cm);
}

/* The event is acknowledged first, because its handler may destroy the id. */
static void read_events(struct watch *watch)
{
	struct cm_service *service = container_of(watch, struct cm_service, watch);
	struct rdma_cm_event *taken;

	for (int n = 0; n < EVENT_BUDGET && rdma_get_cm_event(service->channel, &taken) == 0; n++) {
		uint8_t private_data[UINT8_MAX + 1] = { 0 };
		struct rdma_cm_event event = *taken;
		struct cm_handler *handler = event.id->context;

		if (event.param.conn.private_data)
			memcpy(private_data, event.param.conn.private_data,
			       event.param.conn.private_data_len);
		event.param.conn.private_data = private_data;
		rdma_ack_cm_event(taken);

		if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL)
			device_note_removal(service, event.id->verbs);
		if (handler)
			handler->event(handler, &event);
	}
}

static void service_destroy(struct service *base)
{
	struct cm_service *service = container_of(base, struct cm_service, service);

	while (!LIST_EMPTY(&service->devices))
		device_close(LIST_FIRST(&service->devices));
	control_watch(service->gyre->control, &service->watch, 0);
	rdma_destroy_event_channel(service->channel);
	free(service);
}

/*
 * Before Linux 5.12 a fork can take registered pages away from the parent, unless verbs keeps them
 * from the child. That has to begin before the first registration, so a host decides for itself.
 */
static void prepare_for_fork(void)
{
	if (ibv_is_fork_initialized() == IBV_FORK_DISABLED &&
	    (eal_is_the_hosts() || ibv_fork_init() != 0))
		log_line(GYRE_LOG_NOTICE,
			 "on this kernel a fork can corrupt RDMA traffic; if the process "
			 "forks, set RDMAV_FORK_SAFE=1 and RDMAV_HUGEPAGES_SAFE=1");
}

static const struct service_type service_type = { .destroy = service_destroy };

int cm_service_get(struct gyre *gyre, struct cm_service **result)
{
	struct service *found = service_find(gyre, &service_type);

	if (found) {
		*result = container_of(found, struct cm_service, service);
		return 0;
	}

	struct rdma_event_channel *channel = rdma_create_event_channel();

	if (!channel && (errno == ENODEV || errno == ENOENT || errno == ENOSYS))
		return fail(-ENODEV, "this host has no RDMA device; use tcp:// or shm://, or add "
				     "Soft-RoCE: rdma link add rxe0 type rxe netdev NETDEV");
	if (!channel)
		return fail_errno("cannot open the RDMA connection manager");

	struct cm_service *service = malloc(sizeof(*service));

	if (!service) {
		rdma_destroy_event_channel(channel);
		return fail(-ENOMEM, "cannot allocate the RDMA transport");
	}
	*service = (struct cm_service){
		.gyre = gyre,
		.channel = channel,
		.watch = { .fd = channel->fd, .ready = read_events },
	};
	prepare_for_fork();
	fcntl(channel->fd, F_SETFL, O_NONBLOCK);

	int error = control_watch(gyre->control, &service->watch, EPOLLIN);

	if (error) {
		service_destroy(&service->service);
		return error;
	}
	service_add(gyre, &service->service, &service_type);
	*result = service;
	return 0;
}

int cm_create_id(struct cm_service *service, struct cm_handler *handler, struct rdma_cm_id **id)
{
	if (rdma_create_id(service->channel, id, handler, RDMA_PS_TCP) != 0)
		return fail_errno("cannot create an RDMA connection id");
	return 0;
}

/* Failures are ignored: a fabric may lack an option, as iWARP lacks the ACK timeout. */
void cm_set_options(struct rdma_cm_id *id, const struct gyre_link_opts *opts)
{
	uint8_t timeout = (uint8_t)opts->ack_timeout;
	uint8_t traffic_class = (uint8_t)opts->traffic_class;

	rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof(timeout));
	if (opts->traffic_class >= 0)
		rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
				sizeof(traffic_class));
}

/* Only the server issues READs, so only the client needs resources to answer them. */
static int send_request(struct cm_connection *cm)
{
	struct rdma_link *link = link_of(cm);
	int error = rdma_link_build(link);

	if (error)
		return error;

	bool offers = link->link.replies_invalidate && link->link.remote &&
		      !link->device->invalidations_fail;
	struct cm_request request = { .features = offers ? CM_REPLIES_INVALIDATE : 0 };
	struct rdma_conn_param param = {
		.private_data = &request,
		.private_data_len = sizeof(request),
		.responder_resources = (uint8_t)MIN(READS_MAX, link->device->limits.max_qp_rd_atom),
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RNR_RETRY_COUNT,
	};

	memcpy(request.request, link->link.request, CONNECT_BYTES);
	cm_move(cm, CM_REQUESTED);
	return rdma_connect(cm->id, &param) ? fail_errno("cannot send the connect request") : 0;
}

static int explain_rejection(struct link *link, int reason, const struct verdict *verdict)
{
	if (reason == REJECT_BAD_MTU)
		return fail(-EMSGSIZE, "the peer cannot use this path's MTU; give both sides' "
				       "interfaces the same MTU");
	if (reason != REJECT_NO_LISTENER && verdict->error != 0)
		return verdict_read(link, verdict);
	/* iWARP has errno values in place of reasons. */
	if (reason == REJECT_NO_LISTENER || reason == -ECONNREFUSED || reason == -ECONNRESET) {
		errno = ECONNREFUSED;
		return fail_errno("cannot connect");
	}
	return fail(-ECONNREFUSED, "the peer rejected the connection with reason %d; see its log",
		    reason);
}

/* On the reactor, ahead of the link's failure: delivers what the peer sent before it closed. */
static void deliver_last_frames(struct job *job)
{
	poll_link(container_of(job, struct rdma_link, on_control.cm.poll_all));
}

/* Returns the link's failure, if the event is one. */
static int follow_event(struct cm_connection *cm, const struct rdma_cm_event *event)
{
	struct link *link = &link_of(cm)->link;
	struct verdict verdict;

	memcpy(&verdict, event->param.conn.private_data, sizeof(verdict));
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		cm_move(cm, CM_RESOLVING_ROUTE);
		return rdma_resolve_route(cm->id, RESOLVE_MS) ? fail_errno("cannot find a route")
							      : 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return send_request(cm);
	case RDMA_CM_EVENT_ESTABLISHED:
		/* A server's end has been connected since it accepted. */
		if (cm->state == CM_REQUESTED) {
			cm_move(cm, CM_CONNECTED);
			link_connected(link, verdict_read(link, &verdict));
		}
		return 0;
	case RDMA_CM_EVENT_REJECTED:
		/* A server that closes before its kernel has seen the RTU can only send a reject.
		 */
		if (cm->state == CM_CONNECTED && !link_of(cm)->passive)
			return fail(-ECONNRESET, "the peer closed the link");
		return explain_rejection(link, event->status, &verdict);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return fail(-EHOSTUNREACH,
			    "no RDMA port reaches the peer (%s); check the address, "
			    "the cable, and the ports (rdma link)",
			    strerror(abs(event->status)));
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		/* RoCE also says UNREACHABLE when the next hop's MAC has changed. */
		if (cm->state == CM_CONNECTED && event->event == RDMA_CM_EVENT_UNREACHABLE)
			return fail(-ENETRESET,
				    "the peer became unreachable; its hardware address, or that of "
				    "the router, may have changed");
		return fail(-EHOSTUNREACH,
			    "the connect failed (%s); check that the peer has RDMA on "
			    "that address, and the same MTU",
			    strerror(abs(event->status)));
	case RDMA_CM_EVENT_DISCONNECTED:
		cm->poll_all.run = deliver_last_frames;
		reactor_post(link->reactor, &cm->poll_all);
		return fail(-ECONNRESET, "the peer closed the link");
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return fail(-ENETRESET, "the interface's hardware address changed");
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return fail(-ENODEV, "the RDMA device was removed");
	default:
		return 0;
	}
}

static void take_event(struct cm_handler *handler, const struct rdma_cm_event *event)
{
	struct cm_connection *cm = container_of(handler, struct cm_connection, handler);
	struct link *link = &link_of(cm)->link;

	if (!link->on_control.error)
		link_break(link, follow_event(cm, event));
}

static int connect_to_peer(struct link *link, struct sockaddr_storage *peer)
{
	struct cm_connection *cm = &rdma_link_of(link)->on_control.cm;
	int error = cm_create_id(cm->service, &cm->handler, &cm->id);

	if (error)
		return error;
	cm_set_options(cm->id, &link->opts);
	cm_move(cm, CM_RESOLVING_ADDRESS);
	return resolve_peer(cm->service, cm->id, &link->address, (struct sockaddr *)peer);
}

int cm_connect(struct link *link)
{
	struct cm_connection *cm = &rdma_link_of(link)->on_control.cm;
	int error = cm_service_get(link->reactor->gyre, &cm->service);

	cm->handler.event = take_event;
	return error ? error : lookup_start(link, connect_to_peer);
}

/* This waits until the reactor has started the link, because a frame can arrive at once. */
static void accept_request(struct job *job)
{
	struct cm_connection *cm = container_of(job, struct cm_connection, accept);
	struct link *link = &link_of(cm)->link;
	struct verdict verdict = verdict_make(link, 0);
	struct rdma_conn_param param = {
		.private_data = &verdict,
		.private_data_len = sizeof(verdict),
		.initiator_depth = cm->reads_max,
		.rnr_retry_count = RNR_RETRY_COUNT,
	};

	if (link->on_control.error)
		return;
	if (rdma_accept(cm->id, &param) != 0)
		link_break(link, fail_errno("cannot accept; the client may have given up"));
	else
		cm_move(cm, CM_CONNECTED);
}

static void reject(struct rdma_cm_id *id, const struct link *link, int error)
{
	struct verdict verdict = verdict_make(link, error);

	rdma_reject(id, &verdict, sizeof(verdict));
}

void cm_take_request(struct cm_service *service, struct listener *listener,
		     const struct rdma_cm_event *event)
{
	struct link *link = link_new(&rdma_transport);
	int error = link ? 0 : fail(-ENOMEM, "it has no memory for a link");
	struct cm_request request;

	memcpy(&request, event->param.conn.private_data, sizeof(request));
	if (link) {
		address_format(link->address.text, "rdma", rdma_get_peer_addr(event->id));
		link->arrival_node = node_of_device(event->id->verbs->device->ibdev_path);
		error = link_admit(link, listener, request.request);
	}
	if (error) {
		reject(event->id, link, error);
		rdma_destroy_id(event->id);
		free(link);
		return;
	}

	struct cm_connection *cm = &rdma_link_of(link)->on_control.cm;

	rdma_link_of(link)->passive = true;
	link->replies_invalidate = request.features & CM_REPLIES_INVALIDATE;
	cm->handler.event = take_event;
	cm->service = service;
	cm->accept.run = accept_request;
	cm->id = event->id;
	cm->id->context = &cm->handler;
	cm->reads_max = MIN(READS_MAX, event->param.conn.initiator_depth);
	cm_set_options(cm->id, &listener->opts);
	cm_move(cm, CM_ADMITTED);

	error = rdma_link_build(link_of(cm));
	if (error)
		reject(cm->id, link, error);
	link_connected(link, error);
}

void cm_close(struct cm_connection *cm)
{
	lookup_cancel(&link_of(cm)->link);
	if (cm->state == CM_CONNECTED)
		rdma_disconnect(cm->id);
	cm_move(cm, CM_CLOSED);
}
