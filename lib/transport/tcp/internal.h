/* SPDX-License-Identifier: BSD-3-Clause */

/* On the stream a frame is its two lengths, the head, the body, and padding to 8 bytes. */
#pragma once

#include "transport/socket/socket.h"
#include "transport/tcp/tcp.h"

struct lengths {
	uint32_t head_len;
	uint32_t body_len;
};

#define CHUNK_MAX    (1U << 20)
#define FRAME_MAX    (sizeof(struct lengths) + PACK_MAX + EAGER_MAX) /* that is gathered whole */
#define BUFFER_BYTES (2 * FRAME_MAX)
#define PIECES_MAX   128U

/* What is to be written: runs of the link's own buffer, and bodies where they lie. */
struct output {
	uint8_t *buffer;
	uint32_t used;
	uint32_t queued; /* bytes in the pieces */
	unsigned first, count;
	struct lengths *frame; /* the open one */
	bool blocked;          /* the owner is to be pumped when all is written */
	struct iovec iov[PIECES_MAX];
	struct hold *hold[PIECES_MAX];
};

struct input {
	uint8_t *buffer;
	uint32_t start, end; /* of what has not been delivered */
	/* While a long body goes straight to its place, its frame starts the buffer. */
	bool streaming;
	bool lean; /* the last frame was such a one, and so the next may be */
	uint32_t streamed;
};

struct tcp_link {
	struct socket_link socket;
	struct source source;
	struct input in;
	struct output out;
};

static inline struct tcp_link *tcp_link_of(struct link *link)
{
	return container_of(link, struct tcp_link, socket.link);
}

/* output.c */
bool output_open(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t output_attach(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
		       struct hold *hold);
void output_flush(struct link *link);
bool output_write(struct tcp_link *link); /* whether any bytes went */
void output_abandon(struct link *link);

/* input.c: whether any bytes came. */
bool input_read(struct tcp_link *link);

/* link.c: after a read or a write that returned `result`, which is not above 0. */
void tcp_check_failure(struct tcp_link *link, ssize_t result);
