/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A block target whose disk can hang. Usage: laggard FILE ADDRESS [BOOT]
 *
 * A change that finds the file FILE.trap removes it, and is held until SIGUSR1, whatever its
 * deadline. Others pass it, so nothing but its clients keeps changes in order. To those it is
 * another kind of target: one with sectors and short transfers, and without an id, trim or FUA. To
 * a primary it is a mirror that agrees to anything, and keeps its state in FILE.state.
 *
 * SIGUSR2 closes the server at once. That frees the address, and a change that is held stays so.
 *
 * While the file FILE.errno holds a number, it refuses changes and new sessions with that. It
 * greets with the number BOOT in place of its host's.
 */
#include "block/lineage.h"
#include "block/range.h"
#include "support.h"

#include <gyre/request.h>

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#define TRANSFER_MAX (64U << 10)

static struct block_info info = {
	.magic = BLOCK_MAGIC,
	.features = BLOCK_CAN_ZERO | BLOCK_TRIM_ZEROES,
	.block_size = 512,
	.max_transfer = TRANSFER_MAX,
	.max_extent = TRANSFER_MAX,
};
static struct block_state state = { .copy = { { 1 } } };
static uint64_t term;
static char trap[PATH_MAX];
static char errno_file[PATH_MAX];
static struct gyre_request *held;
static int fd, state_fd;

static void move_bytes(struct gyre_request *request, const struct block_args *args, bool reads)
{
	const struct iovec *segment = gyre_request_buffer(request, NULL);

	for (uint64_t done = 0; done < args->length; done += segment++->iov_len) {
		struct iovec part = { segment->iov_base,
				      MIN(segment->iov_len, args->length - done) };

		if ((reads ? preadv : pwritev)(fd, &part, 1, (off_t)(args->offset + done)) < 0)
			err(EXIT_FAILURE, "cannot read or write");
	}
}

static void carry_out(struct gyre_request *request)
{
	static char bytes[BLOCK_TRANSFER_MAX];
	uint32_t method = gyre_request_method(request);
	size_t length;
	const struct block_args *args = gyre_request_args(request, &length);
	struct block_command whole = { .data = { { bytes, args->length } }, .segments = 1 };
	struct gyre_reply reply = { 0 };
	struct block_sum sum;

	if (!args->term)
		reply.status =
			length != BLOCK_ARGS_SHORT
				? -EINVAL
				: block_range_check(&info, method, args->offset, args->length);
	if (reply.status || method == BLOCK_FLUSH) {
		/* Nothing to do. */
	} else if (method == BLOCK_READ || method == BLOCK_WRITE) {
		move_bytes(request, args, method == BLOCK_READ);
		reply.payload_len = method == BLOCK_READ ? args->length : 0;
	} else if (method == BLOCK_SUM) {
		reply.status = preadv(fd, whole.data, 1, (off_t)args->offset) < 0 ? -errno : 0;
		sum = range_sum(&whole);
		reply.args = &sum;
		reply.args_len = sizeof(sum);
	} else if (pwrite(fd, memset(bytes, 0, args->length), args->length, (off_t)args->offset) <
		   0) {
		reply.status = -errno;
	}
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
	gyre_reply(request, &(struct gyre_reply){ .args = &info, .args_len = sizeof(info) });
}

static void handle_primary(struct gyre_request *request, void *arg)
{
	static uint64_t trial;
	const struct block_join *join = gyre_request_args(request, NULL);

	if (gyre_request_method(request) == BLOCK_JOIN) {
		term = join->caller.term;
		trial = join->caller.trial;
		if (term) {
			state.volume = join->volume;
			state.generation = join->generation;
			state.joins = join->joins;
		}
		if (pwrite(state_fd, &state, sizeof(state), 0) < 0)
			err(EXIT_FAILURE, "cannot keep the state");
	}
	state.flags = join->caller.term && join->caller.term == term ? STATE_FOLLOWS
		      : trial && join->caller.trial == trial         ? STATE_ON_TRIAL
		      : lseek(fd, 0, SEEK_DATA) < 0                  ? STATE_BLANK
								     : 0;
	gyre_reply(request, &(struct gyre_reply){ .args = &state, .args_len = sizeof(state) });
}

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	return refusal();
}

int main(int argc, char **argv)
{
	static const struct gyre_method methods[] = {
		{ BLOCK_INFO, GYRE_METHOD_IDEMPOTENT, "info", handle_info, .class_id = 0 },
		{ BLOCK_READ, GYRE_METHOD_IDEMPOTENT, "read", handle_io, .class_id = 0 },
		{ BLOCK_WRITE, 0, "write", handle_io, .class_id = 0 },
		{ BLOCK_FLUSH, GYRE_METHOD_IDEMPOTENT, "flush", handle_io, .class_id = 0 },
		{ BLOCK_TRIM, 0, "trim", handle_io, .class_id = 0 },
		{ BLOCK_ZERO, 0, "zero", handle_io, .class_id = 0 },
		{ BLOCK_SUM, GYRE_METHOD_IDEMPOTENT, "sum", handle_io, .class_id = 0 },
		{ BLOCK_STATE, GYRE_METHOD_IDEMPOTENT, "state", handle_primary, .class_id = 0 },
		{ BLOCK_JOIN, GYRE_METHOD_IDEMPOTENT, "join", handle_primary, .class_id = 0 },
	};
	char bound[GYRE_ADDRESS_MAX], state_file[PATH_MAX];
	struct gyre_server_opts opts;
	struct gyre_server *server;
	sigset_t signals;
	int received;

	if (argc < 3 || (fd = open(argv[1], O_RDWR)) < 0)
		errx(2, "give FILE and ADDRESS");
	snprintf(trap, sizeof(trap), "%s.trap", argv[1]);
	snprintf(errno_file, sizeof(errno_file), "%s.errno", argv[1]);
	snprintf(state_file, sizeof(state_file), "%s.state", argv[1]);
	state_fd = open(state_file, O_RDWR | O_CREAT, 0600);
	if (read(state_fd, &state, sizeof(state)) < 0)
		err(EXIT_FAILURE, "cannot read %s", state_file);
	state.size = info.size = (uint64_t)lseek(fd, 0, SEEK_END);
	info.boot = argc > 3 ? strtoull(argv[3], NULL, 0) : block_boot_of_host();
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGUSR1);
	sigaddset(&signals, SIGUSR2);
	sigprocmask(SIG_BLOCK, &signals, NULL);

	struct gyre *gyre = runtime_start();

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = sizeof(methods) / sizeof(*methods);
	opts.max_payload = BLOCK_TRANSFER_MAX;
	opts.greeting = &info;
	opts.greeting_len = sizeof(info);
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
