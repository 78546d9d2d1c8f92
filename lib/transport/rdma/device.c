/* SPDX-License-Identifier: BSD-3-Clause */

/* A device, as one runtime uses it: its protection domain, memory keys and events. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "env/eal.h"
#include "env/log.h"
#include "transport/rdma/internal.h"

/* No region has remote rights of its own. A peer gets in only through a window. */
static int attach(struct region_device *memory, void *address, size_t length, void **key)
{
	struct rdma_device *device = container_of(memory, struct rdma_device, memory);
	unsigned access = IBV_ACCESS_LOCAL_WRITE | (device->has_windows ? IBV_ACCESS_MW_BIND : 0);

	if (device->gone)
		return 0;
	*key = ibv_reg_mr(device->pd, address, length, access);
	return *key ? 0 : explain_registration(device->name, length);
}

/* The drivers cannot be asked: under a bound window mlx5 deregisters, and Soft-RoCE says EINVAL. */
static int detach(struct region_device *memory, void *key)
{
	const struct rdma_device *device = container_of(memory, struct rdma_device, memory);
	const struct rdma_link *link;

	LIST_FOREACH(link, &device->links, entry) {
		if (windows_expose(link, key))
			return -EBUSY;
	}
	ibv_dereg_mr(key);
	return 0;
}

/*
 * Neither the claim nor the trial is enough. bnxt_re claims windows that it lacks, and irdma, which
 * makes no claim, allocates them but binds them as type 1.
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
			 "%s has no memory windows; bulk payloads travel as frames", device->name);
	return mw != NULL;
}

static bool ends_queue(const struct ibv_async_event *event, const struct rdma_queue *queue)
{
	return event->event_type == IBV_EVENT_DEVICE_FATAL ||
	       (event->event_type == IBV_EVENT_CQ_ERR && event->element.cq == queue->cq);
}

static bool concerns(const struct ibv_async_event *event, const struct rdma_link *link)
{
	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
		return event->element.qp == link->qp;
	case IBV_EVENT_PORT_ERR:
		return event->element.port_num == link->port;
	default:
		return ends_queue(event, link->queue);
	}
}

static void follow_event(struct rdma_device *device, const struct ibv_async_event *event)
{
	struct rdma_queue *queue;
	struct rdma_link *link;

	LIST_FOREACH(queue, &device->queues, entry)
		queue->broken |= ends_queue(event, queue);
	LIST_FOREACH(link, &device->links, entry) {
		if (!link->qp || !concerns(event, link))
			continue;
		if (event->event_type == IBV_EVENT_COMM_EST)
			rdma_notify(link->id, event->event_type);
		else if (event->event_type == IBV_EVENT_PORT_ERR)
			link_break(&link->link, fail(-ENETDOWN,
						     "%s port %u went down; check its cable "
						     "and its interface",
						     device->name, link->port));
		else
			link_break(&link->link,
				   fail(-EIO, "%s reports: %s; see the kernel's log", device->name,
					ibv_event_type_str(event->event_type)));
	}
}

static void read_events(struct watch *watch)
{
	struct rdma_device *device = container_of(watch, struct rdma_device, events);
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
 * with an EAL of its own may need them, and links notice failures without them, only later.
 */
static int watch_events(struct rdma_device *device)
{
	device->events = (struct watch){ .fd = device->context->async_fd, .ready = read_events };
	if (eal_is_the_hosts())
		return 0;
	fcntl(device->events.fd, F_SETFL, O_NONBLOCK);
	return control_watch(device->service->gyre->control, &device->events, EPOLLIN);
}

static void put_spare(struct rdma_device *device, struct buffer *buffer)
{
	device->spare[device->spare_count++] = buffer;
	device->service->gyre->pool.on_control.set_aside++;
}

static struct buffer *take_spare(struct rdma_device *device)
{
	device->service->gyre->pool.on_control.set_aside--;
	return device->spare[--device->spare_count];
}

