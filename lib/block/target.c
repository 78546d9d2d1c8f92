/* SPDX-License-Identifier: BSD-3-Clause */

/* A target's opening and closing, and what its parts ask of it as a whole. */
#include "block/internal.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

struct timespec target_time_in(uint64_t ns)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	ns += (uint64_t)time.tv_nsec;
	return (struct timespec){ time.tv_sec + (time_t)(ns / GYRE_SEC), (long)(ns % GYRE_SEC) };
}

uint64_t target_exclusion(const struct block_target *target, const struct block_command *command)
{
	const struct block_target_opts *opts = &target->opts;

	return opts->ops->exclusion ? opts->ops->exclusion(opts->disk, command) : 0;
}

/*
 * A change with FUA includes a sync, and that may have been the one to learn of other writes' loss.
 * A full disk, a quota or a size limit is assumed to concern that change alone.
 */
static bool is_failed_sync(const struct block_command *command, int error)
{
	return command->method == BLOCK_FLUSH ||
	       ((command->flags & BLOCK_FUA) && error != -ENOSPC && error != -EDQUOT &&
		error != -EFBIG);
}

int target_note_result(struct block_target *target, const struct block_command *command, int error)
{
	if (command->method == BLOCK_WRITE && !error)
		atomic_store_explicit(&target->copy.latest_write, command->offset,
				      memory_order_relaxed);
	if (command->method == BLOCK_FLUSH)
		error = error ?: target->flush_error;
	if (!error || (command->method == BLOCK_TRIM && error == -EOPNOTSUPP))
		return error;
	if (is_failed_sync(command, error) && !atomic_exchange(&target->flush_error, error))
		steward_kick(target);
	block_say_failure(&target->opts.log, &target->failures,
			  &(struct block_failure){ .kind = "disk",
						   .name = target->opts.label,
						   .method = command->method,
						   .offset = command->offset,
						   .length = command->length,
						   .error = error });
	return error;
}

void target_grow(struct block_target *target, struct record *next)
{
	if (copy_update(&target->copy, next) == 0)
		block_say(&target->opts.log, "%s has grown to %" PRIu64 " bytes",
			  target->opts.label, next->size);
}

void target_on_each_worker(struct block_target *target, gyre_fn fn)
{
	for (unsigned i = 0; i < target->worker_count; i++)
		gyre_reactor_post_wait(target->workers[i].reactor, fn, &target->workers[i]);
}

static void resume(void *worker)
{
	worker_resume(worker);
}

void target_resume(struct block_target *target)
{
	target_on_each_worker(target, resume);
}

static void open_queue(void *arg)
{
	struct worker *worker = arg;
	const struct block_target_opts *opts = &worker->target->opts;

	worker->queue_error = opts->ops->open_queue(opts->disk, worker->reactor, &worker->queue);
}

static int open_queues(struct block_target *target)
{
	int error = 0;

	for (unsigned i = 0; i < target->worker_count && !error; i++) {
		struct worker *worker = &target->workers[i];

		error = gyre_reactor_post_wait(worker->reactor, open_queue, worker)
				?: worker->queue_error;
	}
	return error;
}

static void wind_down(void *arg)
{
	struct worker *worker = arg;
	struct block_target *target = worker->target;
	struct session *session;

	worker->stopping = true;
	if (worker->busy == 0)
		latch_open(&worker->idle);
	while ((session = LIST_FIRST(&worker->sessions))) {
		LIST_REMOVE(session, entry);
		session->worker = NULL;
		gyre_session_evict(session->handle);
	}
	for (unsigned i = 0; i < target->mirror_count; i++) {
		if (worker->clients[i])
			block_client_abort(worker->clients[i]);
		if (worker == target->workers && target->mirrors[i].control)
			block_client_abort(target->mirrors[i].control);
	}
}

/* A step of the closing that the reactor finishes later. */
struct closing {
	struct worker *worker;
	struct block_client *client;
	struct block_job job;
	struct latch latch;
};

static void close_client_now(void *arg)
{
	struct closing *closing = arg;

	block_client_close(closing->client, 0, latch_done, &closing->latch);
}

static void flush_now(void *arg)
{
	static const struct block_command flush = { .method = BLOCK_FLUSH };
	struct closing *closing = arg;

	closing->job =
		(struct block_job){ .command = &flush, .done = latch_done, .arg = &closing->latch };
	closing->worker->target->opts.ops->start(closing->worker->queue, &closing->job);
}

static int await_step(struct worker *worker, gyre_fn step, struct block_client *client)
{
	struct closing closing = { .worker = worker, .client = client };

	latch_init(&closing.latch);
	return gyre_reactor_post_wait(worker->reactor, step, &closing)
		       ?: latch_wait(&closing.latch);
}

