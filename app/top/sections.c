/* SPDX-License-Identifier: BSD-3-Clause */

/* The columns of each section, and how a record fills them. */
#include "sections.h"

#include <gyre/stats.h>

#include "table.h"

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
	if (bytes < 1 << 10)
		return label_printf("%.0f B", bytes);
	return bytes < 1 << 20 ? label_printf("%.0f KiB", bytes / (1 << 10))
			       : label_printf("%.1f MiB", bytes / (1 << 20));
}

static struct label as_bar(double share)
{
	int filled = (int)(CLAMP(share, 0, 1) * BAR_WIDTH + 0.5);

	return label_printf("[%-*.*s]", BAR_WIDTH, filled, "||||||||||");
}

static struct label as_percent(double share)
{
	return label_printf("%.0f%%", share * 100);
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
	number_cell(table, reactor, "busy_share", as_percent);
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
	double used = total > 0 ? 1 - real(pool, "free") / total : 0;

	begin_row(table, total > 0 && number(pool, "free") == 0);
	if (count_of(view, "runtimes") > 1)
		table_cell(table, "%" PRId64 ".%s", number(pool, "runtime"), text(pool, "size"));
	else
		text_cell(table, pool, "size");
	number_cell(table, pool, "buffer_bytes", as_bytes);
	table_cell(table, "%s", as_percent(used).text);
	table_cell(table, "%s", as_bar(used).text);
	number_cell(table, pool, "total", as_count);
	number_cell(table, pool, "free", as_count);
	number_cell(table, pool, "application", as_count);
	table_cell(table, "%s", page_size(pool));
}

