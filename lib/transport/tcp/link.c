/* SPDX-License-Identifier: BSD-3-Clause */

/* Setting up, polling and ending a TCP link. */
#include <linux/sockios.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "transport/tcp/internal.h"

/* What the kernel may hold unsent: a small call waits behind no more than this. */
#define UNSENT_MAX (1 << 20)
/* For how long the peer may take no data at all. */
#define STALL_MS 60000

static void set_option(int socket, int level, int name, int value)
{
	setsockopt(socket, level, name, &value, sizeof(value));
}

static void set_traffic_class(int socket, const struct gyre_link_opts *opts)
{
	if (opts->traffic_class < 0)
		return;
	set_option(socket, IPPROTO_IP, IP_TOS, opts->traffic_class);
	set_option(socket, IPPROTO_IPV6, IPV6_TCLASS, opts->traffic_class);
}

static socklen_t length_of(const struct sockaddr_storage *address)
{
	return address->ss_family == AF_INET6 ? sizeof(struct sockaddr_in6)
					      : sizeof(struct sockaddr_in);
}

void tcp_check_failure(struct tcp_link *link, ssize_t result)
{
	int error = errno;

	if (result == 0)
		link_fail(&link->socket.link, -ECONNRESET, "the peer closed the link");
	else if (error != EAGAIN && error != EINTR)
		link_fail(&link->socket.link, -error, "the connection failed: %s", strerror(error));
}

static inline bool is_open(const struct tcp_link *link)
{
	return likely(link->socket.link.state == LINK_OPEN);
}

static bool poll_socket(struct source *source)
{
	struct tcp_link *link = container_of(source, struct tcp_link, source);
	bool wrote = unlikely(source->wants_output) && is_open(link) && output_write(link);

	/* A write lets go of memory, and whoever hears of that may close the link. */
	return (is_open(link) && input_read(link)) || wrote;
}

/* epoll looks at the socket's state, not at changes, so it needs no last look. */
static bool arm(struct source *source)
{
	return true;
}

/* The buffers are not cleared, so that an idle link leaves their pages untouched. */
static int prepare(struct socket_link *socket)
{
	static const struct source_ops ops = { .poll = poll_socket, .arm = arm, .costly = true };
	struct tcp_link *link = tcp_link_of(&socket->link);
	int fd = socket->watch.fd;

	set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
	set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_MAX);
	set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, STALL_MS);
	link->source = (struct source){ .ops = &ops, .fd = fd };
	link->prefix_len = offsetof(struct prefix, check) + check_len(&socket->link);
	link->in.buffer = malloc(BUFFER_BYTES);
	link->out.buffer = malloc(BUFFER_BYTES);
	return link->in.buffer && link->out.buffer
		       ? 0
		       : fail(-ENOMEM, "cannot allocate a link's buffers");
}

static int identify(int socket, char *peer)
{
	struct sockaddr_storage address = { 0 };

	if (getpeername(socket, (struct sockaddr *)&address, &(socklen_t){ sizeof(address) }) != 0)
		return fail_errno("cannot tell who the peer is");
	address_format(peer, "tcp", (struct sockaddr *)&address);
	return 0;
}

static int accepted(struct socket_link *link, int *parcel)
{
	return prepare(link);
}

static int connected(struct socket_link *link, int parcel)
{
	return prepare(link);
}

static const struct socket_family family = {
	.transport = &tcp_transport,
	.identify = identify,
	.accepted = accepted,
	.connected = connected,
};

static int listen_on(struct listener *listener)
{
	struct sockaddr_storage address;
	struct sockaddr *name = (struct sockaddr *)&address;
	int error = address_resolve(&listener->address, &(struct lookup){ 0 }, &address);

	if (error)
		return error;

	int fd = socket(address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return fail_errno("cannot listen on %s", listener->address.text);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	set_traffic_class(fd, &listener->opts);
	if (bind(fd, name, length_of(&address)) != 0 ||
	    getsockname(fd, name, &(socklen_t){ sizeof(address) }) != 0) {
		error = fail_errno("cannot listen on %s", listener->address.text);
		close(fd);
		return error;
	}
	address_format(listener->address.text, "tcp", name);
	return socket_listen(listener, &family, fd);
}

static void connect_to(struct link *base)
{
	struct socket_link *link = &tcp_link_of(base)->socket;
	struct sockaddr_storage address;
	int error = address_resolve(&base->address, &base->lookup, &address);

	if (!error)
		error = socket_open(link, address.ss_family);
	if (!error) {
		set_traffic_class(link->watch.fd, &base->opts);
		error = socket_connect(link, &family, (struct sockaddr *)&address,
				       length_of(&address));
	}
	if (error)
		link_break(base, error);
}

static int start(struct link *link)
{
	return source_add(link->reactor, &tcp_link_of(link)->source);
}

/*
 * Input that meets a closed socket resets the connection, and the kernel then drops its unsent
 * output. So the socket stays open, and discards its input, until the peer has acknowledged all.
 */
static bool finish(struct link *base)
{
	struct tcp_link *link = tcp_link_of(base);
	int fd = link->source.fd;
	int unacknowledged = 0;
	ssize_t got = recv(fd, link->in.buffer, BUFFER_BYTES, 0);

	if (got == 0 || (got < 0 && errno != EAGAIN))
		return true;
	if (link->out.queued > 0)
		output_write(link);
	if (link->out.queued > 0)
		return false;
	/* The FIN has the peer close, which is quicker than its delayed ACK. It counts as a byte.
	 */
	shutdown(fd, SHUT_WR);
	ioctl(fd, SIOCOUTQ, &unacknowledged);
	return unacknowledged <= 1;
}

static void stop(struct link *link)
{
	source_remove(link->reactor, &tcp_link_of(link)->source);
}

static void release(struct link *base)
{
	struct tcp_link *link = tcp_link_of(base);

	free(link->in.buffer);
	free(link->out.buffer);
}

const struct transport tcp_transport = {
	.scheme = "tcp",
	.has_ports = true,
	.checked_by_default = true,
	.link_size = sizeof(struct tcp_link),
	.listen = listen_on,
	.unlisten = socket_unlisten,
	.connect = connect_to,
	.start = start,
	.open = output_open,
	.attach = output_attach,
	.flush = output_flush,
	.finish = finish,
	.stop = stop,
	.destroy = socket_close,
	.reclaim = output_abandon,
	.release = release,
};
