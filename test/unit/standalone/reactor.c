/* SPDX-License-Identifier: BSD-3-Clause */

/* Reactors: modes, the host's descriptor, pollers and messages. */
#include "fixture.h"

#include <sys/eventfd.h>

TEST(modes_have_names)
{
	CHECK(!strcmp(gyre_mode_name(GYRE_MODE_POLL), "poll"));
	CHECK(!strcmp(gyre_mode_name(GYRE_MODE_EVENT), "event"));
	CHECK(!strcmp(gyre_mode_name(GYRE_MODE_ADAPTIVE), "adaptive"));
	CHECK(!gyre_mode_name(GYRE_MODE_ADAPTIVE + 1));
}

TEST(the_descriptor_stays_readable_in_poll_mode_only)
{
	struct gyre_reactor *reactor = reactor_new();

	AWAIT(is_asleep(reactor));
	CHECK_OK(gyre_reactor_set_mode(reactor, GYRE_MODE_POLL));
	CHECK_EQ(gyre_reactor_mode(reactor), GYRE_MODE_POLL);
	for (unsigned i = 0; i < 100; i++) {
		CHECK(!is_asleep(reactor));
		step();
	}
	CHECK_OK(gyre_reactor_set_mode(reactor, GYRE_MODE_EVENT));
	AWAIT(is_asleep(reactor));
}

TEST(an_adaptive_reactor_spins_for_its_time_before_it_sleeps)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);
	atomic_uint runs = 0;

	opts.cores = text("%d", allowed_core(1));
	opts.reactor.mode = GYRE_MODE_ADAPTIVE;
	opts.reactor.spin_ns = NEVER;

	struct gyre_reactor *spinner = gyre_reactor_at(runtime_new(&opts), 0);
	struct gyre_reactor *reactor = reactor_new();
	uint64_t turns = reactor_stats(spinner).turns;
	uint64_t sleeps = reactor_stats(spinner).sleeps;

	AWAIT(reactor_stats(spinner).turns > turns + 100000);
	CHECK_EQ(reactor_stats(spinner).sleeps, sleeps);

	CHECK_OK(gyre_reactor_set_mode(reactor, GYRE_MODE_ADAPTIVE));
	CHECK_OK(gyre_reactor_post(NULL, reactor, count_up, &runs));
	AWAIT(runs && is_asleep(reactor));
}

TEST(an_idle_event_reactor_does_not_turn)
{
	uint64_t turns = reactor_stats(reactor_thread(0)).turns;

	linger(20 * GYRE_MSEC);
	CHECK_LE(reactor_stats(reactor_thread(0)).turns, turns + 10);
}

TEST(a_turn_says_whether_it_did_work)
{
	struct gyre_reactor *reactor = reactor_new();
	atomic_uint runs = 0;

	AWAIT(is_asleep(reactor));
	CHECK_EQ(gyre_reactor_poll(reactor), 0);
	CHECK_OK(gyre_reactor_post(reactor, reactor, count_up, &runs));
	CHECK_EQ(runs, 0);
	CHECK(!is_asleep(reactor));
	CHECK_EQ(gyre_reactor_poll(reactor), 1);
	CHECK_EQ(runs, 1);
	CHECK_EQ(reactor_stats(reactor).messages, 1);
	CHECK_EQ(reactor_stats(reactor).core, -1);
}

struct reentry {
	struct gyre_reactor *reactor;
	int poll_error;
	int destroy_error;
};

static void reenter(void *arg)
{
	struct reentry *reentry = arg;

	reentry->poll_error = gyre_reactor_poll(reentry->reactor);
	reentry->destroy_error = gyre_reactor_destroy(reentry->reactor);
}

TEST(a_turn_cannot_turn_or_destroy_its_reactor)
{
	struct reentry reentry = { .reactor = reactor_new() };

	CHECK_OK(gyre_reactor_post(NULL, reentry.reactor, reenter, &reentry));
	AWAIT(reentry.poll_error);
	CHECK_EQ(reentry.poll_error, -EDEADLK);
	CHECK_EQ(reentry.destroy_error, -EDEADLK);
}

