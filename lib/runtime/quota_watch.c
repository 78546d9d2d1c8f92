/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Telling the log when a CPU quota holds the process back. The kernel gives no sign of throttling,
 * and both the quota and the reactors' modes can change. So the control thread looks periodically.
 */
#include "runtime/quota_watch.h"

#include <inttypes.h>
#include <stdlib.h>

#include "env/clock.h"
#include "env/cores.h"
#include "env/log.h"
#include "reactor/reactor.h"
#include "support/cpu_quota.h"

#define INTERVAL_NS          GYRE_SEC
#define INTERVAL_NO_QUOTA_NS (30 * GYRE_SEC)
#define LOG_INTERVAL_NS      (60 * GYRE_SEC) /* the least between two lines about throttling */

struct quota_watch {
	struct service service;
	struct gyre *gyre;
	struct timer timer;
	bool has_warned_of_polling; /* under the quota as it is now */
	uint64_t may_log_at;
	/* The reading from which throttling is counted, and its time. */
	struct cpu_quota base;
	uint64_t base_at;
};

/* How many CPUs the runtime's own reactors keep busy even without work. */
static unsigned count_polling_cpus(const struct gyre *gyre)
{
	unsigned unpinned = 0;
	cpu_set_t pinned;

	CPU_ZERO(&pinned);
	for (unsigned i = 0; i < REACTORS_MAX; i++) {
		const struct gyre_reactor *reactor = gyre->on_control.reactors[i];

		if (!reactor || reactor_is_hosted(reactor) ||
		    gyre_reactor_mode(reactor) != GYRE_MODE_POLL)
			continue;
		if (reactor->fixed.core == GYRE_CORE_ANY)
			unpinned++;
		else
			CPU_SET(reactor->fixed.core, &pinned);
	}
	return unpinned + (unsigned)CPU_COUNT(&pinned);
}

static void check_polling(struct quota_watch *watch, const struct cpu_quota *quota)
{
	unsigned polling = count_polling_cpus(watch->gyre);

	if (watch->has_warned_of_polling || polling <= cpu_quota_spinners(quota))
		return;
	watch->has_warned_of_polling = true;
	log_line(GYRE_LOG_WARNING,
		 "reactors poll on %u core%s, but the CPU quota is %.3g for all threads, so the "
		 "kernel will stall calls for up to %" PRIu64 " ms at a time; use adaptive mode or "
		 "fewer reactors, or raise the quota",
		 polling, polling == 1 ? "" : "s", cpu_quota_cpus(quota),
		 quota->period_ns / GYRE_MSEC);
}

static void count_from(struct quota_watch *watch, const struct cpu_quota *quota, uint64_t now)
{
	watch->base = *quota;
	watch->base_at = now;
}

static void check_throttling(struct quota_watch *watch, const struct cpu_quota *quota, uint64_t now)
{
	uint64_t throttled_ms =
		time_between(watch->base.throttled_ns, quota->throttled_ns) / GYRE_MSEC;

	if (throttled_ms > 0) {
		if (now < watch->may_log_at)
			return;
		watch->may_log_at = now + LOG_INTERVAL_NS;
		log_line(GYRE_LOG_WARNING,
			 "a CPU quota has throttled this process for %" PRIu64 " ms, summed over "
			 "its cores, in the last %.0f s; raise the quota of %.3g in %s, or use "
			 "less CPU",
			 throttled_ms, (double)(now - watch->base_at) / GYRE_SEC,
			 cpu_quota_cpus(quota), quota->group);
	}
	count_from(watch, quota, now);
}

static void look(struct timer *timer)
{
	struct quota_watch *watch = container_of(timer, struct quota_watch, timer);
	uint64_t now = clock_now();
	struct cpu_quota quota;
	cpu_set_t allowed;

	cpu_quota_read("", &quota); /* a quota that cannot be read counts as none */
	cores_allowed(&allowed);
	if (quota.quota_ns != watch->base.quota_ns || strcmp(quota.group, watch->base.group) != 0) {
		watch->has_warned_of_polling = false;
		count_from(watch, &quota, now);
	}
	if (cpu_quota_binds(&quota, (unsigned)CPU_COUNT(&allowed)))
		check_polling(watch, &quota);
	/* Even a quota that this process cannot use up alone is shared with the rest of its group.
	 */
	check_throttling(watch, &quota, now);
	control_timer(watch->gyre->control, timer,
		      quota.quota_ns ? INTERVAL_NS : INTERVAL_NO_QUOTA_NS);
}

static void destroy(struct service *service)
{
	struct quota_watch *watch = container_of(service, struct quota_watch, service);

	control_timer(watch->gyre->control, &watch->timer, NEVER);
	free(watch);
}

static int start_on_control(void *gyre)
{
	static const struct service_type type = { .destroy = destroy };
	struct quota_watch *watch = calloc(1, sizeof(*watch));

	if (!watch)
		return fail_errno("cannot allocate a runtime");
	watch->gyre = gyre;
	timer_init(&watch->timer, look);
	service_add(gyre, &watch->service, &type);
	look(&watch->timer);
	return 0;
}

int quota_watch_start(struct gyre *gyre)
{
	return control_call(gyre->control, start_on_control, gyre);
}
