/* SPDX-License-Identifier: BSD-3-Clause */

/* What follows from a process's counters: totals, rates between two looks, and an order. */
#include <inttypes.h>

#include <gyre/stats.h>

#include "view.h"

#define FIRST_BUCKET_NS 64

/* The members that together name a record. */
static const char *const of_reactor[] = { "runtime", "reactor", NULL };
static const char *const of_server[] = { "runtime", "server", NULL };
static const char *const of_shard[] = { "runtime", "server", "reactor", NULL };
static const char *const of_total[] = { "runtime", "server", "method", NULL };
static const char *const of_method[] = { "runtime", "server", "method", "reactor", NULL };
static const char *const of_link[] = { "runtime", "reactor", "side", "link", NULL };
static const char *const of_stream[] = { "runtime", "reactor", "side", "link", "stream", NULL };
static const char *const of_group[] = { "runtime", "group", NULL };
static const char *const of_member[] = { "runtime", "group", "member", NULL };

/* The records of one list, to be found by name. */
struct index {
	const char *const *keys;
	json_t *records;
};

/* The earlier look. Without one, every counter is taken from 0 at its reactor's start. */
struct past {
	const json_t *view;
	struct index reactors;
	struct index present_reactors;
};

static char *name_of(const json_t *record, const char *const *keys)
{
	GString *name = g_string_new(NULL);

	for (; *keys; keys++)
		g_string_append_printf(name, "%" PRId64 "%s/", number(record, *keys),
				       text(record, *keys));
	return g_string_free(name, false);
}

static void index_add(struct index *index, json_t *record)
{
	g_autofree char *name = name_of(record, index->keys);

	json_object_set(index->records, name, record);
}

static struct index index_of(const json_t *view, const char *list, const char *const *keys)
{
	struct index index = { keys, json_object() };

	for_each_record(record, view, list)
		index_add(&index, record);
	return index;
}

/* The record that has the same name as `like`, or NULL. */
static json_t *index_find(const struct index *index, const json_t *like)
{
	g_autofree char *name = name_of(like, index->keys);

	return json_object_get(index->records, name);
}

static void add_real(json_t *total, const char *key, double value)
{
	json_object_set_new(total, key, json_real(real(total, key) + value));
}

static double growth(const json_t *now, const json_t *then, const char *key)
{
	return MAX(real(now, key) - real(then, key), 0);
}

/* The seconds between the two looks at a record's reactor; 0 if either missed it. */
static double span(const struct past *past, const json_t *record)
{
	const json_t *then = index_find(&past->reactors, record);

	if (then && !flag(then, "complete"))
		return 0;
	return growth(index_find(&past->present_reactors, record), then, "age_ns") / GYRE_SEC;
}

static void add_rate(json_t *to, const char *rate, double growth, double seconds)
{
	if (seconds > 0)
		add_real(to, rate, growth / seconds);
}

static void figure_reactors(json_t *view, const struct past *past)
{
	for_each_record(reactor, view, "reactors") {
		const json_t *then = index_find(&past->reactors, reactor);
		double seconds = span(past, reactor);
		double busy = growth(reactor, then, "busy_ns") / GYRE_SEC;

		/* A turn counts when it ends, so one that began earlier can exceed the span. */
		add_rate(reactor, "busy_share", MIN(busy, seconds), seconds);
		add_rate(reactor, "turns_per_s", growth(reactor, then, "turns"), seconds);
		add_rate(reactor, "sleeps_per_s", growth(reactor, then, "sleeps"), seconds);
		add_rate(reactor, "damaged_frames_per_s", growth(reactor, then, "damaged_frames"),
			 seconds);
	}
}

