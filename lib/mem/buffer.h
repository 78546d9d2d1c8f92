/* SPDX-License-Identifier: BSD-3-Clause */

/* The descriptor of one buffer of the pool, and keeping one owner's data from the next. */
#pragma once

#include <stdatomic.h>

#include "env/util.h"

enum buffer_class {
	BUFFER_SMALL,
	BUFFER_LARGE,
	BUFFER_CLASSES
};

/*
 * Records that the first `length` bytes of a buffer hold only zeros and data of `owner`, a number
 * that the user chooses. They need no clearing if the same owner gets the buffer again.
 */
struct buffer_mark {
	uint64_t owner;
	uint32_t length;
	bool renewed; /* the present user has kept the mark true; if not, the next user voids it */
};

struct buffer {
	uint8_t *data;
	struct shelf *shelf; /* that it goes back to */
	void *object;        /* the mempool object that points to this descriptor */
	enum buffer_class kind;
	atomic_bool lent; /* the application holds it */
	struct buffer_mark mark;
};

/* The buffer has a new user. pool_get() calls this, and so must whoever passes one on directly. */
static inline void buffer_change_user(struct buffer *buffer)
{
	if (!buffer->mark.renewed)
		buffer->mark.length = 0;
	buffer->mark.renewed = false;
}

/* Renews the mark if it is `owner`'s, and returns how many bytes it then covers. */
static inline uint32_t buffer_renew_for(struct buffer *buffer, uint64_t owner)
{
	buffer->mark.renewed = buffer->mark.owner == owner;
	return buffer->mark.renewed ? buffer->mark.length : 0;
}

/*
 * Zeroes whatever in the first `length` bytes may be another owner's data, and renews the mark. It
 * skips the first `own` bytes, which `owner` has just written, and those that the mark covers.
 */
static inline void buffer_clear_for(struct buffer *buffer, uint64_t owner, uint32_t own,
				    uint32_t length)
{
	uint32_t clean = MAX(own, buffer->mark.owner == owner ? buffer->mark.length : 0);

	if (clean < length)
		memset(buffer->data + clean, 0, length - clean);
	buffer->mark = (struct buffer_mark){ owner, MAX(clean, length), true };
}
