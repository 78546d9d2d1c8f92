/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * gyre-block-spdk: an SPDK application that exports a bdev. Starting and stopping are chains of
 * messages between the application thread and the workers, one worker after another.
 */
#include <spdk/bdev_module.h>
#include <spdk/env.h>
#include <spdk/event.h>
#include <spdk/string.h>
#include <spdk/thread.h>

#include "console.h"
#include "standard_fds.h"
#include "target.h"

#define DRAIN_NS (5 * GYRE_SEC)

enum {
	OPTION_READ_ONLY = 0x1000,
	OPTION_VOUCH,
	OPTION_INTERRUPT_MODE
};

static struct {
	const char *bdev;
	char **addresses; /* ends in NULL */
	bool read_only;
	bool vouch;
} options;

static struct gyre *gyre;
static struct target target;
static struct spdk_bdev_module claimant = { .name = "gyre-block-spdk" };
static bool claimed;
static bool starting;
static bool stopping;
static int status;

static void on_app_thread(spdk_msg_fn fn, void *arg)
{
	spdk_thread_send_msg(spdk_thread_get_app_thread(), fn, arg);
}

static void stop_spdk(int error, void *unused)
{
	spdk_app_stop(status);
}

static void stop_next_worker(void *unused);

/* In interrupt mode SPDK looks only once whether a thread that exits still has a poller. */
static void exit_worker(void *arg)
{
	struct spdk_thread *thread = spdk_get_thread();

	if (spdk_thread_has_pollers(thread) && gyre_now() < *(uint64_t *)arg) {
		spdk_thread_send_msg(thread, exit_worker, arg);
		return;
	}
	spdk_thread_exit(thread);
	on_app_thread(stop_next_worker, NULL);
}

static void worker_detached(int error, void *unused)
{
	static uint64_t deadline;

	deadline = gyre_now() + DRAIN_NS;
	exit_worker(&deadline);
}

static void release_worker(struct worker *worker)
{
	worker_free_commands(worker);
	if (worker->channel)
		spdk_put_io_channel(worker->channel);
	if (!worker->reactor || gyre_spdk_detach(DRAIN_NS, worker_detached, NULL) != 0)
		worker_detached(0, NULL);
}

static void stop_worker(void *arg)
{
	struct worker *worker = arg;

	if (worker->busy > 0)
		worker->when_idle = release_worker;
	else
		release_worker(worker);
}

static void stop_next_worker(void *unused)
{
	if (target.worker_count > 0) {
		struct worker *worker = &target.workers[--target.worker_count];

		spdk_thread_send_msg(worker->thread, stop_worker, worker);
		return;
	}
	free(target.workers);
	if (claimed)
		spdk_bdev_module_release_bdev(spdk_bdev_desc_get_bdev(target.desc));
	if (target.desc)
		spdk_bdev_close(target.desc);
	if (!gyre || gyre_spdk_stop(stop_spdk, NULL) != 0)
		stop_spdk(0, NULL);
}

static void server_closed(int error, void *unused)
{
	if (error)
		console_say("requests were unfinished after %d s", (int)(DRAIN_NS / GYRE_SEC));
	on_app_thread(stop_next_worker, NULL);
}

static void wind_down(void)
{
	if (target.server)
		gyre_server_close(target.server, DRAIN_NS, server_closed, NULL);
	else
		stop_next_worker(NULL);
}

/* While the workers start, this only sets a flag for finish_start(). */
static void stop(void)
{
	if (!stopping && !starting)
		wind_down();
	stopping = true;
}

static int listen_everywhere(void)
{
	char bound[GYRE_ADDRESS_MAX];
	char *lines = NULL;

	for (char **address = options.addresses; *address; address++) {
		if (gyre_server_listen(target.server, *address, bound) != 0) {
			free(lines);
			return console_fail(EXIT_FAILURE, "%s", gyre_last_error());
		}
		lines = spdk_sprintf_append_realloc(lines, "listening on %s\n", bound);
	}
	fputs(lines ?: "", stdout);
	fflush(stdout);
	free(lines);
	return 0;
}

static void finish_start(int failure)
{
	starting = false;
	status = status ?: failure;
	if (!status && !stopping)
		status = listen_everywhere();
	stopping |= status != 0;
	if (stopping)
		wind_down();
}

static void start_next_worker(void *failure);

static int open_worker(struct worker *worker)
{
	struct gyre_reactor *reactor;

	worker->channel = spdk_bdev_get_io_channel(target.desc);
	if (!worker->channel)
		return console_fail(EXIT_FAILURE, "%s has no I/O channel to give", options.bdev);
	if (gyre_spdk_attach(&reactor) != 0)
		return EXIT_FAILURE;
	worker->reactor = reactor;
	if (gyre_server_join(target.server, reactor, NULL) != 0)
		return console_fail(EXIT_FAILURE, "%s", gyre_last_error());
	return 0;
}

