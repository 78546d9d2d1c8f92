/* SPDX-License-Identifier: BSD-3-Clause */

/* The methods of gyre-perf's server, and how it follows its clients' modes. */
#include "service.h"

#include "ledger.h"
#include "pattern.h"
#include "system.h"

#include <endian.h>
#include <errno.h>

static void refuse(struct gyre_request *request, int error)
{
	gyre_reply(request, &(struct gyre_reply){ .status = error });
}

/* Returns the arguments if they have this size, and otherwise answers the request. */
static const void *expect_args(struct gyre_request *request, size_t size)
{
	size_t length;
	const void *args = gyre_request_args(request, &length);

	if (length == size)
		return args;
	refuse(request, -EINVAL);
	return NULL;
}

static void on_echo(struct gyre_request *request, void *arg)
{
	gyre_reply(request,
		   &(struct gyre_reply){ .payload_len = gyre_request_payload_len(request) });
}

/*
 * The buffer goes out as it is, like one that a disk has just filled. So this is no
 * GYRE_METHOD_FILLS_REPLY method: Gyre must clear what another client has left there.
 */
static void reply_from_buffer(struct gyre_request *request, uint32_t length)
{
	gyre_request_buffer(request, NULL);
	gyre_reply(request, &(struct gyre_reply){ .payload_len = length });
}

static void on_read(struct gyre_request *request, void *arg)
{
	const struct perf_read_args *args = expect_args(request, sizeof(*args));

	if (args)
		reply_from_buffer(request, le32toh(args->length));
}

static void on_write(struct gyre_request *request, void *arg)
{
	gyre_reply(request, NULL);
}

static void verify(struct gyre_request *request, const struct perf_verify_args *call)
{
	size_t reply_len = le32toh(call->reply_len);
	int error = reply_len > gyre_request_reply_max(request) ? -EMSGSIZE : ledger_enter(call);

	if (error) {
		refuse(request, error);
		return;
	}
	const struct iovec *buffer = gyre_request_buffer(request, NULL);
	size_t length = gyre_request_payload_len(request);
	struct perf_verify_reply verdict = {
		.call = *call,
		.wrong_bytes = htole64(pattern_check(call, PATTERN_TO_SERVER, buffer, length)),
		.repeats = htole64(ledger_repeats(le64toh(call->run))),
	};
	struct gyre_reply reply = {
		.args = &verdict,
		.args_len = sizeof(verdict),
		.payload_len = reply_len,
	};

	pattern_fill(call, PATTERN_TO_CLIENT, buffer);
	gyre_reply(request, &reply);
}

static void on_verify(struct gyre_request *request, void *arg)
{
	const struct perf_verify_args *call = expect_args(request, sizeof(*call));

	if (call)
		verify(request, call);
}

static struct disk *disk_of(struct service *service, const struct gyre_request *request)
{
	return &service->shards[gyre_session_shard(gyre_request_session(request))].disk;
}

/* A payload is verified only now, which shows that it has stayed intact while it was held. */
static void on_disk_done(struct gyre_request *request, void *arg)
{
	const struct perf_disk_args *args = gyre_request_args(request, NULL);

	switch (gyre_request_method(request)) {
	case PERF_DISK_READ:
		reply_from_buffer(request, le32toh(args->call.reply_len));
		break;
	case PERF_DISK_VERIFY:
		verify(request, &args->call);
		break;
	default:
		gyre_reply(request, NULL);
	}
}

static void on_disk_call(struct gyre_request *request, void *arg)
{
	const struct perf_disk_args *args = expect_args(request, sizeof(*args));

	if (!args)
		return;
	uint64_t delay_us = le64toh(args->delay_us);
	int error = -EINVAL;

	if (delay_us <= PERF_DELAY_MAX_US)
		error = disk_submit(disk_of(arg, request), request, delay_us * GYRE_USEC,
				    on_disk_done);
	if (error)
		refuse(request, error);
}

static void on_drain(struct gyre_request *request, void *arg)
{
	disk_hurry(disk_of(arg, request), request);
}

static void on_paths(struct gyre_request *request, void *arg)
{
	struct gyre_reactor_stats reactor;

	gyre_reactor_stats(gyre_request_reactor(request), &reactor, sizeof(reactor));

	struct perf_paths paths = { {
		[PERF_PATH_WINDOWS] = htole64(reactor.direct_bytes),
		[PERF_PATH_CONDUIT] = htole64(reactor.conduit_bytes),
		[PERF_PATH_FRAMES] = htole64(reactor.framed_bytes),
	} };

	gyre_reply(request, &(struct gyre_reply){ .args = &paths, .args_len = sizeof(paths) });
}

