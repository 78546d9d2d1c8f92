/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An RDMA device, as one runtime uses it: its protection domain, memory keys and asynchronous
 * events. All functions are for the control thread.
 */
#pragma once

#include "transport/rdma/cm.h"
#include "transport/rdma/receive_queue.h"

/* The pool buffers that a link keeps for life: its first receives, and one to send from. */
#define LINK_BUFFERS (RECEIVES_MIN + 1)

/* A region's key on a device. */
struct registration {
	struct ibv_mr *mr;
	uint32_t lkey;
	bool writable; /* if not, the device can only send it, and no window can be bound over it */
};

/* The members above `on_control` are set when the device is opened. Any thread may read them. */
struct rdma_device {
	struct cm_service *service;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_device_attr limits;
	struct region_device memory;
	uint32_t pool_key; /* the lkey of the buffer pool */
	bool iwarp;
	bool has_windows; /* it can allocate type 2 memory windows */
	char name[IBV_SYSFS_NAME_MAX];

	/* What a device claims and then refuses is not asked again. Any reactor may set these. */
	_Atomic bool binds_fail;         /* new links use no memory windows */
	_Atomic bool invalidations_fail; /* it neither sends SEND_WITH_INV nor offers to take it */

	struct {
		/*
		 * An id that is bound to the device. Only an id keeps librdmacm from closing the
		 * context, and is told of a removal. Without one, the last link closes the device.
		 */
		struct rdma_cm_id *anchor;
		bool relaxed;       /* memory is registered with relaxed ordering */
		bool checks_inline; /* it refuses an inline size that it cannot honour */
		bool registered;    /* `memory` is among the runtime's regions' devices */
		bool removed;
		uint32_t counters_absent; /* a bit for each port counter that the driver lacks */
		unsigned next_vector;     /* the completion vector for the next completion queue */
		struct watch events;
		/* Buffers set aside, so that a broken link can be replaced from an empty pool. */
		struct buffer *spare[4 * LINK_BUFFERS];
		unsigned spare_count, spares_wanted;
		LIST_HEAD(, completion_queue) cqs;
		LIST_HEAD(, thread_domain) domains;
		LIST_HEAD(, rdma_link) links;
		LIST_ENTRY(rdma_device) entry;
	} on_control;
};

/* Finds or opens the device that `id` is bound to. Add a link, or call device_close_if_unused(). */
int device_get(struct cm_service *service, struct rdma_cm_id *id, struct rdma_device **device);

/* Finds out whether the pool can be registered, when it is not yet known with which device. */
int device_try_any(struct cm_service *service);

/* Breaks the links of a device that the kernel has removed. */
void device_note_removal(struct cm_service *service, struct ibv_context *context);

void device_close_if_unused(struct rdma_device *device);
void device_close(struct rdma_device *device);

/* A small buffer for a new link on `node`: from the pool or the spares; or NULL. */
struct buffer *device_take_buffer(struct rdma_device *device, int node);
void device_return_buffer(struct rdma_device *device, struct buffer *buffer);
