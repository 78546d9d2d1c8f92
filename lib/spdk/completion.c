/* SPDX-License-Identifier: BSD-3-Clause */

/* Telling an spdk_thread that something it asked for is over. */
#include "internal.h"

struct completion {
	uint64_t thread_id;
	gyre_done_fn done;
	void *arg;
	int error;
};

struct completion *completion_new(gyre_done_fn done, void *arg)
{
	struct completion *completion = malloc(sizeof(*completion));

	if (completion)
		*completion = (struct completion){
			.thread_id = spdk_thread_get_id(spdk_get_thread()), .done = done, .arg = arg
		};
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

	/* SPDK aborts on a message to a thread that has exited, as one that did not wait may have.
	 */
	struct spdk_thread *thread =
		completion->done ? spdk_thread_get_by_id(completion->thread_id) : NULL;

	if (thread && !spdk_thread_is_exited(thread)) {
		spdk_thread_send_msg(thread, deliver, completion);
		return;
	}
	if (completion->done)
		SPDK_ERRLOG("gyre: a thread has exited without waiting for its `done`\n");
	free(completion);
}
