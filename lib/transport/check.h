/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Checking frames with CRC32C, in the same way on every transport.
 *
 * On a checked link each frame carries a struct frame_check. It has three sums, so that a stream's
 * reader can trust the lengths before it waits for that many bytes, and the head before it places
 * the body. A function that finds a mismatch fails the link, and returns false.
 */
#pragma once

#include "transport/transport.h"

struct frame_check {
	uint32_t serial;  /* of the frame on its link, so that a lost or repeated one shows */
	uint32_t lengths; /* the sum of the head's length, the body's length and the serial */
	uint32_t body;    /* the sum of the body */
	uint32_t head;    /* the sum of the three words above, and then the head */
};

static_assert(sizeof(struct frame_check) == 16, "the check is part of the protocol");

/* The bytes that a check adds to each frame of this link. */
static inline uint32_t check_len(const struct link *link)
{
	return link->checked ? (uint32_t)sizeof(struct frame_check) : 0;
}

/* Continues a CRC32C, which starts at 0. */
uint32_t check_sum(uint32_t sum, const void *data, size_t length);

/* The CRC32C of `length` bytes of a vector, from `at`. */
uint32_t check_sum_vector(struct vector *vector, uint32_t at, uint32_t length);

/* The check of the next frame that the link sends. It does not read `frame->body`. */
struct frame_check check_make(struct link *link, const struct frame *frame, uint32_t body_sum);

/* Verify a frame that arrives, in this order. The first two may be repeated; the last may not. */
bool check_lengths(struct link *link, const struct frame_check *check, const struct frame *frame);
bool check_head(struct link *link, const struct frame_check *check, const struct frame *frame);
bool check_body(struct link *link, const struct frame_check *check, uint32_t body_sum);

/* The last two steps, for a frame that lies whole in memory. */
bool check_contents(struct link *link, const struct frame_check *check, const struct frame *frame);

/* All three, for a whole frame whose head ends with its check. It takes that off the head. */
bool check_and_strip(struct link *link, struct frame *frame);

/* Fails a link because `what` arrived damaged, and counts and logs that. It returns false. */
bool check_mismatch(struct link *link, const char *what) __attribute__((cold));