static void server_row(struct table *table, const json_t *view, const json_t *server)
{
	g_autoptr(GString) addresses = g_string_new(flag(server, "closing") ? "(closing) " : "");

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
	table_cell(table, "%s", g_strchomp(addresses->str));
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

static void peer_cell(struct table *table, const json_t *record, const char *peer)
{
	const char *identity = text(record, "identity");

	table_cell(table, "%-4s %s%s%s", says(record, "side", "server") ? "from" : "to", identity,
		   *identity ? " at " : "", peer);
}

/* For a table that has little room left: an identity takes the place of the address's scheme. */
static void short_peer_cell(struct table *table, const json_t *record)
{
	const char *peer = text(record, "peer"), *host = strstr(peer, "://");

	peer_cell(table, record, host && *text(record, "identity") ? host + strlen("://") : peer);
}

static const char *protection_of(const json_t *link)
{
	if (flag(link, "sealed"))
		return "sealed";
	if (flag(link, "checked"))
		return "checked";
	return says(link, "state", "up") && json_object_get(link, "checked") ? "plain" : "-";
}

static void link_row(struct table *table, const json_t *view, const json_t *link)
{
	bool drains = says(link, "state", "down") && flag(link, "draining");

	begin_row(table, says(link, "state", "down"));
	peer_cell(table, link, text(link, "peer"));
	numbered_cell(table, view, link, "reactor");
	table_cell(table, "%s", drains ? "draining" : text(link, "state"));
	table_cell(table, "%s", protection_of(link));
	number_cell(table, link, "calls_per_s", as_rate);
	number_cell(table, link, "in_flight", as_count);
	number_cell(table, says(link, "transport", "rdma") ? link : NULL, "credits", as_count);
	number_cell(table, link, "reconnects", as_count);
}

/* The cells with which a call's row and a stream's begin. */
static void begin_call_row(struct table *table, const json_t *call)
{
	/* A handler runs on after its client has gone away, and its reply will need a link too. */
	bool needs_both = says(call, "side", "server") && says(call, "waiting_for", "handler") &&
			  says(call, "link_state", "down");

	begin_row(table, needs_both || says(call, "waiting_for", "link"));
	method_cell(table, call);
	table_cell(table, "%s", *text(call, "trace_id") ? text(call, "trace_id") : "-");
	number_cell(table, call, "age_ns", label_time);
	table_cell(table, "%s", needs_both ? "link+handler" : text(call, "waiting_for"));
}

static void call_row(struct table *table, const json_t *view, const json_t *call)
{
	begin_call_row(table, call);
	numbered_cell(table, view, call, "reactor");
	short_peer_cell(table, call);
}

static void stream_row(struct table *table, const json_t *view, const json_t *stream)
{
	begin_call_row(table, stream);
	number_cell(table, stream, "messages_per_s", as_rate);
	number_cell(table, stream, "unread_bytes", as_bytes);
	numbered_cell(table, view, stream, "reactor");
	short_peer_cell(table, stream);
}

static void begin_group_row(struct table *table, const json_t *group)
{
	begin_row(table, real(group, "refused_per_s") > 0);
	table_cell(table, "group %" PRId64 "%s", number(group, "group"),
		   flag(group, "closing") ? " (closing)" : "");
	table_cell(table, "%" PRId64 "/%" PRId64 " up", number(group, "members_up"),
		   number(group, "members"));
}

static void begin_member_row(struct table *table, const json_t *member)
{
	begin_row(table, says(member, "state", "down"));
	table_cell(table, "  %s %s", text(member, "member"), text(member, "peer"));
	if (number(member, "channels") > 1 && says(member, "state", "up"))
		table_cell(table, "%" PRId64 "/%" PRId64 " rails", number(member, "channels_up"),
			   number(member, "channels"));
	else
		text_cell(table, member, "state");
}

/* For a group, or for one of its members. */
static void group_row(struct table *table, const json_t *view, const json_t *record)
{
	if (*text(record, "member"))
		begin_member_row(table, record);
	else
		begin_group_row(table, record);
	numbered_cell(table, view, record, "reactor");
	number_cell(table, record, "calls_per_s", as_rate);
	number_cell(table, record, "in_flight", as_count);
	number_cell(table, record, "queued", as_count);
	number_cell(table, record, "retries", as_count);
	number_cell(table, record, "hedges", as_count);
}

static void identity_row(struct table *table, const json_t *view, const json_t *identity)
{
	begin_row(table, number(identity, "sessions_down") > 0);
	text_cell(table, identity, "identity");
	numbered_cell(table, view, identity, "server");
	number_cell(table, identity, "sessions", as_count);
	number_cell(table, identity, "sessions_down", as_count);
	number_cell(table, identity, "sessions_sealed", as_count);
	number_cell(table, identity, "streams", as_count);
	number_cell(table, identity, "in_flight", as_count);
	number_cell(table, identity, "oldest_call_ns", label_time);
}

static const struct {
	const char *list;
	const char *title;
	const char *heads; /* of the columns after the first, as table_new() takes them */
	void (*row)(struct table *table, const json_t *view, const json_t *record);
	const char *error; /* the key of a record's error, or NULL */
} sections[SECTIONS] = {
	/* clang-format off */
	{ "reactors", "REACTOR", "CORE|<MODE|<STATE|BUSY|<!|SLEEPS/S|LINKS|DAMAGED|DELAY",
	  reactor_row, NULL },
	{ "pools", "POOL", "BUFFER|IN USE|<!|TOTAL|FREE|APPLICATION|<PAGES", pool_row, NULL },
	{ "servers", "SERVER", "SESSIONS|HELD|WAITING|!STREAMS|MEMORY|!SLOW|~LISTENS ON",
	  server_row, NULL },
	{ "method_totals", "METHOD", "SERVER|CALLS/S|CALLS|ERRORS|MEAN|!P50|P99", method_row, NULL },
	{ "links", "LINK", "R|<STATE|<FRAMES|CALLS/S|OPEN|?CRED|RECONN", link_row, "last_cause" },
	{ "calls", "CALL", "<?TRACE|AGE|<WAITS FOR|R|~LINK", call_row, NULL },
	{ "streams", "STREAM", "<?!TRACE|AGE|<WAITS FOR|MSGS/S|?UNREAD|!R|~LINK", stream_row, NULL },
	{ "groups", "GROUP", "<STATE|R|CALLS/S|OPEN|QUEUED|RETRIES|HEDGES", group_row, "cause" },
	{ "identities", "IDENTITY", "SERVER|SESSIONS|DOWN|SEALED|STREAMS|OPEN|OLDEST",
	  identity_row, NULL },
	/* clang-format on */
};

const char *section_title(enum section section)
{
	return sections[section].title;
}

static bool is_member_of(const json_t *member, const json_t *group)
{
	return member && number(member, "runtime") == number(group, "runtime") &&
	       number(member, "group") == number(group, "group");
}

json_t *section_rows(const json_t *view, enum section section)
{
	if (section != SECTION_GROUPS)
		return json_incref(json_object_get(view, sections[section].list));

	/* Each group is followed by its members. Both lists are sorted by group. */
	json_t *rows = json_array();
	size_t next = 0;

	for_each_record(group, view, "groups") {
		json_array_append(rows, group);
		while (is_member_of(record_at(view, "members", next), group))
			json_array_append(rows, record_at(view, "members", next++));
	}
	return rows;
}

size_t section_size(const json_t *view, enum section section)
{
	g_autoptr(json_t) rows = section_rows(view, section);

	return json_array_size(rows);
}

/* A process lists only so many streams of each link. */
static bool lacks_streams(const json_t *view)
{
	double open = 0;

	for_each_record(link, view, "links")
		open += real(link, "streams") + real(link, "readers");
	return open > (double)count_of(view, "streams");
}

void section_add(GPtrArray *lines, const json_t *view, enum section section, struct excerpt excerpt)
{
	g_autoptr(json_t) rows = section_rows(view, section);
	size_t size = json_array_size(rows), first = excerpt.first;
	size_t end = first + MIN(excerpt.count, size - MIN(first, size));
	bool has_more = section == SECTION_STREAMS && lacks_streams(view);
	g_autoptr(GString) heads = g_string_new("~");

	g_string_append(heads, sections[section].title);
	if (end - first < size || has_more)
		g_string_append_printf(heads, " %zu-%zu of %zu%s", first + 1, end, size,
				       has_more ? "+" : "");
	g_string_append_printf(heads, "|%s", sections[section].heads);

	struct table *table = table_new(heads->str);

	for (size_t i = first; i < end; i++) {
		const json_t *record = json_array_get(rows, i);
		const char *key = excerpt.has_errors ? sections[section].error : NULL;

		sections[section].row(table, view, record);
		if (key && *text(record, key))
			table_note(table, "%s%s", says(record, "state", "up") ? "earlier: " : "",
				   text(record, key));
	}
	table_finish(table, lines, excerpt.width);
}
