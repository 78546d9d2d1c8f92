/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The block protocol: what travels, and the checks that both ends share.
 *
 * Numbers are little-endian. A reply's status is 0 or a negative Linux errno, and a request that
 * succeeds has been carried out whole. To grow, the protocol takes a new method, flag or reserved
 * field, and a feature bit to announce it. A change that old peers must not meet takes a new magic.
 */
#ifndef BLOCK_PROTOCOL_H
#define BLOCK_PROTOCOL_H

#include <gyre/request.h>

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

#define BLOCK_MAGIC UINT64_C(0x314b4c4245525947) /* "GYREBLK1" */

/*
 * INFO, READ and FLUSH are GYRE_METHOD_IDEMPOTENT. The three that change data must not be. Run
 * again after a lost reply, one would undo what another client has written since; run again in a
 * new session, it could be acknowledged while its first run is still on the way to the disk.
 *
 * So after a change that ended as GYRE_MAY_HAVE_RUN, a client lets gyre_channel_fence() succeed
 * before it changes those bytes again, be it only to repeat the call. In return a target replies to
 * a change only when a later one can no longer be overtaken by it. A fence that
 * fails, also with -ENOLINK, has settled nothing.
 *
 * FLUSH makes durable what this run of the target has acknowledged, to any client. It can succeed
 * though an earlier run, of the target or of a mirror, has lost changes that it had acknowledged:
 * to a power cut, or to a write error that only that run was told of. A client can notice the
 * power cut by block_info.boot; see boot.h.
 */
enum block_method {
	BLOCK_INFO,  /* no arguments; returns block_info as arguments */
	BLOCK_READ,  /* block_args; returns `length` bytes of payload */
	BLOCK_WRITE, /* block_args, and `length` bytes of payload */
	BLOCK_FLUSH, /* block_args, all zero */
	BLOCK_TRIM, /* block_args. Gives space back; what the range then reads as is not defined. */
	BLOCK_ZERO, /* block_args. The range then reads as zeroes. */
};

/* Features. A client ignores those that it does not know. */
#define BLOCK_READ_ONLY  (1U << 0)
#define BLOCK_CAN_TRIM   (1U << 1)
#define BLOCK_CAN_ZERO   (1U << 2)
#define BLOCK_CAN_FUA    (1U << 3)
#define BLOCK_CAN_MIRROR (1U << 4) /* see block_hello.primary */

/*
 * The max_extent of Gyre's own targets, which is the same so that each can be another's mirror. It
 * is short enough for a disk that has to write the zeroes to finish within a client's deadline.
 */
#define BLOCK_EXTENT_MAX (128U << 20)

/* The target's greeting, and its answer to BLOCK_INFO. It holds for as long as a session does. */
struct block_info {
	uint64_t magic;
	uint64_t size; /* in bytes, as are all that follow */
	uint32_t features;
	uint32_t block_size;   /* every offset and length is a multiple; 1 allows any */
	uint32_t best_size;    /* multiples of this are the fastest */
	uint32_t max_transfer; /* the longest read or write */
	uint64_t max_extent;   /* the longest trim or zero */
	uint64_t boot;         /* differs for each boot of the target's host; 0 if it cannot tell */
	uint64_t reserved[2];  /* sent as 0, and ignored */
};

/* The client's greeting. It may be left out; a field that is 0 asks for nothing. */
struct block_hello {
	uint64_t magic;
	uint64_t size; /* refuse the session unless the target has exactly this size */
	/*
	 * From a target to its mirror: a random number for each run. Once a session with another
	 * number has opened, no change from this one starts any more, and those that have started
	 * come first. So a primary that has died cannot overwrite its successor. One that lives is
	 * not kept out: it opens a new session, and the two take the mirror from each other.
	 */
	uint64_t primary;
	uint64_t reserved; /* sent as 0, and ignored */
};

/* What a mirror logs when the number changes, with the address of the session's peer. */
#define BLOCK_TAKEOVER_FORMAT                                                                      \
	"the primary at %s takes over from another; if both still run, stop one, as their "        \
	"copies will differ"

/* What a client logs when a fence fails with -ENOLINK, before what to restart. */
#define BLOCK_DOUBT "its earlier run may still carry out a change; once that run has surely ended"

/* Flags of a request. */
#define BLOCK_FUA      (1U << 0) /* write, trim, zero: durable before the reply */
#define BLOCK_MAY_TRIM (1U << 1) /* zero: the space may be given back */

struct block_args {
	uint64_t offset;
	uint64_t length; /* 0 is allowed, and does nothing */
	uint32_t flags;
	uint32_t reserved[3]; /* a target refuses anything but 0 */
};

static_assert(sizeof(struct block_info) == 64 && sizeof(struct block_hello) == 32 &&
		      sizeof(struct block_args) == 32,
	      "the layout is that of the wire");

static inline bool block_method_changes(uint32_t method)
{
	return method == BLOCK_WRITE || method == BLOCK_TRIM || method == BLOCK_ZERO;
}

/* From the host's byte order to the wire's, with the magic filled in. */
static inline struct block_info block_info_encode(const struct block_info *info)
{
	return (struct block_info){
		.magic = htole64(BLOCK_MAGIC),
		.size = htole64(info->size),
		.features = htole32(info->features),
		.block_size = htole32(info->block_size),
		.best_size = htole32(info->best_size),
		.max_transfer = htole32(info->max_transfer),
		.max_extent = htole64(info->max_extent),
		.boot = htole64(info->boot),
	};
}

