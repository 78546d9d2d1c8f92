/* SPDX-License-Identifier: BSD-3-Clause */

/* Making, describing and freeing a reactor. */
#include "reactor/reactor.h"

#include <stdlib.h>

#include "env/clock.h"
#include "env/sized.h"
#include "env/standard_fds.h"

#define MESSAGES_MAX (1U << 24)

void gyre_reactor_opts_init(struct gyre_reactor_opts *opts, size_t size)
{
	struct gyre_reactor_opts defaults = {
		.mode = GYRE_MODE_POLL,
		.messages = 4096,
		.spin_ns = 25 * GYRE_USEC,
	};

	sized_init(opts, size, &defaults, sizeof(defaults));
}

const char *gyre_mode_name(enum gyre_mode mode)
{
	static const char *const names[] = {
		[GYRE_MODE_POLL] = "poll",
		[GYRE_MODE_EVENT] = "event",
		[GYRE_MODE_ADAPTIVE] = "adaptive",
	};

	return (unsigned)mode < RTE_DIM(names) ? names[mode] : NULL;
}

static int check_mode(enum gyre_mode mode)
{
	return gyre_mode_name(mode) ? 0 : fail(-EINVAL, "mode is %d, which is no gyre_mode", mode);
}

int reactor_check_opts(const struct gyre_reactor_opts *opts)
{
	const struct option_range messages = OPTION_RANGE(opts, messages, 1, MESSAGES_MAX);
	int error = sized_check_ranges(&messages, 1) ?: check_mode(opts->mode);

	if (error)
		return error;
	return sized_check_unknown(opts->reserved, sizeof(opts->reserved), "gyre_reactor_opts");
}

static int register_reactor(void *arg)
{
	struct gyre_reactor *reactor = arg;
	struct gyre *gyre = reactor->gyre;

	while (gyre->on_control.reactors[reactor->fixed.index]) {
		if (++reactor->fixed.index == REACTORS_MAX)
			return fail(-ENOSPC, "a runtime can have %u reactors", REACTORS_MAX);
	}
	pool_cache_join(&reactor->cache);
	gyre->on_control.reactors[reactor->fixed.index] = reactor;
	regions_add_reader(&gyre->regions, reactor->fixed.index);
	return 0;
}

static int unregister_reactor(void *arg)
{
	struct gyre_reactor *reactor = arg;
	struct service *service;

	regions_remove_reader(&reactor->gyre->regions, reactor->fixed.index);
	pool_cache_leave(&reactor->cache);
	LIST_FOREACH(service, &reactor->gyre->on_control.services, entry) {
		if (service->type->forget_reactor)
			service->type->forget_reactor(service, reactor);
	}
	reactor->gyre->on_control.reactors[reactor->fixed.index] = NULL;
	return 0;
}

static void release(struct gyre_reactor *reactor)
{
	pollers_free(reactor);
	timers_free(reactor);
	attachment_free_all(&reactor->attachments);
	messages_fini(reactor);
	sleep_fini(reactor);
	inbox_fini(&reactor->shared.inbox);
	pool_cache_fini(&reactor->cache);
	free(reactor);
}

int reactor_new(struct gyre *gyre, const struct gyre_reactor_opts *opts,
		struct gyre_reactor **result)
{
	struct gyre_reactor *reactor = aligned_alloc(CACHE_LINE, sizeof(*reactor));
	const struct gyre_reactor initial = {
		.gyre = gyre,
		.sleep = { .epoll = -1, .timerfd = -1 },
		.fixed = { .identity = opts->identity,
			   .spin_ns = opts->spin_ns,
			   .core = GYRE_CORE_HOST },
		.shared.mode = opts->mode,
		.needs_full_poll = true,
	};

	if (!reactor)
		return fail_errno("cannot allocate a reactor");
	memcpy(reactor, &initial, sizeof(initial));
	reactor->now = reactor->fixed.created_at = clock_now();
	TAILQ_INIT(&reactor->tasks);
	TAILQ_INIT(&reactor->pollers);
	TAILQ_INIT(&reactor->sources.hot);
	timer_heap_init(&reactor->timers);
	TAILQ_INIT(&reactor->buffer_waits.tasks);

