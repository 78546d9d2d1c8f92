/* SPDX-License-Identifier: BSD-3-Clause */

/* Views in Prometheus' text format. */
#include <inttypes.h>

#include <gyre/stats.h>

#include "view.h"

/* More links, members or identities than this get only their totals, to spare the database. */
#define DETAILS_MAX 1000

/* A list of the view, and the members of its records that become labels. */
struct source {
	const char *list;
	const char *labels[8];
	bool is_detail; /* DETAILS_MAX applies */
};

/* clang-format off */
#define SOURCE(list_, ...) { .list = (list_), .labels = { __VA_ARGS__ } }
#define DETAIL(list_, ...) { .list = (list_), .labels = { __VA_ARGS__ }, .is_detail = true }
/* clang-format on */

static const struct source cpus = SOURCE("cpus", NULL);
static const struct source pools = SOURCE("pools", "runtime", "size");
static const struct source reactors = SOURCE("reactors", "runtime", "reactor");
static const struct source reactor_facts =
	SOURCE("reactors", "runtime", "reactor", "core", "mode", "state");
static const struct source shards = SOURCE("shards", "runtime", "reactor", "server");
static const struct source methods =
	SOURCE("methods", "runtime", "reactor", "server", "method", "name");
static const struct source links =
	DETAIL("links", "runtime", "reactor", "side", "link", "transport", "peer");
static const struct source link_kinds =
	SOURCE("links", "runtime", "reactor", "side", "transport", "state");
static const struct source calls = SOURCE("calls", "runtime", "reactor", "side", "waiting_for");
static const struct source streams = SOURCE("streams", "runtime", "reactor", "side", "waiting_for");
static const struct source groups = SOURCE("groups", "runtime", "reactor", "group");
static const struct source members = DETAIL("members", "runtime", "reactor", "group", "member");
static const struct source identities = DETAIL("identities", "runtime", "server", "identity");

enum reading {
	READ_MEMBER,    /* in seconds, if its name ends in _ns; 0 or 1, if it is a flag */
	READ_CONDITION, /* 1 if the record's state is `key`, else 0 */
	READ_COUNT,     /* of the records that have the same labels */
	READ_HIGHEST,   /* member among them */
	READ_HISTOGRAM,
};

