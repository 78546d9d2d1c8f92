/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Stands between gyre-perf's two ends and does what Gyre must never do: to the first verified call
 * of the warm-up, and to the first one that is measured. Or it slows every call down from the
 * third switch of mode on. It prints each switch. Usage: relay FAULT ADDRESS SERVER
 */
#include "protocol.h"

#include <gyre/gyre.h>

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum fault {
	NONE,
	FAIL,
	DAMAGE_REQUEST,
	DAMAGE_REPLY,
	SHORTEN_REPLY,
	REPEAT,
	STRANGER,
	OLD, /* it has no mix */
	SLOW_DOWN,
	FAULTS
};

static const char *const fault_names[FAULTS] = {
	"none",     "fail", "damage-request", "damage-reply", "shorten-reply", "repeat",
	"stranger", "old",  "slow-down",
};

struct errand {
	struct gyre_request *request;
	enum fault fault;
	struct gyre_call call;
	struct iovec payload;
	struct iovec reply;
	unsigned char bytes[];
};

static struct gyre_channel *upstream;
static enum fault chosen;
static bool armed = true;
static unsigned switches;

static void must(int error)
{
	if (error)
		errx(EXIT_FAILURE, "%s (%s)", gyre_last_error(), strerror(-error));
}

/* One bit in each of three bytes. */
static void damage(unsigned char *bytes, size_t length)
{
	bytes[0] ^= 1;
	bytes[length / 2] ^= 1;
	bytes[length - 1] ^= 1;
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct errand *errand = arg;
	struct gyre_reply reply = {
		.status = errand->fault == FAIL ? -EIO : result->error ?: result->status,
		.args = result->args,
		.args_len = result->args_len,
		.payload = errand->reply.iov_base,
		.payload_len = result->payload_len - (errand->fault == SHORTEN_REPLY),
	};

	if (errand->fault == REPEAT) {
		errand->fault = NONE;
		must(gyre_call_start(upstream, &errand->call, on_result, errand, NULL));
		return;
	}
	if (errand->fault == DAMAGE_REPLY)
		damage(errand->reply.iov_base, result->payload_len);
	gyre_reply(errand->request, &reply);
	free(errand);
}

static struct errand *errand_create(struct gyre_request *request)
{
	size_t length = gyre_request_payload_len(request), room = gyre_request_reply_max(request);
	struct errand *errand = calloc(1, sizeof(*errand) + length + room);
	size_t count;

	if (!errand)
		err(EXIT_FAILURE, "calloc");
	errand->request = request;
	errand->payload = (struct iovec){ errand->bytes, length };
	errand->reply = (struct iovec){ errand->bytes + length, room };
	errand->call = (struct gyre_call){
		.method = gyre_request_method(request),
		.timeout_ns = gyre_request_time_left(request) ?: 1,
		.payload = &errand->payload,
		.payload_count = 1,
		.reply = &errand->reply,
		.reply_count = 1,
	};
	errand->call.args = gyre_request_args(request, &errand->call.args_len);

	const struct iovec *segment = gyre_request_buffer(request, &count);

	for (size_t done = 0; done < length; done += segment++->iov_len)
		memcpy(errand->bytes + done, segment->iov_base,
		       MIN(segment->iov_len, length - done));
	return errand;
}

static void forward(struct gyre_request *request, void *arg)
{
	struct errand *errand = errand_create(request);

	if (errand->call.method == PERF_MODE) {
		const struct perf_hello *hello = errand->call.args;

		switches++;
		printf("switch to %s\n", gyre_mode_name(hello->mode));
		fflush(stdout);
	}
	if (chosen == SLOW_DOWN && switches >= 3)
		usleep(90000);
	if ((errand->call.method == PERF_VERIFY || errand->call.method == PERF_DISK_VERIFY) &&
	    armed)
		errand->fault = chosen;
	/* A status call lies between the warm-up and the measurement. A mix begins with a write. */
	if (errand->call.method != PERF_DISK_WRITE)
		armed = errand->call.method == PERF_STATUS;
	if (errand->fault == DAMAGE_REQUEST)
		damage(errand->bytes, errand->payload.iov_len);
	must(gyre_call_start(upstream, &errand->call, on_result, errand, NULL));
}

static void listen_on(struct gyre *gyre, const char *address)
{
	static const struct gyre_method methods[] = {
		{ .number = PERF_VERIFY, .name = "verify", .handler = forward },
		{ .number = PERF_STATUS, .name = "status", .handler = forward },
		{ .number = PERF_MODE, .name = "mode", .handler = forward },
		{ .number = PERF_DISK_VERIFY, .name = "disk-verify", .handler = forward },
		{ .number = PERF_DISK_WRITE, .name = "disk-write", .handler = forward },
	};
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_server_opts opts;
	struct gyre_server *server;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = sizeof(methods) / sizeof(*methods) - (chosen == OLD ? 2 : 0);
	opts.greeting = PERF_GREETING;
	opts.greeting_len = chosen == STRANGER ? 0 : sizeof(PERF_GREETING);
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_listen(server, address, bound));
	printf("listening on %s\n", bound);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	struct gyre_opts opts;
	struct gyre *gyre;
	char core[16];
	sigset_t stop;
	int received;

	while (argc == 4 && chosen < FAULTS && strcmp(argv[1], fault_names[chosen]) != 0)
		chosen++;
	if (argc != 4 || chosen == FAULTS)
		errx(2, "give FAULT, ADDRESS and SERVER");
	sigemptyset(&stop);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, NULL);

	snprintf(core, sizeof(core), "%d", sched_getcpu());
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = core;
	opts.pool_bytes = 16 << 20;
	opts.reactor.mode = GYRE_MODE_EVENT;
	must(gyre_start(&opts, &gyre));
	must(gyre_channel_open(gyre_reactor_at(gyre, 0), argv[3], NULL, &upstream));
	listen_on(gyre, argv[2]);
	sigwait(&stop, &received);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
	return EXIT_SUCCESS;
}
