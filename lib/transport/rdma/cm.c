/* SPDX-License-Identifier: BSD-3-Clause */

/* Connecting and accepting, on the control thread. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "env/eal.h"
#include "env/log.h"
#include "transport/rdma/internal.h"
#include "transport/verdict.h"

/* Soft-RoCE takes 7 to mean for ever, and would never report a dead peer. */
#define RETRY_COUNT 6
/* Credits rule out a missing receive, so any such NAK is a fault, and must not be hidden. */
#define RNR_RETRY_COUNT 0
#define READS_MAX       16
#define RESOLVE_MS      2000
#define EVENT_BUDGET    16

#define REJECT_NO_LISTENER 8
#define REJECT_BAD_MTU     26

/* The event is acknowledged first, because its handler may destroy the id. */
static void read_events(struct watch *watch)
{
	struct rdma_service *service = container_of(watch, struct rdma_service, watch);
	struct rdma_cm_event *taken;

	for (int n = 0; n < EVENT_BUDGET && rdma_get_cm_event(service->channel, &taken) == 0; n++) {
		uint8_t private_data[UINT8_MAX + 1] = { 0 };
		struct rdma_cm_event event = *taken;
		struct cm_owner *owner = event.id->context;

		if (event.param.conn.private_data)
			memcpy(private_data, event.param.conn.private_data,
			       event.param.conn.private_data_len);
		event.param.conn.private_data = private_data;
		rdma_ack_cm_event(taken);

		if (event.event == RDMA_CM_EVENT_DEVICE_REMOVAL)
			device_note_removal(service, event.id->verbs);
		if (owner)
			owner->event(owner, &event);
	}
}

static void service_destroy(struct service *base)
{
	struct rdma_service *service = container_of(base, struct rdma_service, service);
	struct rdma_device *next;

	for (struct rdma_device *device = LIST_FIRST(&service->devices); device; device = next) {
		next = LIST_NEXT(device, entry);
		device_close(device);
	}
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
		log_line(
			GYRE_LOG_NOTICE,
			"on this kernel a fork can corrupt RDMA traffic; if the process forks, set "
			"RDMAV_FORK_SAFE=1 and RDMAV_HUGEPAGES_SAFE=1");
}

static const struct service_type service_type = { .destroy = service_destroy };

int rdma_service_get(struct gyre *gyre, struct rdma_service **result)
{
	struct service *found = service_find(gyre, &service_type);

	if (found) {
		*result = container_of(found, struct rdma_service, service);
		return 0;
	}

	struct rdma_event_channel *channel = rdma_create_event_channel();

	if (!channel && (errno == ENODEV || errno == ENOENT || errno == ENOSYS))
		return fail(-ENODEV, "this host has no RDMA device; use tcp:// or shm://, or add "
				     "Soft-RoCE: rdma link add rxe0 type rxe netdev NETDEV");
	if (!channel)
		return fail_errno("cannot open the RDMA connection manager");

	struct rdma_service *service = malloc(sizeof(*service));

	if (!service) {
		rdma_destroy_event_channel(channel);
		return fail(-ENOMEM, "cannot allocate the RDMA transport");
	}
	*service = (struct rdma_service){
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

int cm_create_id(struct rdma_service *service, struct cm_owner *owner, struct rdma_cm_id **id)
{
	if (rdma_create_id(service->channel, id, owner, RDMA_PS_TCP) != 0)
		return fail_errno("cannot create an RDMA connection id");
	return 0;
}

/* A transport that lacks one of these, as iWARP lacks the timeout, just goes without. */
void cm_set_options(struct rdma_cm_id *id, const struct gyre_link_opts *opts)
{
	uint8_t timeout = (uint8_t)opts->ack_timeout;
	uint8_t traffic_class = (uint8_t)opts->traffic_class;

	rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof(timeout));
	if (opts->traffic_class >= 0)
		rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &traffic_class,
				sizeof(traffic_class));
}

static struct rdma_service *service_of(const struct rdma_link *link)
{
	return container_of(service_find(link->link.reactor->gyre, &service_type),
			    struct rdma_service, service);
}

/* Only the server reads, so only the client has reads to answer. */
static int send_request(struct rdma_link *link)
{
	int error = rdma_link_build(link, service_of(link));

	if (error)
		return error;

	struct rdma_conn_param param = {
		.private_data = link->link.request,
		.private_data_len = CONNECT_BYTES,
		.responder_resources = (uint8_t)MIN(READS_MAX, link->device->limits.max_qp_rd_atom),
		.retry_count = RETRY_COUNT,
		.rnr_retry_count = RNR_RETRY_COUNT,
	};

	return rdma_connect(link->id, &param) ? fail_errno("cannot send the connect request") : 0;
}

static struct verdict verdict_in(const struct rdma_cm_event *event)
{
	struct verdict verdict;

	memcpy(&verdict, event->param.conn.private_data, sizeof(verdict));
	return verdict;
}

static int take_acceptance(struct rdma_link *link, const struct rdma_cm_event *event)
{
	struct verdict verdict = verdict_in(event);
	int error = verdict_read(&link->link, &verdict);

	if (!error)
		link_ready(&link->link);
	return error;
}