/* One whose name ends in _total is a counter. */
static const struct metric {
	const char *name;
	const struct source *source;
	const char *key;
	const char *help;
	enum reading reading;
} metrics[] = {
/* clang-format off */
#define MEMBER(name, source, key, help) { name, &(source), key, help, READ_MEMBER }
	MEMBER("cpu_cores", cpus, "cores", "Cores on which the process may run."),
	MEMBER("cpu_quota_seconds", cpus, "quota_ns", "CPU time for each period; 0 if unlimited."),
	MEMBER("cpu_period_seconds", cpus, "period_ns", "The quota's period; 0 without a quota."),
	MEMBER("cpu_periods_total", cpus, "periods", "Periods in which its cgroup has run."),
	MEMBER("cpu_throttled_periods_total", cpus, "throttled_periods", "Periods over the quota."),
	MEMBER("cpu_throttled_seconds_total", cpus, "throttled_ns", "Time stopped, over all cores."),

	MEMBER("pool_buffer_bytes", pools, "buffer_bytes", "The size of one buffer."),
	MEMBER("pool_page_bytes", pools, "page_bytes", "The size of its pages; 0 if it is lent."),
	MEMBER("pool_buffers", pools, "total", "Buffers in the pool."),
	MEMBER("pool_free_buffers", pools, "free", "Buffers that are free."),
	MEMBER("pool_application_buffers", pools, "application", "Buffers the application holds."),

	{ "reactor_info", &reactor_facts, NULL, "A reactor's core, mode and state.", READ_COUNT },
	{ "reactor_up", &reactors, "running", "Whether it answered in time.", READ_CONDITION },
	MEMBER("reactor_node", reactors, "node", "The NUMA node on which it ran last."),
	MEMBER("reactor_delay_seconds", reactors, "delay_ns", "Its wait to answer, or its stall."),
	MEMBER("reactor_busy_seconds_total", reactors, "busy_ns", "Time in turns that did work."),
	MEMBER("reactor_turns_total", reactors, "turns", "Turns of its loop."),
	MEMBER("reactor_sleeps_total", reactors, "sleeps", "Times that it went to sleep."),
	MEMBER("reactor_messages_total", reactors, "messages", "The application's messages to it."),
	MEMBER("reactor_damaged_frames_total", reactors, "damaged_frames", "Failed checksums."),
	MEMBER("reactor_exposed_bytes_total", reactors, "exposed_bytes", "Opened through windows."),
	MEMBER("reactor_direct_bytes_total", reactors, "direct_bytes", "Moved by READ and WRITE."),
	MEMBER("reactor_conduit_bytes_total", reactors, "conduit_bytes", "In place, no windows."),
	MEMBER("reactor_framed_bytes_total", reactors, "framed_bytes", "Bulk that went as frames."),
	MEMBER("reactor_copied_bytes_total", reactors, "copied_bytes", "Copied to be sent on RDMA."),

	MEMBER("server_sessions", shards, "sessions", "Sessions that are alive."),
	MEMBER("server_requests", shards, "requests", "Requests in any state."),
	MEMBER("server_held_requests", shards, "held", "Requests that handlers have not answered."),
	MEMBER("server_waiting_calls", shards, "waiting", "Calls that wait for room."),
	MEMBER("server_held_bytes", shards, "held_bytes", "Pool memory in requests."),
	MEMBER("server_duplicates_total", shards, "duplicates", "Requests that came again."),
	MEMBER("server_deferred_total", shards, "deferred", "Requests told to wait for room."),
	MEMBER("server_expired_total", shards, "expired", "Requests too late for their handler."),
	MEMBER("server_slow_handlers_total", shards, "slow_handlers", "Handlers that ran too long."),
	MEMBER("server_reclaimed_total", shards, "reclaimed", "Requests lost by stalled clients."),
	MEMBER("server_shed_total", shards, "shed", "Calls failed early, on a link too full."),
	MEMBER("server_streams", shards, "streams", "Streams that are open."),
	MEMBER("server_stream_bytes", shards, "stream_bytes", "Memory with unread messages."),

	MEMBER("method_calls_total", methods, "calls", "Runs of the handler."),
	MEMBER("method_errors_total", methods, "errors", "Answers that were late, or not status 0."),
	{ "method_latency_seconds", &methods, NULL, "From handler to reply.", READ_HISTOGRAM },

	{ "links", &link_kinds, NULL, "Channels and sessions.", READ_COUNT },
	{ "link_up", &links, "up", "Whether the link is up.", READ_CONDITION },
	MEMBER("link_sealed", links, "sealed", "Whether its frames are encrypted."),
	MEMBER("link_checked", links, "checked", "Whether its frames carry a CRC32C instead."),
	MEMBER("link_streams", links, "streams", "Streams that a session sends."),
	MEMBER("link_calls_in_flight", links, "in_flight", "Its unfinished calls."),
	MEMBER("link_readers", links, "readers", "Streams that a channel reads."),
	MEMBER("link_credits", links, "credits", "Frames that an RDMA link may send now."),
	MEMBER("link_reconnects_total", links, "reconnects", "Links that came up after the first."),
	MEMBER("link_last_error", links, "last_error", "Its latest failure: a negative errno, or 0."),
	MEMBER("link_calls_total", links, "calls", "Calls that a channel started."),
	MEMBER("link_errors_total", links, "errors", "Calls of a channel that Gyre failed."),

	{ "calls_in_flight", &calls, NULL, "Unfinished calls.", READ_COUNT },
	{ "oldest_call_age_seconds", &calls, "age_ns", "The age of the oldest.", READ_HIGHEST },
	{ "streams", &streams, NULL, "Open streams, up to 512 of each link.", READ_COUNT },

	MEMBER("group_members", groups, "members", "Servers in the group."),
	MEMBER("group_members_up", groups, "members_up", "Members that take calls."),
	MEMBER("group_calls_in_flight", groups, "in_flight", "Unfinished calls, queued or sent."),
	MEMBER("group_calls_total", groups, "calls", "Calls that the group has taken."),
	MEMBER("group_retries_total", groups, "retries", "Retries that its budget has paid for."),
	MEMBER("group_hedges_total", groups, "hedges", "Calls that went to a second member too."),
	MEMBER("group_refused_total", groups, "refused", "Calls that found the group full."),
	{ "member_up", &members, "up", "Whether the member takes calls.", READ_CONDITION },
	MEMBER("member_calls_in_flight", members, "in_flight", "Calls that its channels have."),
	MEMBER("member_queued_calls", members, "queued", "Calls that wait for it in the group."),
	MEMBER("member_calls_total", members, "calls", "Calls that its channels have started."),

	MEMBER("identity_sessions", identities, "sessions", "Sessions that have proved the name."),
	MEMBER("identity_sessions_down", identities, "sessions_down", "Those without a link."),
	MEMBER("identity_calls_in_flight", identities, "in_flight", "Their unfinished calls."),
	MEMBER("identity_streams", identities, "streams", "Their open streams."),
	/* clang-format on */
};

static void put_label(GString *out, const char *name, const char *value)
{
	g_string_append_printf(out, "%s%s=\"", out->len > 0 ? "," : "", name);
	for (; *value; value = g_utf8_next_char(value)) {
		gunichar character = g_utf8_get_char(value);

		if (character == '"' || character == '\\' || character == '\n')
			g_string_append_printf(out, "\\%c", character == '\n' ? 'n' : *value);
		else
			g_string_append_unichar(out,
						g_unichar_iscntrl(character) ? '?' : character);
	}
	g_string_append_c(out, '"');
}

