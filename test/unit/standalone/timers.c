/* SPDX-License-Identifier: BSD-3-Clause */

/* A reactor's timers. */
#include "fixture.h"

struct alarm {
	struct gyre_timer *timer;
	unsigned rings;
	unsigned last_ring; /* it destroys itself at this one */
	unsigned rank;      /* of its latest ring among those of all alarms */
	uint64_t rang_at;
};

static void ring(void *arg)
{
	static unsigned all_rings;
	struct alarm *alarm = arg;

	alarm->rang_at = gyre_now();
	alarm->rank = ++all_rings;
	if (++alarm->rings == alarm->last_ring)
		gyre_timer_destroy(alarm->timer);
}

/* Most are left for the reactor to free. */
static struct alarm *alarm_start(struct gyre_reactor *reactor, uint64_t delay_ns,
				 uint64_t period_ns)
{
	struct alarm *alarm = scratch(sizeof(*alarm));

	CHECK_OK(gyre_timer_create(reactor, ring, alarm, &alarm->timer));
	CHECK_OK(gyre_timer_start(alarm->timer, delay_ns, period_ns));
	CHECK_EQ(alarm->rings, 0);
	return alarm;
}

TEST(a_timer_fires_once_and_never_early_in_every_mode)
{
	struct gyre_reactor *reactor = reactor_new();

	FOR_EACH_MODE(mode)
	{
		CHECK_OK(gyre_reactor_set_mode(reactor, mode));
		linger(2 * GYRE_MSEC);

		uint64_t start = gyre_now();
		struct alarm *alarm = alarm_start(reactor, 3 * GYRE_MSEC, 0);

		AWAIT(alarm->rings);
		CHECK_GE(alarm->rang_at - start, 3 * GYRE_MSEC);
		linger(5 * GYRE_MSEC);
		CHECK_EQ(alarm->rings, 1);
	}
}

TEST(timers_fire_in_the_order_of_their_times)
{
	struct gyre_reactor *reactor = reactor_new();
	struct alarm *alarms[200];
	uint64_t earliest[COUNT_OF(alarms)];
	uint64_t latest[COUNT_OF(alarms)];
	uint64_t random = 1;

	for (size_t i = 0; i < COUNT_OF(alarms); i++) {
		uint64_t delay = random_next(&random) % 20 * GYRE_MSEC;

		earliest[i] = gyre_now() + delay;
		alarms[i] = alarm_start(reactor, delay, 0);
		latest[i] = gyre_now() + delay;
	}
	for (size_t i = 0; i < COUNT_OF(alarms); i += 3)
		CHECK_OK(gyre_timer_stop(alarms[i]->timer));
	for (size_t i = 0; i < COUNT_OF(alarms); i++)
		AWAIT(i % 3 == 0 || alarms[i]->rings);
	for (size_t i = 0; i < COUNT_OF(alarms); i++) {
		CHECK_EQ(alarms[i]->rings, i % 3 != 0);
		for (size_t j = 0; j < COUNT_OF(alarms); j++)
			if (alarms[i]->rings && alarms[j]->rings && latest[i] < earliest[j])
				CHECK(alarms[i]->rank < alarms[j]->rank);
	}
}

TEST(starting_a_running_timer_moves_it)
{
	struct gyre_reactor *reactor = reactor_new();
	struct alarm *postponed = alarm_start(reactor, 0, 0);
	struct alarm *advanced = alarm_start(reactor, NEVER, 0);

	CHECK_OK(gyre_timer_start(postponed->timer, UINT64_MAX, 0));
	AWAIT(is_asleep(reactor));
	CHECK_OK(gyre_timer_start(advanced->timer, GYRE_MSEC, 0));
	AWAIT(advanced->rings);
	CHECK_EQ(postponed->rings, 0);
}

TEST(a_periodic_timer_repeats_until_it_destroys_itself)
{
	struct alarm *alarm = alarm_start(reactor_new(), 0, 100 * GYRE_USEC);

	alarm->last_ring = 5;
	AWAIT(alarm->rings >= 5);
	linger(2 * GYRE_MSEC);
	CHECK_EQ(alarm->rings, 5);
}

TEST(a_timer_that_is_always_due_does_not_keep_a_turn_from_ending)
{
	struct gyre_reactor *reactor = reactor_new();
	struct alarm *alarm = alarm_start(reactor, 0, 1);

	AWAIT(alarm->rings >= 3);
	CHECK_OK(gyre_timer_stop(alarm->timer));
	CHECK_OK(gyre_timer_stop(alarm->timer));
	AWAIT(is_asleep(reactor));
}

TEST(timers_and_pollers_belong_to_their_reactors_thread)
{
	struct gyre_timer *timer;
	struct gyre_poller *poller;

	CHECK_EQ(gyre_timer_create(reactor_thread(0), ring, NULL, &timer), -EPERM);
	CHECK_EQ(gyre_poller_create(reactor_thread(0), NULL, NULL, -1, &poller), -EPERM);
}
