/* SPDX-License-Identifier: BSD-3-Clause */

/* A target's life: open the disk, start the target, listen, wait for a signal, and undo it all. */
#include "serve.h"

#include "console.h"
#include "queue.h"
#include "readiness.h"
#include "stamp.h"

#include <gyre/stats.h>

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRAIN_NS     (5 * GYRE_SEC)
#define REACTORS_MAX 1024U

struct service {
	const struct options *options;
	struct disk disk;
	char *record; /* the default path, or NULL */
	struct gyre *gyre;
	struct block_server *server;
	struct block_target *target;
	_Atomic bool misconfigured;
};

/* Says why Gyre has failed, and returns the exit status. */
static int failure(int error)
{
	return console_fail(error == -EINVAL ? EXIT_USAGE : EXIT_FAILURE, "%s", gyre_last_error());
}

static void say(const char *line, void *arg)
{
	console_say("%s", line);
}

static void on_misconfigured(void *arg)
{
	struct service *service = arg;

	service->misconfigured = true;
	kill(getpid(), SIGTERM);
}

static int start_server(struct service *service)
{
	struct gyre_reactor *reactors[REACTORS_MAX];
	struct block_server_opts opts = {
		.reactors = reactors,
		.reads_fill = true,
		.security = { service->options->credentials, service->options->keys.unsealed },
	};
	int error = gyre_start(&service->options->runtime, &service->gyre);

	if (error)
		return failure(error);
	opts.gyre = service->gyre;
	for (; opts.reactor_count < gyre_reactor_count(opts.gyre); opts.reactor_count++)
		reactors[opts.reactor_count] = gyre_reactor_at(opts.gyre, opts.reactor_count);
	error = block_server_create(&opts, &service->server);
	return error ? failure(error) : EXIT_SUCCESS;
}

static int open_target(struct service *service)
{
	struct disk *disk = &service->disk;
	struct block_target_opts opts = service->options->target;

	opts.is_default = true;
	opts.label = disk->path;
	opts.ops = &queue_ops;
	opts.disk = disk;
	opts.size = disk->size;
	opts.block_size = 1;
	opts.best_size = DISK_PAGE;
	opts.features = BLOCK_CAN_TRIM | (disk->read_only ? BLOCK_READ_ONLY : 0);
	opts.identity_is_id = disk->is_device;
	opts.record_optional = !opts.record;
	opts.record = opts.record ?: (service->record = stamp_default_record(disk));
	opts.on_misconfigured = on_misconfigured;
	opts.arg = service;
	opts.log.write = say;

	int error = block_target_open(service->server, &opts, &service->target);

	return !error ? EXIT_SUCCESS : error == -EINVAL ? EXIT_USAGE : EXIT_FAILURE;
}

/* An address may be a list with commas, so that one string serves both ends. */
static int listen_on_all(struct service *service)
{
	struct gyre_server *server = block_server_transport(service->server);
	char bound[GYRE_ADDRESS_MAX];
	int error = 0;

	/*
	 * A writer holds the file's lock, which an earlier run keeps until its last I/O is over.
	 * What that run has sent to a mirror is ordered there, by its term.
	 */
	if (!service->disk.read_only)
		gyre_server_vouch(server);

	/* A script that waits for the first line finds every address ready. */
	setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
	for (char **address = service->options->addresses; *address; address++) {
		for (char *list = *address; list && !error;) {
			error = gyre_server_listen(server, strsep(&list, ","), bound);
			if (!error)
				printf("listening on %s\n", bound);
		}
	}
	if (error)
		__fpurge(stdout);
	fflush(stdout);
	return error ? failure(error) : EXIT_SUCCESS;
}

struct traffic {
	struct gyre_reactor *reactor;
	uint64_t direct;
	uint64_t copied;
};

static void add_traffic(void *arg)
{
	struct traffic *traffic = arg;
	struct gyre_reactor_stats stats;

	gyre_reactor_stats(traffic->reactor, &stats, sizeof(stats));
	traffic->direct += stats.direct_bytes + stats.conduit_bytes;
	traffic->copied += stats.copied_bytes;
}

static void report_traffic(struct gyre *gyre)
{
	struct traffic traffic = { 0 };

	for (unsigned i = 0; i < gyre_reactor_count(gyre); i++) {
		traffic.reactor = gyre_reactor_at(gyre, i);
		gyre_reactor_post_wait(traffic.reactor, add_traffic, &traffic);
	}
	if (traffic.direct || traffic.copied)
		console_say("RDMA moved %" PRIu64 " bytes in place, and copied %" PRIu64,
			    traffic.direct, traffic.copied);
}

/* gyre_stop() alone would free the buffers of requests that the disk is still working on. */
static bool stop(struct service *service)
{
	int error = service->server ? block_server_close(service->server, DRAIN_NS) : 0;

	if (error == -ETIMEDOUT)
		console_say("stopped with requests unfinished; their clients see errors");
	if (service->gyre) {
		report_traffic(service->gyre);
		gyre_stop(service->gyre, 0);
	}
	return !error || error == -ETIMEDOUT;
}

static void reload_keys(struct service *service)
{
	struct gyre_credentials *credentials;
	char cause[KEYS_CAUSE_MAX];

	if (!keys_reload(&service->options->keys, &credentials, cause)) {
		console_say("the keys stay as they were: %s", cause);
		return;
	}
	block_server_set_credentials(service->server, credentials);
	gyre_credentials_release(credentials);
	console_say("has read its keys again");
}

/* Waits for up to a second. */
static bool goes_on(struct service *service, const sigset_t *signals)
{
	int received = sigtimedwait(signals, NULL, &(struct timespec){ .tv_sec = 1 });

	if (received == SIGHUP)
		reload_keys(service);
	return received < 0 || received == SIGHUP;
}

static void say_why_no_uring(int error)
{
	bool forbidden = error == -EPERM || error == -ENOSYS || error == -EACCES;

	console_say("cannot use io_uring (%s), so worker threads serve the disk, at more CPU for "
		    "each request; %s",
		    strerror(-error),
		    forbidden ? "a container's seccomp profile or sysctl kernel.io_uring_disabled "
				"may forbid it"
			      : "check the limits on open files and locked memory");
}

/* Nothing tells a process that a file or a device has grown, so this looks once a second. */
static void serve_until(struct service *service, const sigset_t *signals)
{
	struct block_info info = block_target_info(service->target);

	console_release_log();
	if (service->disk.uring_error)
		say_why_no_uring(service->disk.uring_error);
	console_say("%s is volume %s", service->disk.path, block_id_format(&info.volume).text);
	readiness_announce();
	for (uint64_t known = service->disk.size; goes_on(service, signals);) {
		uint64_t size = disk_size(&service->disk);

		if (size != known)
			block_target_resize(service->target, size);
		known = size;
	}
}

static int run(struct service *service)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	if (service->options->credentials)
		sigaddset(&signals, SIGHUP);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	console_hold_log(GYRE_LOG_NOTICE, "");

	int status = start_server(service) ?: open_target(service) ?: listen_on_all(service);

	if (status == EXIT_SUCCESS)
		serve_until(service, &signals);
	return stop(service) && !service->misconfigured ? status : EXIT_FAILURE;
}

int serve(const struct options *options)
{
	struct service service = { .options = options };
	int status = EXIT_FAILURE;

	/* Neither a file size limit nor a log that nobody reads may end a target. */
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGPIPE, SIG_IGN);
	if (disk_open(&service.disk, options->file, options->read_only))
		status = run(&service);
	disk_close(&service.disk);
	free(service.record);
	return status;
}