static void on_status(struct gyre_request *request, void *arg)
{
	const struct perf_status_args *args = expect_args(request, sizeof(*args));
	const struct service *service = arg;
	struct gyre_reactor_stats reactor;

	if (!args)
		return;
	gyre_reactor_stats(gyre_request_reactor(request), &reactor, sizeof(reactor));

	struct perf_status_reply status = {
		.instance = htole64(service->instance),
		.cpu_ns = htole64(system_cpu_ns() - service->start_cpu_ns),
		.age_ns = htole64(gyre_now() - service->start_ns),
		.repeats = htole64(ledger_repeats(le64toh(args->run))),
		.mode = htole64(reactor.mode),
		.doorbells = htole64(reactor.doorbells),
		.signalled = htole64(reactor.signalled),
	};

	gyre_reply(request, &(struct gyre_reply){ .args = &status, .args_len = sizeof(status) });
}

static void take_wanted_mode(void *arg)
{
	struct service_shard *shard = arg;

	if (shard->sessions > 0)
		gyre_reactor_set_mode(shard->reactor, shard->wanted);
}

/* The client's other connections may be on any shard, so all that have a session switch. */
static void on_mode(struct gyre_request *request, void *arg)
{
	const struct perf_hello *hello = expect_args(request, sizeof(*hello));
	struct gyre_reactor *own = gyre_request_reactor(request), *reactor;
	struct service *service = arg;

	if (!hello)
		return;
	for (unsigned i = 0;
	     service->follow && (reactor = gyre_reactor_at(gyre_reactor_runtime(own), i)); i++) {
		service->shards[i].wanted = hello->mode;
		gyre_reactor_post(own, reactor, take_wanted_mode, &service->shards[i]);
	}
	gyre_reply(request, NULL);
}

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	struct service_shard *shard = &((struct service *)arg)->shards[gyre_session_shard(session)];
	const struct perf_hello *hello = greeting;

	shard->reactor = gyre_session_reactor(session);
	if (length == sizeof(*hello)) {
		int error = gyre_reactor_set_mode(shard->reactor, hello->mode);

		if (error)
			return error;
	}
	shard->sessions++;
	return 0;
}

static void on_close(struct gyre_session *session, int error, void *arg)
{
	struct service_shard *shard = &((struct service *)arg)->shards[gyre_session_shard(session)];

	if (--shard->sessions == 0)
		gyre_reactor_set_mode(shard->reactor, SERVICE_RESTING_MODE);
}

void service_init(struct service *service, bool follow, struct gyre_server_opts *opts)
{
	static const struct gyre_method methods[] = {
		{ .number = PERF_ECHO, .name = "echo", .handler = on_echo },
		{ .number = PERF_READ, .name = "read", .handler = on_read },
		{ .number = PERF_WRITE, .name = "write", .handler = on_write },
		{ .number = PERF_VERIFY,
		  .name = "verify",
		  .handler = on_verify,
		  .flags = GYRE_METHOD_FILLS_REPLY },
		{ .number = PERF_STATUS,
		  .name = "status",
		  .handler = on_status,
		  .flags = GYRE_METHOD_IDEMPOTENT },
		{ .number = PERF_PATHS,
		  .name = "paths",
		  .handler = on_paths,
		  .flags = GYRE_METHOD_IDEMPOTENT },
		{ .number = PERF_MODE,
		  .name = "mode",
		  .handler = on_mode,
		  .flags = GYRE_METHOD_IDEMPOTENT },
		{ .number = PERF_DISK_READ,
		  .name = "disk-read",
		  .handler = on_disk_call,
		  .flags = GYRE_METHOD_IDEMPOTENT },
		{ .number = PERF_DISK_WRITE, .name = "disk-write", .handler = on_disk_call },
		{ .number = PERF_DISK_VERIFY,
		  .name = "disk-verify",
		  .handler = on_disk_call,
		  .flags = GYRE_METHOD_FILLS_REPLY },
	};

	*service = (struct service){
		.instance = system_unique(),
		.start_ns = gyre_now(),
		.start_cpu_ns = system_cpu_ns(),
		.follow = follow,
	};
	opts->methods = methods;
	opts->method_count = sizeof(methods) / sizeof(*methods);
	opts->greeting = PERF_GREETING;
	opts->greeting_len = sizeof(PERF_GREETING);
	opts->arg = service;
	opts->on_drain = on_drain;
	if (follow) {
		opts->on_open = on_open;
		opts->on_close = on_close;
	}
}

void service_fini(struct service *service)
{
	for (unsigned i = 0; i < CPU_SETSIZE; i++)
		disk_fini(&service->shards[i].disk);
	ledger_clear();
}
