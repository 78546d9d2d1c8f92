/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * tcp://host:port: a link is a non-blocking socket.
 *
 * On the stream a frame is its prefix, the head, the body, and padding to 8 bytes. The prefix is
 * the two lengths, and on a checked link the check. On a sealed link it is the seal, and a body is
 * never longer than EAGER_MAX: the frame passes whole through a buffer at each end, since it has to
 * be encrypted to somewhere, and is decrypted and verified at one go.
 */
#pragma once

#include "transport/check.h"
#include "transport/secure/seal.h"
#include "transport/socket/socket.h"
#include "transport/tcp/quota.h"

struct prefix {
	uint32_t head_len;
	uint32_t body_len;
	struct frame_check check; /* only on a checked link */
};

#define FRAME_MAX    (sizeof(struct frame_seal) + PACK_MAX + EAGER_MAX) /* is read whole */
#define BUFFER_BYTES (2 * FRAME_MAX)
#define PIECES_MAX   128U

/* What is to be written: runs of the link's own buffer, and bodies where they lie. */
struct output {
	uint8_t *buffer;
	uint32_t used;         /* bytes of `buffer` in closed frames */
	uint32_t queued;       /* the sum of the unwritten pieces' lengths */
	unsigned first, count; /* the pieces from `first` to `count` are unwritten */
	struct prefix *frame;  /* the start of the open frame */
	bool blocked;          /* the owner is to be pumped when all is written */
	struct quota quota;
	struct iovec iov[PIECES_MAX];
	struct hold *hold[PIECES_MAX];
};

/* The progress of a body longer than EAGER_MAX, which is read straight to where place() says. */
struct tcp_stream {
	uint32_t taken;  /* bytes read from the socket, padding included */
	uint32_t placed; /* bytes that had a place; the others were dropped */
	uint32_t sum;    /* of the body so far, on a checked link */
};

struct input {
	uint8_t *buffer;
	uint32_t start, end; /* of what has not been delivered */
	bool streaming;      /* the buffer holds just the prefix and the head of a long body */
	bool short_read;     /* after a long body: the next read takes only SHORT_READ_BYTES */
	struct tcp_stream stream;
};

struct tcp_link {
	struct socket_link socket;
	uint32_t prefix_len; /* what this link uses of struct prefix, or the size of a seal */
	struct input in;
	struct output out;
};

static inline struct tcp_link *tcp_link_of(const struct link *link)
{
	return container_of(link, struct tcp_link, socket.link);
}

/* output.c */
void output_apply_quota(struct tcp_link *link);
bool output_open(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t output_attach(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
		       struct hold *hold);
void output_flush(struct link *link);
bool output_open_sealed(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t output_attach_sealed(struct link *link, struct vector *vector, uint32_t at,
			      uint32_t length, struct hold *hold);
void output_flush_sealed(struct link *link);
bool output_write(struct tcp_link *link); /* whether any bytes went */
void output_abandon(struct link *link);
void output_verify(const struct output *out);

/* input.c: whether any bytes came. */
bool input_read(struct tcp_link *link);
bool input_read_sealed(struct tcp_link *link);

/* link.c: after a read or a write that returned `result`, which is not above 0. */
void tcp_check_failure(struct tcp_link *link, ssize_t result);
