/* SPDX-License-Identifier: BSD-3-Clause */

/* A write that was given up takes effect late. A fence keeps it from overtaking the next one. */
#include "example.h"

#include <unistd.h>

static struct gyre_channel *channel;
static gyre_call_id first;
static sem_t started, finished;

static void store(struct gyre_request *request, void *arg)
{
	int value = *(const int *)gyre_request_args(request, NULL);

	if (value == 1) {
		sem_post(&started);
		usleep(50000); /* a slow disk */
	}
	printf("stored %d\n", value);
	gyre_reply(request, NULL);
}

static void start_store(int value, gyre_result_fn fn, gyre_call_id *id)
{
	const struct gyre_call call = { .method = 1, .args = &value, .args_len = sizeof(value) };

	must(gyre_call_start(channel, &call, fn, NULL, id));
}

static void on_second(const struct gyre_result *result, void *arg)
{
	if (result->error)
		errx(1, "%s", result->cause);
	sem_post(&finished);
}

static void on_fence(int error, void *arg)
{
	if (error)
		errx(1, "the first write may yet take effect: %s", strerror(-error));
	start_store(2, on_second, NULL);
}

static void on_first(const struct gyre_result *result, void *arg)
{
	if (result->outcome == GYRE_MAY_HAVE_RUN)
		must(gyre_channel_fence(channel, 0, on_fence, NULL));
	else
		start_store(2, on_second, NULL);
}

static void start_first(void *arg)
{
	start_store(1, on_first, &first);
}

static void give_up(void *arg)
{
	gyre_call_cancel(channel, first);
}

int main(void)
{
	const struct gyre_method method = {
		.number = 1,
		.flags = GYRE_METHOD_BLOCKING,
		.handler = store,
	};
	struct gyre *gyre = start();

	sem_init(&started, 0, 0);
	sem_init(&finished, 0, 0);
	channel = serve(gyre, server_opts(&method, 1));
	must(gyre_reactor_post(NULL, gyre_channel_reactor(channel), start_first, NULL));
	sem_wait(&started);
	must(gyre_reactor_post(NULL, gyre_channel_reactor(channel), give_up, NULL));
	sem_wait(&finished);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
}
