/* SPDX-License-Identifier: BSD-3-Clause */

/* Version 1 on TCP. */
#include <netinet/in.h>

#include "seals.h"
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
	uint32_t head_at = peer->sealed ? SEAL_BYTES : 8 + check_bytes_of(peer);
	struct bytes whole = bytes_new(head_at + frame.head.length + ALIGNED(frame.body.length, 8));
	struct frame copy = { { whole.data + head_at, frame.head.length },
			      { whole.data + head_at + frame.head.length, frame.body.length } };

	put(whole.data, 4, frame.head.length);
	put(whole.data + 4, 4, frame.body.length);
	memcpy(copy.head.data, frame.head.data, frame.head.length);
	memcpy(copy.body.data, frame.body.data, frame.body.length);
	if (peer->sealed)
		frame_seal(peer, copy, whole.data);
	else
		frame_check(peer, copy, whole.data + 8);
	socket_write(peer, whole.data, whole.length);
}

static struct frame receive_frame(struct peer *peer)
{
	uint8_t start[SEAL_BYTES]; /* the lengths, and the rest of a seal or a check */

	socket_read(peer, start, peer->sealed ? SEAL_BYTES : 8 + check_bytes_of(peer));

	uint32_t head_len = (uint32_t)get(start, 4), body_len = (uint32_t)get(start + 4, 4);

	CHECK_LE(head_len, HEAD_BYTES);
	CHECK_LE(body_len, peer->sealed ? SEALED_BODY_MAX : BODY_MAX);

	struct frame frame = { bytes_new(head_len), { scratch(body_len + 8), body_len } };

	socket_read(peer, frame.head.data, head_len);
	socket_read(peer, frame.body.data, ALIGNED(body_len, 8));
	if (peer->sealed)
		frame_unseal(peer, frame, start);
	else
		frame_verify(peer, frame, start + 8);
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
