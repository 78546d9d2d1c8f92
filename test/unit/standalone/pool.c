/* SPDX-License-Identifier: BSD-3-Clause */

/* The pool's buffers, waiting for them, and registering the application's own memory. */
#include "fixture.h"

static struct gyre *tiny_runtime(void)
{
	struct gyre_opts opts = runtime_opts(2 * MIB);

	return runtime_new(&opts);
}

static void check_whole_class(struct gyre *gyre, const struct gyre_pool_class_stats *class)
{
	struct hoard *hoard = hoard_take(gyre, NULL, class->buffer_bytes);

	CHECK_EQ(hoard->count, class->total);
	for (size_t i = 0; i < hoard->count; i++) {
		CHECK_EQ((uintptr_t)hoard->buffers[i] % (4 * KIB), 0);
		pattern_fill_flat(hoard->buffers[i], class->buffer_bytes, i);
	}
	for (size_t i = 0; i < hoard->count; i++)
		CHECK(pattern_holds_flat(hoard->buffers[i], class->buffer_bytes, i));
}

TEST(buffers_are_aligned_apart_and_counted)
{
	struct gyre *gyre = tiny_runtime();
	struct gyre_pool_stats stats = pool_stats(gyre);

	CHECK_EQ(stats.small.buffer_bytes, 8 * KIB);
	CHECK_EQ(stats.small.total, 2 * MIB / 4 / (8 * KIB));
	CHECK_EQ(stats.large.buffer_bytes, GYRE_BUFFER_MAX);
	CHECK_EQ(stats.large.total, 2 * MIB * 3 / 4 / GYRE_BUFFER_MAX);
	check_whole_class(gyre, &stats.large);
	check_whole_class(gyre, &stats.small);

	stats = pool_stats(gyre);
	CHECK_EQ(stats.small.free + stats.large.free, 0);
	CHECK_EQ(stats.small.application, stats.small.total);
	CHECK_EQ(stats.large.application, stats.large.total);
}

TEST(only_a_buffer_that_the_application_holds_can_be_freed)
{
	struct gyre *gyre = shared_runtime();
	void *buffer;

	CHECK_EQ(gyre_buffer_alloc(gyre, NULL, GYRE_BUFFER_MAX + 1, &buffer), -EMSGSIZE);
	CHECK_OK(gyre_buffer_alloc(gyre, NULL, 0, &buffer));
	CHECK_EQ(gyre_buffer_free(gyre, NULL, (uint8_t *)buffer + 4 * KIB), -EINVAL);
	CHECK_EQ(gyre_buffer_free(gyre, NULL, scratch(1)), -EINVAL);
	CHECK_EQ(gyre_buffer_free(tiny_runtime(), NULL, buffer), -EINVAL);
	CHECK_OK(gyre_buffer_free(gyre, NULL, buffer));
	CHECK_REFUSED(gyre_buffer_free(gyre, NULL, buffer), -EINVAL, "buffer");
}

TEST(a_pool_buffer_works_as_a_payload)
{
	struct client *client = pair_new(NULL, NULL).client;
	struct call *call = call_new(WORK, 0, 0);
	struct iovec buffer = { .iov_len = GYRE_BUFFER_MAX };

	CHECK_OK(gyre_buffer_alloc(shared_runtime(), client->reactor, buffer.iov_len,
				   &buffer.iov_base));
	call_set_payload(call, &buffer, 1);
	CHECK(call_succeeds(call_start(client, call)));
	CHECK_OK(gyre_buffer_free(shared_runtime(), client->reactor, buffer.iov_base));
}

/* Takes the whole class, trying again as the reactors empty their caches. */
static struct hoard *take_all_small(struct gyre *gyre, struct gyre_reactor *reactor)
{
	struct hoard *hoard = hoard_take(gyre, reactor, 1);

	while (pool_stats(gyre).small.free) {
		AWAIT(!gyre_buffer_alloc(gyre, reactor, 1, &hoard->buffers[hoard->count]));
		hoard->count++;
	}
	return hoard;
}

TEST(no_buffer_is_stranded_in_another_reactors_cache)
{
	struct gyre *gyre = tiny_runtime();
	struct gyre_reactor *owners[] = { reactor_in(gyre), reactor_in(gyre), NULL };

	for (size_t i = 0; i < 9; i++) {
		struct hoard *hoard = take_all_small(gyre, owners[i / 3]);

		CHECK_EQ(pool_stats(gyre).small.application, pool_stats(gyre).small.total);
		hoard->reactor = owners[i % 3];
		hoard_release(hoard);
		AWAIT(is_asleep(owners[0]) && is_asleep(owners[1]));
	}
}

struct waiter {
	struct gyre_reactor *reactor;
	void *buffer;
	unsigned rank; /* 0 until it is served */
};

