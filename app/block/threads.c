/* SPDX-License-Identifier: BSD-3-Clause */

/* The engine for where io_uring is forbidden: worker threads, which each block in one call. */
#include "engine.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

/* The most calls that one reactor has at the disk. Workers start as calls need them. */
#define WORKERS_MAX 32U
/* How long a reactor asks for no thread once the system has refused one. */
#define RETRY_NS (100 * GYRE_MSEC)

STAILQ_HEAD(io_list, io);

struct threads {
	struct engine engine; /* first */

	/* The reactor's own. */
	struct gyre_poller *poller;
	unsigned outstanding; /* calls that have been submitted and not reported */
	unsigned worker_count;
	uint64_t may_add_at; /* no worker is added before this time */
	pthread_t workers[WORKERS_MAX];

	pthread_mutex_t lock; /* covers all that follows */
	pthread_cond_t work;  /* `waiting` has a call, or `closing` is set */
	struct io_list waiting;
	struct io_list finished;
	bool closing;
	/* The flag is set, and the eventfd readable, exactly while `finished` has a call. */
	atomic_bool has_finished;
	int eventfd;
};

static ssize_t make_call(const struct io *io)
{
	const struct iovec bytes = { (void *)io->address, io->length };
	off_t offset = (off_t)io->offset;

	switch (io->call) {
	case IO_READV:
		return preadv2(io->fd, io->address, (int)io->length, offset, io->flags);
	case IO_WRITEV:
		return pwritev2(io->fd, io->address, (int)io->length, offset, io->flags);
	case IO_READ:
		return preadv2(io->fd, &bytes, 1, offset, io->flags);
	case IO_WRITE:
		return pwritev2(io->fd, &bytes, 1, offset, io->flags);
	case IO_FALLOCATE:
		return fallocate(io->fd, io->flags, offset, (off_t)io->length);
	case IO_FDATASYNC:
		return fdatasync(io->fd);
	}
	abort();
}

/* With the lock. Returns NULL when the engine closes. */
static struct io *await_call(struct threads *threads)
{
	while (STAILQ_EMPTY(&threads->waiting) && !threads->closing)
		pthread_cond_wait(&threads->work, &threads->lock);

	struct io *io = STAILQ_FIRST(&threads->waiting);

	if (io)
		STAILQ_REMOVE_HEAD(&threads->waiting, entry);
	return io;
}

static void *work(void *arg)
{
	struct threads *threads = arg;

	pthread_setname_np(pthread_self(), "gyre-disk");
	pthread_mutex_lock(&threads->lock);
	for (struct io *io; (io = await_call(threads));) {
		pthread_mutex_unlock(&threads->lock);

		ssize_t result = TEMP_FAILURE_RETRY(make_call(io));

		io->result = result < 0 ? -errno : (int)result;
		pthread_mutex_lock(&threads->lock);
		STAILQ_INSERT_TAIL(&threads->finished, io, entry);
		if (!atomic_exchange(&threads->has_finished, true))
			eventfd_write(threads->eventfd, 1);
	}
	pthread_mutex_unlock(&threads->lock);
	return NULL;
}

/* A worker inherits the reactor's blocked signals, but must not be confined to its core. */
static int add_worker(struct threads *threads)
{
	pthread_attr_t attributes;
	cpu_set_t cores;

	pthread_attr_init(&attributes);
	if (sched_getaffinity(getpid(), sizeof(cores), &cores) == 0)
		pthread_attr_setaffinity_np(&attributes, sizeof(cores), &cores);

	int error = pthread_create(&threads->workers[threads->worker_count], &attributes, work,
				   threads);

	pthread_attr_destroy(&attributes);
	if (error)
		threads->may_add_at = gyre_now() + RETRY_NS;
	else
		threads->worker_count++;
	return -error;
}

static void submit(struct engine *engine, struct io *io)
{
	struct threads *threads = (struct threads *)engine;

	pthread_mutex_lock(&threads->lock);
	STAILQ_INSERT_TAIL(&threads->waiting, io, entry);
	pthread_mutex_unlock(&threads->lock);
	pthread_cond_signal(&threads->work);
	/* If no worker can be added, the call waits for one of those that exist. */
	if (++threads->outstanding > threads->worker_count && threads->worker_count < WORKERS_MAX &&
	    gyre_now() >= threads->may_add_at)
		add_worker(threads);
}

static bool reap(void *arg)
{
	struct threads *threads = arg;
	struct io *reaped[ENGINE_REAP_BUDGET];
	unsigned count = 0;

	if (!threads->has_finished)
		return false;
	pthread_mutex_lock(&threads->lock);
	while (count < ENGINE_REAP_BUDGET && !STAILQ_EMPTY(&threads->finished)) {
		reaped[count++] = STAILQ_FIRST(&threads->finished);
		STAILQ_REMOVE_HEAD(&threads->finished, entry);
	}
	if (STAILQ_EMPTY(&threads->finished)) {
		threads->has_finished = false;
		eventfd_read(threads->eventfd, &(eventfd_t){ 0 });
	}
	pthread_mutex_unlock(&threads->lock);

	threads->outstanding -= count;
	for (unsigned i = 0; i < count; i++)
		threads->engine.done(reaped[i], threads->engine.arg);
	return true;
}

/* The engine may be one whose opening has failed halfway. */
static void close_threads(struct engine *engine)
{
	struct threads *threads = (struct threads *)engine;

	pthread_mutex_lock(&threads->lock);
	threads->closing = true;
	pthread_mutex_unlock(&threads->lock);
	pthread_cond_broadcast(&threads->work);
	for (unsigned i = 0; i < threads->worker_count; i++)
		pthread_join(threads->workers[i], NULL);
	if (threads->poller)
		gyre_poller_destroy(threads->poller);
	if (threads->eventfd >= 0)
		close(threads->eventfd);
	free(threads);
}

int threads_open(struct gyre_reactor *reactor, io_done_fn done, void *arg, struct engine **engine)
{
	struct threads *threads = malloc(sizeof(*threads));

	if (!threads)
		return -ENOMEM;
	*threads = (struct threads){
		.engine = { submit, close_threads, done, arg },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.work = PTHREAD_COND_INITIALIZER,
		.waiting = STAILQ_HEAD_INITIALIZER(threads->waiting),
		.finished = STAILQ_HEAD_INITIALIZER(threads->finished),
		.eventfd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
	};

	int error = threads->eventfd < 0 ? -errno : add_worker(threads);

	if (!error)
		error = gyre_poller_create(reactor, reap, threads, threads->eventfd,
					   &threads->poller);
	if (error)
		close_threads(&threads->engine);
	else
		*engine = &threads->engine;
	return error;
}
