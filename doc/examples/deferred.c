/* SPDX-License-Identifier: BSD-3-Clause */

/* A handler keeps its request, and a timer answers it, as a disk's completion would. */
#include "example.h"

struct alarm {
	struct gyre_request *request;
	struct gyre_timer *timer;
};

static void ring(void *arg)
{
	struct alarm *alarm = arg;

	gyre_reply(alarm->request, &(struct gyre_reply){ .payload = "ring", .payload_len = 4 });
	gyre_timer_destroy(alarm->timer);
	free(alarm);
}

/* A request must be answered even when nobody waits for it. */
static void on_cancel(struct gyre_request *request, void *alarm)
{
	ring(alarm);
}

static void wake_me(struct gyre_request *request, void *arg)
{
	const uint64_t *delay_ns = gyre_request_args(request, NULL);
	struct alarm *alarm = allocate(sizeof(*alarm));

	must(gyre_timer_create(gyre_request_reactor(request), ring, alarm, &alarm->timer));
	alarm->request = request;
	gyre_timer_start(alarm->timer, *delay_ns, 0);
	if (gyre_request_on_cancel(request, on_cancel, alarm) == -ECANCELED)
		ring(alarm);
}

int main(void)
{
	const struct gyre_method method = { .number = 1, .handler = wake_me };
	struct gyre *gyre = start();
	struct gyre_channel *channel = serve(gyre, server_opts(&method, 1));
	uint64_t delay_ns = 5 * GYRE_MSEC;
	struct gyre_call call = { .method = 1, .args = &delay_ns, .args_len = sizeof(delay_ns) };
	struct gyre_result result = ask(channel, &call);

	printf("%.*s\n", (int)result.payload_len, (const char *)result.payload);

	delay_ns = 3600 * GYRE_SEC;
	call.timeout_ns = 20 * GYRE_MSEC;
	if (gyre_call_blocking(channel, &call, &result, sizeof(result), NULL) == -ETIMEDOUT)
		puts("too late");
	must(gyre_stop(gyre, 10 * GYRE_SEC));
}
