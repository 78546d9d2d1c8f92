/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Sealing frames with AES-GCM, in the same way on every transport that can.
 *
 * On a sealed link each frame carries a struct frame_seal in place of a struct frame_check. Its
 * head and its body are records of their own, so that the head can be verified before the body is
 * placed. A record's nonce comes from its place in the stream, so a frame that is repeated, dropped
 * or moved fails like one that is changed. A function that finds such a frame fails the link, and
 * returns false.
 */
#pragma once

#include "transport/secure/gcm.h"
#include "transport/transport.h"

/* A key is replaced once it has sealed this much, well within the limits of RFC 8446, 5.5. */
#define SEAL_FRAMES_MAX (1U << 23)
#define SEAL_BYTES_MAX  (UINT64_C(1) << 35)

struct frame_seal {
	uint32_t head_len;
	uint32_t body_len;
	uint32_t key_number; /* how many times the sender has replaced its key */
	/* The CRC32C of the words above, so that a reader does not wait for a damaged length. */
	uint32_t sum;
	uint8_t body_tag[GCM_TAG_BYTES]; /* zeros if there is no body */
	uint8_t head_tag[GCM_TAG_BYTES]; /* it covers all of the above too */
};

static_assert(sizeof(struct frame_seal) == 48, "the seal is part of the protocol");

/* What the handshake exports for one direction, and what each key yields for the next. */
struct seal_secret {
	uint8_t key[GCM_KEY_BYTES];
	uint8_t iv[GCM_NONCE_BYTES];
};

/* One direction of a link. */
struct seal_stream {
	struct gcm *gcm;
	uint8_t iv[GCM_NONCE_BYTES];
	uint32_t key_number;
	uint32_t frames; /* under the present key; 0 only before the link's first sealed frame */
	uint64_t bytes;  /* that the present key has sealed; a receiver does not count them */
};

struct seal {
	struct seal_stream out, in;
};

/* Any thread. NULL if there is no memory. Freeing wipes the keys, and accepts NULL. */
struct seal *seal_new(const struct seal_secret *out, const struct seal_secret *in);
void seal_free(struct seal *seal);

/* Where a frame's body is to be sealed from. A frame without one has a `length` of 0. */
struct seal_body {
	struct vector *vector;
	uint32_t at;
	uint32_t length;
};

/*
 * Seals the next frame that the link sends: its head in place, and its body into `to`, with zeros
 * up to a multiple of 8 bytes. Should the cipher fail, so does the link, and no plain text is left.
 */
void seal_frame(struct link *link, struct frame_seal *seal, uint8_t *head, uint32_t head_len,
		struct seal_body body, uint8_t *to);

/* Verify a frame that arrives, in this order. Only the first may be repeated. */
bool seal_check_lengths(struct link *link, const struct frame_seal *seal);
/* Decrypts the head in place. */
bool seal_open_head(struct link *link, struct frame_seal *seal, uint8_t *head);
/*
 * Decrypts the body of a `frame` whose head is set, to where the owner's place() says, or else in
 * place; and completes `frame` to suit. Of a body that fails, that memory holds only zeros.
 */
bool seal_open_body(struct link *link, struct frame_seal *seal, uint8_t *body, struct frame *frame);
