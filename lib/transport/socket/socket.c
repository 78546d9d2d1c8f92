/* SPDX-License-Identifier: BSD-3-Clause */

/* A link's stream socket, from its creation to its end. */
#include "transport/socket/socket.h"

#include <netinet/in.h>
#include <unistd.h>

int socket_new(int domain, const struct gyre_link_opts *opts)
{
	int fd = socket(domain, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd >= 0 && domain != AF_UNIX && opts->traffic_class >= 0) {
		socket_set_option(fd, IPPROTO_IP, IP_TOS, opts->traffic_class);
		socket_set_option(fd, IPPROTO_IPV6, IPV6_TCLASS, opts->traffic_class);
	}
	return fd;
}

void socket_adopt(struct socket_link *link, const struct socket_family *family, int socket)
{
	link->source = (struct source){ .ops = family->source_ops, .fd = socket };
	link->on_control = (struct socket_connection){ family, { .fd = socket }, .passed_fd = -1 };
}

int socket_start(struct link *link)
{
	return source_add(link->reactor, &socket_link_of(link)->source);
}

void socket_stop(struct link *link)
{
	source_remove(link->reactor, &socket_link_of(link)->source);
}

void socket_destroy(struct link *link)
{
	struct socket_connection *connection = &socket_link_of(link)->on_control;

	lookup_cancel(link);
	newcomer_remove(&connection->newcomer);
	/* If this process lacked a descriptor for the link, the next attempt is to find one. */
	if (connection->verdict.error == 0)
		newcomers_make_way(link->on_control.error);
	if (!connection->family)
		return;
	if (connection->passed_fd >= 0)
		close(connection->passed_fd);
	control_watch(link_control(link), &connection->watch, 0);
	shutdown(connection->watch.fd, SHUT_RDWR); /* a forked child may have the socket too */
	close(connection->watch.fd);
}
