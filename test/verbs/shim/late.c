/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A device that gets to a work request, and reads its buffers, only some time after the post has
 * returned. It ignores IBV_SEND_INLINE, as MANA does. A thread hands the requests on to Soft-RoCE.
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "internal.h"

#define DELAY_US 5000

struct late_send {
	struct ibv_qp *qp; /* NULL once it has been destroyed */
	struct ibv_send_wr wr;
	STAILQ_ENTRY(late_send) entry;
	struct ibv_sge sge[];
};

static STAILQ_HEAD(, late_send) waiting = STAILQ_HEAD_INITIALIZER(waiting);
static sem_t doorbell;

static void hand_on(void)
{
	LOCKED;
	struct late_send *send;
	struct ibv_send_wr *bad;

	while ((send = STAILQ_FIRST(&waiting))) {
		STAILQ_REMOVE_HEAD(&waiting, entry);
		if (send->qp && provider.post_send(send->qp, &send->wr, &bad) != 0 &&
		    send->qp->state != IBV_QPS_ERR)
			breach("Soft-RoCE refused a late work request");
		free(send);
	}
}

static void *run_device(void *unused)
{
	for (;;) {
		sem_wait(&doorbell);
		usleep(DELAY_US);
		hand_on();
	}
	return NULL;
}

/* The thread takes no signal, since the program does not know of it. */
static void start_device(void)
{
	static bool started;
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;

	if (started)
		return;
	started = true;
	sem_init(&doorbell, 0, 0);
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &all);
	if (pthread_create(&thread, &attributes, run_device, NULL) != 0)
		breach("cannot start a thread");
	pthread_attr_destroy(&attributes);
}

void late_post(struct ibv_qp *qp, const struct ibv_send_wr *list)
{
	start_device();
	if (STAILQ_EMPTY(&waiting))
		sem_post(&doorbell);
	for (const struct ibv_send_wr *wr = list; wr; wr = wr->next) {
		struct late_send *send = malloc(sizeof(*send) + wr->num_sge * sizeof(send->sge[0]));

		if (!send)
			breach("out of memory");
		*send = (struct late_send){ .qp = qp, .wr = *wr };
		for (int i = 0; i < wr->num_sge; i++)
			send->sge[i] = wr->sg_list[i];
		send->wr.sg_list = send->sge;
		send->wr.next = NULL;
		send->wr.send_flags &= ~(unsigned)IBV_SEND_INLINE;
		STAILQ_INSERT_TAIL(&waiting, send, entry);
	}
}

void late_forget(const struct ibv_qp *qp)
{
	struct late_send *send;

	STAILQ_FOREACH(send, &waiting, entry) {
		if (send->qp == qp)
			send->qp = NULL;
	}
}
