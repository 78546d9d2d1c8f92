/* SPDX-License-Identifier: BSD-3-Clause */

/* Telling an spdk_thread that something it asked for is over. */
#include "internal.h"

struct notice {
	struct spdk_thread *thread;
	gyre_done_fn done;
	void *arg;
	int error;
};

struct notice *notice_new(gyre_done_fn done, void *arg)
{
	struct notice *notice = malloc(sizeof(*notice));

	if (notice)
		*notice = (struct notice){ .thread = spdk_get_thread(), .done = done, .arg = arg };
	return notice;
}

static void deliver(void *arg)
{
	struct notice *notice = arg;

	notice->done(notice->error, notice->arg);
	free(notice);
}

void notice_send(struct notice *notice, int error)
{
	notice->error = error;
	/* A thread that did not ask to be told may have gone. SPDK logs a message that fails. */
	if (!notice->done || spdk_thread_send_msg(notice->thread, deliver, notice) != 0)
		free(notice);
}
