/* SPDX-License-Identifier: BSD-3-Clause */

/* The TCP floor: two bare sockets on the loopback interface, both busy-polled. */
#include "floor.h"

#include <err.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static int sockets[2];

static int must(int result, const char *what)
{
	if (result < 0)
		err(EXIT_FAILURE, "%s", what);
	return result;
}

void path_open(size_t size)
{
	struct sockaddr_in in = { .sin_family = AF_INET,
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *address = (struct sockaddr *)&in;
	int listener = must(socket(AF_INET, SOCK_STREAM, 0), "socket"), on = 1;
	socklen_t length = sizeof(in);

	must(bind(listener, address, length), "bind");
	must(listen(listener, 1), "listen");
	must(getsockname(listener, address, &length), "getsockname");
	sockets[CLIENT] = must(socket(AF_INET, SOCK_STREAM, 0), "socket");
	must(connect(sockets[CLIENT], address, length), "connect");
	sockets[SERVER] = must(accept(listener, NULL, NULL), "accept");
	close(listener);
	for (enum side side = CLIENT; side <= SERVER; side++)
		must(setsockopt(sockets[side], IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)),
		     "TCP_NODELAY");
}

void path_send(enum side from, const void *message, size_t size)
{
	if (send(sockets[from], message, size, 0) != (ssize_t)size)
		err(EXIT_FAILURE, "send");
}

void path_receive(enum side at, void *message, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count =
			recv(sockets[at], (char *)message + done, size - done, MSG_DONTWAIT);

		if (count > 0)
			done += (size_t)count;
		else if (count == 0 || errno != EAGAIN)
			err(EXIT_FAILURE, "recv");
	}
}
