/* SPDX-License-Identifier: BSD-3-Clause */

/* A relay on loopback between clients and a server, which can mistreat what it carries. */
#pragma once

#include "server.h"

#define RELAY_LINKS 16U

enum direction {
	TO_SERVER,
	TO_CLIENT,
};

struct relay {
	const char *address;
	size_t most;  /* bytes that it passes on in one step, each way */
	bool stalled; /* it passes on nothing, and takes nothing in */
	unsigned accepted;
	size_t rate;            /* see relay_limit(); or 0 */
	uint64_t busy_until[2]; /* when the bytes that it has passed on would have gone, at that
				   rate */

	/* Positions count all the bytes that went in one direction. SIZE_MAX is never. */
	size_t position[2];
	size_t flip_at[2];  /* the byte that gets a bit flipped */
	size_t reset_at[2]; /* the byte in whose place the link is reset */

	/* The first bytes that went to the server since `taped` was last set to 0. */
	uint8_t tape[16 * KIB];
	size_t taped;

	/* Moves one link's bytes in one direction. Another function ignores all that is above. */
	bool (*pass)(struct relay *relay, unsigned link, enum direction direction);
	void *user;

	int listener;
	uint16_t server_port;
	int links[RELAY_LINKS][2]; /* each link's sockets by the direction that they lead in */
};

/* It runs in step(). */
struct relay *relay_new(const struct server *server);

/* Before a link is made: passes on so many bytes a second each way, and buffers few. */
void relay_limit(struct relay *relay, size_t rate);

/* Closes both sockets of one of its links. */
void relay_end_link(int link[2], bool reset);

/* A non-blocking socket that is connected to a port on loopback. */
int socket_to(uint16_t port);

/* Closes a socket with a reset. */
void socket_reset(int fd);
