/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * What TCP and shared memory have in common: a stream socket, on which the client sends its connect
 * request and the server its verdict. A descriptor may be passed along with the verdict.
 */
#pragma once

#include "transport/socket/newcomer.h"
#include "transport/verdict.h"

struct socket_link {
	struct link link;
	struct source source; /* polled by the reactor; its descriptor is the socket */

	struct socket_connection {
		const struct socket_family *family; /* NULL until there is a socket */
		struct watch watch;                 /* its descriptor is the socket */
		struct newcomer newcomer;           /* a server's */
		/* A client's, while it connects. */
		int passed_fd;      /* that came with the verdict, or -1 */
		size_t verdict_len; /* the bytes of `verdict` that have arrived */
		struct verdict verdict;
	} on_control;
};

/* How a transport uses its sockets. The functions run on the control thread. */
struct socket_family {
	const struct transport *transport;
	const struct source_ops *source_ops;
	/* Writes the address of a socket's peer, or fails if that peer is not allowed. */
	int (*identify)(int socket, char *peer);
	/*
	 * Readies a link that has been admitted. On a server it may set `*fd` to a descriptor to
	 * pass to the client; on a client `*fd` is that descriptor, or -1. The caller closes it.
	 */
	int (*prepare)(struct socket_link *link, bool is_server, int *fd);
};

static inline struct socket_link *socket_link_of(const struct link *link)
{
	return container_of(link, struct socket_link, link);
}

static inline void socket_set_option(int socket, int level, int name, int value)
{
	setsockopt(socket, level, name, &value, sizeof(value));
}

/* socket.c: a new non-blocking socket with the traffic class of `opts`, or -1 and errno. */
int socket_new(int domain, const struct gyre_link_opts *opts);
/* Gives a link its socket. */
void socket_adopt(struct socket_link *link, const struct socket_family *family, int socket);
/* A transport's start(), stop() and destroy(). */
int socket_start(struct link *link);
void socket_stop(struct link *link);
void socket_destroy(struct link *link);

/* accept.c: a transport's listen() and unlisten(). `address` is rewritten as it was bound. */
int accept_start(struct listener *listener, const struct socket_family *family,
		 struct sockaddr *address, socklen_t length);
void accept_stop(struct listener *listener);

/* connect.c: a transport's connect(). */
int connect_start(struct link *link, const struct socket_family *family,
		  const struct sockaddr *peer, socklen_t length);
