/* SPDX-License-Identifier: BSD-3-Clause */

/* A view as lines of text. Each table fits 80 columns, but for long names and its last column. */
#include "page.h"

#include <inttypes.h>
#include <pwd.h>

#include <gyre/stats.h>

#define BAR_WIDTH 10

typedef struct label (*label_fn)(double value);

static struct label as_count(double value)
{
	return label_count((uint64_t)CLAMP(value + 0.5, 0, 1e18));
}

static struct label as_rate(double value)
{
	return value > 0 && value < 9.95 ? label_printf("%.1f", value) : as_count(value);
}

static struct label as_bound(double ns)
{
	return label_printf("<%s", label_time(ns).text);
}

static struct label as_bytes(double bytes)
{
	return bytes < 1 << 20 ? label_printf("%.0f KiB", bytes / (1 << 10))
			       : label_printf("%.1f MiB", bytes / (1 << 20));
}

static struct label as_bar(double share)
{
	int filled = (int)(CLAMP(share, 0, 1) * BAR_WIDTH + 0.5);

	return label_printf("[%-*.*s] %3.0f%%", BAR_WIDTH, filled, "||||||||||", share * 100);
}

static void number_cell(struct table *table, const json_t *record, const char *key, label_fn label)
{
	table_cell(table, "%s", has(record, key) ? label(real(record, key)).text : "-");
}

static void text_cell(struct table *table, const json_t *record, const char *key)
{
	table_cell(table, "%s", text(record, key));
}

static void numbered_cell(struct table *table, const json_t *view, const json_t *record,
			  const char *key)
{
	table_cell(table, "%s", label_numbered(view, record, key).text);
}

static void begin_row(struct table *table, bool alarming)
{
	table_row(table, alarming ? STYLE_ALARM : STYLE_PLAIN);
}

static void reactor_row(struct table *table, const json_t *view, const json_t *reactor)
{
	begin_row(table, !says(reactor, "state", "running"));
	numbered_cell(table, view, reactor, "reactor");
	if (number(reactor, "core") == GYRE_CORE_HOST)
		table_cell(table, "host");
	else if (number(reactor, "core") == GYRE_CORE_ANY)
		table_cell(table, "any");
	else
		table_cell(table, "%" PRId64, number(reactor, "core"));
	text_cell(table, reactor, "mode");
	text_cell(table, reactor, "state");
	number_cell(table, reactor, "busy_share", as_bar);
	number_cell(table, reactor, "sleeps_per_s", as_rate);
	number_cell(table, reactor, "links", as_count);
	number_cell(table, reactor, "damaged_frames", as_count);
	number_cell(table, reactor, "delay_ns", label_time);
}

static const char *page_size(const json_t *pool)
{
	if (!flag(pool, "hugepages"))
		return "ordinary";
	return number(pool, "page_bytes") == 1 << 30 ? "1 GiB" : "2 MiB";
}

static void pool_row(struct table *table, const json_t *view, const json_t *pool)
{
	double total = real(pool, "total");

	begin_row(table, total > 0 && number(pool, "free") == 0);
	if (count_of(view, "runtimes") > 1)
		table_cell(table, "%" PRId64 ".%s", number(pool, "runtime"), text(pool, "size"));
	else
		text_cell(table, pool, "size");
	number_cell(table, pool, "buffer_bytes", as_bytes);
	table_cell(table, "%s", as_bar(total > 0 ? 1 - real(pool, "free") / total : 0).text);
	number_cell(table, pool, "total", as_count);
	number_cell(table, pool, "free", as_count);
	number_cell(table, pool, "application", as_count);
	table_cell(table, "%s", page_size(pool));
}

static void server_row(struct table *table, const json_t *view, const json_t *server)
{
	g_autoptr(GString) addresses = g_string_new(flag(server, "closing") ? "(closing)" : "");

	for_each_record(address, server, "addresses") {
		if (json_is_string(address))
			g_string_append_printf(addresses, "%s ", json_string_value(address));
	}
	begin_row(table, number(server, "waiting") > 0);
	numbered_cell(table, view, server, "server");
	number_cell(table, server, "sessions", as_count);
	number_cell(table, server, "held", as_count);
	number_cell(table, server, "waiting", as_count);
	number_cell(table, server, "streams", as_count);
	number_cell(table, server, "held_bytes", as_bytes);
	number_cell(table, server, "slow_handlers", as_count);
	table_cell(table, "%s", addresses->str);
}

static void method_cell(struct table *table, const json_t *record)
{
	if (!has(record, "method"))
		text_cell(table, record, "name");
	else if (*text(record, "name"))
		table_cell(table, "%s (%" PRId64 ")", text(record, "name"),
			   number(record, "method"));
	else
		table_cell(table, "method %" PRId64, number(record, "method"));
}