static void gather_spares(struct rdma_device *device)
{
	struct pool *pool = &device->service->gyre->pool;
	struct buffer *buffer;

	device->spares_wanted = MIN(RTE_DIM(device->spare),
				    MAX(pool->classes[BUFFER_SMALL].count / 16, LINK_BUFFERS));
	while (device->spare_count < device->spares_wanted &&
	       (buffer = pool_get(pool, NULL, BUFFER_SMALL)))
		put_spare(device, buffer);
}

struct buffer *device_take_buffer(struct rdma_device *device)
{
	struct pool *pool = &device->service->gyre->pool;
	struct buffer *buffer = pool_get(pool, NULL, BUFFER_SMALL);

	if (buffer)
		return buffer;
	pool_recall(pool);
	return device->spare_count > 0 ? take_spare(device) : NULL;
}

void device_return_buffer(struct rdma_device *device, struct buffer *buffer)
{
	if (device->spare_count < device->spares_wanted)
		put_spare(device, buffer);
	else
		pool_put(&device->service->gyre->pool, NULL, buffer);
}

static int device_open(struct rdma_device *device)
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
	device->has_windows = try_window(device);
	device->memory = (struct region_device){ .attach = attach, .detach = detach };

	int error = regions_add_device(regions, &device->memory);

	if (error)
		return error;
	device->registered = true;
	device->pool_key = ((struct ibv_mr *)regions->pool.key[device->memory.index])->lkey;
	gather_spares(device);
	return watch_events(device);
}

static struct rdma_device *find(struct rdma_service *service, const struct ibv_context *context)
{
	struct rdma_device *device;

	LIST_FOREACH(device, &service->devices, entry) {
		if (device->context == context && !device->gone)
			break;
	}
	return device;
}

static int find_or_open(struct rdma_service *service, struct ibv_context *context,
			struct rdma_device **result)
{
	struct rdma_device *device = find(service, context);

	if (device) {
		*result = device;
		return 0;
	}
	device = calloc(1, sizeof(*device));
	if (!device)
		return fail(-ENOMEM, "cannot allocate an RDMA device");
	device->service = service;
	device->context = context;
	LIST_INSERT_HEAD(&service->devices, device, entry);

	int error = device_open(device);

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
		device->anchor = id;
	else
		rdma_destroy_id(id);
}

/* The device that `id` is bound to. Add a link to it, or call device_close_if_unused(). */
int device_get(struct rdma_service *service, struct rdma_cm_id *id, struct rdma_device **device)
{
	int error = find_or_open(service, id->verbs, device);

	if (!error && !(*device)->anchor)
		bind_anchor(*device, id);
	return error;
}

/* Finds out whether the pool can be registered, when it is not yet known with which device. */
int device_try_any(struct rdma_service *service)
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

/*
 * librdmacm closes a removed device's context only once it has listed the devices again. Until
 * then the removal of a software device does not finish, and its name cannot be used anew.
 */
static void refresh_device_list(void)
{
	struct ibv_context **contexts = rdma_get_devices(NULL);

	if (contexts)
		rdma_free_devices(contexts);
}

void device_close(struct rdma_device *device)
{
	struct gyre *gyre = device->service->gyre;

	control_watch(gyre->control, &device->events, 0);
	if (device->registered)
		regions_remove_device(&gyre->regions, &device->memory);
	while (device->spare_count > 0)
		pool_put(&gyre->pool, NULL, take_spare(device));
	if (device->pd)
		ibv_dealloc_pd(device->pd);
	if (device->anchor)
		rdma_destroy_id(device->anchor);
	if (device->gone)
		refresh_device_list();
	LIST_REMOVE(device, entry);
	free(device);
}

void device_close_if_unused(struct rdma_device *device)
{
	if ((device->gone || !device->anchor) && LIST_EMPTY(&device->links))
		device_close(device);
}

void device_note_removal(struct rdma_service *service, struct ibv_context *context)
{
	struct rdma_device *device = find(service, context);
	struct rdma_link *link;

	if (!device)
		return;
	log_line(GYRE_LOG_WARNING, "RDMA device %s was removed", device->name);
	device->gone = true;
	control_watch(service->gyre->control, &device->events, 0);
	LIST_FOREACH(link, &device->links, entry)
		link_break(&link->link, fail(-ENODEV, "RDMA device %s was removed", device->name));
	device_close_if_unused(device);
}
