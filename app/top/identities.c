/* SPDX-License-Identifier: BSD-3-Clause */

/* What each of a server's clients has there, by the name that it has proved. */
#include "view.h"

/* The sums for the identity of a link or a call; NULL if that has no identity. */
static json_t *sums_for(json_t *view, json_t *by_name, const json_t *record)
{
	const char *identity = text(record, "identity");
	g_autofree char *name =
		g_strdup_printf("%" PRId64 "/%" PRId64 "/%s", number(record, "runtime"),
				number(record, "server"), identity);
	json_t *sums = json_object_get(by_name, name);

	if (sums || !*identity)
		return sums;
	sums = json_pack("{ss}", "identity", identity);
	add_number(sums, "runtime", number(record, "runtime"));
	add_number(sums, "server", number(record, "server"));
	json_object_set_new(by_name, name, sums);
	json_array_append(json_object_get(view, "identities"), sums);
	return sums;
}

void identities_add(json_t *view)
{
	g_autoptr(json_t) by_name = json_object();

	for_each_record(link, view, "links") {
		json_t *sums = sums_for(view, by_name, link);

		if (!sums)
			continue;
		add_number(sums, "sessions", !says(link, "state", "ended"));
		add_number(sums, "sessions_down", says(link, "state", "down"));
		add_number(sums, "sessions_sealed", flag(link, "sealed"));
		add_number(sums, "in_flight", number(link, "in_flight"));
		add_number(sums, "streams", number(link, "streams"));
	}
	for_each_record(call, view, "calls") {
		json_t *sums = sums_for(view, by_name, call);

		if (sums && number(call, "age_ns") >= number(sums, "oldest_call_ns"))
			json_object_set(sums, "oldest_call_ns", json_object_get(call, "age_ns"));
	}
}