static void method_row(struct table *table, const json_t *view, const json_t *method)
{
	begin_row(table, real(method, "errors_per_s") > 0);
	method_cell(table, method);
	numbered_cell(table, view, method, "server");
	number_cell(table, method, "calls_per_s", as_rate);
	number_cell(table, method, "calls", as_count);
	number_cell(table, method, "errors", as_count);
	number_cell(table, method, "mean_ns", label_time);
	number_cell(table, method, "p50_ns", as_bound);
	number_cell(table, method, "p99_ns", as_bound);
}

static void peer_cell(struct table *table, const json_t *record)
{
	const char *identity = text(record, "identity");

	table_cell(table, "%-4s %s%s%s", says(record, "side", "server") ? "from" : "to", identity,
		   *identity ? " at " : "", text(record, "peer"));
}

static void link_row(struct table *table, const json_t *view, const json_t *link)
{
	begin_row(table, says(link, "state", "down"));
	peer_cell(table, link);
	numbered_cell(table, view, link, "reactor");
	text_cell(table, link, "state");
	number_cell(table, link, "calls_per_s", as_rate);
	number_cell(table, link, "in_flight", as_count);
	number_cell(table, says(link, "transport", "rdma") ? link : NULL, "credits", as_count);
	number_cell(table, link, "reconnects", as_count);
	text_cell(table, link, "last_cause");
}

static void call_row(struct table *table, const json_t *view, const json_t *call)
{
	begin_row(table, false);
	method_cell(table, call);
	table_cell(table, "%s", *text(call, "trace_id") ? text(call, "trace_id") : "-");
	number_cell(table, call, "age_ns", label_time);
	text_cell(table, call, "waiting_for");
	numbered_cell(table, view, call, "reactor");
	peer_cell(table, call);
}

static const struct {
	const char *list;
	const char *title;
	const char *heads;
	void (*row)(struct table *table, const json_t *view, const json_t *record);
} sections[SECTIONS] = {
	{ "reactors", "REACTOR", "CORE|<MODE|<STATE|<BUSY|SLEEPS/S|LINKS|DAMAGED|DELAY",
	  reactor_row },
	{ "pools", "POOL", "BUFFER|<IN USE|TOTAL|FREE|APPLICATION|<PAGES", pool_row },
	{ "servers", "SERVER", "SESSIONS|HELD|WAITING|STREAMS|MEMORY|SLOW|<LISTENS ON",
	  server_row },
	{ "method_totals", "METHOD", "SERVER|CALLS/S|CALLS|ERRORS|MEAN|P50|P99", method_row },
	{ "links", "LINK", "R|<STATE|CALLS/S|OPEN|CRED|RECONN|<LAST ERROR", link_row },
	{ "calls", "CALL", "<TRACE|AGE|<WAITS FOR|R|<LINK", call_row },
};

size_t page_section_size(const json_t *view, enum section section)
{
	return count_of(view, sections[section].list);
}

void page_section(GPtrArray *lines, const json_t *view, enum section section, size_t first,
		  size_t count)
{
	size_t size = page_section_size(view, section);
	size_t end = first + MIN(count, size - MIN(first, size));
	g_autoptr(GString) heads = g_string_new("<");

	g_string_append(heads, sections[section].title);
	if (end - first < size)
		g_string_append_printf(heads, " %zu-%zu of %zu", first + 1, end, size);
	g_string_append_printf(heads, "|%s", sections[section].heads);

	struct table *table = table_new(heads->str);

	for (size_t i = first; i < end; i++)
		sections[section].row(table, view, record_at(view, sections[section].list, i));
	table_finish(table, lines);
}

void page_summary(GPtrArray *lines, const json_t *view, size_t max)
{
	size_t warnings = count_of(view, "warnings");

	lines_add(lines, STYLE_TITLE,
		  "%s, pid %" PRId64 "   Gyre %s   links: %s   calls in flight: %s",
		  text(view, "name"), number(view, "pid"), text(view, "version"),
		  label_count(count_of(view, "links")).text,
		  label_count(count_of(view, "calls")).text);
	for (size_t i = 0; i < MIN(warnings, max); i++) {
		const char *message = text(record_at(view, "warnings", i), "message");

		if (i == max - 1 && warnings > max)
			lines_add(lines, STYLE_ALARM, "! (and %zu more) %s", warnings - max,
				  message);
		else
			lines_add(lines, STYLE_ALARM, "! %s", message);
	}
}

void page_processes(GPtrArray *lines, const json_t *processes, size_t first, size_t count)
{
	struct table *table = table_new("PID|<USER|<COMMAND");

	for (size_t i = first; i < json_array_size(processes) && i - first < count; i++) {
		const json_t *process = json_array_get(processes, i);
		const struct passwd *user = getpwuid((uid_t)number(process, "uid"));

		begin_row(table, false);
		table_cell(table, "%" PRId64, number(process, "pid"));
		if (user)
			table_cell(table, "%s", user->pw_name);
		else
			table_cell(table, "%" PRId64, number(process, "uid"));
		text_cell(table, process, "command");
	}
	table_finish(table, lines);
}
