/* SPDX-License-Identifier: BSD-3-Clause */

/* Connection management through rdma_cm. All of it belongs to the control thread. */
#pragma once

#include <rdma/rdma_cma.h>

#include "transport/transport.h"

#define RESOLVE_MS 2000 /* for an address, and for a route */

/* Soft-RoCE takes 7 to mean for ever, and would never report a dead peer. */
#define RETRY_COUNT 6
/* Nothing is sent before its receive is posted, so a NAK for that is a fault, and must show. */
#define RNR_RETRY_COUNT 0

/* One for each runtime that has used RDMA. */
struct cm_service {
	struct service service;
	struct gyre *gyre;
	struct rdma_event_channel *channel;
	struct watch watch;
	LIST_HEAD(, rdma_device) devices;
};

/* The `context` of an rdma_cm id, which takes its events. A device's anchor has none. */
struct cm_handler {
	void (*event)(struct cm_handler *handler, const struct rdma_cm_event *event);
};

/* How far a connection has come. One that fails stays in its state until it is closed. */
enum cm_state {
	CM_NEW,               /* Nothing has been asked of rdma_cm yet. */
	CM_RESOLVING_ADDRESS, /* A client waits to learn which device reaches the server. */
	CM_RESOLVING_ROUTE,   /* A client waits for a path to the server. */
	CM_REQUESTED,         /* A client has its queue pair, and waits for the server's verdict. */
	CM_ADMITTED,  /* A server waits for the reactor to start the link, to accept then. */
	CM_CONNECTED, /* The server has accepted, so closing must disconnect. */
	CM_CLOSED,    /* The link has ended, and its events are ignored. */
	CM_STATES
};

/* A link's connection. */
struct cm_connection {
	enum cm_state state;
	struct cm_service *service;
	struct cm_handler handler;
	struct rdma_cm_id *id;
	uint8_t reads_max; /* RDMA READs that this side may have outstanding */
	struct job accept;
	struct job poll_all; /* for the reactor, when the peer has disconnected */
};

/* Finds the runtime's service, or starts it. */
int cm_service_get(struct gyre *gyre, struct cm_service **result);

int cm_create_id(struct cm_service *service, struct cm_handler *handler, struct rdma_cm_id **id);
void cm_set_options(struct rdma_cm_id *id, const struct gyre_link_opts *opts);

/* The transport's connect(). */
int cm_connect(struct link *link);

/* Admits or rejects the connect request in `event`. */
void cm_take_request(struct cm_service *service, struct listener *listener,
		     const struct rdma_cm_event *event);

/* Disconnects, if it is connected. The id stays. */
void cm_close(struct cm_connection *cm);

/*
 * resolve.c: binds a client's new id to the source that `address` names, if any, and starts to
 * resolve `peer`.
 */
int resolve_peer(struct cm_service *service, struct rdma_cm_id *id, const struct address *address,
		 struct sockaddr *peer);

/* listen.c: the transport's listen() and unlisten(). */
int listen_start(struct listener *listener);
void listen_stop(struct listener *listener);
