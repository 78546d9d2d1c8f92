/* SPDX-License-Identifier: BSD-3-Clause */

/* The shared-memory floor: a mailbox each way, with a sequence number behind the message. */
#include "floor.h"

#include <err.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* By the side that writes it. */
static struct mailbox {
	char *message;
	atomic_ulong *sequence;
	unsigned long count; /* of the messages that this process has put in, or taken out */
} mailboxes[2];

void path_open(size_t size)
{
	size_t offset = roundup(size, sizeof(atomic_ulong));

	for (enum side side = CLIENT; side <= SERVER; side++) {
		char *memory = mmap(NULL, offset + sizeof(atomic_ulong), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

		if (memory == MAP_FAILED)
			err(EXIT_FAILURE, "mmap");
		mailboxes[side].message = memory;
		mailboxes[side].sequence = (atomic_ulong *)(memory + offset);
	}
}

void path_send(enum side from, const void *message, size_t size)
{
	struct mailbox *mailbox = &mailboxes[from];

	memcpy(mailbox->message, message, size);
	atomic_store_explicit(mailbox->sequence, ++mailbox->count, memory_order_release);
}

void path_receive(enum side at, void *message, size_t size)
{
	struct mailbox *mailbox = &mailboxes[at == CLIENT ? SERVER : CLIENT];

	while (atomic_load_explicit(mailbox->sequence, memory_order_acquire) == mailbox->count)
		continue;
	mailbox->count++;
	memcpy(message, mailbox->message, size);
}
