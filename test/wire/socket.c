/* SPDX-License-Identifier: BSD-3-Clause */

/* The socket of a peer. */
#include "socket.h"

static int socket_for(const struct sockaddr *name)
{
	int fd = socket(name->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	CHECK_GE(fd, 0);
	return fd;
}

static void stop_listening(void *peer)
{
	close(socket_peer_of(peer)->listener);
}

void socket_listen(struct peer *peer, const void *name, socklen_t length)
{
	int listener = socket_peer_of(peer)->listener = socket_for(name);

	defer(stop_listening, peer);
	CHECK_OK(bind(listener, name, length));
	CHECK_OK(listen(listener, SOMAXCONN));
}

void socket_take_request(struct peer *peer, uint8_t *request)
{
	struct socket_peer *self = socket_peer_of(peer);

	AWAIT((self->socket = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >
	      0);
	socket_read(peer, request, REQUEST_BYTES);
}

void socket_ask(struct peer *peer, const void *name, socklen_t length, const uint8_t *request)
{
	int fd = socket_peer_of(peer)->socket = socket_for(name);

	CHECK(connect(fd, name, length) == 0 || errno == EINPROGRESS);
	socket_write(peer, request, REQUEST_BYTES);
}

void socket_hang_up(struct peer *peer)
{
	struct socket_peer *self = socket_peer_of(peer);

	if (self->socket > 0)
		close(self->socket);
	self->socket = 0;
}

/* Moves past the bytes that a call has taken or given. False if it has to be repeated. */
static bool advance(struct iovec *rest, ssize_t moved)
{
	if (moved == 0 || (moved < 0 && errno != EAGAIN))
		FAIL("the library has ended the link");
	if (moved > 0)
		*rest = (struct iovec){ (uint8_t *)rest->iov_base + moved,
					rest->iov_len - (size_t)moved };
	return rest->iov_len == 0;
}

static bool read_some(struct socket_peer *self, struct iovec *rest)
{
	_Alignas(struct cmsghdr) uint8_t space[CMSG_SPACE(sizeof(int))];
	struct msghdr message = {
		.msg_iov = rest,
		.msg_iovlen = 1,
		.msg_control = space,
		.msg_controllen = sizeof(space),
	};
	ssize_t moved = recvmsg(self->socket, &message, MSG_CMSG_CLOEXEC);
	const struct cmsghdr *control = moved > 0 ? CMSG_FIRSTHDR(&message) : NULL;

	if (control)
		memcpy(&self->parcel, CMSG_DATA(control), sizeof(self->parcel));
	return advance(rest, moved);
}

void socket_read(struct peer *peer, void *data, size_t length)
{
	struct iovec rest = { data, length };

	AWAIT(length == 0 || read_some(socket_peer_of(peer), &rest));
}

void socket_write(struct peer *peer, const void *data, size_t length)
{
	struct iovec rest = { (void *)data, length };
	int fd = socket_peer_of(peer)->socket;

	AWAIT(length == 0 || advance(&rest, send(fd, rest.iov_base, rest.iov_len, MSG_NOSIGNAL)));
}
