/* SPDX-License-Identifier: BSD-3-Clause */

/* Version 1 on TCP. */
#include <netinet/in.h>

#include "socket.h"
#include "sums.h"

#define BODY_MAX (1U << 20)

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

static const char *listen_on(struct peer *peer)
{
	struct sockaddr_in name = loopback(0);
	socklen_t length = sizeof(name);

	socket_listen(peer, &name, length);
	CHECK_OK(getsockname(socket_peer_of(peer)->listener, (struct sockaddr *)&name, &length));
	return text("tcp://127.0.0.1:%u", ntohs(name.sin_port));
}

static void answer(struct peer *peer, const uint8_t *verdict)
{
	socket_write(peer, verdict, VERDICT_BYTES);
}

static void ask_server(struct peer *peer, const char *address, const uint8_t *request)
{
	struct sockaddr_in name = loopback(port_of(address));

	socket_ask(peer, &name, sizeof(name), request);
}

static void take_answer(struct peer *peer, uint8_t *verdict)
{
	socket_read(peer, verdict, VERDICT_BYTES);
}

static void send_frame(struct peer *peer, struct frame frame)
{
	uint32_t head_at = 8 + check_bytes_of(peer);
	struct bytes whole = bytes_new(head_at + frame.head.length + ALIGNED(frame.body.length, 8));

	put(whole.data, 4, frame.head.length);
	put(whole.data + 4, 4, frame.body.length);
	frame_seal(peer, frame, whole.data + 8);
	memcpy(mempcpy(whole.data + head_at, frame.head.data, frame.head.length), frame.body.data,
	       frame.body.length);
	socket_write(peer, whole.data, whole.length);
}

static struct frame receive_frame(struct peer *peer)
{
	uint32_t lengths[2];
	uint8_t check[CHECK_BYTES];
	uint8_t padding[8];

	socket_read(peer, lengths, sizeof(lengths));
	socket_read(peer, check, check_bytes_of(peer));
	CHECK_LE(lengths[0], HEAD_BYTES);
	CHECK_LE(lengths[1], BODY_MAX);

	struct frame frame = { bytes_new(lengths[0]), bytes_new(lengths[1]) };

	socket_read(peer, frame.head.data, frame.head.length);
	socket_read(peer, frame.body.data, frame.body.length);
	socket_read(peer, padding, -frame.body.length % 8);
	frame_verify(peer, frame, check);
	return frame;
}

const struct framing tcp_framing = {
	.peer_size = sizeof(struct socket_peer),
	.body_max = BODY_MAX,
	.listen = listen_on,
	.take_request = socket_take_request,
	.answer = answer,
	.ask = ask_server,
	.take_answer = take_answer,
	.send = send_frame,
	.receive = receive_frame,
	.hang_up = socket_hang_up,
};