static void start_worker(void *worker)
{
	on_app_thread(start_next_worker, (void *)(intptr_t)open_worker(worker));
}

static void start_next_worker(void *failure)
{
	if (failure || target.worker_count == spdk_env_get_core_count()) {
		finish_start((int)(intptr_t)failure);
		return;
	}

	struct worker *worker = &target.workers[target.worker_count];
	char name[32];

	/* SPDK deals such threads out to its cores in turn, and its scheduler may move them. */
	snprintf(name, sizeof(name), "gyre_block_%u", target.worker_count);
	*worker = (struct worker){ .target = &target, .thread = spdk_thread_create(name, NULL) };
	if (!worker->thread) {
		finish_start(console_fail(EXIT_FAILURE, "cannot create an spdk_thread"));
		return;
	}
	target.worker_count++;
	spdk_thread_send_msg(worker->thread, start_worker, worker);
}

static void on_bdev_event(enum spdk_bdev_event_type type, struct spdk_bdev *bdev, void *unused)
{
	if (type == SPDK_BDEV_EVENT_REMOVE) {
		status = console_fail(EXIT_FAILURE, "%s has been removed", options.bdev);
		stop();
	}
}

static int open_target(void)
{
	struct gyre_server_opts opts;
	int error = spdk_bdev_open_ext(options.bdev, !options.read_only, on_bdev_event, NULL,
				       &target.desc);

	if (error == -ENODEV)
		return console_fail(EXIT_FAILURE,
				    "there is no bdev named \"%s\"; define it in the "
				    "file that --json names",
				    options.bdev);
	if (!error && !options.read_only) {
		error = spdk_bdev_module_claim_bdev(spdk_bdev_desc_get_bdev(target.desc),
						    target.desc, &claimant);
		claimed = !error;
	}
	if (error)
		return console_fail(EXIT_FAILURE, "cannot open %s: %s", options.bdev,
				    error == -EPERM ? "another module has claimed it"
						    : spdk_strerror(-error));
	target.workers = calloc(spdk_env_get_core_count(), sizeof(*target.workers));
	if (!target.workers)
		return console_fail(EXIT_FAILURE, "out of memory");
	if (gyre_spdk_start(NULL, &gyre) != 0)
		return EXIT_FAILURE;

	gyre_server_opts_init(&opts, sizeof(opts));
	target_describe(&target, options.read_only, &opts);
	if (gyre_server_create(gyre, &opts, &target.server) != 0)
		return console_fail(EXIT_FAILURE, "%s", gyre_last_error());
	if (options.vouch)
		gyre_server_vouch(target.server);
	return 0;
}

static void start(void *unused)
{
	if (stopping)
		return;
	starting = true;
	start_next_worker((void *)(intptr_t)open_target());
}

static void usage(void)
{
	puts("\nusage: gyre-block-spdk --json FILE [OPTION]... BDEV ADDRESS...\n"
	     "Exports the bdev at each address. Beside SPDK's options above:\n"
	     "     --read-only           refuse every change\n"
	     "     --vouch               tell clients that every earlier run has exited\n"
	     "     --interrupt-mode      sleep when idle, in SPDK's interrupt mode");
}

static int parse_option(int option, char *value)
{
	if (option == OPTION_INTERRUPT_MODE)
		return spdk_interrupt_mode_enable();
	options.read_only |= option == OPTION_READ_ONLY;
	options.vouch |= option == OPTION_VOUCH;
	return 0;
}

int main(int argc, char **argv)
{
	static const struct option own[] = {
		{ "read-only", no_argument, NULL, OPTION_READ_ONLY },
		{ "vouch", no_argument, NULL, OPTION_VOUCH },
		{ "interrupt-mode", no_argument, NULL, OPTION_INTERRUPT_MODE },
		{ 0 },
	};
	struct spdk_app_opts opts;

	standard_fds_fill();
	spdk_app_opts_init(&opts, sizeof(opts));
	opts.name = "gyre-block-spdk";
	opts.shutdown_cb = stop;

	spdk_app_parse_args_rvals_t parsed =
		spdk_app_parse_args(argc, argv, &opts, "", own, parse_option, usage);

	if (parsed != SPDK_APP_PARSE_ARGS_SUCCESS)
		return parsed == SPDK_APP_PARSE_ARGS_HELP ? EXIT_SUCCESS : EXIT_USAGE;
	if (argc - optind < 2)
		return console_fail(EXIT_USAGE, "name a bdev and at least one address; see --help");
	options.bdev = argv[optind];
	options.addresses = &argv[optind + 1];

	int failed = spdk_app_start(&opts, start, NULL);

	spdk_app_fini();
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
