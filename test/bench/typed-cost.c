/* SPDX-License-Identifier: BSD-3-Clause */

/* Makes N typed calls, for callgrind to count. Usage: typed-cost ADDRESS N */
#include "command.h"
#include "stepper.h"
#include "units.h"

static struct gyre_channel *channel;
static uint32_t calls_left;

static void serve(struct gyre_request *request, const Bench__Command *command, void *arg)
{
	answer_command(request, command, NULL);
}

static void start_call(void);

static void on_status(const struct gyre_proto_result *result, const Bench__Status *status,
		      void *arg)
{
	if (!status || status->version != DISK_VERSION)
		errx(EXIT_FAILURE, "a call failed: %s", result->text);
	if (--calls_left)
		start_call();
}

static void start_call(void)
{
	/* A field that is false would not be sent. */
	Bench__Command command = command_new(true);

	must(bench__disk__access__start(channel, &command, NULL, on_status, NULL, NULL));
}

static void make_calls(uint32_t count)
{
	calls_left = count;
	start_call();
	step_until_zero(&calls_left);
}

/* Callgrind collects within this function alone. */
__attribute__((noinline)) static void counted_calls(uint32_t count)
{
	make_calls(count);
}

int main(int argc, char **argv)
{
	const struct bench__disk__handlers handlers = { serve };
	const struct gyre_service disk = bench__disk__service(&handlers, NULL);
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_server *service;
	uint32_t count;

	if (argc < 3 || !parse_count(argv[2], 1, UINT32_MAX, &count))
		errx(2, "give an address to listen on, and the number of calls");

	struct gyre *gyre = set_up_reactors();

	must(gyre_proto_server_create(gyre, &disk, 1, NULL, NULL, &service));
	must(gyre_server_join(service, server, NULL));
	must(gyre_server_listen(service, argv[1], bound));
	must(gyre_channel_open(client, bound, NULL, &channel));
	make_calls(1);
	counted_calls(count);
	tear_down(gyre);
	return EXIT_SUCCESS;
}
