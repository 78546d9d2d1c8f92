/* SPDX-License-Identifier: BSD-3-Clause */

/* A fixed number of threads that take jobs from lanes, in turn. */
#include "env/workers.h"

#include <stdlib.h>

#include "env/error.h"
#include "env/thread.h"

struct workers {
	pthread_mutex_t lock; /* covers the lanes, and all here but the threads */
	pthread_cond_t work;
	STAILQ_HEAD(, worker_lane) lanes; /* that have jobs */
	uint32_t busy;                    /* jobs that are queued or running */
	bool stopping;
	struct control *control;
	struct job *when_idle;
	unsigned count;
	pthread_t threads[];
};

static _Thread_local bool is_worker;

/* NULL when it is time to stop. */
static struct job *await_job(struct workers *workers)
{
	while (STAILQ_EMPTY(&workers->lanes) && !workers->stopping)
		pthread_cond_wait(&workers->work, &workers->lock);

	struct worker_lane *lane = STAILQ_FIRST(&workers->lanes);

	if (!lane)
		return NULL;

	struct job *job = lane->first;

	STAILQ_REMOVE_HEAD(&workers->lanes, entry);
	lane->first = job->next;
	if (lane->first)
		STAILQ_INSERT_TAIL(&workers->lanes, lane, entry);
	return job;
}

static void *work(void *arg)
{
	struct workers *workers = arg;
	struct job *job;

	is_worker = true;
	pthread_mutex_lock(&workers->lock);
	while ((job = await_job(workers))) {
		pthread_mutex_unlock(&workers->lock);
		job->run(job);
		pthread_mutex_lock(&workers->lock);
		if (--workers->busy == 0 && workers->when_idle) {
			control_post(workers->control, workers->when_idle);
			workers->when_idle = NULL;
		}
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

int workers_start(unsigned count, const cpu_set_t *cores, struct workers **result)
{
	struct workers *workers = malloc(sizeof(*workers) + count * sizeof(workers->threads[0]));

	if (!workers)
		return fail_errno("cannot allocate %u workers", count);
	*workers = (struct workers){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.work = PTHREAD_COND_INITIALIZER,
		.lanes = STAILQ_HEAD_INITIALIZER(workers->lanes),
	};
	for (; workers->count < count; workers->count++) {
		int error = thread_start(&workers->threads[workers->count], "gyre-worker", cores,
					 work, workers);

		if (error) {
			workers_stop(workers);
			return error;
		}
	}
	*result = workers;
	return 0;
}

void workers_stop(struct workers *workers)
{
	if (!workers)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_cond_broadcast(&workers->work);
	pthread_mutex_unlock(&workers->lock);
	for (unsigned i = 0; i < workers->count; i++)
		pthread_join(workers->threads[i], NULL);
	free(workers);
}

void workers_post(struct workers *workers, struct worker_lane *lane, struct job *job)
{
	job->next = NULL;
	pthread_mutex_lock(&workers->lock);
	if (lane->first) {
		lane->last->next = job;
	} else {
		lane->first = job;
		STAILQ_INSERT_TAIL(&workers->lanes, lane, entry);
	}
	lane->last = job;
	workers->busy++;
	pthread_mutex_unlock(&workers->lock);
	pthread_cond_signal(&workers->work);
}

bool workers_are_busy(struct workers *workers, struct control *control, struct job *then)
{
	pthread_mutex_lock(&workers->lock);

	bool busy = workers->busy > 0;

	if (busy && then) {
		workers->control = control;
		workers->when_idle = then;
	}
	pthread_mutex_unlock(&workers->lock);
	return busy;
}

bool workers_own_thread(void)
{
	return is_worker;
}
