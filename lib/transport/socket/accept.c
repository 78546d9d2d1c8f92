/* SPDX-License-Identifier: BSD-3-Clause */

/* Accepting stream sockets, and waiting on the control thread for each one's connect request. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "env/log.h"
#include "transport/socket/socket.h"

#define BACKLOG       4096
#define ACCEPT_BUDGET 16
#define PAUSE_NS      (50 * GYRE_MSEC)

struct acceptor {
	struct listener *listener;
	const struct socket_family *family;
	struct control *control;
	struct watch watch;
	struct timer pause;
	bool complained;
	TAILQ_HEAD(, visitor) visitors; /* oldest first */
	uint32_t visitor_count;
};

/* A connection that has not sent all of its request. */
struct visitor {
	struct acceptor *acceptor;
	struct watch watch;
	struct timer limit;
	uint8_t request[CONNECT_BYTES];
	size_t length;
	TAILQ_ENTRY(visitor) entry;
};

/* Returns its socket. */
static int visitor_end(struct visitor *visitor)
{
	struct acceptor *acceptor = visitor->acceptor;
	int socket = visitor->watch.fd;

	control_watch(acceptor->control, &visitor->watch, 0);
	control_timer(acceptor->control, &visitor->limit, NEVER);
	TAILQ_REMOVE(&acceptor->visitors, visitor, entry);
	acceptor->visitor_count--;
	free(visitor);
	return socket;
}

/* A new socket has room for it, so it goes whole or not at all. */
static int send_verdict(int socket, const struct link *link, int error, int parcel)
{
	struct verdict verdict = verdict_make(link, error);
	struct iovec iov = { &verdict, sizeof(verdict) };
	_Alignas(struct cmsghdr) uint8_t space[CMSG_SPACE(sizeof(int))] = { 0 };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (parcel >= 0) {
		message.msg_control = space;
		message.msg_controllen = sizeof(space);
		*CMSG_FIRSTHDR(&message) = (struct cmsghdr){
			.cmsg_len = CMSG_LEN(sizeof(int)),
			.cmsg_level = SOL_SOCKET,
			.cmsg_type = SCM_RIGHTS,
		};
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &parcel, sizeof(parcel));
	}
	if (sendmsg(socket, &message, MSG_NOSIGNAL) != sizeof(verdict) && !error)
		return fail_errno("cannot answer the connect request");
	return error;
}

static void let_in(const struct acceptor *acceptor, struct socket_link *link, int socket)
{
	int parcel = -1;

	link->watch.fd = socket;
	link->has_socket = true;

	int error = acceptor->family->accepted(link, &parcel);

	error = send_verdict(socket, &link->link, error, parcel);
	if (parcel >= 0)
		close(parcel);
	if (error)
		link_break(&link->link, error);
	else
		link_ready(&link->link);
}

static void judge(struct visitor *visitor)
{
	struct acceptor *acceptor = visitor->acceptor;
	struct link *link = link_new(acceptor->family->transport);
	int error = link ? acceptor->family->identify(visitor->watch.fd, link->address.text)
			 : fail(-ENOMEM, "it has no memory for a link");

	if (!error) {
		memcpy(link->request, visitor->request, CONNECT_BYTES);
		error = link_admit(link, acceptor->listener);
	}

	int socket = visitor_end(visitor);

	if (!error) {
		let_in(acceptor, container_of(link, struct socket_link, link), socket);
		return;
	}
	send_verdict(socket, link, error, -1);
	close(socket);
	free(link);
}

static void visitor_speaks(struct watch *watch)
{
	struct visitor *visitor = container_of(watch, struct visitor, watch);
	ssize_t got = recv(watch->fd, visitor->request + visitor->length,
			   CONNECT_BYTES - visitor->length, 0);

	if (got > 0)
		visitor->length += (size_t)got;
	if (visitor->length == CONNECT_BYTES)
		judge(visitor);
	else if (got == 0 || (got < 0 && errno != EAGAIN))
		close(visitor_end(visitor));
}

static void visitor_is_silent(struct timer *timer)
{
	close(visitor_end(container_of(timer, struct visitor, limit)));
}

