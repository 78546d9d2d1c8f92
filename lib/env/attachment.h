/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * State that an upper layer attaches to an object of a lower one, such as a reactor or a runtime,
 * so that the lower layer need not know of it. A list is used by one thread at a time.
 */
#pragma once

#include "env/util.h"

/* Each user defines one constant key, whose address identifies its state. */
struct attachment_key {
	size_t size;
};

SLIST_HEAD(attachment_list, attachment);

/* The state for `key`, which the first call allocates and zeroes. NULL: out of memory. */
void *attachment_get(struct attachment_list *list, const struct attachment_key *key);

/* The state for `key`, or NULL if attachment_get() has yet to allocate it. */
void *attachment_find(const struct attachment_list *list, const struct attachment_key *key);

void attachment_free_all(struct attachment_list *list);
