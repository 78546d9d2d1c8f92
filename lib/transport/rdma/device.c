/* SPDX-License-Identifier: BSD-3-Clause */

/* Opening and closing RDMA devices, and following their asynchronous events. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "env/eal.h"
#include "env/log.h"
#include "transport/rdma/link.h"

/*
 * Relaxed ordering lets the device's writes to a registration overtake one another on the bus. A
 * completion overtakes none of them, because completion queues lie in no such registration; and
 * Gyre reads nothing that the device wrote before it has polled a later completion. For a WRITE
 * that is the completion of the reply which follows it.
 *
 * A driver should ignore the flag if it lacks the feature. One that refuses it is not asked again.
 */
static struct ibv_mr *register_memory(struct rdma_device *device, void *address, size_t length,
				      unsigned access)
{
	struct ibv_mr *mr = NULL;

	if (device->on_control.relaxed)
		mr = ibv_reg_mr(device->pd, address, length, access | IBV_ACCESS_RELAXED_ORDERING);
	if (mr || (device->on_control.relaxed && errno != EINVAL && errno != EOPNOTSUPP))
		return mr;
	mr = ibv_reg_mr(device->pd, address, length, access);
	if (mr && device->on_control.relaxed) {
		log_line(GYRE_LOG_NOTICE, "%s refuses relaxed ordering, so it goes without",
			 device->name);
		device->on_control.relaxed = false;
	}
	return mr;
}

/*
 * No region has remote rights of its own. A peer gets in only through a window. The kernel refuses
 * to pin a read-only mapping for writing, and the right to bind windows counts as that.
 */
static int attach(struct region_device *memory, void *address, size_t length, void **key)
{
	struct rdma_device *device = container_of(memory, struct rdma_device, memory);
	unsigned access = IBV_ACCESS_LOCAL_WRITE | (device->has_windows ? IBV_ACCESS_MW_BIND : 0);

	if (device->on_control.removed)
		return 0;

	struct registration *registration = malloc(sizeof(*registration));

	if (!registration)
		return fail(-ENOMEM, "cannot allocate a registration");

	struct ibv_mr *mr = register_memory(device, address, length, access);
	bool writable = mr != NULL;

	if (!mr && errno == EFAULT && address != device->service->gyre->regions.pool.base)
		mr = register_memory(device, address, length, 0);
	if (!mr) {
		int error = explain_registration(device, length);

		free(registration);
		return error;
	}
	*registration = (struct registration){ mr, mr->lkey, writable };
	*key = registration;
	return 0;
}

/*
 * A region with a bound window is busy. ibv_dereg_mr() cannot be left to say so: mlx5 deregisters
 * it anyway, and Soft-RoCE says EINVAL.
 */
static int detach(struct region_device *memory, void *key)
{
	const struct rdma_device *device = container_of(memory, struct rdma_device, memory);
	struct registration *registration = key;
	const struct rdma_link *link;

	LIST_FOREACH(link, &device->on_control.links, on_control.entry) {
		if (remote_exposes(&link->remote, registration->mr))
			return -EBUSY;
	}
	ibv_dereg_mr(registration->mr);
	free(registration);
	return 0;
}

/*
 * Whether the device has type 2 memory windows. It must both claim them and allocate one: bnxt_re
 * claims windows that it lacks, and irdma, which makes no claim, binds its own as type 1.
 */
