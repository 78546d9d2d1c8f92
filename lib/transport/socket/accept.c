/* SPDX-License-Identifier: BSD-3-Clause */

/* Accepting stream sockets, and waiting on the control thread for each one's connect request. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "env/clock.h"
#include "env/log.h"
#include "transport/socket/socket.h"

#define BACKLOG       4096
#define ACCEPT_BUDGET 16
#define PAUSE_NS      (50 * GYRE_MSEC)
#define MAKE_WAY_NS   GYRE_MSEC /* for the owners of sockets that make way to close them */

struct acceptor {
	struct listener *listener;
	const struct socket_family *family;
	struct control *control;
	struct watch watch;
	struct timer pause;
	int spare;          /* a descriptor to give up, so that a client can be refused; or -1 */
	uint64_t logged_at; /* the last failure to accept */
	TAILQ_HEAD(, handshake) handshakes; /* oldest first */
	uint32_t handshake_count;
};

/* A connection that has not sent all of its request. */
struct handshake {
	struct acceptor *acceptor;
	struct watch watch;
	struct timer timeout;
	struct newcomer newcomer;
	uint8_t request[CONNECT_BYTES];
	size_t length; /* of `request` so far */
	TAILQ_ENTRY(handshake) entry;
};

/* Frees a handshake, and returns its socket. */
static int end_handshake(struct handshake *handshake)
{
	struct acceptor *acceptor = handshake->acceptor;
	int socket = handshake->watch.fd;

	newcomer_remove(&handshake->newcomer);
	control_watch(acceptor->control, &handshake->watch, 0);
	control_timer(acceptor->control, &handshake->timeout, NEVER);
	TAILQ_REMOVE(&acceptor->handshakes, handshake, entry);
	acceptor->handshake_count--;
	free(handshake);
	return socket;
}

/* A new socket's buffer is empty, so the verdict is never sent in part. */
static int send_verdict(int socket, const struct link *link, int error, int passed_fd)
{
	struct verdict verdict = verdict_make(link, error);
	struct iovec iov = { &verdict, sizeof(verdict) };
	_Alignas(struct cmsghdr) uint8_t space[CMSG_SPACE(sizeof(int))] = { 0 };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (passed_fd >= 0) {
		message.msg_control = space;
		message.msg_controllen = sizeof(space);
		*CMSG_FIRSTHDR(&message) = (struct cmsghdr){
			.cmsg_len = CMSG_LEN(sizeof(int)),
			.cmsg_level = SOL_SOCKET,
			.cmsg_type = SCM_RIGHTS,
		};
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &passed_fd, sizeof(passed_fd));
	}
	if (sendmsg(socket, &message, MSG_NOSIGNAL) != sizeof(verdict) && !error)
		return fail_errno("cannot answer the connect request");
	return error;
}

/*
 * The node of the core on which the kernel received the socket's last packet, which is where the
 * adapter sends that connection's interrupts. Unlike an interface, this sees through bonds, VLANs
 * and containers. A Unix socket has no such core.
 */
static int arrival_node(int socket)
{
	int core = -1;

	getsockopt(socket, SOL_SOCKET, SO_INCOMING_CPU, &core, &(socklen_t){ sizeof(core) });
	return node_of_core(core);
}

/* Admits or refuses a connection whose request is complete, and sends it the verdict. */
static void judge(struct handshake *handshake)
{
	const struct socket_family *family = handshake->acceptor->family;
	struct link *link = link_new(family->transport);
	int error = link ? family->identify(handshake->watch.fd, link->address.text)
			 : fail(-ENOMEM, "it has no memory for a link");

	if (!error) {
		link->arrival_node = arrival_node(handshake->watch.fd);
		error = link_admit(link, handshake->acceptor->listener, handshake->request);
	}

	int socket = end_handshake(handshake), passed_fd = -1;

	if (error) {
		send_verdict(socket, link, error, -1);
		close(socket);
		free(link);
		return;
	}
	socket_adopt(socket_link_of(link), family, socket);
	error = family->prepare(socket_link_of(link), true, &passed_fd);
	error = send_verdict(socket, link, error, passed_fd);
	if (passed_fd >= 0)
		close(passed_fd);
	if (!error)
		newcomer_add(&socket_link_of(link)->on_control.newcomer, socket, link);
	link_connected(link, error);
}

static void read_request(struct watch *watch)
{
	struct handshake *handshake = container_of(watch, struct handshake, watch);
	ssize_t got = recv(watch->fd, handshake->request + handshake->length,
			   CONNECT_BYTES - handshake->length, 0);

	if (got > 0)
		handshake->length += (size_t)got;
	if (handshake->length == CONNECT_BYTES)
		judge(handshake);
	else if (got == 0 || (got < 0 && errno != EAGAIN))
		close(end_handshake(handshake));
}

static void request_timed_out(struct timer *timer)
{
	close(end_handshake(container_of(timer, struct handshake, timeout)));
}

/* A real client sends its request at once, so the oldest handshake is the least likely to end. */
static void evict_oldest(struct acceptor *acceptor)
{
	struct handshake *oldest = TAILQ_FIRST(&acceptor->handshakes);

	error_set("it has its limit of %u unfinished handshakes (max_handshakes)",
		  acceptor->listener->pending_max);
	newcomer_refuse(oldest->watch.fd, -EBUSY);
	close(end_handshake(oldest));
}