static void close_clients(struct block_target *target)
{
	for (unsigned i = 0; i < target->mirror_count; i++) {
		if (target->mirrors[i].control)
			await_step(target->workers, close_client_now, target->mirrors[i].control);
		for (unsigned w = 0; w < target->worker_count; w++) {
			struct worker *worker = &target->workers[w];

			if (worker->clients[i])
				await_step(worker, close_client_now, worker->clients[i]);
		}
	}
}

static int flush_disk(struct block_target *target)
{
	if (target->workers[0].queue_error || (target->opts.features & BLOCK_READ_ONLY))
		return 0;

	int error = await_step(target->workers, flush_now, NULL) ?: target->flush_error;

	if (error)
		block_say(&target->opts.log, "cannot flush %s: %s", target->opts.label,
			  strerror(-error));
	return error;
}

static void close_queue(void *arg)
{
	struct worker *worker = arg;

	if (!worker->queue_error)
		worker->target->opts.ops->close_queue(worker->queue);
	worker_free_ios(worker);
}

int block_target_close(struct block_target *target)
{
	server_remove(target);
	target->stopping = true;
	target_on_each_worker(target, wind_down);
	for (unsigned i = 0; i < target->mirror_count; i++)
		repair_stop(&target->mirrors[i].repair);
	for (unsigned i = 0; i < target->worker_count; i++)
		latch_wait(&target->workers[i].idle);
	steward_stop(target);
	close_clients(target);
	primary_close(target);

	int error = flush_disk(target);

	target_on_each_worker(target, close_queue);
	error = copy_close(&target->copy, target->disk_size, !error) ?: error;
	free(target);
	return error;
}

static struct block_target *target_new(struct block_server *server,
				       const struct block_target_opts *opts)
{
	unsigned count = server->opts.reactor_count;
	struct block_target *target = calloc(1, sizeof(*target) + count * sizeof(struct worker));

	if (!target)
		return NULL;
	target->opts = *opts;
	target->opts.name = opts->name ?: "";
	target->server = server;
	target->copy.fd = -1;
	target->boot = block_boot_of_host();
	target->disk_size = opts->size;
	while (opts->mirrors[target->mirror_count])
		target->mirror_count++;
	order_init(&target->order);
	steward_init(&target->steward);
	for (; target->worker_count < count; target->worker_count++) {
		struct worker *worker = &target->workers[target->worker_count];

		worker->target = target;
		worker->reactor = server->reactors[target->worker_count];
		worker->queue_error = -ENODEV;
		TAILQ_INIT(&worker->parked);
		latch_init(&worker->idle);
	}
	return target;
}

static int start(struct block_target *target)
{
	struct block_target_opts *opts = &target->opts;
	int error = copy_open(&target->copy, opts) ?: open_queues(target);

	if (error)
		return error;
	/* Only now that the record has been compared with the disk. */
	if (opts->ops->trims_to_zeroes && opts->ops->trims_to_zeroes(opts->disk))
		opts->features |= BLOCK_TRIM_ZEROES;
	if (target->mirror_count > 0)
		error = primary_open(target);
	else
		follower_start(target);
	return error ?: steward_start(target);
}

int block_target_open(struct block_server *server, const struct block_target_opts *opts,
		      struct block_target **result)
{
	struct block_target *target = target_new(server, opts);

	if (!target) {
		block_say(&opts->log, "out of memory");
		return -ENOMEM;
	}

	int error = server_add(target);

	if (error) {
		free(target);
		return error;
	}
	error = start(target);
	if (error) {
		block_target_close(target);
		return error;
	}
	target->admits_sessions = true;
	*result = target;
	return 0;
}

void block_target_resize(struct block_target *target, uint64_t size)
{
	uint64_t known = target->disk_size;

	while (known < size && !atomic_compare_exchange_weak(&target->disk_size, &known, size))
		continue;
	if (known > size)
		target->has_shrunk = true;
	if (known != size)
		steward_kick(target);
}

struct block_info block_target_info(struct block_target *target)
{
	pthread_mutex_lock(&target->steward.lock);

	struct block_info info = target->steward.view.info;

	pthread_mutex_unlock(&target->steward.lock);
	return info;
}

struct visit {
	struct worker *worker;
	void (*fn)(const struct gyre_session *session, void *arg);
	void *arg;
};

static void visit_sessions(void *arg)
{
	const struct visit *visit = arg;
	const struct session *session;

	LIST_FOREACH(session, &visit->worker->sessions, entry)
		visit->fn(session->handle, visit->arg);
}

void block_target_visit(struct block_target *target,
			void (*fn)(const struct gyre_session *session, void *arg), void *arg)
{
	for (unsigned i = 0; i < target->worker_count; i++)
		gyre_reactor_post_wait(target->workers[i].reactor, visit_sessions,
				       &(struct visit){ &target->workers[i], fn, arg });
}