static bool try_window(const struct rdma_device *device)
{
	bool claimed = device->limits.device_cap_flags &
		       (IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
	struct ibv_mw *mw =
		claimed && !device->iwarp ? ibv_alloc_mw(device->pd, IBV_MW_TYPE_2) : NULL;

	if (mw)
		ibv_dealloc_mw(mw);
	else
		log_line(GYRE_LOG_NOTICE,
			 "%s has no memory windows; bulk payloads take a second connection",
			 device->name);
	return mw != NULL;
}

static bool ends_cq(const struct ibv_async_event *event, const struct completion_queue *cq)
{
	return event->event_type == IBV_EVENT_DEVICE_FATAL ||
	       (event->event_type == IBV_EVENT_CQ_ERR && event->element.cq == cq->verbs);
}

/* Returns the link's failure, if the event is one. */
static int follow_for_link(const struct ibv_async_event *event, struct rdma_link *link)
{
	enum ibv_event_type type = event->event_type;
	bool qp_failed = type == IBV_EVENT_QP_FATAL || type == IBV_EVENT_QP_REQ_ERR ||
			 type == IBV_EVENT_QP_ACCESS_ERR;

	if (type == IBV_EVENT_COMM_EST && event->element.qp == link->qp)
		rdma_notify(link->on_control.cm.id, type);
	if (type == IBV_EVENT_PORT_ERR && event->element.port_num == link->port)
		return fail(-ENETDOWN, "%s port %u went down; check its cable and its interface",
			    link->device->name, link->port);
	if ((qp_failed && event->element.qp == link->qp) || ends_cq(event, link->cq) ||
	    (link->conduit_qp.cq && ends_cq(event, link->conduit_qp.cq)))
		return fail(-EIO, "%s reports: %s; see the kernel's log", link->device->name,
			    ibv_event_type_str(type));
	return 0;
}

static void follow_event(struct rdma_device *device, const struct ibv_async_event *event)
{
	struct completion_queue *cq;
	struct rdma_link *link;

	LIST_FOREACH(cq, &device->on_control.cqs, on_control.entry)
		cq->on_control.broken |= ends_cq(event, cq);
	LIST_FOREACH(link, &device->on_control.links, on_control.entry)
		link_break(&link->link, link->qp ? follow_for_link(event, link) : 0);
}

static void read_events(struct watch *watch)
{
	struct rdma_device *device = container_of(watch, struct rdma_device, on_control.events);
	struct ibv_async_event event;

	if (ibv_get_async_event(device->context, &event) == 0) {
		follow_event(device, &event);
		ibv_ack_async_event(&event);
	} else if (errno != EAGAIN && errno != EINTR) {
		device_note_removal(device->service, device->context);
	}
}

/*
 * The process has one context for each device, and whoever reads an event first takes it. A host
 * with an EAL of its own may need the events, so Gyre leaves them. Its links then notice a failure
 * later, by their completions or their watchdog.
 */
static int watch_events(struct rdma_device *device)
{
	int fd = device->context->async_fd;

	device->on_control.events = (struct watch){ .fd = fd, .ready = read_events };
	if (eal_is_the_hosts())
		return 0;
	fcntl(fd, F_SETFL, O_NONBLOCK);
	return control_watch(device->service->gyre->control, &device->on_control.events, EPOLLIN);
}

static void put_spare(struct rdma_device *device, struct buffer *buffer)
{
	device->on_control.spare[device->on_control.spare_count++] = buffer;
	device->service->gyre->pool.on_control.set_aside++;
}

static struct buffer *take_spare(struct rdma_device *device)
{
	device->service->gyre->pool.on_control.set_aside--;
	return device->on_control.spare[--device->on_control.spare_count];
}

static void gather_spares(struct rdma_device *device)
{
	struct pool *pool = &device->service->gyre->pool;
	unsigned share = MAX(pool->classes[BUFFER_SMALL].count / 16, LINK_BUFFERS);
	struct buffer *buffer;

	device->on_control.spares_wanted = MIN(share, RTE_DIM(device->on_control.spare));
	while (device->on_control.spare_count < device->on_control.spares_wanted &&
	       (buffer = pool_get(pool, NULL, BUFFER_SMALL)))
		put_spare(device, buffer);
}

struct buffer *device_take_buffer(struct rdma_device *device, int node)
{
	struct pool *pool = &device->service->gyre->pool;
	struct buffer *buffer = pool_get_on(pool, node, BUFFER_SMALL);

	if (buffer)
		return buffer;
	pool_recall(pool);
	return device->on_control.spare_count > 0 ? take_spare(device) : NULL;
}

void device_return_buffer(struct rdma_device *device, struct buffer *buffer)
{
	if (device->on_control.spare_count < device->on_control.spares_wanted)
		put_spare(device, buffer);
	else
		pool_put(&device->service->gyre->pool, NULL, buffer);
}

static int open_device(struct rdma_device *device)
{
	struct regions *regions = &device->service->gyre->regions;

	snprintf(device->name, sizeof(device->name), "%s",
		 ibv_get_device_name(device->context->device));
	device->iwarp = device->context->device->transport_type == IBV_TRANSPORT_IWARP;
	errno = ibv_query_device(device->context, &device->limits);
	if (errno)
		return fail_errno("cannot query %s", device->name);
	device->pd = ibv_alloc_pd(device->context);
	if (!device->pd)
		return fail_errno("cannot create a protection domain on %s", device->name);
	device->has_windows = device->service->gyre->opts.memory_windows && try_window(device);
	device->invalidations_fail =
		!(device->limits.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS);
	device->on_control.relaxed = device->service->gyre->opts.relaxed_ordering;
	device->memory = (struct region_device){ .attach = attach, .detach = detach };

	int error = regions_add_device(regions, &device->memory);

	if (error)
		return error;
	device->on_control.registered = true;
	device->pool_key = ((struct registration *)regions->pool.key[device->memory.index])->lkey;
	gather_spares(device);
	return watch_events(device);
}

static struct rdma_device *find(struct cm_service *service, const struct ibv_context *context)
{
	struct rdma_device *device;

	LIST_FOREACH(device, &service->devices, on_control.entry) {
		if (device->context == context && !device->on_control.removed)
			break;
	}
	return device;
}

static int find_or_open(struct cm_service *service, struct ibv_context *context,
			struct rdma_device **result)
{
	*result = find(service, context);
	if (*result)
		return 0;

	struct rdma_device *device = calloc(1, sizeof(*device));

	if (!device)
		return fail(-ENOMEM, "cannot allocate an RDMA device");
	device->service = service;
	device->context = context;
	LIST_INSERT_HEAD(&service->devices, device, on_control.entry);

	int error = open_device(device);

	if (error)
		device_close(device);
	else
		*result = device;
	return error;
}

/* The same address can lead to another device, if two share an interface. */
static void bind_anchor(struct rdma_device *device, const struct rdma_cm_id *beside)
{
	struct sockaddr_storage address = beside->route.addr.src_storage;
	struct rdma_cm_id *id;

	if (cm_create_id(device->service, NULL, &id) != 0)
		return;
	((struct sockaddr_in *)&address)->sin_port = 0;
	if (rdma_bind_addr(id, (struct sockaddr *)&address) == 0 && id->verbs == device->context)
		device->on_control.anchor = id;
	else
		rdma_destroy_id(id);
}

int device_get(struct cm_service *service, struct rdma_cm_id *id, struct rdma_device **device)
{
	int error = find_or_open(service, id->verbs, device);

	if (!error && !(*device)->on_control.anchor)
		bind_anchor(*device, id);
	return error;
}

int device_try_any(struct cm_service *service)
{
	struct ibv_context **contexts = rdma_get_devices(NULL);
	struct rdma_device *device = NULL;

	if (!contexts)
		return 0;

	int error = contexts[0] ? find_or_open(service, contexts[0], &device) : 0;

	if (device)
		device_close_if_unused(device);
	rdma_free_devices(contexts);
	return error;
}

void device_close(struct rdma_device *device)
{
	struct gyre *gyre = device->service->gyre;

	control_watch(gyre->control, &device->on_control.events, 0);
	if (device->on_control.registered)
		regions_remove_device(&gyre->regions, &device->memory);
	while (device->on_control.spare_count > 0)
		pool_put(&gyre->pool, NULL, take_spare(device));
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	if (device->on_control.anchor)
		rdma_destroy_id(device->on_control.anchor);
	/*
	 * librdmacm closes a removed device's context only once it has listed the devices again.
	 * Until then the removal of a software device does not finish, and its name stays taken.
	 */
	struct ibv_context **contexts = device->on_control.removed ? rdma_get_devices(NULL) : NULL;

	if (contexts)
		rdma_free_devices(contexts);
	LIST_REMOVE(device, on_control.entry);
	free(device);
}

void device_close_if_unused(struct rdma_device *device)
{
	if ((device->on_control.removed || !device->on_control.anchor) &&
	    LIST_EMPTY(&device->on_control.links))
		device_close(device);
}

void device_note_removal(struct cm_service *service, struct ibv_context *context)
{
	struct rdma_device *device = find(service, context);
	struct rdma_link *link;

	if (!device)
		return;
	log_line(GYRE_LOG_WARNING, "RDMA device %s was removed", device->name);
	device->on_control.removed = true;
	control_watch(service->gyre->control, &device->on_control.events, 0);
	LIST_FOREACH(link, &device->on_control.links, on_control.entry)
		link_break(&link->link, fail(-ENODEV, "RDMA device %s was removed", device->name));
	device_close_if_unused(device);
}
