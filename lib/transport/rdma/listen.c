/* SPDX-License-Identifier: BSD-3-Clause */

/* RDMA listeners. One whose device or address goes away keeps trying to listen again. */
#include <netinet/in.h>
#include <stdlib.h>

#include "env/log.h"
#include "transport/rdma/conduit_qp.h"

#define BACKLOG  1024
#define RETRY_NS (200 * GYRE_MSEC)

struct rdma_listener {
	struct listener *listener;
	struct cm_service *service;
	struct cm_handler handler;
	struct rdma_cm_id *id;
	struct sockaddr_storage address;
	struct timer retry;
};

static void close_id(struct rdma_listener *self)
{
	if (self->id)
		rdma_destroy_id(self->id);
	self->id = NULL;
}

static bool is_wildcard(const struct sockaddr_storage *address)
{
	if (address->ss_family == AF_INET)
		return ((const struct sockaddr_in *)address)->sin_addr.s_addr == INADDR_ANY;
	return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static int fail_without_device(const struct rdma_listener *self)
{
	return fail(-ENODEV,
		    "no RDMA device has the address of %s; name one of an RDMA port's interface "
		    "(rdma link)",
		    self->listener->address.text);
}

/* Registers the pool now, so that too little locked memory is an error of the listen. */
static int open_devices(struct rdma_listener *self)
{
	struct rdma_device *device;

	if (is_wildcard(&self->address))
		return device_try_any(self->service);
	if (!self->id->verbs)
		return fail_without_device(self);

	int error = device_get(self->service, self->id, &device);

	if (!error)
		device_close_if_unused(device);
	return error;
}

static int open_id(struct rdma_listener *self)
{
	const char *text = self->listener->address.text;
	int error = cm_create_id(self->service, &self->handler, &self->id);
	int yes = 1, no = 0;

	if (error)
		return error;
	cm_set_options(self->id, &self->listener->opts);
	/*
	 * The draining links of an earlier server may still hold the port. This does not let two
	 * servers listen on it.
	 */
	rdma_set_option(self->id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &yes, sizeof(yes));
	if (address_is_any(&self->listener->address))
		rdma_set_option(self->id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &no, sizeof(no));

	if (rdma_bind_addr(self->id, (struct sockaddr *)&self->address) != 0)
		error = errno == ENODEV ? fail_without_device(self)
					: fail_errno("cannot listen on %s", text);
	if (!error)
		error = open_devices(self);
	if (!error && rdma_listen(self->id, BACKLOG) != 0)
		error = fail_errno("cannot listen on %s", text);
	if (error)
		close_id(self);
	return error;
}

static void try_again(struct timer *timer)
{
	struct rdma_listener *self = container_of(timer, struct rdma_listener, retry);

	if (open_id(self) == 0)
		log_line(GYRE_LOG_NOTICE, "%s: listening again", self->listener->address.text);
	else
		control_timer(self->listener->gyre->control, timer, RETRY_NS);
}

static void listener_event(struct cm_handler *handler, const struct rdma_cm_event *event)
{
	struct rdma_listener *self = container_of(handler, struct rdma_listener, handler);

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		if (!conduit_cm_take_request(self->service, event))
			cm_take_request(self->service, self->listener, event);
	} else if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ||
		   event->event == RDMA_CM_EVENT_ADDR_CHANGE) {
		log_line(GYRE_LOG_WARNING, "%s: its %s; it will listen again as soon as it can",
			 self->listener->address.text,
			 event->event == RDMA_CM_EVENT_ADDR_CHANGE ? "address moved"
								   : "device was removed");
		close_id(self);
		control_timer(self->listener->gyre->control, &self->retry, RETRY_NS);
	}
}

int listen_start(struct listener *listener)
{
	int error = lookup_listener(listener);

	if (error)
		return error;

	struct rdma_listener *self = calloc(1, sizeof(*self));

	if (!self)
		return fail_errno("cannot allocate a listener");
	self->listener = listener;
	self->handler.event = listener_event;
	self->address = listener->resolved;
	timer_init(&self->retry, try_again);

	error = cm_service_get(listener->gyre, &self->service);
	if (!error)
		error = open_id(self);
	if (error) {
		free(self);
		return error;
	}
	/* A retry must bind the same port. IPv4 and IPv6 keep it at the same offset. */
	((struct sockaddr_in *)&self->address)->sin_port = rdma_get_src_port(self->id);
	address_note_bound(&listener->address, (struct sockaddr *)&self->address);
	listener->state = self;
	return 0;
}

void listen_stop(struct listener *listener)
{
	struct rdma_listener *self = listener->state;

	control_timer(listener->gyre->control, &self->retry, NEVER);
	close_id(self);
	free(self);
}
