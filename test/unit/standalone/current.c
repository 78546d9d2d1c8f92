/* SPDX-License-Identifier: BSD-3-Clause */

/* A thread finds its own reactor. */
#include "fixture.h"

struct search {
	const struct gyre *within;
	struct gyre_reactor *found;
	atomic_bool done;
};

static void look(void *arg)
{
	struct search *search = arg;

	search->found = gyre_reactor_current(search->within);
	search->done = true;
}

static struct gyre_reactor *found_on(struct gyre_reactor *reactor, const struct gyre *within)
{
	struct search search = { .within = within };

	CHECK_OK(gyre_reactor_post(NULL, reactor, look, &search));
	AWAIT(search.done);
	return search.found;
}

static struct gyre_reactor *found_on_a_new_thread(void)
{
	struct search search = { 0 };

	thread_join(thread_start(look, &search));
	return search.found;
}

TEST(each_of_the_runtimes_threads_finds_its_own)
{
	reactor_new();
	for (unsigned i = 0; i < 2; i++) {
		CHECK(found_on(reactor_thread(i), NULL) == reactor_thread(i));
		CHECK(found_on(reactor_thread(i), threaded_runtime()) == reactor_thread(i));
		CHECK(!found_on(reactor_thread(i), shared_runtime()));
	}
	CHECK(!found_on_a_new_thread());
}

TEST(a_host_finds_the_reactor_that_turns_or_else_the_oldest)
{
	CHECK(!gyre_reactor_current(NULL));

	const void *mark = clean_up_mark();
	struct gyre_reactor *oldest = reactor_new(), *second = reactor_new();
	struct gyre_reactor *foreign = reactor_in(threaded_runtime());

	CHECK(gyre_reactor_current(NULL) == oldest);
	CHECK(gyre_reactor_current(threaded_runtime()) == foreign);
	CHECK(found_on(second, NULL) == second);
	CHECK(found_on(foreign, NULL) == foreign);
	CHECK(found_on(foreign, shared_runtime()) == oldest);
	clean_up_to(mark);
	CHECK(!gyre_reactor_current(NULL));
}

static void poll_reactor(void *reactor)
{
	gyre_reactor_poll(reactor);
}

TEST(of_two_nested_turns_the_inner_counts)
{
	struct gyre_reactor *reactors[] = { reactor_new(), reactor_new() };

	for (unsigned inner = 0; inner < 2; inner++) {
		struct search search = { 0 };

		CHECK_OK(gyre_reactor_post(NULL, reactors[inner], look, &search));
		CHECK_OK(gyre_reactor_post(NULL, reactors[!inner], poll_reactor, reactors[inner]));
		CHECK_EQ(gyre_reactor_poll(reactors[!inner]), 1);
		CHECK(search.found == reactors[inner]);
	}
}

static void adopt_and_look(void *arg)
{
	struct search *search = arg;

	gyre_reactor_adopt(search->found);
	look(search);
}

TEST(a_reactor_is_found_by_its_latest_adopter_alone)
{
	struct gyre_reactor *reactor = reactor_new();
	struct search search = { .found = reactor };

	reactor_pause(reactor);
	thread_join(thread_start(adopt_and_look, &search));

	struct gyre_reactor *left = gyre_reactor_current(NULL);

	CHECK_OK(gyre_reactor_adopt(reactor));
	reactor_resume(reactor);
	CHECK(search.found == reactor && !left);
	CHECK(gyre_reactor_current(NULL) == reactor);
}

static const void *running_fibre;

static const void *fibre(void)
{
	return running_fibre;
}

TEST(a_reactor_follows_the_hosts_own_kind_of_thread)
{
	struct gyre_reactor *reactors[2];
	struct gyre_reactor_opts opts;

	gyre_reactor_opts_init(&opts, sizeof(opts));
	opts.identity = fibre;
	for (size_t i = 0; i < COUNT_OF(reactors); i++) {
		running_fibre = &reactors[i];
		CHECK_OK(gyre_reactor_create(shared_runtime(), &opts, &reactors[i]));
	}
	running_fibre = NULL;
	CHECK(!gyre_reactor_current(NULL));
	for (size_t i = 0; i < COUNT_OF(reactors); i++) {
		running_fibre = &reactors[i];
		CHECK(gyre_reactor_current(NULL) == reactors[i]);
		CHECK(found_on_a_new_thread() == reactors[i]);
		CHECK_OK(gyre_reactor_destroy(reactors[i]));
		CHECK(!gyre_reactor_current(NULL));
	}
}

static void come_and_go(void *arg)
{
	struct search *search = arg;
	struct gyre *gyre = gyre_reactor_runtime(search->found);
	struct gyre_reactor *reactor;

	for (unsigned i = rounds(100); i > 0; i--) {
		if (gyre_reactor_create(gyre, NULL, &reactor) == 0)
			gyre_reactor_destroy(reactor);
	}
	search->done = true;
}

TEST(the_search_is_safe_while_other_reactors_come_and_go)
{
	struct search churn = { .found = reactor_new() };
	struct thread *thread = thread_start(come_and_go, &churn);
	unsigned wrong = 0;

	while (!churn.done)
		wrong += gyre_reactor_current(NULL) != churn.found;
	thread_join(thread);
	CHECK_EQ(wrong, 0);
}
