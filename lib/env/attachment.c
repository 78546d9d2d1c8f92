/* SPDX-License-Identifier: BSD-3-Clause */

/* State that an upper layer attaches to an object of a lower one. */
#include "env/attachment.h"

#include <stdlib.h>

struct attachment {
	const struct attachment_key *key;
	SLIST_ENTRY(attachment) entry;
	max_align_t state[];
};

void *attachment_find(const struct attachment_list *list, const struct attachment_key *key)
{
	struct attachment *attachment;

	SLIST_FOREACH(attachment, list, entry) {
		if (attachment->key == key)
			return attachment->state;
	}
	return NULL;
}

void *attachment_get(struct attachment_list *list, const struct attachment_key *key)
{
	void *state = attachment_find(list, key);

	if (state)
		return state;

	struct attachment *attachment = calloc(1, sizeof(*attachment) + key->size);

	if (!attachment)
		return NULL;
	attachment->key = key;
	SLIST_INSERT_HEAD(list, attachment, entry);
	return attachment->state;
}

void attachment_free_all(struct attachment_list *list)
{
	struct attachment *attachment;

	while ((attachment = SLIST_FIRST(list))) {
		SLIST_REMOVE_HEAD(list, entry);
		free(attachment);
	}
}
