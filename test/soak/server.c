/* SPDX-License-Identifier: BSD-3-Clause */

/* The soak test's server process, and the pipes through which the client commands it. */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "soak.h"

static int actions[2], reports[2];
static atomic_uint sessions;

struct delayed {
	struct gyre_request *request;
	struct gyre_timer *timer;
};

static void echo_back(struct gyre_request *request)
{
	const struct gyre_reply reply = { .payload_len = gyre_request_payload_len(request) };

	MUST(gyre_reply(request, &reply));
}

static void delay_over(void *arg)
{
	struct delayed *delayed = arg;

	echo_back(delayed->request);
	MUST(gyre_timer_destroy(delayed->timer));
	free(delayed);
}

static void echo_later(struct gyre_request *request, uint32_t ms)
{
	struct delayed *delayed = malloc(sizeof(*delayed));

	if (delayed == NULL)
		err(EXIT_FAILURE, "malloc");
	delayed->request = request;
	MUST(gyre_timer_create(gyre_request_reactor(request), delay_over, delayed,
			       &delayed->timer));
	MUST(gyre_timer_start(delayed->timer, ms * GYRE_MSEC, 0));
}

static bool payload_is(const struct gyre_request *request, const uint8_t *expected)
{
	size_t count, left = gyre_request_payload_len(request);

	for (const struct iovec *iov = gyre_request_buffer(request, &count); left > 0; iov++) {
		size_t length = iov->iov_len < left ? iov->iov_len : left;

		if (memcmp(iov->iov_base, expected, length) != 0)
			return false;
		expected += length;
		left -= length;
	}
	return true;
}

static void echo(struct gyre_request *request, void *arg)
{
	struct ledger *ledger = arg;
	size_t length;
	const struct echo_args *args = gyre_request_args(request, &length);

	if (length != sizeof(*args) || args->number >= ledger->capacity)
		FAIL("a request has wrong arguments");
	if (atomic_fetch_add(&ledger->calls[args->number].runs, 1) != 0)
		FAIL("call %u ran twice", args->number);
	if (!payload_is(request, payload_of(ledger, args->number)))
		FAIL("call %u reached its handler with wrong bytes", args->number);

	if (args->delay_ms == 0)
		echo_back(request);
	else
		echo_later(request, args->delay_ms);
}

static void probe(struct gyre_request *request, void *arg)
{
	MUST(gyre_reply(request, NULL));
}

static void evict(struct gyre_request *request, void *arg)
{
	MUST(gyre_session_evict(gyre_request_session(request)));
	MUST(gyre_reply(request, NULL));
}

static int on_open(struct gyre_session *session, const void *greeting, size_t length, void *arg)
{
	sessions++;
	return 0;
}

static void on_close(struct gyre_session *session, int error, void *arg)
{
	sessions--;
}

static struct gyre_server *open_server(struct gyre *gyre, struct ledger *ledger)
{
	static const struct gyre_method methods[] = {
		{ .number = METHOD_ECHO, .name = "echo", .handler = echo },
		{ .number = METHOD_PROBE, .name = "probe", .handler = probe },
		{ .number = METHOD_EVICT, .name = "evict", .handler = evict },
	};
	struct gyre_server_opts opts;
	struct gyre_server *server;
	char bound[GYRE_ADDRESS_MAX];

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = sizeof(methods) / sizeof(*methods);
	opts.arg = ledger;
	opts.max_payload = PAYLOAD_MAX;
	opts.session_timeout_ns = PATIENCE / 2;
	opts.on_open = on_open;
	opts.on_close = on_close;
	MUST(gyre_server_create(gyre, &opts, &server));
	for (unsigned i = 0; i < ledger->address_count; i++) {
		MUST(gyre_server_listen(server, ledger->addresses[i], bound));
		memcpy(ledger->addresses[i], bound, sizeof(bound));
	}
	return server;
}

/* As in a rolling upgrade, the successor starts while the old server drains. */
static struct gyre_server *restart(struct gyre *gyre, struct ledger *ledger,
				   struct gyre_server *old)
{
	struct gyre_server *successor;
	sem_t drained;

	sem_init(&drained, 0, 0);
	gyre_server_close(old, PATIENCE, post_drained, &drained);
	successor = open_server(gyre, ledger);
	await_drained(&drained);
	return successor;
}

static void serve(struct ledger *ledger)
{
	struct gyre *gyre = process_start("server", ledger);
	struct gyre_server *server = open_server(gyre, ledger);
	enum action action;

	while (read(actions[0], &action, sizeof(action)) == sizeof(action)) {
		struct usage usage;

		if (action == ACTION_RESTART)
			server = restart(gyre, ledger, server);
		else
			process_act(gyre, action);
		usage = process_usage(gyre);
		usage.connections += sessions;
		if (write(reports[1], &usage, sizeof(usage)) != sizeof(usage))
			break;
	}
	MUST(gyre_stop(gyre, PATIENCE));
}

pid_t server_spawn(struct ledger *ledger)
{
	pid_t pid;

	if (pipe(actions) != 0 || pipe(reports) != 0)
		err(EXIT_FAILURE, "pipe");
	pid = fork();
	if (pid < 0)
		err(EXIT_FAILURE, "fork");
	if (pid == 0) {
		/* Even a stopped server must not outlive the test. */
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(actions[1]);
		serve(ledger);
		exit(EXIT_SUCCESS);
	}
	close(reports[1]);
	server_act(ACTION_NONE);
	return pid;
}

struct usage server_act(enum action action)
{
	struct usage usage;

	if (write(actions[1], &action, sizeof(action)) != sizeof(action) ||
	    read(reports[0], &usage, sizeof(usage)) != sizeof(usage))
		FAIL("the server has died");
	return usage;
}

void server_finish(pid_t pid)
{
	int status = -1;

	close(actions[1]);
	if (waitpid(pid, &status, 0) != pid || status != 0)
		FAIL("the server ended with wait status %#x", (unsigned)status);
}