TEST(the_runtimes_reactors_are_not_the_hosts_to_run)
{
	struct reentry reentry = { .reactor = reactor_thread(0) };

	CHECK(!gyre_reactor_is_current(reentry.reactor));
	CHECK_EQ(gyre_reactor_adopt(reentry.reactor), -EPERM);
	reenter(&reentry);
	CHECK_EQ(reentry.poll_error, -EPERM);
	CHECK_EQ(reentry.destroy_error, -EPERM);
}

struct watcher {
	struct gyre_poller *poller;
	int fd;
	unsigned runs;
	unsigned events;
	unsigned busy_runs;
};

static bool watch(void *arg)
{
	struct watcher *watcher = arg;
	eventfd_t value;

	watcher->runs++;
	watcher->events += watcher->fd >= 0 && !eventfd_read(watcher->fd, &value);
	return watcher->runs <= watcher->busy_runs;
}

TEST(a_pollers_descriptor_wakes_its_reactor)
{
	struct gyre_reactor *reactor = reactor_new();
	struct watcher watcher = { .fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC) };

	CHECK_OK(gyre_poller_create(reactor, watch, &watcher, watcher.fd, &watcher.poller));
	AWAIT(is_asleep(reactor));
	CHECK_OK(eventfd_write(watcher.fd, 1));
	AWAIT(watcher.events);

	CHECK_OK(gyre_poller_destroy(watcher.poller));
	CHECK_OK(eventfd_write(watcher.fd, 1));
	AWAIT(is_asleep(reactor));
	CHECK_EQ(watcher.events, 1);
	CHECK_OK(close(watcher.fd));
	CHECK_EQ(gyre_poller_create(reactor, watch, &watcher, watcher.fd, &watcher.poller), -EBADF);
}

/* The poller is left for the reactor to free. */
TEST(a_reactor_stays_awake_while_a_poller_has_work)
{
	struct gyre_reactor *reactor = reactor_new();
	struct watcher *watcher = scratch(sizeof(*watcher));

	*watcher = (struct watcher){ .fd = -1, .busy_runs = 100 };
	CHECK_OK(gyre_poller_create(reactor, watch, watcher, -1, &watcher->poller));
	AWAIT(is_asleep(reactor));
	CHECK_GE(watcher->runs, 101);
}

static bool destroy_both(void *arg)
{
	struct watcher *watchers = arg;

	watchers->runs++;
	gyre_poller_destroy(watchers[0].poller);
	gyre_poller_destroy(watchers[1].poller);
	return true;
}

TEST(a_poller_may_destroy_itself_and_its_neighbour)
{
	struct gyre_reactor *reactor = reactor_new();
	struct watcher watchers[2] = { 0 };

	for (size_t i = 0; i < COUNT_OF(watchers); i++)
		CHECK_OK(gyre_poller_create(reactor, destroy_both, watchers, -1,
					    &watchers[i].poller));
	AWAIT(watchers->runs && is_asleep(reactor));
	CHECK_EQ(watchers->runs, 1);
}

TEST(a_full_ring_says_eagain_and_a_turn_takes_only_part_of_it)
{
	struct gyre_reactor *reactor = reactor_new();
	atomic_uint runs = 0;

	for (unsigned i = 0; i < 4096; i++)
		CHECK_OK(gyre_reactor_post(NULL, reactor, count_up, &runs));
	CHECK_EQ(gyre_reactor_post(NULL, reactor, count_up, &runs), -EAGAIN);
	CHECK_OK(gyre_reactor_post(reactor_new(), reactor, count_up, &runs));
	CHECK_EQ(gyre_reactor_poll(reactor), 1);
	CHECK_LE(runs, 4095);
	AWAIT(atomic_load(&runs) == 4097);
}

#define LETTERS 20000U

struct sender {
	struct gyre_reactor *from;
	struct gyre_reactor *to;
	atomic_uint received;
	unsigned out_of_order;
	struct letter {
		struct sender *sender;
	} letters[LETTERS];
};

static void receive(void *arg)
{
	struct letter *letter = arg;
	struct sender *sender = letter->sender;

	sender->out_of_order += letter != &sender->letters[sender->received];
	sender->received++;
}

static void send_letters(void *arg)
{
	struct sender *sender = arg;

	for (unsigned i = 0; i < LETTERS; i++) {
		sender->letters[i].sender = sender;
		while (gyre_reactor_post(sender->from, sender->to, receive, &sender->letters[i]))
			usleep(100);
	}
}