	int error = standard_fds_reserve();

	if (!error)
		error = inbox_init(&reactor->shared.inbox);
	if (!error)
		error = sleep_init(reactor);
	if (!error)
		error = messages_init(reactor, opts->messages);
	if (!error)
		error = pool_cache_init(&reactor->cache, &gyre->pool, &reactor->shared.inbox,
					buffer_waits_retry);
	if (!error)
		error = control_call(gyre->control, register_reactor, reactor);
	if (error)
		release(reactor);
	else
		*result = reactor;
	return error;
}

void reactor_free(struct gyre_reactor *reactor)
{
	if (reactor_is_hosted(reactor))
		current_remove_hosted(reactor);
	/* Jobs run in order, so this also waits for those that the reactor posted earlier. */
	control_call(reactor->gyre->control, unregister_reactor, reactor);
	release(reactor);
}

int gyre_reactor_create(struct gyre *gyre, const struct gyre_reactor_opts *given,
			struct gyre_reactor **reactor)
{
	struct gyre_reactor_opts opts;

	gyre_reactor_opts_init(&opts, sizeof(opts));

	int error = sized_import(&opts, sizeof(opts), given, "gyre_reactor_opts");

	if (!error)
		error = reactor_check_opts(&opts);
	if (!error)
		error = reactor_new(gyre, &opts, reactor);
	if (error)
		return error;
	sleep_stay_awake(*reactor);
	gyre_reactor_adopt(*reactor);
	current_add_hosted(*reactor);
	return 0;
}

int gyre_reactor_adopt(struct gyre_reactor *reactor)
{
	if (!reactor_is_hosted(reactor))
		return reactor_check_host(reactor);
	reactor->shared.owner = reactor_caller(reactor);
	return 0;
}

int gyre_reactor_destroy(struct gyre_reactor *reactor)
{
	int error = reactor_check_host(reactor);

	if (error)
		return error;
	if (reactor->in_turn)
		return fail(-EDEADLK, "a reactor cannot be destroyed from inside its own turn");
	if (!drain_reached(reactor, DRAIN_ABANDON))
		return fail(-EBUSY, "the reactor still has servers, channels or links; drain it, "
				    "and answer the requests that its handlers hold");
	/* The last messages run as if in a turn. At this stage they cannot add a component. */
	reactor->in_turn = true;
	reactor->shared.drain.stage = DRAIN_MESSAGES;
	messages_end(reactor);
	while (messages_run(reactor))
		continue;
	reactor_free(reactor);
	return 0;
}

void reactor_avoid_polling(struct gyre_reactor *reactor)
{
	reactor->shared.mode = GYRE_MODE_ADAPTIVE;
	reactor->shared.avoids_polling = true;
}

int gyre_reactor_set_mode(struct gyre_reactor *reactor, enum gyre_mode mode)
{
	int error = check_mode(mode);

	if (error)
		return error;
	reactor->shared.avoids_polling = false;
	reactor->shared.mode = mode;
	inbox_wake(&reactor->shared.inbox);
	return 0;
}

enum gyre_mode gyre_reactor_mode(const struct gyre_reactor *reactor)
{
	return reactor_mode(reactor);
}

struct gyre *gyre_reactor_runtime(const struct gyre_reactor *reactor)
{
	return reactor->gyre;
}

bool gyre_reactor_is_current(const struct gyre_reactor *reactor)
{
	return reactor_is_current(reactor);
}

int gyre_reactor_fd(const struct gyre_reactor *reactor)
{
	return reactor->sleep.epoll;
}

int gyre_reactor_stats(struct gyre_reactor *reactor, struct gyre_reactor_stats *stats, size_t size)
{
	int error = reactor_check(reactor);

	if (error)
		return error;

	struct gyre_reactor_stats now = reactor->counters;

	now.mode = gyre_reactor_mode(reactor);
	now.core = reactor->fixed.core;
	now.node = reactor->cache.node;
	now.age_ns = clock_now() - reactor->fixed.created_at;
	now.links = reactor->shared.drain.links;
	sized_export(stats, size, &now, sizeof(now));
	return 0;
}