static char *labels_of(const json_t *view, const json_t *record, const char *const *names)
{
	GString *labels = g_string_new(NULL);

	put_label(labels, "pid", text(view, "id"));
	for (; *names; names++)
		put_label(labels, *names,
			  has(record, *names)
				  ? label_printf("%" PRId64, number(record, *names)).text
				  : text(record, *names));
	return g_string_free(labels, false);
}

static void put_head(GString *out, const char *name, const char *type, const char *help)
{
	g_string_append_printf(out, "# HELP gyre_%s %s\n# TYPE gyre_%s %s\n", name, help, name,
			       type);
}

static void put_sample(GString *out, const char *name, const char *suffix, const char *labels,
		       double value)
{
	g_string_append_printf(out, "gyre_%s%s{%s} %.15g\n", name, suffix, labels, value);
}

static void put_histogram(GString *out, const char *name, const char *labels, const json_t *method)
{
	double count = 0;

	for (unsigned i = 0; i < GYRE_LATENCY_BUCKETS; i++) {
		struct label bound =
			i == GYRE_LATENCY_BUCKETS - 1
				? label_printf("+Inf")
				: label_printf("%.15g", (double)(UINT64_C(64) << i) / GYRE_SEC);
		g_autofree char *bounded = g_strdup_printf("%s,le=\"%s\"", labels, bound.text);

		count += json_number_value(record_at(method, "latency", i));
		put_sample(out, name, "_bucket", bounded, count);
	}
	put_sample(out, name, "_sum", labels, real(method, "latency_sum_ns") / GYRE_SEC);
	put_sample(out, name, "_count", labels, count);
}

/* Takes a record into the sample that has its labels, which is NULL at first. */
static json_t *take_reading(const struct metric *metric, json_t *record, json_t *sample)
{
	if (metric->reading == READ_HISTOGRAM)
		return json_incref(record);
	if (metric->reading == READ_COUNT)
		return json_real(json_real_value(sample) + 1);
	/* A session that has ended may have the labels of the one that followed it. */
	if (sample && says(record, "state", "ended"))
		return json_incref(sample);
	if (metric->reading == READ_CONDITION)
		return json_real(says(record, "state", metric->key));
	if (json_is_boolean(json_object_get(record, metric->key)))
		return json_real(flag(record, metric->key));
	if (!has(record, metric->key))
		return NULL;

	double value =
		real(record, metric->key) / (g_str_has_suffix(metric->key, "_ns") ? GYRE_SEC : 1.0);

	return json_real(metric->reading == READ_HIGHEST ? MAX(value, json_real_value(sample))
							 : value);
}

static void put_samples(GString *out, const struct metric *metric, const json_t *view)
{
	g_autoptr(json_t) samples = json_object();
	const char *name;
	json_t *sample;

	if (metric->source->is_detail && count_of(view, metric->source->list) > DETAILS_MAX)
		return;
	for_each_record(record, view, metric->source->list) {
		g_autofree char *labels = labels_of(view, record, metric->source->labels);

		json_object_set_new(samples, labels,
				    take_reading(metric, record, json_object_get(samples, labels)));
	}
	json_object_foreach(samples, name, sample) {
		if (metric->reading == READ_HISTOGRAM)
			put_histogram(out, metric->name, name, sample);
		else
			put_sample(out, metric->name, "", name, json_real_value(sample));
	}
}

static void put_processes(GString *out, const json_t *views)
{
	put_head(out, "up", "gauge", "Whether the process answered.");
	for (size_t i = 0; i < json_array_size(views); i++) {
		const json_t *view = json_array_get(views, i);
		g_autofree char *labels = labels_of(view, view, (const char *[]){ NULL });

		put_sample(out, "up", "", labels, !flag(view, "failed"));
	}
	put_head(out, "process_info", "gauge", "Its program, and the version of its library.");
	for (size_t i = 0; i < json_array_size(views); i++) {
		const json_t *view = json_array_get(views, i);
		g_autofree char *labels =
			labels_of(view, view, (const char *[]){ "name", "version", NULL });

		if (!flag(view, "failed"))
			put_sample(out, "process_info", "", labels, 1);
	}
}

GString *metrics_of(const json_t *views, size_t others)
{
	GString *out = g_string_new(NULL);

	put_processes(out, views);
	put_head(out, "unreadable_processes", "gauge", "Left out, as they belong to other users.");
	g_string_append_printf(out, "gyre_unreadable_processes %zu\n", others);
	for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics);
	     metric++) {
		put_head(out, metric->name,
			 metric->reading == READ_HISTOGRAM          ? "histogram"
			 : g_str_has_suffix(metric->name, "_total") ? "counter"
								    : "gauge",
			 metric->help);
		for (size_t i = 0; i < json_array_size(views); i++)
			put_samples(out, metric, json_array_get(views, i));
	}
	return out;
}
