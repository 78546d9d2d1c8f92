/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A view is all that one look shows of a process, in the form that --json prints. Screen, tables
 * and metrics are made from it. A member that is missing, or of another type, reads as nothing.
 */
#pragma once

#include <glib.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "units.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

static inline bool has(const json_t *record, const char *key)
{
	return json_is_number(json_object_get(record, key));
}

static inline double real(const json_t *record, const char *key)
{
	return json_number_value(json_object_get(record, key));
}

static inline int64_t number(const json_t *record, const char *key)
{
	return json_integer_value(json_object_get(record, key));
}

static inline bool flag(const json_t *record, const char *key)
{
	return json_is_true(json_object_get(record, key));
}

static inline const char *text(const json_t *record, const char *key)
{
	const char *value = json_string_value(json_object_get(record, key));

	return value ? value : "";
}

static inline bool says(const json_t *record, const char *key, const char *value)
{
	return strcmp(text(record, key), value) == 0;
}

static inline void add_number(json_t *total, const char *key, int64_t value)
{
	json_int_t sum;

	if (!__builtin_add_overflow(number(total, key), value, &sum))
		json_object_set_new(total, key, json_integer(sum));
}

static inline size_t count_of(const json_t *view, const char *list)
{
	return json_array_size(json_object_get(view, list));
}

static inline json_t *record_at(const json_t *view, const char *list, size_t index)
{
	return json_array_get(json_object_get(view, list), index);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_record(each, view, list)                                                          \
	for (size_t at_ = 0, end_ = count_of(view, list); at_ < end_; at_++)                       \
		for (json_t *each = record_at(view, list, at_); each; each = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A reactor's or a server's number, after that of its runtime if the process has several. */
static inline struct label label_numbered(const json_t *view, const json_t *record, const char *key)
{
	if (count_of(view, "runtimes") > 1)
		return label_printf("%" PRId64 ".%" PRId64, number(record, "runtime"),
				    number(record, key));
	return label_printf("%" PRId64, number(record, key));
}

/* The CPUs that the process's quota is worth, or 0 if it has none. */
static inline double quota_cpus(const json_t *view)
{
	const json_t *cpu = record_at(view, "cpus", 0);

	return real(cpu, "period_ns") > 0 ? real(cpu, "quota_ns") / real(cpu, "period_ns") : 0;
}

/* figures.c: sorts a view, and adds totals, and rates since `before`, or with NULL the start. */
void figures_add(json_t *view, const json_t *before);

/* identities.c: adds the list "identities", which sums the links and the calls of each. */
void identities_add(json_t *view);

/* warnings.c: adds what an operator should see first. */
void warnings_add(json_t *view);

/*
 * metrics.c: Prometheus' text format for an array of views, of which one that has "failed" is
 * empty. `others` counts the processes that were left out because they belong to other users.
 */
GString *metrics_of(const json_t *views, size_t others);
