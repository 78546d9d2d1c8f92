/* SPDX-License-Identifier: BSD-3-Clause */

/* A header with one of each thing that an ABI has, for test/abi/catches to change. */
#include <stddef.h>
#include <stdint.h>

#define GYRE_LIMIT (3600 * UINT64_C(1000000000))
#define GYRE_NAME  "name"

enum gyre_colour {
	GYRE_RED,
	GYRE_GREEN,
};

struct gyre_inner_stats {
	int first;
	uint64_t reserved[2];
};

struct gyre_opts {
	size_t size;
	struct gyre_inner_stats inner;
	uint32_t width, height;
	void (*done)(int error);
};

struct gyre_stats {
	uint64_t calls;
};

struct gyre_call {
	uint32_t method;
	const void *args;
};

struct gyre_result {
	size_t length;
};

struct gyre_reply {
	const void *payload;
};

int gyre_answer(const struct gyre_reply *reply, struct gyre_result *result);
int gyre_start(const struct gyre_opts *opts, struct gyre_stats *stats);
int gyre_call(const struct gyre_call *call, enum gyre_colour colour);
