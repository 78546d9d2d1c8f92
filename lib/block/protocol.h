/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The block protocol: what travels, and the checks that both ends share.
 *
 * Numbers are little-endian. A reply's status is 0 or a negative Linux errno, and a request that
 * succeeds has been carried out whole. To grow, the protocol takes a new method, flag or reserved
 * field, and a feature bit to announce it. A change that old peers must not meet takes a new magic.
 */
#pragma once

#include <gyre/security.h>

#include <assert.h>
#include <errno.h>
#include <string.h>

#define BLOCK_MAGIC UINT64_C(0x314b4c4245525947) /* "GYREBLK1" */

/*
 * Only the methods that change nothing are GYRE_METHOD_IDEMPOTENT. Run again after a lost reply, a
 * change would undo what another client has written since; run again in a new session, it could be
 * acknowledged while its first run is still on the way to the disk.
 *
 * So after a change that ended as GYRE_MAY_HAVE_RUN, a client lets gyre_channel_fence() succeed
 * before it changes those bytes again, be it only to repeat the call. In return a target replies to
 * a change only when a later one can no longer be overtaken by it. A fence that fails, also with
 * -ENOLINK, has settled nothing.
 *
 * FLUSH makes durable what this run of the target has acknowledged, to any client. It can succeed
 * though an earlier run has lost changes that it had acknowledged: to a power cut, or to a write
 * error that only that run was told of. A client can notice both by block_info.boot, which differs
 * for each boot of the target's host, and after each run whose record notes a failed flush.
 */
enum block_method {
	BLOCK_INFO,  /* no arguments; returns block_info as arguments */
	BLOCK_READ,  /* block_args; returns `length` bytes of payload */
	BLOCK_WRITE, /* block_args, and `length` bytes of payload */
	BLOCK_FLUSH, /* block_args, with no range */
	BLOCK_TRIM, /* block_args. Gives space back; what the range then reads as is not defined. */
	BLOCK_ZERO, /* block_args. The range then reads as zeroes. */
	/* From a primary to a target with BLOCK_CAN_MIRROR. See lineage.h for the structs. */
	BLOCK_SUM,   /* block_args; returns the range's block_sum as arguments */
	BLOCK_STATE, /* block_caller; returns block_state */
	BLOCK_JOIN,  /* block_join; returns block_state */
};

/* Features. A client ignores those that it does not know. Bit 4 is retired. */
#define BLOCK_READ_ONLY   (1U << 0)
#define BLOCK_CAN_TRIM    (1U << 1)
#define BLOCK_CAN_ZERO    (1U << 2)
#define BLOCK_CAN_FUA     (1U << 3)
#define BLOCK_HAS_VOLUME  (1U << 5) /* it has an id, and takes the long form of block_args */
#define BLOCK_CAN_MIRROR  (1U << 6) /* it keeps a record, and so can follow a primary */
#define BLOCK_TRIM_ZEROES (1U << 7) /* a trimmed range reads as zeroes */
#define BLOCK_STALE       (1U << 8) /* it may lack acknowledged writes, and refuses clients */

/*
 * The limits of Gyre's own targets. The extent is short enough for a disk that has to write the
 * zeroes to finish within a client's deadline.
 */
#define BLOCK_TRANSFER_MAX (1U << 20)
#define BLOCK_EXTENT_MAX   (128U << 20)

#define BLOCK_NAME_MAX 128U /* bytes of an export's name, with its NUL */

/* A UUID. All zeroes stand for none. */
struct block_id {
	uint8_t bytes[16];
};

/* The target's greeting, and its answer to BLOCK_INFO. The size can grow during a session. */
struct block_info {
	uint64_t magic;
	uint64_t size; /* in bytes, as are all that follow */
	uint32_t features;
	uint32_t block_size;   /* every offset and length is a multiple; 1 allows any */
	uint32_t best_size;    /* multiples of this are the fastest */
	uint32_t max_transfer; /* the longest read or write */
	uint64_t max_extent;   /* the longest trim or zero */
	uint64_t boot;         /* changes whenever changes that were not flushed may be lost */
	struct block_id volume;
};

/* The client's greeting. It may be left out, or end before `name`; 0 asks for nothing. */
struct block_hello {
	uint64_t magic;
	uint64_t size;    /* refuse the session unless the target has exactly this size */
	uint64_t retired; /* refused unless 0: here a primary of release 0.1 named itself */
	uint64_t reserved;
	char name[BLOCK_NAME_MAX]; /* of the export; "" is the server's default */
};

/* Flags of a request. */
#define BLOCK_FUA      (1U << 0) /* write, trim, zero: durable before the reply */
#define BLOCK_MAY_TRIM (1U << 1) /* zero: the space may be given back */

/*
 * The short form ends before `volume`. A target without BLOCK_HAS_VOLUME refuses the long form, so
 * a request that names its volume never runs on another, whichever server it reaches.
 */
struct block_args {
	uint64_t offset;
	uint64_t length; /* 0 is allowed, and does nothing */
	uint32_t flags;
	uint32_t reserved[3];   /* a target refuses anything but 0 */
	struct block_id volume; /* a client's: -EMEDIUMTYPE if the target has another */
	uint64_t term; /* a primary's, in place of that: -EAGAIN until BLOCK_JOIN has named it */
};

#define BLOCK_ARGS_SHORT  offsetof(struct block_args, volume)
#define BLOCK_HELLO_SHORT offsetof(struct block_hello, name)

/* SHA-256 of a range, or zeroes if the range holds nothing else. */
struct block_sum {
	uint8_t bytes[32];
};

static_assert(sizeof(struct block_info) == 64 && BLOCK_HELLO_SHORT == 32 &&
		      BLOCK_ARGS_SHORT == 32 && sizeof(struct block_args) == 56,
	      "the layout is that of the wire");

static inline bool block_id_equal(const struct block_id *a, const struct block_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool block_id_is_set(const struct block_id *id)
{
	return !block_id_equal(id, &(struct block_id){ 0 });
}

struct block_id_text {
	char text[37];
};

/* In the usual form of a UUID. */
struct block_id_text block_id_format(const struct block_id *id);
bool block_id_parse(const char *text, struct block_id *id);

static inline bool block_method_changes(uint32_t method)
{
	return method == BLOCK_WRITE || method == BLOCK_TRIM || method == BLOCK_ZERO;
}

/* -EPROTO: the bytes are not a block target's, or their limits make no sense. */
int block_info_decode(const void *bytes, size_t length, struct block_info *info);

/* Whether a target offers a method, with these flags. */
bool block_offers(const struct block_info *info, uint32_t method, uint32_t flags);

/* The longest range of one request. */
uint64_t block_length_max(const struct block_info *info, uint32_t method);

/* -ERANGE: the range does not lie within the target. -EINVAL: it is misaligned, or too long. */
int block_range_check(const struct block_info *info, uint32_t method, uint64_t offset,
		      uint64_t length);

/* For block_info.boot: a hash of the kernel's boot id, or 0 if that cannot be read. It blocks. */
uint64_t block_boot_of_host(void);

/* Takes one line for the log, with no newline. It may be called on any thread. */
struct block_log {
	void (*write)(const char *line, void *arg);
	void *arg;
};

/* How a target or a client proves itself. All zeros is not at all. */
struct block_security {
	struct gyre_credentials *credentials; /* whoever copies this takes a hold */
	bool unsealed;                        /* as in gyre_link_opts */
};
