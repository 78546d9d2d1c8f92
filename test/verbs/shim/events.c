/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Asynchronous events. A device's descriptor cannot be made readable from here, so whoever watches
 * it is made to watch a bell of ours as well.
 */
#include <dlfcn.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "internal.h"

/* The context that was opened first: the one that has the address under test. */
static struct ibv_context *watched;
static _Atomic int watched_fd = -1;
static int bell;

static struct ibv_async_event raised;
static _Thread_local bool delivered;

void events_attach(struct ibv_context *context)
{
	if (watched)
		return;
	bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	watched = context;
	watched_fd = context->async_fd;
}

int epoll_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
	typeof(epoll_ctl) *real = dlsym(RTLD_NEXT, __func__);

	if (fd == watched_fd && real(epfd, op, bell, event) != 0)
		return -1;
	return real(epfd, op, fd, event);
}

void shim_raise(struct ibv_qp *qp, enum ibv_event_type type)
{
	LOCKED;

	if (qp->context != watched)
		breach("events can be raised only on the first device");
	raised = (struct ibv_async_event){ .event_type = type, .element.qp = qp };
	if (type == IBV_EVENT_CQ_ERR)
		raised.element.cq = qp->send_cq;
	if (type == IBV_EVENT_PORT_ERR || type == IBV_EVENT_PORT_ACTIVE) {
		struct ibv_qp_attr attributes;

		ibv_query_qp(qp, &attributes, IBV_QP_PORT, &(struct ibv_qp_init_attr){ 0 });
		raised.element.port_num = attributes.port_num;
	}
	eventfd_write(bell, 1);
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	LOCKED;
	eventfd_t rings;

	if (context == watched && eventfd_read(bell, &rings) == 0) {
		*event = raised;
		delivered = true;
		return 0;
	}

	int result = REAL(ibv_get_async_event)(context, event);

	counts.overruns += result == 0 && event->event_type == IBV_EVENT_CQ_ERR;
	return result;
}

/*
 * Verbs counts acknowledgements, and must get none for an event that the kernel did not send. A
 * real one goes without the lock, which another thread may hold while ibv_destroy_qp() waits for
 * it.
 */
void ibv_ack_async_event(struct ibv_async_event *event)
{
	if (!delivered) {
		REAL(ibv_ack_async_event)(event);
		return;
	}

	LOCKED;

	counts.events_handled++;
	delivered = false;
}