/* A real client speaks at once, so when there are too many it is the oldest that makes way. */
static void evict_oldest(struct acceptor *acceptor)
{
	struct visitor *oldest = TAILQ_FIRST(&acceptor->visitors);

	error_set("it has its limit of %u unfinished handshakes (max_handshakes)",
		  acceptor->listener->pending_max);
	send_verdict(oldest->watch.fd, NULL, -EBUSY, -1);
	close(visitor_end(oldest));
}

static void receive_visitor(struct acceptor *acceptor, int socket)
{
	struct visitor *visitor = calloc(1, sizeof(*visitor));

	if (!visitor) {
		close(socket);
		return;
	}
	if (acceptor->visitor_count >= acceptor->listener->pending_max)
		evict_oldest(acceptor);
	visitor->acceptor = acceptor;
	visitor->watch = (struct watch){ .fd = socket, .ready = visitor_speaks };
	timer_init(&visitor->limit, visitor_is_silent);
	control_timer(acceptor->control, &visitor->limit, acceptor->listener->pending_ns);
	TAILQ_INSERT_TAIL(&acceptor->visitors, visitor, entry);
	acceptor->visitor_count++;
	if (control_watch(acceptor->control, &visitor->watch, EPOLLIN) != 0)
		close(visitor_end(visitor));
	else
		visitor_speaks(&visitor->watch);
}

/* The connection stays in the backlog and the listener readable, so it must not be watched. */
static void pause_accepting(struct acceptor *acceptor)
{
	error_from_errno("%s cannot accept", acceptor->listener->address.text);
	if (!acceptor->complained)
		log_line(GYRE_LOG_WARNING, "%s", gyre_last_error());
	acceptor->complained = true;
	control_watch(acceptor->control, &acceptor->watch, 0);
	control_timer(acceptor->control, &acceptor->pause, PAUSE_NS);
}

static void resume_accepting(struct timer *timer)
{
	struct acceptor *acceptor = container_of(timer, struct acceptor, pause);

	if (control_watch(acceptor->control, &acceptor->watch, EPOLLIN) != 0)
		control_timer(acceptor->control, timer, PAUSE_NS);
}

static void accept_some(struct watch *watch)
{
	struct acceptor *acceptor = container_of(watch, struct acceptor, watch);

	for (int n = 0; n < ACCEPT_BUDGET; n++) {
		int socket = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (socket < 0) {
			if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS ||
			    errno == ENOMEM)
				pause_accepting(acceptor);
			return;
		}
		acceptor->complained = false;
		receive_visitor(acceptor, socket);
	}
}

int socket_listen(struct listener *listener, const struct socket_family *family, int socket)
{
	struct acceptor *acceptor = malloc(sizeof(*acceptor));
	int error;

	if (!acceptor || listen(socket, BACKLOG) != 0) {
		error = fail_errno("cannot listen on %s", listener->address.text);
	} else {
		*acceptor = (struct acceptor){
			.listener = listener,
			.family = family,
			.control = listener->gyre->control,
			.watch = { .fd = socket, .ready = accept_some },
		};
		timer_init(&acceptor->pause, resume_accepting);
		TAILQ_INIT(&acceptor->visitors);
		error = control_watch(acceptor->control, &acceptor->watch, EPOLLIN);
	}
	if (error) {
		close(socket);
		free(acceptor);
		return error;
	}
	listener->state = acceptor;
	return 0;
}

void socket_unlisten(struct listener *listener)
{
	struct acceptor *acceptor = listener->state;
	struct visitor *next;

	for (struct visitor *visitor = TAILQ_FIRST(&acceptor->visitors); visitor; visitor = next) {
		next = TAILQ_NEXT(visitor, entry);
		close(visitor_end(visitor));
	}
	control_watch(acceptor->control, &acceptor->watch, 0);
	control_timer(acceptor->control, &acceptor->pause, NEVER);
	shutdown(acceptor->watch.fd, SHUT_RDWR); /* a forked child may have the socket too */
	close(acceptor->watch.fd);
	free(acceptor);
}
