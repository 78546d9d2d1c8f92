/* SPDX-License-Identifier: BSD-3-Clause */

/* The monitor's socket, and who may use it. */
#include "monitor/monitor.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/un.h>
#include <unistd.h>

#include "env/log.h"
#include "env/random.h"
#include "transport/socket/newcomer.h"

#define BACKLOG  64
#define PAUSE_NS (100 * GYRE_MSEC)

/* An abstract socket has no permissions, so the kernel is asked who has connected. */
static bool may_look(int socket)
{
	struct ucred who;

	return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &who, &(socklen_t){ sizeof(who) }) ==
		       0 &&
	       (who.uid == geteuid() || who.uid == 0);
}

static void accept_one(struct watch *watch)
{
	struct monitor *monitor = container_of(watch, struct monitor, watch);
	int socket = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (socket >= 0) {
		reader_start(monitor, socket, may_look(socket));
	} else if (errno != EAGAIN) {
		newcomers_make_way(-errno);
		/* Out of descriptors, say. The socket stays readable, so it must not be watched. */
		control_watch(monitor->gyre->control, watch, 0);
		control_timer(monitor->gyre->control, &monitor->pause, PAUSE_NS);
	}
}

static void resume_accepting(struct timer *timer)
{
	struct monitor *monitor = container_of(timer, struct monitor, pause);

	if (control_watch(monitor->gyre->control, &monitor->watch, EPOLLIN) != 0)
		control_timer(monitor->gyre->control, timer, PAUSE_NS);
}

/* Tells this process from those of other PID namespaces that have its PID. */
static uint32_t process_tag;

static void draw_process_tag(void)
{
	random_fill(&process_tag, sizeof(process_tag));
}

/*
 * An abstract name goes with its process, however that ends. The name ends in the process's tag,
 * and then in a nonce, which keeps another user from taking the name first.
 */
static int open_socket(struct monitor *monitor)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	uint32_t nonce;

	pthread_once(&once, draw_process_tag);
	random_fill(&nonce, sizeof(nonce));

	int length = snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1,
			      "gyre-monitor/%d/%u/%08" PRIx32 "%08" PRIx32, getpid(),
			      monitor->number, process_tag, nonce);
	socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + (socklen_t)length;
	int fd = monitor->watch.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&name, size) != 0 || listen(fd, BACKLOG) != 0)
		return fail_errno("cannot listen on a Unix socket");
	return control_watch(monitor->gyre->control, &monitor->watch, EPOLLIN);
}

static void forget(struct service *service, struct gyre_reactor *reactor)
{
	look_forget_reactor(container_of(service, struct monitor, service), reactor);
}

/* The monitor has no `quiesce`, so that a drain can be watched. By now no query is left. */
static void destroy(struct service *service)
{
	struct monitor *monitor = container_of(service, struct monitor, service);

	readers_end(monitor);
	control_timer(monitor->gyre->control, &monitor->pause, NEVER);
	if (monitor->watch.fd >= 0) {
		control_watch(monitor->gyre->control, &monitor->watch, 0);
		shutdown(monitor->watch.fd, SHUT_RDWR); /* a forked child may have the socket too */
		close(monitor->watch.fd);
	}
	free(monitor);
}

static int start_on_control(void *arg)
{
	static const struct service_type type = { .destroy = destroy, .forget_reactor = forget };
	static atomic_uint started;
	struct monitor *monitor = malloc(sizeof(*monitor));

	if (!monitor)
		return fail_errno("cannot allocate a monitor");
	*monitor = (struct monitor){
		.gyre = arg,
		.number = started++,
		.watch.ready = accept_one,
	};
	timer_init(&monitor->pause, resume_accepting);
	TAILQ_INIT(&monitor->readers);

	int error = open_socket(monitor);

	if (error)
		destroy(&monitor->service);
	else
		service_add(monitor->gyre, &monitor->service, &type);
	return error;
}

void monitor_start(struct gyre *gyre)
{
	if (control_call(gyre->control, start_on_control, gyre) != 0)
		log_line(GYRE_LOG_WARNING, "gyre-top will not see this process: %s",
			 gyre_last_error());
}