static void figure_servers(json_t *view, const struct past *past)
{
	static const char *const sums[] = {
		"sessions",   "requests",      "held",    "waiting",
		"held_bytes", "slow_handlers", "streams", "stream_bytes"
	};
	struct index servers = index_of(view, "servers", of_server);
	struct index earlier = index_of(past->view, "shards", of_shard);

	for_each_record(shard, view, "shards") {
		json_t *server = index_find(&servers, shard);

		for (size_t i = 0; server && i < G_N_ELEMENTS(sums); i++)
			add_number(server, sums[i], number(shard, sums[i]));
		add_rate(server, "slow_handlers_per_s",
			 growth(shard, index_find(&earlier, shard), "slow_handlers"),
			 span(past, shard));
	}
	json_decref(servers.records);
	json_decref(earlier.records);
}

/* The answers of one method between the two looks. */
struct answers {
	double buckets[GYRE_LATENCY_BUCKETS];
	double count;
	double sum_ns;
};

static void add_answers(struct answers *answers, const json_t *now, const json_t *then)
{
	for (size_t i = 0; i < GYRE_LATENCY_BUCKETS; i++) {
		double more = json_number_value(record_at(now, "latency", i)) -
			      json_number_value(record_at(then, "latency", i));

		answers->buckets[i] += MAX(more, 0);
		answers->count += MAX(more, 0);
	}
	answers->sum_ns += growth(now, then, "latency_sum_ns");
}

/* The upper bound of the bucket in which that share of the answers is reached. */
static int64_t quantile_ns(const struct answers *answers, double share)
{
	unsigned bucket = 0;
	double seen = answers->buckets[0];

	while (seen < share * answers->count && bucket < GYRE_LATENCY_BUCKETS - 1)
		seen += answers->buckets[++bucket];
	return (int64_t)FIRST_BUCKET_NS << bucket;
}

static json_t *total_new(json_t *view, const json_t *method)
{
	json_t *total = json_object();

	for (const char *const *key = of_total; *key; key++)
		add_number(total, *key, number(method, *key));
	json_object_set_new(total, "name", json_string(text(method, "name")));
	json_array_append_new(json_object_get(view, "method_totals"), total);
	return total;
}

/* A server gives its calls' and its streams' methods by number alone. */
static void name_methods(json_t *view, const char *list, const struct index *totals)
{
	for_each_record(record, view, list) {
		if (says(record, "side", "server"))
			json_object_set(record, "name",
					json_object_get(index_find(totals, record), "name"));
	}
}

/* The methods are sorted, so the records that make one total follow each other. */
static void figure_methods(json_t *view, const struct past *past)
{
	struct index earlier = index_of(past->view, "methods", of_method);
	struct index totals = { of_total, json_object() };
	struct answers answers = { 0 };

	for_each_record(method, view, "methods") {
		const json_t *then = index_find(&earlier, method);
		json_t *total = index_find(&totals, method);
		double seconds = span(past, method);

		if (!total) {
			total = total_new(view, method);
			index_add(&totals, total);
			answers = (struct answers){ 0 };
		}
		add_number(total, "calls", number(method, "calls"));
		add_number(total, "errors", number(method, "errors"));
		add_rate(total, "calls_per_s", growth(method, then, "calls"), seconds);
		add_rate(total, "errors_per_s", growth(method, then, "errors"), seconds);
		if (seconds > 0)
			add_answers(&answers, method, then);
		if (answers.count == 0)
			continue;
		json_object_set_new(total, "mean_ns", json_real(answers.sum_ns / answers.count));
		json_object_set_new(total, "p50_ns", json_integer(quantile_ns(&answers, 0.5)));
		json_object_set_new(total, "p99_ns", json_integer(quantile_ns(&answers, 0.99)));
	}
	name_methods(view, "calls", &totals);
	name_methods(view, "streams", &totals);
	json_decref(earlier.records);
	json_decref(totals.records);
}

/* Gives each record of a list that has `counter` the rate of that, as "COUNTER_per_s". */
static void figure_rate(json_t *view, const struct past *past, const char *list,
			const char *const *keys, const char *counter)
{
	struct index earlier = index_of(past->view, list, keys);

	for_each_record(record, view, list) {
		if (has(record, counter))
			add_rate(record, label_printf("%s_per_s", counter).text,
				 growth(record, index_find(&earlier, record), counter),
				 span(past, record));
	}
	json_decref(earlier.records);
}

