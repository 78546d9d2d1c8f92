/* SPDX-License-Identifier: BSD-3-Clause */

/* The one runtime of an SPDK process, and its log. */
#include <spdk/env.h>
#include <spdk/util.h>

#include "internal.h"

#define POOL_ALIGNMENT 4096
#define OPTS_BYTES_MAX 4096 /* as for gyre_start() */

SPDK_LOG_REGISTER_COMPONENT(gyre)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct memory memory;
static void *own_pool;
static struct gyre_reactor_opts reactor_opts;
static unsigned holds;
static unsigned reactors;
static struct completion *stopping; /* set by the last gyre_spdk_stop(), until it stops */

static void forward_log(enum gyre_log_level level, const char *line, void *unused)
{
	if (level == GYRE_LOG_ERROR)
		SPDK_ERRLOG("gyre: %s\n", line);
	else if (level == GYRE_LOG_WARNING)
		SPDK_WARNLOG("gyre: %s\n", line);
	else if (level == GYRE_LOG_NOTICE)
		SPDK_NOTICELOG("gyre: %s\n", line);
	else
		SPDK_INFOLOG(gyre, "gyre: %s\n", line);
}

static int check_thread(void)
{
	return spdk_get_thread() ? 0 : refuse(-EPERM, "the caller is not on an spdk_thread");
}

/* Undoes start(), however far that got. */
static int stop(void)
{
	memory_forget(&memory);

	int error = memory.gyre ? gyre_stop(memory.gyre, 0) : 0;

	/* The host has made a reactor of its own, so the runtime still runs and needs its pool. */
	if (error == -EBUSY)
		SPDK_ERRLOG("gyre: %s\n", gyre_last_error());
	else
		spdk_free(own_pool);
	own_pool = NULL;
	memory.gyre = NULL;
	return error;
}

/* The caller's struct may be shorter than ours, or longer if it sets nothing that we lack. */
static int import_opts(struct gyre_opts *opts, const struct gyre_opts *given)
{
	gyre_opts_init(opts, sizeof(*opts));
	if (!given) {
		options_apply(opts);
		return 0;
	}
	if (given->size < sizeof(given->size) || given->size > OPTS_BYTES_MAX)
		return refuse(-EINVAL, "struct gyre_opts has size %zu; use gyre_opts_init()",
			      given->size);
	for (size_t i = sizeof(*opts); i < given->size; i++) {
		if (((const uint8_t *)given)[i] != 0)
			return refuse(-EINVAL, "struct gyre_opts sets an option of a later Gyre");
	}
	memcpy(opts, given, spdk_min(given->size, sizeof(*opts)));
	opts->size = sizeof(*opts);
	return 0;
}

static int start(const struct gyre_opts *given)
{
	struct gyre_opts opts;
	int error = import_opts(&opts, given);

	if (error)
		return error;
	if (!opts.cores)
		opts.cores = "";
	if (!opts.pool_memory)
		opts.pool_memory = own_pool =
			spdk_dma_malloc(opts.pool_bytes, POOL_ALIGNMENT, NULL);
	if (!opts.pool_memory)
		return refuse(-ENOMEM, "SPDK's memory has no space for a pool of %zu bytes",
			      opts.pool_bytes);
	reactor_opts = opts.reactor;
	memory.pool = (struct iovec){ opts.pool_memory, opts.pool_bytes };
	gyre_log_set(forward_log, NULL, GYRE_LOG_DEBUG);
	error = gyre_start(&opts, &memory.gyre);
	error = error ? refuse(error, "%s", gyre_last_error()) : memory_follow(&memory);
	if (error)
		stop();
	return error;
}

int gyre_spdk_start(const struct gyre_opts *opts, struct gyre **gyre)
{
	int error = check_thread();

	if (error)
		return error;
	pthread_mutex_lock(&lock);
	if (stopping)
		error = refuse(-ESHUTDOWN, "the runtime is stopping");
	else if (holds == 0)
		error = start(opts);
	if (!error) {
		holds++;
		*gyre = memory.gyre;
	}
	pthread_mutex_unlock(&lock);
	return error;
}

static void stop_if_unused(void)
{
	if (stopping && reactors == 0) {
		completion_send(stopping, stop());
		stopping = NULL;
	}
}

static int drop_hold(gyre_done_fn done, void *arg)
{
	if (holds == 0)
		return refuse(-ENOENT, "there is no hold on the runtime to give up");

	struct completion *completion = completion_new(done, arg);

	if (!completion)
		return refuse(-ENOMEM, "no memory to stop the runtime");
	if (--holds > 0)
		completion_send(completion, 0);
	else
		stopping = completion;
	stop_if_unused();
	return 0;
}

int gyre_spdk_stop(gyre_done_fn done, void *arg)
{
	int error = check_thread();

	if (error)
		return error;
	pthread_mutex_lock(&lock);
	error = drop_hold(done, arg);
	pthread_mutex_unlock(&lock);
	return error;
}

int runtime_enter(struct gyre **gyre, struct gyre_reactor_opts *opts)
{
	int error = check_thread();

	if (error)
		return error;
	pthread_mutex_lock(&lock);
	if (holds > 0) {
		reactors++;
		*gyre = memory.gyre;
		*opts = reactor_opts;
	} else {
		error = refuse(-ENODEV, "there is no runtime; call gyre_spdk_start() first");
	}
	pthread_mutex_unlock(&lock);
	return error;
}

void runtime_leave(void)
{
	pthread_mutex_lock(&lock);
	reactors--;
	stop_if_unused();
	pthread_mutex_unlock(&lock);
}
