/* SPDX-License-Identifier: BSD-3-Clause */

/* Connecting a stream socket, and waiting on the control thread for the server's verdict. */
#include <sys/epoll.h>
#include <unistd.h>

#include "transport/egress.h"
#include "transport/socket/socket.h"

static int send_request(struct link *link, struct watch *watch)
{
	int error = 0;

	getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	errno = error;
	/* A server may refuse and close before it has the request. Its verdict can still be read.
	 */
	if (error ||
	    (send(watch->fd, link->request, CONNECT_BYTES, MSG_NOSIGNAL) < 0 && errno != EPIPE))
		return fail_errno("cannot connect");
	link->reached = true;
	return control_watch(link_control(link), watch, EPOLLIN);
}

/* Reads more of the verdict. It takes one passed descriptor, and the kernel closes any others. */
static int read_verdict(struct socket_connection *connection)
{
	struct iovec iov = { (uint8_t *)&connection->verdict + connection->verdict_len,
			     sizeof(connection->verdict) - connection->verdict_len };
	_Alignas(struct cmsghdr) uint8_t space[CMSG_SPACE(sizeof(int))];
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = space,
		.msg_controllen = connection->passed_fd >= 0 ? 0 : CMSG_LEN(sizeof(int)),
	};
	ssize_t got = recvmsg(connection->watch.fd, &message, MSG_CMSG_CLOEXEC);

	if (got < 0)
		return errno == EAGAIN ? 0 : fail_errno("the connect request got no answer");
	if (got == 0)
		return fail(-ECONNRESET, "the peer closed the connection without an answer; "
					 "check that a Gyre server listens there");

	const struct cmsghdr *control = CMSG_FIRSTHDR(&message);

	if (control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS)
		memcpy(&connection->passed_fd, CMSG_DATA(control), sizeof(int));
	connection->verdict_len += (size_t)got;
	return 0;
}

/* The socket is watched for output until it has connected, and then for the verdict. */
static void socket_is_ready(struct watch *watch)
{
	struct socket_link *link = container_of(watch, struct socket_link, on_control.watch);
	struct socket_connection *connection = &link->on_control;
	int error =
		link->link.reached ? read_verdict(connection) : send_request(&link->link, watch);

	if (!error && connection->verdict_len < sizeof(connection->verdict))
		return;
	control_watch(link_control(&link->link), watch, 0);
	if (!error)
		error = verdict_read(&link->link, &connection->verdict);
	if (!error)
		error = connection->family->prepare(link, false, &connection->passed_fd);
	if (connection->passed_fd >= 0)
		close(connection->passed_fd);
	connection->passed_fd = -1;
	link_connected(&link->link, error);
}

static int bind_to_source(int socket, const struct address *address, const struct sockaddr *peer)
{
	struct egress egress;

	if (!address_has_source(address))
		return 0;
	return egress_find(&egress, &address->source, NULL, peer) ?: egress_bind(&egress, socket);
}

/* Linux says only EINVAL when the route would carry an address of 127.0.0.0/8 off this host. */
static int explain_connect_failure(const struct address_source *source)
{
	if (errno == EINVAL && source->family == AF_INET && source->ip[0] == IN_LOOPBACKNET)
		return fail(-EADDRNOTAVAIL,
			    "a loopback source cannot reach another host; after the @ write the "
			    "address of one of this host's ports");
	return fail_errno("cannot connect");
}

int connect_start(struct link *base, const struct socket_family *family,
		  const struct sockaddr *peer, socklen_t length)
{
	struct socket_link *link = socket_link_of(base);
	int fd = socket_new(peer->sa_family, &base->opts);
	char server[GYRE_ADDRESS_MAX];

	if (fd < 0)
		return fail_errno("cannot create a socket");
	socket_adopt(link, family, fd);
	link->on_control.watch.ready = socket_is_ready;

	int error = bind_to_source(fd, &base->address, peer);

	if (error)
		return error;
	if (connect(fd, peer, length) != 0 && errno != EINPROGRESS)
		return explain_connect_failure(&base->address.source);

	/* Any user can bind any abstract name, so such a server is checked before it is sent to. */
	error = peer->sa_family == AF_UNIX ? family->identify(fd, server) : 0;

	return error ? error : control_watch(link_control(base), &link->on_control.watch, EPOLLOUT);
}
