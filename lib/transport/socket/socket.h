/* SPDX-License-Identifier: BSD-3-Clause */

/* What TCP and shared memory have in common: a stream socket, and a request and a verdict on it. */
#pragma once

#include "transport/verdict.h"

struct socket_link {
	struct link link;
	struct watch watch; /* its descriptor is the socket, once `has_socket` is set */
	bool has_socket;
	/* While it connects. */
	const struct socket_family *family;
	bool asked;
	struct verdict verdict;
	size_t verdict_len;
	int parcel;
	bool has_parcel;
};

/* All on the control thread. */
struct socket_family {
	const struct transport *transport;
	/* Writes the address of the peer of a new socket, or fails to turn it away. */
	int (*identify)(int socket, char *peer);
	/* Readies a link that was let in. It may set `*parcel`, a descriptor for the client. */
	int (*accepted)(struct socket_link *link, int *parcel);
	/* Readies a link that the server has let in. `parcel` is its descriptor, or -1. */
	int (*connected)(struct socket_link *link, int parcel);
};

/* Listens on a socket that is bound, and takes it over whatever happens. */
int socket_listen(struct listener *listener, const struct socket_family *family, int socket);
void socket_unlisten(struct listener *listener);

/* Opens the link's socket. */
int socket_open(struct socket_link *link, int domain);

/* Connects it, and ends in link_ready() or link_break() unless it returns an error. */
int socket_connect(struct socket_link *link, const struct socket_family *family,
		   const struct sockaddr *peer, socklen_t length);

void socket_close(struct link *link);

static inline struct control *socket_control(const struct socket_link *link)
{
	return link->link.reactor->gyre->control;
}
