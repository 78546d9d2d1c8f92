/* SPDX-License-Identifier: BSD-3-Clause */

/* A stand-in for a disk, on one reactor: it holds each request for a time, and then finishes it. */
#include "disk.h"

#include <errno.h>
#include <stdlib.h>

struct job {
	TAILQ_ENTRY(job) entry;
	uint64_t due_ns;
	struct gyre_request *request;
	gyre_handler_fn finish;
};

static void complete(struct disk *disk, struct job *job)
{
	TAILQ_REMOVE(&disk->under_way, job, entry);
	TAILQ_INSERT_HEAD(&disk->spare, job, entry);
	job->finish(job->request, NULL);
}

static void on_timer(void *arg)
{
	struct disk *disk = arg;
	uint64_t now = gyre_now();
	struct job *job;

	while ((job = TAILQ_FIRST(&disk->under_way)) && job->due_ns <= now)
		complete(disk, job);
	if (job)
		gyre_timer_start(disk->timer, job->due_ns - now, 0);
}

/* Jobs are used again, so a steady load allocates nothing. */
static struct job *take_job(struct disk *disk)
{
	struct job *job = TAILQ_FIRST(&disk->spare);

	if (!job)
		return malloc(sizeof(*job));
	TAILQ_REMOVE(&disk->spare, job, entry);
	return job;
}

int disk_submit(struct disk *disk, struct gyre_request *request, uint64_t delay_ns,
		gyre_handler_fn finish)
{
	if (!disk->timer) {
		TAILQ_INIT(&disk->under_way);
		TAILQ_INIT(&disk->spare);
		if (gyre_timer_create(gyre_request_reactor(request), on_timer, disk, &disk->timer))
			return -ENOMEM;
	}
	struct job *job = take_job(disk), *before = TAILQ_LAST(&disk->under_way, job_list);

	if (!job)
		return -ENOMEM;
	*job = (struct job){ .due_ns = gyre_now() + delay_ns,
			     .request = request,
			     .finish = finish };

	/* Only clients that ask for different delays make this search go beyond its first step. */
	while (before && before->due_ns > job->due_ns)
		before = TAILQ_PREV(before, job_list, entry);
	if (before) {
		TAILQ_INSERT_AFTER(&disk->under_way, before, job, entry);
	} else {
		TAILQ_INSERT_HEAD(&disk->under_way, job, entry);
		gyre_timer_start(disk->timer, delay_ns, 0);
	}
	return 0;
}

void disk_hurry(struct disk *disk, struct gyre_request *request)
{
	struct job *job;

	TAILQ_FOREACH(job, &disk->under_way, entry) {
		if (job->request == request) {
			complete(disk, job);
			return;
		}
	}
}

static void free_jobs(struct job_list *jobs)
{
	for (struct job *next, *job = TAILQ_FIRST(jobs); job; job = next) {
		next = TAILQ_NEXT(job, entry);
		free(job);
	}
}

void disk_fini(struct disk *disk)
{
	free_jobs(&disk->under_way);
	free_jobs(&disk->spare);
}
