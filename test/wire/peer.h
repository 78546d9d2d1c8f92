/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A peer that frames as version 1 of doc/protocol.md does. It shares no code and no constant with
 * the library, so it stays as it is when the library changes. Its functions step while they wait.
 */
#pragma once

#include "fixture.h"

#define REQUEST_BYTES 48U
#define VERDICT_BYTES 144U
#define HEAD_BYTES    4096U
#define SECRET_BYTES  28U

#define ALIGNED(length, unit) ((length) + -(length) % (unit))

enum direction {
	TO_SERVER,
	TO_CLIENT
};

struct bytes {
	uint8_t *data;
	uint32_t length;
};

struct frame {
	struct bytes head, body;
};

struct peer {
	const struct framing *framing;
	enum direction outward;
	bool checked;       /* its frames carry sums.h */
	uint32_t frames[2]; /* that a checked link has carried, in each direction */
	bool sealed;        /* its frames carry seals.h in place of sums.h */
	uint32_t sealed_frames[2];
	uint8_t secrets[2][SECRET_BYTES];
};

struct framing {
	size_t peer_size;
	uint32_t body_max;
	/* As a server. The listener lasts as long as the test. */
	const char *(*listen)(struct peer *peer);
	void (*take_request)(struct peer *peer, uint8_t *request);
	void (*answer)(struct peer *peer, const uint8_t *verdict);
	/* As a client. */
	void (*ask)(struct peer *peer, const char *address, const uint8_t *request);
	void (*take_answer)(struct peer *peer, uint8_t *verdict);

	void (*send)(struct peer *peer, struct frame frame);
	struct frame (*receive)(struct peer *peer);
	void (*hang_up)(struct peer *peer); /* if it has a link */
};

extern const struct framing tcp_framing, shm_framing, rdma_framing;

static inline struct bytes bytes_new(uint32_t length)
{
	return (struct bytes){ scratch(length + 1), length };
}

static inline struct bytes bytes_copy(const void *data, uint32_t length)
{
	struct bytes copy = bytes_new(length);

	memcpy(copy.data, data, length);
	return copy;
}

/* Little-endian integers of up to 8 bytes. */
static inline uint64_t get(const uint8_t *at, size_t size)
{
	uint64_t value = 0;

	memcpy(&value, at, size);
	return value;
}

static inline void put(uint8_t *at, size_t size, uint64_t value)
{
	memcpy(at, &value, size);
}