static inline struct block_hello block_hello_encode(uint64_t size, uint64_t primary)
{
	return (struct block_hello){
		.magic = htole64(BLOCK_MAGIC),
		.size = htole64(size),
		.primary = htole64(primary),
	};
}

static inline struct block_args block_args_encode(uint64_t offset, uint64_t length, uint32_t flags)
{
	return (struct block_args){
		.offset = htole64(offset),
		.length = htole64(length),
		.flags = htole32(flags),
	};
}

/* For a client. -EPROTO: the bytes are not a block target's, or their limits make no sense. */
static inline int block_info_decode(const void *bytes, size_t length, struct block_info *info)
{
	struct block_info wire;

	if (length < sizeof(wire))
		return -EPROTO;
	memcpy(&wire, bytes, sizeof(wire));
	*info = (struct block_info){
		.magic = le64toh(wire.magic),
		.size = le64toh(wire.size),
		.features = le32toh(wire.features),
		.block_size = le32toh(wire.block_size),
		.best_size = le32toh(wire.best_size),
		.max_transfer = le32toh(wire.max_transfer),
		.max_extent = le64toh(wire.max_extent),
		.boot = le64toh(wire.boot),
	};
	if (info->magic != BLOCK_MAGIC || info->size > INT64_MAX || info->block_size == 0 ||
	    info->max_transfer < info->block_size || info->max_extent < info->block_size)
		return -EPROTO;
	return 0;
}

/*
 * For a target's on_open: decodes a client's greeting, and returns what on_open should.
 *
 * -EPROTO: it is no block client. -ERANGE: it needs another size. -EROFS, -EOPNOTSUPP: it is a
 * primary, and this target is read-only, or lacks BLOCK_CAN_MIRROR.
 */
static inline int block_hello_check(const struct block_info *info, const void *bytes, size_t length,
				    struct block_hello *hello)
{
	*hello = (struct block_hello){ 0 };
	if (length == 0)
		return 0;
	if (length < sizeof(*hello))
		return -EPROTO;
	memcpy(hello, bytes, sizeof(*hello));
	hello->magic = le64toh(hello->magic);
	hello->size = le64toh(hello->size);
	hello->primary = le64toh(hello->primary);

	if (hello->magic != BLOCK_MAGIC)
		return -EPROTO;
	if (hello->size && hello->size != info->size)
		return -ERANGE;
	if (hello->primary && (info->features & BLOCK_READ_ONLY))
		return -EROFS;
	return hello->primary && !(info->features & BLOCK_CAN_MIRROR) ? -EOPNOTSUPP : 0;
}

/* Whether a target offers a method, with these flags. */
static inline bool block_offers(const struct block_info *info, uint32_t method, uint32_t flags)
{
	uint32_t known = (block_method_changes(method) ? BLOCK_FUA : 0) |
			 (method == BLOCK_ZERO ? BLOCK_MAY_TRIM : 0);
	uint32_t needed = (method == BLOCK_TRIM ? BLOCK_CAN_TRIM : 0) |
			  (method == BLOCK_ZERO ? BLOCK_CAN_ZERO : 0) |
			  (flags & BLOCK_FUA ? BLOCK_CAN_FUA : 0);

	return !(flags & ~known) && !(needed & ~info->features);
}

/* The longest range of one request. */
static inline uint64_t block_length_max(const struct block_info *info, uint32_t method)
{
	if (method == BLOCK_READ || method == BLOCK_WRITE)
		return info->max_transfer;
	return method == BLOCK_FLUSH ? 0 : info->max_extent;
}

/* -ERANGE: the range does not lie within the target. -EINVAL: it is misaligned, or too long. */
static inline int block_range_check(const struct block_info *info, uint32_t method, uint64_t offset,
				    uint64_t length)
{
	if (offset > info->size || length > info->size - offset)
		return -ERANGE;
	if (offset % info->block_size || length % info->block_size ||
	    length > block_length_max(info, method))
		return -EINVAL;
	return 0;
}

/*
 * For a target's handlers, all but that of BLOCK_INFO: decodes the arguments, and returns 0 or the
 * status to refuse the request with. `info` is in the host's byte order. A read's buffer and a
 * write's payload are then known to hold `length` bytes; the request's buffer may be longer.
 *
 * -EROFS. -EOPNOTSUPP: a method, flag or field that the target does not offer. -EINVAL: arguments
 * or a payload of the wrong length. And those of block_range_check().
 */
static inline int block_request_check(const struct block_info *info,
				      const struct gyre_request *request, struct block_args *args)
{
	uint32_t method = gyre_request_method(request);
	size_t length;
	const void *wire = gyre_request_args(request, &length);

	if (length != sizeof(*args))
		return -EINVAL;
	memcpy(args, wire, sizeof(*args));
	args->offset = le64toh(args->offset);
	args->length = le64toh(args->length);
	args->flags = le32toh(args->flags);

	if (block_method_changes(method) && (info->features & BLOCK_READ_ONLY))
		return -EROFS;
	if (!block_offers(info, method, args->flags) || args->reserved[0] || args->reserved[1] ||
	    args->reserved[2])
		return -EOPNOTSUPP;
	if (gyre_request_payload_len(request) != (method == BLOCK_WRITE ? args->length : 0) ||
	    (method == BLOCK_READ && gyre_request_reply_max(request) < args->length))
		return -EINVAL;
	return block_range_check(info, method, args->offset, args->length);
}

#endif
