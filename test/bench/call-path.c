/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes echo calls of 64 B, 4 KiB and 128 KiB in turn between two polling reactors, and prints the
 * heap allocations of all threads during them. For strace, it marks where they begin and end.
 */
#include "rig.h"

#include "heap_hook.h"
#include "units.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An RDMA link's first bulk call has the control thread make its memory windows. */
#define WARM_UP_CALLS 30U
#define PAYLOAD_MAX   (128U << 10)

static _Alignas(4096) char memory[2][PAYLOAD_MAX];
static struct gyre_channel *channel;
static uint32_t started, total;
static _Atomic uint64_t allocations;

static void on_allocation(void)
{
	allocations++;
}

static void echo(struct gyre_request *request, void *arg)
{
	gyre_reply(request,
		   &(struct gyre_reply){ .payload_len = gyre_request_payload_len(request) });
}

static void start_call(void *arg);

static void on_result(const struct gyre_result *result, void *arg)
{
	if (result->error)
		errx(EXIT_FAILURE, "a call failed: %s", strerror(-result->error));
	if (started == WARM_UP_CALLS) {
		if (allocations == 0)
			errx(EXIT_FAILURE, "the allocations of the start were not seen");
		allocations = 0;
		(void)!access("the calls begin", F_OK);
	}
	if (started < total) {
		start_call(NULL);
		return;
	}
	(void)!access("the calls end", F_OK);
	printf("%lu\n", (unsigned long)allocations);
	rig_wake();
}

static void start_call(void *arg)
{
	static const size_t sizes[] = { 64, 4096, PAYLOAD_MAX };
	static struct iovec payload, reply;
	size_t size = sizes[started++ % (sizeof(sizes) / sizeof(*sizes))];
	struct gyre_call call = {
		.payload = &payload,
		.payload_count = 1,
		.reply = &reply,
		.reply_count = 1,
	};

	payload = (struct iovec){ memory[0], size };
	reply = (struct iovec){ memory[1], size };
	must(gyre_call_start(channel, &call, on_result, NULL, NULL));
}

int main(int argc, char **argv)
{
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_channel_opts opts;

	if (argc < 4 || !parse_count(argv[3], 1, INT32_MAX, &total))
		errx(2,
		     "give ADDRESS, two CORES as in 0,1, the number of calls, and perhaps sealed");
	rig_seal_if(argv[4]);
	total += WARM_UP_CALLS;

	struct gyre *gyre = rig_start(argv[2], GYRE_MODE_POLL, argv[1], 2);
	struct gyre_reactor *client = gyre_reactor_at(gyre, 1);

	if (!client)
		errx(2, "give two cores");
	must(gyre_memory_register(gyre, memory, sizeof(memory)));
	rig_serve(gyre, echo, argv[1], bound);
	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.key = rig_key;
	opts.link.frames_per_key = 10; /* so that replacing a key is on the path too */
	must(gyre_channel_open(client, bound, &opts, &channel));
	must(gyre_reactor_post(NULL, client, start_call, NULL));
	rig_await();
	must(gyre_stop(gyre, GYRE_SEC));
	return EXIT_SUCCESS;
}
