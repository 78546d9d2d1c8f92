/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A block target whose disk can hang. Usage: laggard FILE ADDRESS [BOOT]
 *
 * A change that finds the file FILE.trap removes it, and is held until SIGUSR1, whatever its
 * deadline. Others pass it, so nothing but its clients keeps changes in order. It also has the
 * limits of another kind of target: sectors, short transfers, no trim and no FUA.
 *
 * SIGUSR2 closes the server at once. That frees the address, and a change that is held stays so.
 *
 * While the file FILE.errno holds a number, it refuses changes and new sessions with that. It
 * greets with the number BOOT in place of its host's.
 */
#include "boot.h"
#include "support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#define TRANSFER_MAX (64U << 10)

static struct block_info info = {
	.features = BLOCK_CAN_ZERO | BLOCK_CAN_MIRROR,
	.block_size = 512,
	.max_transfer = TRANSFER_MAX,
	.max_extent = TRANSFER_MAX,
};
static struct block_info wire_info;
static char trap[PATH_MAX];
static char errno_file[PATH_MAX];
static struct gyre_request *held;
static int fd;

static void carry_out(struct gyre_request *request)
{
	static const char zeroes[TRANSFER_MAX];
	uint32_t method = gyre_request_method(request);
	void *data = gyre_request_buffer(request, NULL)->iov_base;
	struct block_args args = { 0 };
	struct gyre_reply reply = { .status = block_request_check(&info, request, &args) };
	ssize_t moved = (ssize_t)args.length;

	if (!reply.status && method == BLOCK_READ) {
		moved = pread(fd, data, args.length, (off_t)args.offset);
		reply.payload_len = args.length;
	} else if (!reply.status && block_method_changes(method)) {
		moved = pwrite(fd, method == BLOCK_WRITE ? data : zeroes, args.length,
			       (off_t)args.offset);
	}
	if (moved != (ssize_t)args.length)
		err(EXIT_FAILURE, "cannot read or write");
	gyre_reply(request, &reply);
}

static int refusal(void)
{
	char text[16] = "";
	int file = open(errno_file, O_RDONLY);

	if (file < 0)
		return 0;
	if (read(file, text, sizeof(text) - 1) < 0)
		err(EXIT_FAILURE, "cannot read %s", errno_file);
	close(file);
	return -(int)strtol(text, NULL, 10);
}

static void handle_io(struct gyre_request *request, void *arg)
{
	bool changes = block_method_changes(gyre_request_method(request));
	int error = changes ? refusal() : 0;

	if (error)
		gyre_reply(request, &(struct gyre_reply){ .status = error });
	else if (changes && unlink(trap) == 0)
		held = request;
	else
		carry_out(request);
}

static void let_go(void *arg)
{
	if (held)
		carry_out(held);
	held = NULL;
	puts("let go");
}

static void handle_info(struct gyre_request *request, void *arg)
{
	gyre_reply(request,
		   &(struct gyre_reply){ .args = &wire_info, .args_len = sizeof(wire_info) });
}

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	struct block_hello hello;
	int error = block_hello_check(&info, greeting, length, &hello);

	printf("primary %" PRIu64 "\n", hello.primary);
	return error ?: refusal();
}

int main(int argc, char **argv)
{
	static const struct gyre_method methods[] = {
		{ BLOCK_INFO, GYRE_METHOD_IDEMPOTENT, "info", handle_info, .class_id = 0 },
		{ BLOCK_READ, GYRE_METHOD_IDEMPOTENT, "read", handle_io, .class_id = 0 },
		{ BLOCK_WRITE, 0, "write", handle_io, .class_id = 0 },
		{ BLOCK_FLUSH, GYRE_METHOD_IDEMPOTENT, "flush", handle_io, .class_id = 0 },
		{ BLOCK_ZERO, 0, "zero", handle_io, .class_id = 0 },
	};
	char bound[GYRE_ADDRESS_MAX];
	struct gyre_server_opts opts;
	struct gyre_server *server;
	sigset_t signals;
	int received;

	if (argc < 3 || (fd = open(argv[1], O_RDWR)) < 0)
		errx(2, "give FILE and ADDRESS");
	snprintf(trap, sizeof(trap), "%s.trap", argv[1]);
	snprintf(errno_file, sizeof(errno_file), "%s.errno", argv[1]);
	info.size = (uint64_t)lseek(fd, 0, SEEK_END);
	info.boot = argc > 3 ? strtoull(argv[3], NULL, 0) : boot_of_host();
	wire_info = block_info_encode(&info);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	struct gyre *gyre = runtime_start();

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = sizeof(methods) / sizeof(*methods);
	opts.max_payload = TRANSFER_MAX;
	opts.greeting = &wire_info;
	opts.greeting_len = sizeof(wire_info);
	opts.on_open = on_open;
	must(gyre_server_create(gyre, &opts, &server));
	must(gyre_server_listen(server, argv[2], bound));
	printf("listening on %s\n", bound);
	while (sigwait(&signals, &received) == 0 && received != SIGTERM) {
		if (received == SIGUSR1) {
			gyre_reactor_post_wait(gyre_reactor_at(gyre, 0), let_go, NULL);
		} else {
			must(gyre_server_close(server, 0, NULL, NULL));
			puts("closed");
		}
	}
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
