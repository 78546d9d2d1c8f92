/* SPDX-License-Identifier: BSD-3-Clause */

/* The memory of one request, which holds its payload and then its reply. */
#pragma once

#include <gyre/server.h>

#include "rpc/wire.h"

/* Where a request's memory comes from. Calls wait only behind others of their class and tier. */
enum tier {
	TIER_INLINE, /* the request's own struct */
	TIER_SMALL,  /* one small buffer */
	TIER_LARGE,  /* large buffers, and a small one for its struct bulk_page */
	TIERS
};

/* What a call needs besides a request. */
struct need {
	uint32_t bytes;
	uint16_t count; /* of the tier's buffers; in a request, 0 once it has given them back */
	uint8_t class_id;
	uint8_t tier;
};

/* Buffers for one largest call of a class, which any shard may claim when the pool is empty. */
struct reserve {
	atomic_bool claimed;
	struct buffer *small;
	struct iovec *large;
	uint32_t large_count;
};

/* What a bulk request must remember. It lies in the last page of its small buffer. */
struct bulk_page {
	struct remote_segment segments[SEGMENTS_MAX]; /* that the client has exposed */
	struct iovec iov[(PAGE_BYTES - SEGMENTS_MAX * sizeof(struct remote_segment)) /
			 sizeof(struct iovec)];
};

struct buffers {
	struct need need;
	struct iovec *iov;
	uint32_t count;
	uint32_t cleared;     /* so many bytes at their start hold no other session's data */
	uint64_t inline_user; /* the mark of the session that has the inline tier's memory, or 0 */
	bool scarce;          /* they are large, or a reserve, so they must go back soon */
	struct iovec only;    /* what `iov` points to, unless the tier is large */
	struct buffer *small;
	struct buffer *table; /* holds `iov`, if that is too long for the bulk page */
	struct reserve *reserve;
};

/* Whether buffers that one call has taken do for another, after buffers_resize(). */
static inline bool buffers_suit(const struct buffers *buffers, struct need need)
{
	if (unlikely(buffers->need.class_id != need.class_id))
		return false;
	return likely(buffers->need.tier == need.tier) &&
	       (need.tier != TIER_LARGE || buffers->need.bytes == need.bytes);
}

static inline void buffers_resize(struct buffers *buffers, uint32_t bytes)
{
	buffers->only.iov_len = buffers->need.bytes = bytes;
}

/* For the inline tier, whose memory the caller has. A request never changes its class. */
static ALWAYS_INLINE void buffers_take_inline(struct buffers *buffers, struct need need,
					      void *memory, uint64_t user)
{
	if (buffers->inline_user != user)
		*buffers = (struct buffers){
			.need = { .class_id = need.class_id, .tier = TIER_INLINE },
			.iov = &buffers->only,
			.count = 1,
			.inline_user = user,
			.only.iov_base = memory,
		};
	buffers_resize(buffers, need.bytes);
}

/* For the small tier, with a buffer of the pool. Buffers that are free have no reserve. */
static ALWAYS_INLINE void buffers_adopt_small(struct buffers *buffers, struct need need,
					      struct buffer *small, uint64_t user)
{
	buffers->need = need;
	buffers->iov = &buffers->only;
	buffers->count = 1;
	buffers->cleared = buffer_renew_for(small, user);
	buffers->inline_user = 0;
	buffers->only = (struct iovec){ small->data, need.bytes };
	buffers->small = small;
}

/*
 * For the other tiers: takes all from the pool, if it may use that; or else from `reserve`, if that
 * is given; or nothing.
 */
bool buffers_take(struct buffers *buffers, struct gyre_reactor *reactor, struct need need,
		  bool may_use_pool, struct reserve *reserve);

/* What to wait for if buffers of a tier could not be had: a bit for each class of the pool's. */
unsigned buffers_lacking(struct gyre_reactor *reactor, enum tier tier);

void buffers_release(struct buffers *buffers, struct gyre_reactor *reactor);

/* Gives the small buffer to a link, for the one that holds the frame which it is delivering. */
void buffers_exchange(struct buffers *buffers, struct link *link);

/* Clears whatever others than `owner` may have left behind the first `own` bytes. */
void buffers_clear(struct buffers *buffers, struct pool *pool, uint64_t owner, uint32_t own);

struct bulk_page *buffers_bulk_page(const struct buffers *buffers, const struct gyre *gyre);

/* The bytes of the pool that such buffers take. */
uint64_t buffers_pool_bytes(struct need need, const struct pool *pool);

/* Any thread: sets aside a small buffer, and large ones for `bytes` unless that is 0. */
int buffers_fill_reserve(struct reserve *reserve, struct pool *pool, size_t bytes);
void buffers_empty_reserve(struct reserve *reserve, struct pool *pool);