static int explain_rejection(struct rdma_link *link, const struct rdma_cm_event *event)
{
	struct verdict verdict = verdict_in(event);

	if (event->status == REJECT_BAD_MTU)
		return fail(-EMSGSIZE, "the peer cannot use this path's MTU; give both sides' "
				       "interfaces the same MTU");
	if (event->status != REJECT_NO_LISTENER && verdict.error != 0)
		return verdict_read(&link->link, &verdict);
	/* iWARP has errno values in place of reasons. */
	if (event->status == REJECT_NO_LISTENER || event->status == -ECONNREFUSED ||
	    event->status == -ECONNRESET) {
		errno = ECONNREFUSED;
		return fail_errno("cannot connect");
	}
	return fail(-ECONNREFUSED, "the peer rejected the connection with reason %d; see its log",
		    event->status);
}

/* On the reactor, ahead of the link's failure: delivers what the peer sent before it closed. */
static void catch_up(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, catch_up);

	if (link->link.state == LINK_OPEN)
		queue_catch_up(link->queue);
}

/* Returns the link's failure, if the event is one. */
static int follow_event(struct rdma_link *link, const struct rdma_cm_event *event)
{
	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		return rdma_resolve_route(link->id, RESOLVE_MS) ? fail_errno("cannot find a route")
								: 0;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		return send_request(link);
	case RDMA_CM_EVENT_ESTABLISHED:
		link->connected = true;
		return link->passive ? 0 : take_acceptance(link, event);
	case RDMA_CM_EVENT_REJECTED:
		return explain_rejection(link, event);
	case RDMA_CM_EVENT_ADDR_ERROR:
	case RDMA_CM_EVENT_ROUTE_ERROR:
		return fail(-EHOSTUNREACH,
			    "no RDMA port reaches the peer (%s); check the address, "
			    "the cable, and the ports (rdma link)",
			    strerror(abs(event->status)));
	case RDMA_CM_EVENT_UNREACHABLE:
	case RDMA_CM_EVENT_CONNECT_ERROR:
		return fail(-EHOSTUNREACH,
			    "the connect failed (%s); check that the peer has RDMA on "
			    "that address, and the same MTU",
			    strerror(abs(event->status)));
	case RDMA_CM_EVENT_DISCONNECTED:
		link->catch_up.run = catch_up;
		reactor_post(link->link.reactor, &link->catch_up);
		return fail(-ECONNRESET, "the peer closed the link");
	case RDMA_CM_EVENT_ADDR_CHANGE:
		return fail(-ENETRESET, "the interface's hardware address changed");
	case RDMA_CM_EVENT_DEVICE_REMOVAL:
		return fail(-ENODEV, "the RDMA device was removed");
	default:
		return 0;
	}
}

static void link_event(struct cm_owner *owner, const struct rdma_cm_event *event)
{
	struct rdma_link *link = container_of(owner, struct rdma_link, owner);
	int error = link->link.control_error ? 0 : follow_event(link, event);

	if (error)
		link_break(&link->link, error);
}

static int begin_connect(struct rdma_link *link)
{
	struct rdma_service *service;
	struct sockaddr_storage peer;
	int error = rdma_service_get(link->link.reactor->gyre, &service);

	link->owner.event = link_event;
	if (!error)
		error = address_resolve(&link->link.address, &link->link.lookup, &peer);
	if (!error)
		error = cm_create_id(service, &link->owner, &link->id);
	if (error)
		return error;
	cm_set_options(link->id, &link->link.opts);
	/* The route picks the device, the source address and so the GID. */
	if (rdma_resolve_addr(link->id, NULL, (struct sockaddr *)&peer, RESOLVE_MS) != 0)
		return fail_errno("no RDMA port reaches the peer");
	return 0;
}

void cm_connect(struct link *link)
{
	int error = begin_connect(rdma_link_of(link));

	if (error)
		link_break(link, error);
}

/* Once the reactor has started the link: a frame can arrive as soon as we accept. */
static void accept_link(struct job *job)
{
	struct rdma_link *link = container_of(job, struct rdma_link, accept);
	struct verdict verdict = verdict_make(&link->link, 0);
	struct rdma_conn_param param = {
		.private_data = &verdict,
		.private_data_len = sizeof(verdict),
		.initiator_depth = link->reads_max,
		.rnr_retry_count = RNR_RETRY_COUNT,
	};

	if (link->link.control_error)
		return;
	if (rdma_accept(link->id, &param) != 0)
		link_break(&link->link, fail_errno("cannot accept; the client may have given up"));
	else
		link->connected = true;
}

static void reject(struct rdma_cm_id *id, const struct link *link, int error)
{
	struct verdict verdict = verdict_make(link, error);

	rdma_reject(id, &verdict, sizeof(verdict));
}

void cm_take_request(struct listener *listener, const struct rdma_cm_event *event)
{
	struct link *base = link_new(&rdma_transport);
	int error = base ? 0 : fail(-ENOMEM, "it has no memory for a link");

	if (base) {
		memcpy(base->request, event->param.conn.private_data, CONNECT_BYTES);
		address_format(base->address.text, "rdma", rdma_get_peer_addr(event->id));
		error = link_admit(base, listener);
	}
	if (error) {
		reject(event->id, base, error);
		rdma_destroy_id(event->id);
		free(base);
		return;
	}

	struct rdma_link *link = rdma_link_of(base);

	link->passive = true;
	link->owner.event = link_event;
	link->accept.run = accept_link;
	link->id = event->id;
	link->id->context = &link->owner;
	link->reads_max = MIN(READS_MAX, event->param.conn.initiator_depth);
	cm_set_options(link->id, &listener->opts);

	error = rdma_link_build(link, service_of(link));
	if (error) {
		reject(link->id, base, error);
		link_break(base, error);
	} else {
		link_ready(base);
	}
}
