/* SPDX-License-Identifier: BSD-3-Clause */

/* A target's life: open the disk, start the workers, listen, wait for a signal, and undo it all. */
#include "serve.h"

#include "console.h"
#include "worker.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/random.h>

#define DRAIN_NS (5 * GYRE_SEC)

struct service {
	const struct options *options;
	struct target target;
	struct gyre *gyre;
	unsigned worker_count; /* how many have been started, and so must be stopped */
	struct gyre_server *server;
};

/* Says why Gyre has failed, and returns the exit status. */
static int failure(int error)
{
	return console_fail(error == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", gyre_last_error());
}

static void describe(struct target *target)
{
	target->info = (struct block_info){
		.size = target->disk.size,
		.features = BLOCK_CAN_TRIM | BLOCK_CAN_ZERO | BLOCK_CAN_FUA | BLOCK_CAN_MIRROR |
			    (target->disk.read_only ? BLOCK_READ_ONLY : 0),
		.block_size = 1,
		.best_size = DISK_PAGE,
		.max_transfer = TRANSFER_MAX,
		.max_extent = BLOCK_EXTENT_MAX,
		.boot = boot_of_host(),
	};
	target->wire_info = block_info_encode(&target->info);
}

static int start_workers(struct service *service)
{
	struct target *target = &service->target;
	int error = gyre_start(&service->options->runtime, &service->gyre);

	if (error)
		return failure(error);

	unsigned count = gyre_reactor_count(service->gyre);

	target->workers = calloc(count, sizeof(*target->workers));
	if (!target->workers)
		return console_fail(EXIT_FAILURE, "out of memory");
	while (service->worker_count < count) {
		unsigned i = service->worker_count++;

		if (!worker_start(&target->workers[i], target, gyre_reactor_at(service->gyre, i)))
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

static int reach_mirrors(struct service *service)
{
	struct target *target = &service->target;
	uint64_t primary;

	if (getrandom(&primary, sizeof(primary), 0) != sizeof(primary))
		return console_fail(EXIT_FAILURE, "cannot get random bytes: %s", strerror(errno));

	struct block_hello hello = block_hello_encode(target->info.size, primary | 1);

	for (unsigned w = 0; w < service->worker_count; w++) {
		struct worker *worker = &target->workers[w];

		for (unsigned i = 0; i < target->mirror_count; i++) {
			int error = mirror_open(&worker->mirrors[i], worker->reactor,
						service->options->mirrors[i], &hello,
						&target->watches[i], worker_capacity(target),
						worker_resume, worker);

			if (error)
				return failure(error);
		}
	}
	for (unsigned i = 0; i < target->mirror_count; i++) {
		if (!mirror_await(&target->workers[0].mirrors[i]))
			return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}

/* An address may be a list with commas, so that one string serves both ends. */
static int listen_on_all(struct service *service)
{
	struct gyre_server_opts opts;
	char bound[GYRE_ADDRESS_MAX];

	gyre_server_opts_init(&opts, sizeof(opts));
	workers_serve(&service->target, &opts);
	int error = gyre_server_create(service->gyre, &opts, &service->server);

	/*
	 * A writer holds the file's lock, which an earlier run keeps until its last I/O is over.
	 * What that run has sent to a mirror is ordered there: see block_hello.primary.
	 */
	if (!error && !service->target.disk.read_only)
		gyre_server_vouch(service->server);

	/* A script that waits for the first line finds every address ready. */
	setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
	for (char **address = service->options->addresses; *address; address++) {
		for (char *list = *address; list && !error;) {
			error = gyre_server_listen(service->server, strsep(&list, ","), bound);
			if (!error)
				printf("listening on %s\n", bound);
		}
	}
	if (error)
		__fpurge(stdout);
	fflush(stdout);
	return error ? failure(error) : EXIT_SUCCESS;
}

/* gyre_stop() alone would free the buffers of requests that the disk is still working on. */
static void stop(struct service *service)
{
	uint64_t direct = 0, copied = 0;
	struct latch closed;

	if (service->server) {
		latch_init(&closed);
		gyre_server_close(service->server, DRAIN_NS, latch_done, &closed);
		if (latch_wait(&closed))
			console_say("stopping with requests unfinished; their clients see errors");
	}
	for (unsigned i = 0; i < service->worker_count; i++) {
		struct worker *worker = &service->target.workers[i];

		worker_stop(worker);
		direct += worker->stats.direct_bytes;
		copied += worker->stats.copied_bytes;
	}
	if (direct || copied)
		console_say("RDMA moved %" PRIu64 " bytes by READ and WRITE, and copied %" PRIu64,
			    direct, copied);
	if (service->gyre)
		gyre_stop(service->gyre, 0);
	free(service->target.workers);
}

static int run(struct service *service)
{
	sigset_t stop_signals;
	int received;

	sigemptyset(&stop_signals);
	sigaddset(&stop_signals, SIGTERM);
	sigaddset(&stop_signals, SIGINT);
	pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
	console_hold_log(GYRE_LOG_NOTICE, "");

	int status = start_workers(service) ?: reach_mirrors(service) ?: listen_on_all(service);

	if (status == EXIT_SUCCESS) {
		console_release_log();
		sigwait(&stop_signals, &received);
	}
	stop(service);
	return status;
}

int serve(const struct options *options)
{
	struct service service = { .options = options };
	struct target *target = &service.target;
	int status = EXIT_FAILURE;

	/* Neither a file size limit nor a log that nobody reads may end a target. */
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	if (disk_open(&target->disk, options->file, options->read_only)) {
		target->mirror_count = options->mirror_count;
		order_init(&target->order);
		describe(target);
		status = run(&service);
	}
	return disk_close(&target->disk) ? status : EXIT_FAILURE;
}
