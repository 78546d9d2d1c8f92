/* SPDX-License-Identifier: BSD-3-Clause */

#include "server.h"

#include <spdk/env.h>
#include <spdk/string.h>

#include <gyre/spdk.h>

#include "latch.h"
#include "task.h"

#define DRAIN_NS (5 * GYRE_SEC)

static struct gyre *gyre;
static struct block_server *server;
static struct block_security security;
static struct spdk_thread *threads[SPDK_CPUSET_SIZE];
static struct gyre_reactor *reactors[SPDK_CPUSET_SIZE]; /* NULL if a thread is not attached */
static unsigned thread_count;

static int start_runtime(void *unused)
{
	return gyre_spdk_start(NULL, &gyre);
}

/* SPDK deals such threads out to its cores in turn, and its scheduler may move them. */
static int add_thread(void *unused)
{
	char name[32];

	snprintf(name, sizeof(name), "gyre_block_%u", thread_count);
	threads[thread_count] = spdk_thread_create(name, NULL);
	if (!threads[thread_count])
		return -ENOMEM;
	reactors[thread_count++] = NULL;
	return 0;
}

static int attach(void *reactor)
{
	return gyre_spdk_attach(reactor);
}

static int detach(void *latch)
{
	return gyre_spdk_detach(DRAIN_NS, latch_done, latch);
}

static int exit_thread(void *unused)
{
	return spdk_thread_exit(spdk_get_thread());
}

static int stop_runtime(void *latch)
{
	return gyre_spdk_stop(latch_done, latch);
}

/* Has a thread start something, and waits until that opens the latch. */
static void await(struct spdk_thread *thread, int (*start)(void *latch))
{
	struct latch finished;

	latch_init(&finished);
	if (task_call(thread, start, &finished) == 0)
		latch_wait(&finished);
}

static void stop_threads(void)
{
	while (thread_count > 0) {
		struct spdk_thread *thread = threads[--thread_count];

		if (reactors[thread_count])
			await(thread, detach);
		task_call(thread, exit_thread, NULL);
	}
	if (gyre)
		await(spdk_thread_get_app_thread(), stop_runtime);
	gyre = NULL;
}

static int start(void)
{
	int error = task_call_app(start_runtime, NULL);

	for (unsigned i = 0; !error && i < spdk_env_get_core_count(); i++)
		error = task_call_app(add_thread, NULL)
				?: task_call(threads[i], attach, &reactors[i]);
	if (error)
		return task_fail(error, "cannot start Gyre: %s; SPDK's log has the cause",
				 spdk_strerror(-error));

	/* Not `reads_fill`: the null bdev's reads leave the buffer alone. */
	const struct block_server_opts opts = { .gyre = gyre,
						.reactors = reactors,
						.reactor_count = thread_count,
						.security = security };

	error = block_server_create(&opts, &server);
	return error ? task_fail(error, "cannot create a server: %s", gyre_last_error()) : 0;
}

int server_get(struct block_server **result)
{
	int error = server ? 0 : start();

	if (error)
		stop_threads();
	*result = server;
	return error;
}

int server_secure(const struct block_security *wanted)
{
	if (server && wanted->unsealed != security.unsealed)
		return task_fail(-EBUSY,
				 "unsealed can change only before the first export or listener");
	if (server)
		block_server_set_credentials(server, wanted->credentials);
	gyre_credentials_hold(wanted->credentials);
	gyre_credentials_release(security.credentials);
	security = *wanted;
	return 0;
}

bool server_has_credentials(void)
{
	return security.credentials != NULL;
}

int server_stop(void)
{
	int error = server ? block_server_close(server, DRAIN_NS) : 0;

	server = NULL;
	server_secure(&(struct block_security){ 0 });
	stop_threads();
	if (error == -ETIMEDOUT)
		task_say("requests were unfinished after %d s", (int)(DRAIN_NS / GYRE_SEC));
	else if (error)
		task_say("an export did not close cleanly: %s", spdk_strerror(-error));
	return error;
}
