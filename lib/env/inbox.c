/* SPDX-License-Identifier: BSD-3-Clause */

/* Work that Gyre hands from one thread to another. */
#include "env/inbox.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <rte_atomic.h>

#include "env/error.h"

#define POSTER_WAIT_US 50U

int inbox_init(struct inbox *inbox)
{
	*inbox = (struct inbox){ .eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
	return inbox->eventfd < 0 ? fail_errno("cannot create an eventfd") : 0;
}

void inbox_fini(struct inbox *inbox)
{
	while (inbox->posters > 0)
		usleep(POSTER_WAIT_US);
	if (inbox->eventfd >= 0)
		close(inbox->eventfd);
}

void inbox_post(struct inbox *inbox, struct job *job)
{
	if (atomic_exchange(&job->posted, true))
		return;

	struct job *newest = atomic_load_explicit(&inbox->newest, memory_order_relaxed);

	inbox->posters++;
	do
		job->next = newest;
	while (!atomic_compare_exchange_weak(&inbox->newest, &newest, job));
	inbox_wake(inbox);
	inbox->posters--;
}

void inbox_wake(struct inbox *inbox)
{
	/* Pairs with inbox_arm(): either we see the owner asleep, or it sees `pending`. */
	inbox_set_pending(inbox, true);
	if (atomic_load(&inbox->sleeping) && atomic_exchange(&inbox->sleeping, false))
		inbox_signal(inbox);
}

void inbox_take(struct inbox *inbox)
{
	struct job *job = inbox->taken ? NULL : atomic_exchange(&inbox->newest, NULL);

	while (job) {
		struct job *older = job->next;

		job->next = inbox->taken;
		inbox->taken = job;
		job = older;
	}
}

void inbox_run(struct inbox *inbox, unsigned budget)
{
	for (; budget > 0 && inbox->taken; budget--) {
		struct job *job = inbox->taken;

		inbox->taken = job->next;
		/* An exchange, to see the writes of a thread that found it posted already. */
		atomic_exchange(&job->posted, false);
		job->run(job);
	}
}

void inbox_arm(struct inbox *inbox)
{
	atomic_store_explicit(&inbox->sleeping, true, memory_order_relaxed);
	rte_smp_mb();
}

void inbox_disarm(struct inbox *inbox)
{
	atomic_store_explicit(&inbox->sleeping, false, memory_order_relaxed);
}

void inbox_signal(struct inbox *inbox)
{
	eventfd_write(inbox->eventfd, 1);
}

void inbox_clear_signal(struct inbox *inbox)
{
	eventfd_t signals;

	eventfd_read(inbox->eventfd, &signals);
}