TEST(messages_from_each_sender_arrive_in_order)
{
	struct sender *senders = scratch(4 * sizeof(*senders));
	struct thread *threads[3];

	for (size_t i = 0; i < 4; i++)
		senders[i].to = reactor_thread(0);
	senders[3].from = reactor_thread(1);
	CHECK_OK(gyre_reactor_post(NULL, senders[3].from, send_letters, &senders[3]));
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = thread_start(send_letters, &senders[i]);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		thread_join(threads[i]);
	for (size_t i = 0; i < 4; i++) {
		AWAIT(senders[i].received == LETTERS);
		CHECK_EQ(senders[i].out_of_order, 0);
	}
}

struct waiting {
	struct gyre_reactor *reactor;
	atomic_uint runs;
	int error;
};

static void post_and_wait(void *arg)
{
	struct waiting *waiting = arg;

	waiting->error = gyre_reactor_post_wait(waiting->reactor, count_up, &waiting->runs);
}

static void wait_on_control(struct gyre_reactor *reactor, void *waiting)
{
	post_and_wait(waiting);
}

TEST(the_runtimes_threads_cannot_wait_for_another_reactor)
{
	struct waiting waiting = { .reactor = reactor_thread(0) };

	CHECK_REFUSED(gyre_reactor_post_wait(waiting.reactor, NULL, NULL), -EINVAL, "function");
	CHECK_OK(gyre_reactor_post_wait(reactor_thread(1), post_and_wait, &waiting));
	CHECK_EQ(waiting.error, -EDEADLK);
	CHECK_OK(gyre_reactor_post_wait(reactor_thread(0), post_and_wait, &waiting));
	CHECK_OK(waiting.error);
	gyre_reactors(threaded_runtime(), wait_on_control, &waiting);
	CHECK_EQ(waiting.error, -EDEADLK);
	CHECK_EQ(waiting.runs, 1);
}

struct last_words {
	struct reentry reentry;
	const char *address;
	int post_error;
	int open_error;
};

static void say_last_words(void *arg)
{
	struct last_words *words = arg;
	struct gyre_reactor *reactor = words->reentry.reactor;
	struct gyre_channel *channel;

	reenter(&words->reentry);
	words->post_error = gyre_reactor_post(reactor, reactor, say_last_words, words);
	words->open_error = gyre_channel_open(reactor, words->address, NULL, &channel);
}

TEST(destroying_a_reactor_runs_its_messages_and_accepts_no_more)
{
	struct last_words words = { .address = vacant_address() };
	struct gyre_reactor *reactor;
	atomic_uint runs = 0;

	CHECK_OK(gyre_reactor_create(shared_runtime(), NULL, &reactor));
	words.reentry.reactor = reactor;
	for (unsigned i = 0; i < 1000; i++)
		CHECK_OK(gyre_reactor_post(i % 2 ? reactor : NULL, reactor, count_up, &runs));
	CHECK_OK(gyre_reactor_post(NULL, reactor, say_last_words, &words));
	CHECK_OK(gyre_reactor_destroy(reactor));
	CHECK_EQ(runs, 1000);
	CHECK_EQ(words.post_error, -ESHUTDOWN);
	CHECK_EQ(words.open_error, -ESHUTDOWN);
	CHECK_EQ(words.reentry.destroy_error, -EDEADLK);
}

TEST(destroying_a_reactor_frees_a_thread_that_waits_for_it)
{
	struct waiting *waiting = scratch(sizeof(*waiting));
	struct gyre_reactor_opts opts;

	gyre_reactor_opts_init(&opts, sizeof(opts));
	opts.mode = GYRE_MODE_EVENT;
	CHECK_OK(gyre_reactor_create(shared_runtime(), &opts, &waiting->reactor));
	AWAIT(gyre_reactor_poll(waiting->reactor) == 0 && is_asleep(waiting->reactor));

	struct thread *thread = thread_start(post_and_wait, waiting);

	AWAIT(!is_asleep(waiting->reactor));
	CHECK_OK(gyre_reactor_destroy(waiting->reactor));
	thread_join(thread);
	CHECK_OK(waiting->error);
	CHECK_EQ(waiting->runs, 1);
}
