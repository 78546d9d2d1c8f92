/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting and stopping runtimes, and the threads that they make. */
#include "fixture.h"

#include <sched.h>
#include <sys/stat.h>

static void read_affinity(void *cores)
{
	sched_getaffinity(0, sizeof(cpu_set_t), cores);
}

static void check_pinned(struct gyre_reactor *reactor, int core)
{
	cpu_set_t cores;

	gyre_reactor_post_wait(reactor, read_affinity, &cores);
	CHECK_EQ(CPU_COUNT(&cores), 1);
	CHECK(CPU_ISSET(core, &cores));
	CHECK_EQ(reactor_stats(reactor).core, core);
}

TEST(by_default_each_allowed_core_gets_a_pinned_reactor)
{
	struct gyre_opts opts = runtime_opts(8 * MIB);
	cpu_set_t before;
	cpu_set_t after;
	struct gyre_cpu_stats cpu;

	gyre_cpu_stats(&cpu, sizeof(cpu));
	if (cpu.quota_ns < cpu.cores * cpu.period_ns)
		SKIP("this process has a CPU quota");
	opts.cores = NULL;
	read_affinity(&before);

	struct gyre *gyre = runtime_new(&opts);

	read_affinity(&after);
	CHECK(CPU_EQUAL(&before, &after));
	CHECK_EQ(gyre_reactor_count(gyre), CPU_COUNT(&before));
	for (unsigned i = 0; i < gyre_reactor_count(gyre); i++)
		check_pinned(gyre_reactor_at(gyre, i), allowed_core(i));
}

TEST(reactors_follow_the_order_of_the_core_list)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);
	int cores[] = { allowed_core(1), allowed_core(0), allowed_core(0) };

	opts.cores = text("%d,%d-%d,%d", cores[0], cores[1], cores[1], cores[2]);

	struct gyre *gyre = runtime_new(&opts);

	CHECK_EQ(gyre_reactor_count(gyre), 3);
	CHECK(!gyre_reactor_at(gyre, 3));
	for (unsigned i = 0; i < 3; i++) {
		check_pinned(gyre_reactor_at(gyre, i), cores[i]);
		CHECK(gyre_reactor_runtime(gyre_reactor_at(gyre, i)) == gyre);
	}
}

static struct gyre_reactor *unpinned_reactor(enum gyre_mode mode)
{
	struct gyre_opts opts = runtime_opts(8 * MIB);

	opts.cores = GYRE_CORES_UNPINNED;
	opts.reactor.mode = mode;

	struct gyre *gyre = runtime_new(&opts);

	CHECK_EQ(gyre_reactor_count(gyre), 1);
	return gyre_reactor_at(gyre, 0);
}

TEST(an_unpinned_reactor_has_every_core_and_is_not_the_hosts)
{
	struct gyre_reactor *reactor = unpinned_reactor(GYRE_MODE_POLL);
	cpu_set_t ours, its;

	read_affinity(&ours);
	CHECK_OK(gyre_reactor_post_wait(reactor, read_affinity, &its));
	CHECK(CPU_EQUAL(&ours, &its));
	CHECK_EQ(reactor_stats(reactor).core, GYRE_CORE_ANY);
	CHECK_REFUSED(gyre_reactor_adopt(reactor), -EPERM, "not the host");

	struct server *server = server_start(reactor_thread(0), NULL, NULL);
	struct gyre_channel *channel;
	struct gyre_result result;

	CHECK_OK(gyre_channel_open(reactor, server->address, NULL, &channel));
	CHECK_EQ(gyre_call_blocking(channel, &(struct gyre_call){ .method = GYRE_METHOD_PING },
				    &result, sizeof(result), NULL),
		 -ENOSYS);
}

TEST(an_unpinned_reactor_sleeps)
{
	FOR_EACH_MODE(mode)
	{
		struct gyre_reactor *reactor = unpinned_reactor(mode);

		CHECK_EQ(gyre_reactor_mode(reactor),
			 mode == GYRE_MODE_POLL ? GYRE_MODE_EVENT : mode);
		AWAIT(reactor_stats(reactor).sleeps > 0);
	}
}

TEST(a_runtime_does_not_stop_under_a_hosts_reactor)
{
	struct pair pair = pair_new(NULL, NULL);

	CHECK_REFUSED(gyre_stop(shared_runtime(), 0), -EBUSY, "reactor");
	CHECK(round_trip(pair.client, 64, 64));
}

