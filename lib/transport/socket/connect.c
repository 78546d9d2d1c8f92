/* SPDX-License-Identifier: BSD-3-Clause */

/* Connecting a stream socket, and waiting on the control thread for the server's verdict. */
#include <sys/epoll.h>
#include <unistd.h>

#include "transport/socket/socket.h"

int socket_open(struct socket_link *link, int domain)
{
	link->watch.fd = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	link->has_socket = link->watch.fd >= 0;
	return link->has_socket ? 0 : fail_errno("cannot create a socket");
}

static int send_request(struct socket_link *link)
{
	int error = 0;

	getsockopt(link->watch.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	errno = error;
	if (error ||
	    send(link->watch.fd, link->link.request, CONNECT_BYTES, MSG_NOSIGNAL) != CONNECT_BYTES)
		return fail_errno("cannot connect");
	link->asked = true;
	link->link.reached = true;
	return control_watch(socket_control(link), &link->watch, EPOLLIN);
}

/* Reads on. A descriptor that comes with it becomes the parcel; the kernel closes any others. */
static int read_verdict(struct socket_link *link)
{
	struct iovec iov = { (uint8_t *)&link->verdict + link->verdict_len,
			     sizeof(link->verdict) - link->verdict_len };
	_Alignas(struct cmsghdr) uint8_t space[CMSG_SPACE(sizeof(int))];
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = space,
		.msg_controllen = link->has_parcel ? 0 : CMSG_LEN(sizeof(int)),
	};
	ssize_t got = recvmsg(link->watch.fd, &message, MSG_CMSG_CLOEXEC);

	if (got < 0)
		return errno == EAGAIN ? 0 : fail_errno("the connect request got no answer");
	if (got == 0)
		return fail(-ECONNRESET,
			    "the peer closed the connection without an answer; check that "
			    "a Gyre server listens there");

	const struct cmsghdr *control = CMSG_FIRSTHDR(&message);

	if (control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS) {
		memcpy(&link->parcel, CMSG_DATA(control), sizeof(link->parcel));
		link->has_parcel = true;
	}
	link->verdict_len += (size_t)got;
	return 0;
}

static void drop_parcel(struct socket_link *link)
{
	if (link->has_parcel)
		close(link->parcel);
	link->has_parcel = false;
}

static void socket_is_ready(struct watch *watch)
{
	struct socket_link *link = container_of(watch, struct socket_link, watch);
	int error = link->asked ? read_verdict(link) : send_request(link);

	if (!error && link->verdict_len < sizeof(link->verdict))
		return;
	control_watch(socket_control(link), watch, 0);
	if (!error)
		error = verdict_read(&link->link, &link->verdict);
	if (!error)
		error = link->family->connected(link, link->has_parcel ? link->parcel : -1);
	drop_parcel(link);
	if (error)
		link_break(&link->link, error);
	else
		link_ready(&link->link);
}

int socket_connect(struct socket_link *link, const struct socket_family *family,
		   const struct sockaddr *peer, socklen_t length)
{
	link->family = family;
	link->watch.ready = socket_is_ready;
	if (connect(link->watch.fd, peer, length) != 0 && errno != EINPROGRESS)
		return fail_errno("cannot connect");
	return control_watch(socket_control(link), &link->watch, EPOLLOUT);
}

void socket_close(struct link *base)
{
	struct socket_link *link = container_of(base, struct socket_link, link);

	drop_parcel(link);
	if (!link->has_socket)
		return;
	control_watch(socket_control(link), &link->watch, 0);
	shutdown(link->watch.fd, SHUT_RDWR); /* a forked child may have the socket too */
	close(link->watch.fd);
}
