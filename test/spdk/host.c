/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting SPDK's libraries, without its application framework. */
#include "host.h"

#include <spdk/accel.h>
#include <spdk/bdev.h>
#include <spdk/env.h>
#include <spdk/log.h>

struct spdk_thread *threads[THREADS];

bool poll_threads(void)
{
	for (unsigned i = 0; i < THREADS; i++)
		spdk_thread_poll(threads[i], 0, 0);
	return true;
}

int done_spin(struct done *done)
{
	SPIN(done->count);
	return done_await(done);
}

void spin_for(uint64_t ns)
{
	uint64_t end = clock_ns() + ns;

	SPIN(clock_ns() >= end);
}

static void note_started(void *done, int error)
{
	note_done(error, done);
}

static void note_stopped(void *done)
{
	note_done(0, done);
}

void bdevs_start(void)
{
	struct done *started = done_new();
	struct spdk_bdev_opts opts;

	/* Else modules such as lvol read each new bdev, and the tests count every request. */
	spdk_bdev_get_opts(&opts, sizeof(opts));
	opts.bdev_auto_examine = false;
	CHECK_OK(spdk_bdev_set_opts(&opts));
	spdk_set_thread(threads[0]);
	CHECK_OK(spdk_iobuf_initialize());
	CHECK_OK(spdk_accel_initialize());
	spdk_bdev_initialize(note_started, started);
	CHECK_OK(done_spin(started));
}

void bdevs_stop(void)
{
	void (*const steps[])(spdk_msg_fn, void *) = { spdk_bdev_finish, spdk_accel_finish,
						       spdk_iobuf_finish };

	spdk_set_thread(threads[0]);
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		struct done *stopped = done_new();

		steps[i](note_stopped, stopped);
		done_spin(stopped);
	}
}

int main(int argc, char **argv)
{
	struct spdk_env_opts opts = { .opts_size = sizeof(opts) };
	char cores[32];

	spdk_env_opts_init(&opts);
	snprintf(cores, sizeof(cores), "[%d]", allowed_core(0));
	opts.core_mask = cores;
	opts.mem_size = 768;
	opts.no_pci = true;
	opts.no_huge = true;
	CHECK_OK(spdk_env_init(&opts));
	CHECK_OK(spdk_interrupt_mode_enable());
	CHECK_OK(spdk_thread_lib_init(NULL, 0));
	for (unsigned i = 0; i < THREADS; i++) {
		threads[i] = spdk_thread_create(NULL, NULL);
		CHECK(threads[i]);
		spdk_set_thread(threads[i]);
		spdk_thread_set_interrupt_mode(false);
	}
	spdk_log_set_print_level(SPDK_LOG_WARN);
	return run_tests("tcp://127.0.0.1:0", argc, argv);
}