static void stop_own_runtime(void *error)
{
	*(int *)error = gyre_stop(threaded_runtime(), 0);
}

TEST(a_runtime_cannot_be_stopped_from_its_own_thread)
{
	int error = 0;

	gyre_reactor_post_wait(reactor_thread(0), stop_own_runtime, &error);
	CHECK_EQ(error, -EDEADLK);
}

static void never_answer(struct gyre_request *request, void *runs)
{
	count_up(runs);
}

struct stopping {
	struct gyre *gyre;
	int error;
};

static void stop_quickly(void *arg)
{
	struct stopping *stopping = arg;

	stopping->error = gyre_stop(stopping->gyre, 5 * GYRE_MSEC);
}

TEST(stopping_frees_a_server_whose_requests_were_never_answered)
{
	struct gyre_method method = { .number = HOLD, .name = "keep", .handler = never_answer };
	struct gyre_opts opts = runtime_opts(8 * MIB);
	struct gyre_server_opts server_opts;
	struct gyre_server *server;
	struct stopping stopping;
	const char *address = fresh_address();
	atomic_uint runs = 0;

	opts.cores = text("%d", allowed_core(0));
	gyre_server_opts_init(&server_opts, sizeof(server_opts));
	server_opts.methods = &method;
	server_opts.method_count = 1;
	server_opts.arg = &runs;
	CHECK_OK(gyre_start(&opts, &stopping.gyre));
	CHECK_OK(gyre_server_create(stopping.gyre, &server_opts, &server));
	CHECK_OK(gyre_server_listen(server, address, NULL));

	struct client *client = client_new(address, NULL);

	ask(client, HOLD, 200 * KIB, 0);
	AWAIT(atomic_load(&runs));
	thread_join(thread_start(stop_quickly, &stopping));
	CHECK_EQ(stopping.error, -ETIMEDOUT);
	client_down(client);
}

/* A message that two reactors pass back and forth for as long as they can. */
struct ball {
	struct gyre_reactor *from;
	struct gyre_reactor *to;
	int error;
};

static void bounce(void *arg)
{
	struct ball *ball = arg;

	*ball = (struct ball){ .from = ball->to, .to = ball->from };

	int error = gyre_reactor_post(ball->from, ball->to, bounce, ball);

	if (error)
		ball->error = error;
}

TEST(stopping_runs_or_refuses_every_message)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);
	struct ball balls[200];
	struct gyre *gyre;

	opts.cores = text("%d,%d", allowed_core(0), allowed_core(1));
	CHECK_OK(gyre_start(&opts, &gyre));
	for (size_t i = 0; i < COUNT_OF(balls); i++) {
		balls[i] = (struct ball){ gyre_reactor_at(gyre, 0), gyre_reactor_at(gyre, 1), 0 };
		CHECK_OK(gyre_reactor_post(NULL, balls[i].to, bounce, &balls[i]));
	}
	CHECK_OK(gyre_stop(gyre, 0));
	for (size_t i = 0; i < COUNT_OF(balls); i++)
		CHECK_EQ(balls[i].error, -ESHUTDOWN);
}

static unsigned thread_count(void)
{
	struct stat tasks;

	CHECK_OK(stat("/proc/self/task", &tasks));
	return (unsigned)tasks.st_nlink - 2;
}

TEST(runtimes_come_and_go_and_leave_no_thread_or_descriptor)
{
	struct gyre_opts opts = runtime_opts(64 * MIB);

	shared_runtime();
	opts.cores = text("%d", allowed_core(0));

	unsigned threads = thread_count();
	unsigned descriptors = descriptor_count();

	for (unsigned i = 0; i < 20; i++) {
		const void *mark = clean_up_mark();
		struct server *server =
			server_start(gyre_reactor_at(runtime_new(&opts), 0), NULL, NULL);

		CHECK(round_trip(client_new(server->address, NULL), 64, 64));
		clean_up_to(mark);
	}
	AWAIT(thread_count() <= threads && descriptor_count() <= descriptors);
}

static void fail_otherwise(void *reactor)
{
	gyre_reactor_poll(reactor);
}

TEST(each_thread_has_its_own_last_error)
{
	CHECK_EQ(gyre_reactor_set_mode(reactor_thread(0), GYRE_MODE_ADAPTIVE + 1), -EINVAL);

	const char *mine = text("%s", gyre_last_error());

	thread_join(thread_start(fail_otherwise, reactor_thread(0)));
	CHECK_SAYS(mine, "mode");
	CHECK(!strcmp(gyre_last_error(), mine));
}
