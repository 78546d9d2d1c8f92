/* SPDX-License-Identifier: BSD-3-Clause */

/* Gyre in another's process: on its threads, and with no output and no signal handler. */
#include "fixture.h"

#include <fcntl.h>

struct trespass {
	struct pair pair;
	struct call *call;
	struct gyre_request *request;
	unsigned allowed;
	char cause[KIB];
};

static void trespass(void *arg)
{
	struct trespass *attempt = arg;
	struct gyre_channel *channel = attempt->pair.client->channel;
	struct gyre_channel_stats stats;
	int errors[] = {
		gyre_call_cancel(channel, attempt->call->id),
		gyre_channel_fence(channel, NEVER, note_done, NULL),
		gyre_channel_stats(channel, &stats, sizeof(stats)),
		gyre_request_on_cancel(attempt->request, NULL, NULL),
		gyre_session_evict(attempt->pair.server->session),
		gyre_reactor_poll(attempt->pair.client->reactor),
		call_try(attempt->pair.client, attempt->call),
	};

	for (size_t i = 0; i < COUNT_OF(errors); i++)
		attempt->allowed += errors[i] != -EPERM;
	snprintf(attempt->cause, sizeof(attempt->cause), "%s", gyre_last_error());
}

TEST(the_wrong_thread_gets_an_error_and_changes_nothing)
{
	struct trespass attempt = { .pair = pair_new(NULL, NULL) };

	attempt.call = ask(attempt.pair.client, HOLD, 64, 64);
	attempt.request = server_take(attempt.pair.server);
	gyre_reactor_post_wait(reactor_thread(0), trespass, &attempt);
	CHECK_EQ(attempt.allowed, 0);
	CHECK_SAYS(attempt.cause, "thread");
	server_answer(attempt.pair.server, attempt.request);
	CHECK(call_succeeds(attempt.call));
}

struct shift {
	struct pair pair;
	struct load *load;
	int core;
	int error;
};

static void work_a_shift(void *arg)
{
	struct shift *shift = arg;
	unsigned target = shift->load->succeeded + 8;

	shift->error = pin_to(shift->core) || gyre_reactor_adopt(shift->pair.server->reactor) ||
		       gyre_reactor_adopt(shift->pair.client->reactor);
	while (!shift->error && shift->load->succeeded < target)
		shift->error = gyre_reactor_poll(shift->pair.server->reactor) < 0 ||
			       gyre_reactor_poll(shift->pair.client->reactor) < 0;
}

TEST(reactors_move_between_threads_and_cores_under_load)
{
	struct shift shift = { .pair = pair_new(NULL, NULL) };
	struct gyre_reactor *reactors[] = { shift.pair.server->reactor,
					    shift.pair.client->reactor };

	shift.load = load_start(shift.pair.client, (struct load_opts){ WORK, 4, 9 * KIB, 64 });
	for (unsigned i = 0; i < rounds(20); i++) {
		shift.core = allowed_core(i);
		for (size_t j = 0; j < COUNT_OF(reactors); j++)
			reactor_pause(reactors[j]);
		thread_join(thread_start(work_a_shift, &shift));
		CHECK_OK(shift.error);
		for (size_t j = 0; j < COUNT_OF(reactors); j++) {
			CHECK_OK(gyre_reactor_adopt(reactors[j]));
			reactor_resume(reactors[j]);
		}
		load_advance(shift.load, 1);
	}
	CHECK_EQ(load_stop(shift.load), 0);
}

/* Lives a whole life with no log callback, troubles included, and then says one word. */
ROLE(live_quietly)
{
	struct sigaction before[NSIG] = { 0 };
	struct sigaction after[NSIG] = { 0 };
	struct gyre_channel *channel;

	gyre_log_set(NULL, NULL, GYRE_LOG_DEBUG);
	CHECK_EQ(dup2(STDOUT_FILENO, STDERR_FILENO), STDERR_FILENO);
	for (int signal = 1; signal < NSIG; signal++)
		sigaction(signal, NULL, &before[signal]);

	struct pair pair = pair_new(NULL, NULL);

	CHECK_EQ(gyre_channel_open(pair.client->reactor, "bad", NULL, &channel), -EINVAL);
	client_down(client_new(vacant_address(), NULL));
	cut_links(pair.server->address);
	CHECK(round_trip(pair.client, 64 * KIB, 64 * KIB));

	for (int signal = 1; signal < NSIG; signal++) {
		sigaction(signal, NULL, &after[signal]);
		CHECK(after[signal].sa_handler == before[signal].sa_handler);
	}
	puts("alive");
}

TEST(nothing_is_printed_and_no_signal_handler_is_installed)
{
	struct child *child = child_start("live_quietly", NULL);
	const char *first_line = child_line(child);
	char more;

	CHECK_SAYS(first_line, "alive");
	CHECK_OK(child_await(child));
	CHECK_EQ(read(child->output, &more, 1), 0);
}

static void close_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		close(fd);
}

/* Each must hold a placeholder, through which the host can reach nothing. */
static void check_standard_descriptors(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		CHECK_EQ(fcntl(fd, F_GETFL), O_PATH);
		CHECK_EQ(fcntl(fd, F_GETFD), FD_CLOEXEC);
		CHECK(write(fd, "printed", 8) < 0 && errno == EBADF);
	}
}

/* A failed check cannot print here, so only the exit status tells. */
ROLE(live_without_standard_descriptors)
{
	close_standard_descriptors();

	struct pair pair = pair_new(NULL, NULL);

	CHECK(round_trip(pair.client, 64 * KIB, 64 * KIB));
	check_standard_descriptors();

	/* As a daemon does once it has started. */
	close_standard_descriptors();
	CHECK(round_trip(client_open(pair.client->reactor, pair.server->address, NULL), 64, 64));
	check_standard_descriptors();

	close_standard_descriptors();
	reactor_new();
	check_standard_descriptors();
}

TEST(no_descriptor_takes_the_number_of_a_closed_standard_one)
{
	CHECK_OK(child_await(child_start("live_without_standard_descriptors", NULL)));
}