static void begin_handshake(struct acceptor *acceptor, int socket)
{
	struct handshake *handshake = calloc(1, sizeof(*handshake));

	if (!handshake) {
		close(socket);
		return;
	}
	if (acceptor->handshake_count >= acceptor->listener->pending_max)
		evict_oldest(acceptor);
	handshake->acceptor = acceptor;
	handshake->watch = (struct watch){ .fd = socket, .ready = read_request };
	timer_init(&handshake->timeout, request_timed_out);
	control_timer(acceptor->control, &handshake->timeout, acceptor->listener->pending_ns);
	TAILQ_INSERT_TAIL(&acceptor->handshakes, handshake, entry);
	acceptor->handshake_count++;
	newcomer_add(&handshake->newcomer, socket, NULL);
	if (control_watch(acceptor->control, &handshake->watch, EPOLLIN) != 0)
		close(end_handshake(handshake));
	else
		read_request(&handshake->watch);
}

static int accept_next(struct acceptor *acceptor)
{
	return accept4(acceptor->watch.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void take_spare(struct acceptor *acceptor)
{
	if (acceptor->spare < 0)
		acceptor->spare = eventfd(0, EFD_CLOEXEC);
}

/* Tells the next client of the shortage. False if another thread got the spare descriptor first. */
static bool refuse_next(struct acceptor *acceptor, int error)
{
	uint8_t request[CONNECT_BYTES];

	if (acceptor->spare < 0 || !newcomers_explain_shortage(error))
		return false;
	close(acceptor->spare);
	acceptor->spare = -1;

	int socket = accept_next(acceptor);

	if (socket >= 0) {
		recv(socket, request, sizeof(request), 0); /* closing with it unread would reset */
		newcomer_refuse(socket, error);
		close(socket);
	}
	take_spare(acceptor);
	return socket >= 0;
}

/* The listener stays readable, so watching it would spin. */
static void pause_accepting(struct acceptor *acceptor, uint64_t delay)
{
	control_watch(acceptor->control, &acceptor->watch, 0);
	control_timer(acceptor->control, &acceptor->pause, delay);
}

/* A client waits, and errno says that descriptors or memory are lacking. */
static void handle_shortage(struct acceptor *acceptor)
{
	int error = fail_errno("%s cannot accept", acceptor->listener->address.text);

	if (log_due(&acceptor->logged_at, clock_now()))
		log_line(GYRE_LOG_WARNING, "%s", gyre_last_error());
	if (newcomers_make_way(error))
		pause_accepting(acceptor, MAKE_WAY_NS);
	else if (!refuse_next(acceptor, error))
		pause_accepting(acceptor, PAUSE_NS);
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

	take_spare(acceptor);
	for (int n = 0; n < ACCEPT_BUDGET; n++) {
		int socket = accept_next(acceptor);

		if (socket < 0) {
			/* These errors come even if no client waits. Only on the first try is one
			 * sure to. */
			if (n == 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS ||
				       errno == ENOMEM))
				handle_shortage(acceptor);
			return;
		}
		begin_handshake(acceptor, socket);
	}
}

int accept_start(struct listener *listener, const struct socket_family *family,
		 struct sockaddr *address, socklen_t length)
{
	struct acceptor *acceptor = malloc(sizeof(*acceptor));
	int fd = socket_new(address->sa_family, &listener->opts);
	int error;

	if (fd >= 0)
		socket_set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (fd >= 0 && address_is_any(&listener->address))
		socket_set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0); /* whatever bindv6only says */
	if (!acceptor || fd < 0 || bind(fd, address, length) != 0 ||
	    getsockname(fd, address, &length) != 0 || listen(fd, BACKLOG) != 0) {
		error = fail_errno("cannot listen on %s", listener->address.text);
	} else {
		*acceptor = (struct acceptor){
			.listener = listener,
			.family = family,
			.control = listener->gyre->control,
			.watch = { .fd = fd, .ready = accept_some },
			.spare = -1,
		};
		timer_init(&acceptor->pause, resume_accepting);
		TAILQ_INIT(&acceptor->handshakes);
		error = control_watch(acceptor->control, &acceptor->watch, EPOLLIN);
	}
	if (!error) {
		take_spare(acceptor);
		listener->state = acceptor;
		return 0;
	}
	if (fd >= 0)
		close(fd);
	free(acceptor);
	return error;
}

void accept_stop(struct listener *listener)
{
	struct acceptor *acceptor = listener->state;

	for (struct handshake *next, *each = TAILQ_FIRST(&acceptor->handshakes); each;
	     each = next) {
		next = TAILQ_NEXT(each, entry);
		close(end_handshake(each));
	}
	control_watch(acceptor->control, &acceptor->watch, 0);
	control_timer(acceptor->control, &acceptor->pause, NEVER);
	shutdown(acceptor->watch.fd, SHUT_RDWR); /* a forked child may have the socket too */
	close(acceptor->watch.fd);
	if (acceptor->spare >= 0)
		close(acceptor->spare);
	free(acceptor);
}
