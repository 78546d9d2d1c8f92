/* SPDX-License-Identifier: BSD-3-Clause */

/* Telling an spdk_thread that something it asked for is over. */
#include "internal.h"

struct completion {
	struct spdk_thread *thread;
	gyre_done_fn done;
	void *arg;
	int error;
};

struct completion *completion_new(gyre_done_fn done, void *arg)
{
	struct completion *completion = malloc(sizeof(*completion));

	if (completion)
		*completion = (struct completion){ .thread = spdk_get_thread(),
						   .done = done,
						   .arg = arg };
	return completion;
}

static void deliver(void *arg)
{
	struct completion *completion = arg;

	completion->done(completion->error, completion->arg);
	free(completion);
}

void completion_send(struct completion *completion, int error)
{
	completion->error = error;
	/* A thread that did not ask to be told may have gone. SPDK logs a message that fails. */
	if (!completion->done || spdk_thread_send_msg(completion->thread, deliver, completion) != 0)
		free(completion);
}
