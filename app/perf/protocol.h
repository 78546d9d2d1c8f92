/* SPDX-License-Identifier: BSD-3-Clause */

/* What gyre-perf's two ends say to each other. Numbers are little-endian. */
#ifndef PERF_PROTOCOL_H
#define PERF_PROTOCOL_H

#include <stdint.h>

/* The server's greeting, with its NUL. The number rises with any change here but a new method. */
#define PERF_GREETING "gyre-perf 1"

/* The client's greeting. It goes with every new session, so a restarted server learns it too. */
struct perf_hello {
	uint8_t mode; /* the enum gyre_mode under test */
};

/*
 * Of the methods that are measured, only PERF_DISK_READ is idempotent, as a storage service's read
 * is. The others pay for running at most once.
 */
enum perf_method {
	PERF_ECHO,   /* returns the payload */
	PERF_READ,   /* perf_read_args; returns that much payload */
	PERF_WRITE,  /* takes a payload */
	PERF_VERIFY, /* perf_verify_args and a patterned payload; perf_verify_reply and another */
	PERF_STATUS, /* perf_status_args; returns perf_status_reply */
	PERF_MODE,   /* perf_hello; a server that follows its clients takes that mode */

	/* These take perf_disk_args, and do the work of their namesakes after the delay. */
	PERF_DISK_READ,
	PERF_DISK_WRITE,
	PERF_DISK_VERIFY,

	PERF_PATHS, /* returns perf_paths */
};

struct perf_read_args {
	uint32_t length;
};

/* A run makes its calls in lanes, one at a time in each. With --verify it has at most this many. */
#define PERF_LANES_MAX 65536U

/* Tells one call from every other, and so decides the patterns of its payloads. */
struct perf_verify_args {
	uint64_t run;      /* random */
	uint64_t sequence; /* within the lane, from 1 */
	uint32_t lane;
	uint32_t lane_count;
	uint32_t payload_len;
	uint32_t reply_len;
};

struct perf_verify_reply {
	struct perf_verify_args call; /* the one that this answers */
	uint64_t wrong_bytes;         /* in its payload */
	uint64_t repeats;             /* in its run, so far */
};

#define PERF_DELAY_MAX_US 1000000U

struct perf_disk_args {
	struct perf_verify_args call; /* a read uses only its reply_len, and a write none of it */
	uint64_t delay_us;
};

struct perf_status_args {
	uint64_t run;
};

struct perf_status_reply {
	uint64_t instance; /* random for each server process */
	uint64_t age_ns;   /* since it began to serve */
	uint64_t cpu_ns;   /* user and system time, in that period */
	uint64_t repeats;  /* in the run that was asked about */
	/* Of the reactor that answers. */
	uint64_t mode;
	uint64_t doorbells;
	uint64_t signalled;
};

enum perf_path {
	PERF_PATH_WINDOWS,
	PERF_PATH_CONDUIT,
	PERF_PATH_FRAMES,
	PERF_PATH_COUNT,
};

/* The bytes of bulk payloads that have taken each path. In a reply: at the reactor that answers. */
struct perf_paths {
	uint64_t bytes[PERF_PATH_COUNT];
};

#endif
