/* SPDX-License-Identifier: BSD-3-Clause */

/* A relay on loopback. It peeks at its input and takes only what it passed on, so it holds none. */
#include "relay.h"

#include "fixture.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#define CHUNK (64 * KIB)

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(port),
				     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
}

static int without_delay(int fd)
{
	CHECK_OK(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)));
	CHECK_OK(fcntl(fd, F_SETFL, O_NONBLOCK));
	return fd;
}

/* A small window stalls with the long segments of loopback. */
static void buffer_little(int fd)
{
	CHECK_OK(setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){ 1448 }, sizeof(int)));
	CHECK_OK(setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 16 * KIB }, sizeof(int)));
}

void relay_limit(struct relay *relay, size_t rate)
{
	relay->rate = rate;
	relay->most = 4 * KIB;
	buffer_little(relay->listener);
}

static int connect_to(uint16_t port, bool limited)
{
	struct sockaddr_in address = loopback(port);
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (limited)
		buffer_little(fd);
	CHECK_OK(connect(fd, (struct sockaddr *)&address, sizeof(address)));
	return without_delay(fd);
}

int socket_to(uint16_t port)
{
	return connect_to(port, false);
}

void socket_reset(int fd)
{
	struct linger abort = { .l_onoff = 1 };

	setsockopt(fd, SOL_SOCKET, SO_LINGER, &abort, sizeof(abort));
	close(fd);
}

void relay_end_link(int link[2], bool reset)
{
	for (unsigned side = 0; side < 2; side++) {
		if (reset)
			socket_reset(link[side]);
		else
			close(link[side]);
		link[side] = -1;
	}
}

static bool link_accept(struct relay *relay, int link[2])
{
	int fd = accept4(relay->listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0)
		return false;
	link[TO_CLIENT] = without_delay(fd);
	link[TO_SERVER] = connect_to(relay->server_port, relay->rate > 0);
	relay->accepted++;
	return true;
}

static bool link_pass(struct relay *relay, unsigned index, enum direction direction)
{
	static uint8_t bytes[CHUNK];
	int *link = relay->links[index];

	if (clock_ns() < relay->busy_until[direction])
		return false;

	size_t position = relay->position[direction];
	size_t until_reset = relay->reset_at[direction] - position;
	ssize_t count =
		recv(link[!direction], bytes, MIN(relay->most, MAX(until_reset, 1)), MSG_PEEK);

	if (count > 0 && until_reset == 0) {
		relay->reset_at[direction] = SIZE_MAX;
		relay_end_link(link, true);
		return true;
	}
	if (count > 0) {
		if (relay->flip_at[direction] - position < (size_t)count)
			bytes[relay->flip_at[direction] - position] ^= 0x40;
		count = send(link[direction], bytes, (size_t)count, MSG_NOSIGNAL);
	}
	if (count > 0 && direction == TO_SERVER) {
		size_t kept = MIN((size_t)count, sizeof(relay->tape) - relay->taped);

		memcpy(relay->tape + relay->taped, bytes, kept);
		relay->taped += kept;
	}
	if (count > 0 && relay->rate)
		relay->busy_until[direction] = clock_ns() + (size_t)count * GYRE_SEC / relay->rate;
	if (count > 0)
		relay->position[direction] +=
			(size_t)recv(link[!direction], bytes, (size_t)count, 0);
	else if (count == 0 || errno != EAGAIN)
		relay_end_link(link, count != 0);
	return count >= 0;
}

static bool relay_poll(void *arg)
{
	struct relay *relay = arg;
	bool accepting = true;
	bool worked = false;

	for (unsigned i = 0; i < RELAY_LINKS && !relay->stalled; i++) {
		int *link = relay->links[i];

		if (link[0] < 0 && accepting)
			accepting = link_accept(relay, link);
		if (link[0] >= 0)
			worked |= relay->pass(relay, i, TO_SERVER);
		if (link[0] >= 0)
			worked |= relay->pass(relay, i, TO_CLIENT);
	}
	return worked;
}

static void relay_end(void *arg)
{
	struct relay *relay = arg;

	relay->stalled = true;
	close(relay->listener);
	for (unsigned i = 0; i < RELAY_LINKS; i++)
		if (relay->links[i][0] >= 0)
			relay_end_link(relay->links[i], false);
}

struct relay *relay_new(const struct server *server)
{
	struct relay *relay = scratch(sizeof(*relay));
	struct gyre_reactor *reactor = reactor_new();
	struct sockaddr_in address = loopback(0);
	socklen_t length = sizeof(address);
	struct gyre_poller *poller;

	*relay = (struct relay){
		.most = CHUNK,
		.pass = link_pass,
		.flip_at = { SIZE_MAX, SIZE_MAX },
		.reset_at = { SIZE_MAX, SIZE_MAX },
		.listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
		.server_port = port_of(server->address),
	};
	memset(relay->links, -1, sizeof(relay->links));
	CHECK_OK(bind(relay->listener, (struct sockaddr *)&address, length));
	CHECK_OK(listen(relay->listener, RELAY_LINKS));
	CHECK_OK(getsockname(relay->listener, (struct sockaddr *)&address, &length));
	relay->address = text("tcp://127.0.0.1:%u", ntohs(address.sin_port));
	CHECK_OK(gyre_reactor_set_mode(reactor, GYRE_MODE_POLL));
	CHECK_OK(gyre_poller_create(reactor, relay_poll, relay, -1, &poller));
	defer(relay_end, relay);
	return relay;
}