static void note_buffer(void *buffer, void *arg)
{
	static unsigned served;
	struct waiter *waiter = arg;

	waiter->buffer = buffer;
	waiter->rank = ++served;
	if (buffer)
		gyre_buffer_free(gyre_reactor_runtime(waiter->reactor), waiter->reactor, buffer);
}

static struct waiter *waiter_new(struct gyre_reactor *reactor, size_t size)
{
	struct waiter *waiter = scratch(sizeof(*waiter));

	waiter->reactor = reactor;
	CHECK_OK(gyre_buffer_wait(reactor, size, note_buffer, waiter));
	CHECK_EQ(waiter->rank, 0);
	return waiter;
}

TEST(a_waiting_reactor_gets_what_another_frees_with_no_other_traffic)
{
	struct gyre *gyre = tiny_runtime();
	struct gyre_reactor *rich = reactor_in(gyre);
	struct gyre_reactor *poor = reactor_in(gyre);

	FOR_EACH_MODE(mode)
	{
		const void *mark = clean_up_mark();

		CHECK_OK(gyre_reactor_set_mode(rich, mode));
		CHECK_OK(gyre_reactor_set_mode(poor, mode));
		while (pool_stats(gyre).large.free) {
			hoard_take(gyre, rich, GYRE_BUFFER_MAX);
			step();
		}

		struct hoard *hoard = take_all_small(gyre, rich);
		struct waiter *waiter = waiter_new(poor, 1);

		AWAIT(mode == GYRE_MODE_POLL || (is_asleep(rich) && is_asleep(poor)));
		CHECK_EQ(waiter->rank, 0);
		CHECK_OK(gyre_buffer_free(gyre, rich, hoard->buffers[--hoard->count]));
		AWAIT(waiter->buffer);
		clean_up_to(mark);
	}
}

TEST(waiters_are_limited_and_served_in_order)
{
	struct gyre *gyre = tiny_runtime();
	struct gyre_reactor *reactor = reactor_in(gyre);
	struct hoard *hoard = hoard_take(gyre, NULL, GYRE_BUFFER_MAX);
	struct waiter *waiters[256];

	CHECK_EQ(gyre_buffer_wait(reactor, GYRE_BUFFER_MAX + 1, note_buffer, NULL), -EMSGSIZE);
	for (size_t i = 0; i < COUNT_OF(waiters); i++)
		waiters[i] = waiter_new(reactor, GYRE_BUFFER_MAX);
	CHECK_EQ(gyre_buffer_wait(reactor, GYRE_BUFFER_MAX, note_buffer, NULL), -EAGAIN);
	AWAIT(is_asleep(reactor));
	CHECK_OK(gyre_buffer_free(gyre, NULL, hoard->buffers[--hoard->count]));
	for (size_t i = 0; i < COUNT_OF(waiters); i++) {
		AWAIT(waiters[i]->buffer);
		CHECK_EQ(waiters[i]->rank, waiters[0]->rank + i);
	}
}

TEST(draining_a_reactor_sends_its_waiters_away)
{
	struct gyre *gyre = tiny_runtime();
	struct gyre_reactor *reactor = reactor_in(gyre);
	struct done *drained = done_new();

	hoard_take(gyre, NULL, GYRE_BUFFER_MAX);

	struct waiter *waiter = waiter_new(reactor, GYRE_BUFFER_MAX);

	CHECK_OK(gyre_reactor_drain(reactor, 0, note_done, drained));
	done_await(drained);
	CHECK_EQ(gyre_buffer_wait(reactor, 1, note_buffer, NULL), -ESHUTDOWN);
	CHECK(waiter->rank && !waiter->buffer);
}

TEST(registered_regions_may_touch_but_not_overlap)
{
	struct gyre *gyre = shared_runtime();
	uint8_t *memory = scratch(300);

	CHECK_OK(gyre_memory_register(gyre, memory + 100, 100));
	CHECK_REFUSED(gyre_memory_register(gyre, memory, 101), -EEXIST, "overlap");
	CHECK_EQ(gyre_memory_register(gyre, memory + 199, 10), -EEXIST);
	CHECK_EQ(gyre_memory_register(gyre, memory, 300), -EEXIST);
	CHECK_EQ(gyre_memory_register(gyre, memory, 0), -EINVAL);
	CHECK_EQ(gyre_memory_register(gyre, memory + 200, SIZE_MAX), -EINVAL);
	CHECK_EQ(gyre_memory_unregister(gyre, memory + 101), -ENOENT);
	CHECK_OK(gyre_memory_register(gyre, memory, 100));
	CHECK_OK(gyre_memory_register(gyre, memory + 200, 100));
	for (size_t offset = 0; offset < 300; offset += 100)
		CHECK_OK(gyre_memory_unregister(gyre, memory + offset));
	CHECK_EQ(gyre_memory_unregister(gyre, memory), -ENOENT);
}
