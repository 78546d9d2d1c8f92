/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A relay on loopback that breaks each link, at any byte, after about BYTES have gone one way.
 * It prints "cut" each time. With "flip" it flips a bit there instead, and carries on.
 * Usage: cutter SERVER_PORT BYTES [flip]     It listens on $CUTTER_PORT, or else on a free one.
 */
#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

struct direction {
	int from;
	int to;
	size_t left;
};

static bool flips;

static void *carry(void *arg)
{
	struct direction *direction = arg;
	char bytes[64 << 10];
	ssize_t count;

	while (direction->left > 0 &&
	       (count = read(direction->from, bytes, MIN(sizeof(bytes), direction->left))) > 0) {
		direction->left -= (size_t)count;
		if (flips && direction->left == 0) {
			bytes[count - 1] ^= 1;
			direction->left = SIZE_MAX;
			puts("flip");
		}
		if (send(direction->to, bytes, (size_t)count, MSG_NOSIGNAL) != count)
			break;
	}
	if (direction->left == 0)
		puts("cut");
	shutdown(direction->from, SHUT_RDWR);
	shutdown(direction->to, SHUT_RDWR);
	close(direction->from);
	close(direction->to);
	free(direction);
	return NULL;
}

/* With descriptors of its own, so that each direction can end by itself. */
static void start_direction(int from, int to, size_t bytes)
{
	struct direction *direction = malloc(sizeof(*direction));
	pthread_t thread;

	if (!direction || setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)))
		err(EXIT_FAILURE, "cannot carry a link");
	*direction = (struct direction){ dup(from), dup(to), bytes / 2 + (size_t)random() % bytes };
	if (pthread_create(&thread, NULL, carry, direction) || pthread_detach(thread))
		errx(EXIT_FAILURE, "cannot start a thread");
}

int main(int argc, char **argv)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *any = (struct sockaddr *)&address;
	socklen_t length = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	size_t bytes = argc >= 3 ? strtoul(argv[2], NULL, 10) : 0;

	if (bytes == 0)
		errx(2, "give SERVER_PORT and BYTES");
	address.sin_port = htons((uint16_t)strtoul(getenv("CUTTER_PORT") ?: "0", NULL, 10));
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, any, length) || listen(listener, 16) ||
	    getsockname(listener, any, &length))
		err(EXIT_FAILURE, "cannot listen");
	flips = argc > 3;
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("listening on tcp://127.0.0.1:%u\n", ntohs(address.sin_port));

	address.sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10));
	for (int client; (client = accept(listener, NULL, NULL)) >= 0;) {
		int server = socket(AF_INET, SOCK_STREAM, 0);

		if (connect(server, any, length) == 0) {
			start_direction(client, server, bytes);
			start_direction(server, client, bytes);
		}
		close(client);
		close(server);
	}
	err(EXIT_FAILURE, "cannot accept");
}