static void figure_groups(json_t *view, const struct past *past)
{
	struct index groups = index_of(view, "groups", of_group);

	for_each_record(group, view, "groups")
		add_number(group, "queued", 0);
	for_each_record(member, view, "members")
		add_number(index_find(&groups, member), "queued", number(member, "queued"));
	json_decref(groups.records);
	figure_rate(view, past, "groups", of_group, "calls");
	figure_rate(view, past, "groups", of_group, "refused");
	figure_rate(view, past, "members", of_member, "calls");
}

static void figure_cpus(json_t *view, const struct past *past)
{
	const json_t *then = record_at(past->view, "cpus", 0);

	for_each_record(cpu, view, "cpus") {
		double periods = growth(cpu, then, "periods");

		add_rate(cpu, "throttled_share", growth(cpu, then, "throttled_periods"), periods);
		/* Two looks may fall into one period, and the earlier share then still holds. */
		if (periods == 0 && number(cpu, "quota_ns") > 0)
			json_object_set(cpu, "throttled_share",
					json_object_get(then, "throttled_share"));
	}
}

static int compare_by(const json_t *a, const json_t *b, const char *key)
{
	const char *value = strchr(key, '=');

	if (value) {
		struct label name = label_printf("%.*s", (int)(value - key), key);

		return says(a, name.text, value + 1) - says(b, name.text, value + 1);
	}
	return (real(a, key) > real(b, key)) - (real(a, key) < real(b, key))
		       ?: strverscmp(text(a, key), text(b, key));
}

/* By each key in turn. "-KEY" descends, and "KEY=TEXT" puts the records with that text last. */
static int compare(const void *first, const void *second, void *order)
{
	const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
	int result = 0;

	for (const char *const *key = order; *key && result == 0; key++)
		result = **key == '-' ? compare_by(b, a, *key + 1) : compare_by(a, b, *key);
	return result;
}

static void sort(json_t *view, const char *list, const char *const *order)
{
	g_autoptr(GPtrArray) records = g_ptr_array_new();
	json_t *sorted = json_array();

	for_each_record(record, view, list)
		g_ptr_array_add(records, record);
	g_ptr_array_sort_with_data(records, compare, (void *)order);
	for (unsigned i = 0; i < records->len; i++)
		json_array_append(sorted, records->pdata[i]);
	json_object_set_new(view, list, sorted);
}

void figures_add(json_t *view, const json_t *before)
{
	struct past past = {
		.view = before,
		.reactors = index_of(before, "reactors", of_reactor),
		.present_reactors = index_of(view, "reactors", of_reactor),
	};

	sort(view, "runtimes", (const char *[]){ "runtime", NULL });
	sort(view, "pools", (const char *[]){ "runtime", "buffer_bytes", NULL });
	sort(view, "reactors", of_reactor);
	sort(view, "servers", of_server);
	sort(view, "shards", of_shard);
	sort(view, "methods", of_method);
	sort(view, "links", (const char *[]){ "state=up", "-in_flight", "peer", "link", NULL });
	sort(view, "calls", (const char *[]){ "-age_ns", NULL });
	sort(view, "streams", (const char *[]){ "waiting_for=sender", "-age_ns", NULL });
	sort(view, "groups", of_group);
	sort(view, "members", (const char *[]){ "runtime", "group", "state=up", "member", NULL });

	figure_reactors(view, &past);
	figure_cpus(view, &past);
	figure_servers(view, &past);
	figure_methods(view, &past);
	figure_rate(view, &past, "links", of_link, "calls");
	figure_rate(view, &past, "streams", of_stream, "messages");
	figure_groups(view, &past);
	identities_add(view);
	sort(view, "identities", (const char *[]){ "-in_flight", "identity", "server", NULL });
	sort(view, "method_totals", (const char *[]){ "-calls_per_s", "-calls", NULL });
	warnings_add(view);
	json_decref(past.reactors.records);
	json_decref(past.present_reactors.records);
}
