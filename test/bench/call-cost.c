/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Makes N calls with 64 bytes of payload, for callgrind to count.
 *
 * An echo is answered in its handler. A read, which is idempotent, and a write have 32 bytes of
 * arguments, and are answered from a poller, as by a disk's completion. With "group" an echo goes
 * through a group, whose one member is that server. With "page" the call is a read of 4 KiB. A
 * disk would fill that buffer by DMA, so the poller writes only its first 64 bytes.
 */
#include "stepper.h"
#include "units.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

#define PAYLOAD_BYTES 64
#define PAGE_BYTES    4096

static struct gyre_channel *channel;
static struct gyre_group *group;
static uint32_t calls_left;

enum method {
	ECHO,
	READ,
	WRITE,
	METHODS
};

static const char *const method_names[METHODS] = { "echo", "read", "write" };

static char sent[PAGE_BYTES] = "there and back", received[PAGE_BYTES];
static const struct iovec from = { sent, PAYLOAD_BYTES };
static struct iovec to = { received, PAYLOAD_BYTES };
static const uint64_t args[4] = { 0, PAYLOAD_BYTES };
static struct gyre_call call;
static struct gyre_request *at_disk;

static void echo(struct gyre_request *request, void *arg)
{
	gyre_reply(request,
		   &(struct gyre_reply){ .payload_len = gyre_request_payload_len(request) });
}

static void submit(struct gyre_request *request, void *arg)
{
	at_disk = request;
}

static inline bool complete_read_of(size_t length)
{
	if (!at_disk)
		return false;
	memcpy(gyre_request_buffer(at_disk, NULL)->iov_base, sent, PAYLOAD_BYTES);
	gyre_reply(at_disk, &(struct gyre_reply){ .payload_len = length });
	at_disk = NULL;
	return true;
}

static bool complete_read(void *arg)
{
	return complete_read_of(PAYLOAD_BYTES);
}

static bool complete_page_read(void *arg)
{
	return complete_read_of(PAGE_BYTES);
}

static bool complete_write(void *arg)
{
	if (!at_disk)
		return false;
	memcpy(received, gyre_request_buffer(at_disk, NULL)->iov_base, PAYLOAD_BYTES);
	gyre_reply(at_disk, NULL);
	at_disk = NULL;
	return true;
}

static struct gyre_call describe_call(enum method method)
{
	return (struct gyre_call){
		.method = method,
		.args = args,
		.args_len = method == ECHO ? 0 : sizeof(args),
		.payload = &from,
		.payload_count = method != READ,
		.reply = &to,
		.reply_count = method != WRITE,
	};
}

static void on_result(const struct gyre_result *result, void *arg)
{
	if (result->error)
		errx(EXIT_FAILURE, "a call failed: %s", strerror(-result->error));
	if (--calls_left)
		must(gyre_call_start(channel, &call, on_result, NULL, NULL));
}

static void on_group_result(const struct gyre_result *result, void *arg)
{
	if (result->error)
		errx(EXIT_FAILURE, "a call failed: %s", strerror(-result->error));
	if (--calls_left)
		must(gyre_group_call(group, &call, NULL, on_group_result, NULL, NULL));
}

static void make_calls(uint32_t count)
{
	calls_left = count;
	must(group ? gyre_group_call(group, &call, NULL, on_group_result, NULL, NULL)
		   : gyre_call_start(channel, &call, on_result, NULL, NULL));
	step_until_zero(&calls_left);
}

/* Callgrind collects within this function alone: connecting takes a varying number of turns. */
__attribute__((noinline)) static void counted_calls(uint32_t count)
{
	make_calls(count);
}

static struct gyre *set_up(const char *address, bool grouped)
{
	static const struct gyre_method methods[METHODS] = {
		{ .number = ECHO, .handler = echo },
		{ .number = READ, .handler = submit, .flags = GYRE_METHOD_IDEMPOTENT },
		{ .number = WRITE, .handler = submit },
	};
	struct gyre_poller *disk;
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_server_opts server_opts;
	struct gyre_server *service;
	struct gyre *gyre = set_up_reactors();

	if (call.method == WRITE)
		must(gyre_poller_create(server, complete_write, NULL, -1, &disk));
	else if (call.method == READ)
		must(gyre_poller_create(
			server, to.iov_len == PAGE_BYTES ? complete_page_read : complete_read, NULL,
			-1, &disk));

	gyre_server_opts_init(&server_opts, sizeof(server_opts));
	server_opts.methods = methods;
	server_opts.method_count = METHODS;
	server_opts.manual_join = true;
	must(gyre_server_create(gyre, &server_opts, &service));
	must(gyre_server_join(service, server, NULL));
	must(gyre_server_listen(service, address, bound));
	must(grouped ? gyre_group_open(client, NULL, &group) ?: gyre_group_add(group, 1, bound)
		     : gyre_channel_open(client, bound, NULL, &channel));
	return gyre;
}

int main(int argc, char **argv)
{
	enum method method = ECHO;
	uint32_t count;
	bool grouped = argc == 4 && strcmp(argv[3], "group") == 0;

	if (argc == 4 && strcmp(argv[3], "page") == 0) {
		argv[3] = (char *)method_names[READ];
		to.iov_len = PAGE_BYTES;
		received[PAGE_BYTES - 1] = '?';
	}
	while (argc == 4 && !grouped && method < METHODS &&
	       strcmp(argv[3], method_names[method]) != 0)
		method++;
	if (argc != 4 || method == METHODS || !parse_count(argv[2], 1, UINT32_MAX, &count))
		errx(2, "give an address to listen on, the number of calls, and echo, read, write, "
			"page or group");
	call = describe_call(method);

	struct gyre *gyre = set_up(argv[1], grouped);

	make_calls(1);
	counted_calls(count);
	if (memcmp(sent, received, sizeof(sent)) != 0)
		errx(EXIT_FAILURE, "the payload came back changed");
	tear_down(gyre);
	return EXIT_SUCCESS;
}
