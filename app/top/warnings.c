/* SPDX-License-Identifier: BSD-3-Clause */

/* What an operator should see first, as sentences. */
#include <inttypes.h>

#include "view.h"

G_GNUC_PRINTF(3, 4)
static void warn(json_t *view, const char *code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	json_array_append_new(
		json_object_get(view, "warnings"),
		json_pack("{ss so}", "code", code, "message", json_vsprintf(format, args)));
	va_end(args);
}

static void check_reactor(json_t *view, const json_t *reactor)
{
	struct label name = label_numbered(view, reactor, "reactor");
	struct label delay = label_time(real(reactor, "delay_ns"));

	if (says(reactor, "state", "held") && *text(reactor, "handler"))
		warn(view, "reactor-held",
		     "Reactor %s has been held for %s, by the handler of \"%s\"", name.text,
		     delay.text, text(reactor, "handler"));
	else if (says(reactor, "state", "held"))
		warn(view, "reactor-held",
		     "Reactor %s has been held for %s, by a callback, poller or timer", name.text,
		     delay.text);
	else if (says(reactor, "state", "unpolled"))
		warn(view, "reactor-unpolled", "Reactor %s has not been polled by its host for %s",
		     name.text, delay.text);
	else if (!flag(reactor, "complete"))
		warn(view, "reactor-slow",
		     "Reactor %s takes %s to answer, and is not shown in full", name.text,
		     delay.text);
	if (real(reactor, "damaged_frames_per_s") > 0)
		warn(view, "damaged-frames",
		     "Reactor %s gets damaged frames, %" PRId64 " so far; the log names the peers",
		     name.text, number(reactor, "damaged_frames"));
}

static void check_quota(json_t *view)
{
	double share = real(record_at(view, "cpus", 0), "throttled_share");
	unsigned polling = 0;

	if (share <= 0)
		return;
	for_each_record(reactor, view, "reactors")
		polling += says(reactor, "mode", "poll");

	struct label percent = label_printf("%.0f%%", MAX(share * 100, 1));

	if (polling == 0)
		warn(view, "cpu-throttled",
		     "The CPU quota of %.3g stops all threads in %s of its periods; raise it",
		     quota_cpus(view), percent.text);
	else
		warn(view, "cpu-throttled",
		     "The CPU quota of %.3g stops all threads in %s of its periods. Each polling "
		     "reactor takes a whole CPU, and the process has %u: raise the quota, or use "
		     "adaptive mode",
		     quota_cpus(view), percent.text, polling);
}

static void check_links(json_t *view)
{
	const json_t *first = NULL;
	uint64_t count = 0;

	for_each_record(link, view, "links") {
		if (says(link, "state", "down") && count++ == 0)
			first = link;
	}
	if (count == 1)
		warn(view, "link-down", "%s is down: %s", text(first, "peer"),
		     text(first, "last_cause"));
	else if (count > 1)
		warn(view, "link-down", "%s links are down, among them %s: %s",
		     label_count(count).text, text(first, "peer"), text(first, "last_cause"));
}

static void check_server(json_t *view, const json_t *server)
{
	struct label name = label_numbered(view, server, "server");

	if (number(server, "waiting") > 0)
		warn(view, "no-room",
		     "Server %s has no room for %" PRId64 " of its calls; handlers hold %" PRId64,
		     name.text, number(server, "waiting"), number(server, "held"));
	if (real(server, "slow_handlers_per_s") > 0)
		warn(view, "slow-handler", "Server %s has had slow handlers, %" PRId64 " so far",
		     name.text, number(server, "slow_handlers"));
}

static void check_groups(json_t *view)
{
	const json_t *first = NULL;
	int64_t down = 0, queued = 0;

	for_each_record(member, view, "members") {
		if (!says(member, "state", "down"))
			continue;
		first = first ?: member;
		down++;
		queued += CLAMP(number(member, "queued"), 0, INT_MAX);
	}

	struct label calls =
		queued ? label_printf("; calls queued: %" PRId64, queued) : (struct label){ "" };

	if (down == 1)
		warn(view, "member-down", "Member %s of group %" PRId64 " is down%s",
		     text(first, "member"), number(first, "group"), calls.text);
	else if (down > 1)
		warn(view, "member-down",
		     "%" PRId64 " members are down, among them member %s of group %" PRId64 "%s",
		     down, text(first, "member"), number(first, "group"), calls.text);
	for_each_record(group, view, "groups") {
		if (real(group, "refused_per_s") > 0)
			warn(view, "group-full",
			     "Group %" PRId64 " has been full, and has refused %" PRId64
			     " calls so far",
			     number(group, "group"), number(group, "refused"));
	}
}

void warnings_add(json_t *view)
{
	for_each_record(reactor, view, "reactors")
		check_reactor(view, reactor);
	check_quota(view);
	check_links(view);
	check_groups(view);
	for_each_record(pool, view, "pools") {
		if (number(pool, "free") == 0 && number(pool, "total") > 0)
			warn(view, "pool-empty",
			     "No %s buffer is free; the application holds %" PRId64 " of %" PRId64,
			     text(pool, "size"), number(pool, "application"),
			     number(pool, "total"));
	}
	for_each_record(server, view, "servers")
		check_server(view, server);
}
