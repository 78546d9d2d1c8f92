/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor without a command: runs the checks of this host, and prints their report. */
#include <string.h>

#include "checkup.h"

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static size_t count_stops(const struct checkup *checkup)
{
	const json_t *finding;
	size_t i, stops = 0;

	json_array_foreach(checkup->findings, i, finding)
		stops += !strcmp(text_at(finding, "effect"), "stops");
	return stops;
}

static void print_text(const struct checkup *checkup)
{
	size_t i, stops = count_stops(checkup), slows = json_array_size(checkup->findings) - stops;
	const char *subject, *name;
	json_t *facts, *item;

	json_object_foreach(checkup->facts, subject, facts) {
		printf("%s\n", subject);
		json_object_foreach(facts, name, item)
			printf("  %-16s %s\n", name, json_string_value(item));
		putchar('\n');
	}
	json_array_foreach(checkup->notes, i, item)
		printf("note: %s\n\n", json_string_value(item));
	json_array_foreach(checkup->findings, i, item)
		printf("%s (%s): %s\n  fix: %s\n\n", text_at(item, "code"), text_at(item, "effect"),
		       text_at(item, "message"), text_at(item, "fix"));
	if (stops + slows)
		printf("%zu would stop Gyre on RDMA, and %zu would slow it.\n", stops, slows);
	else
		puts("Found nothing that would stop or slow Gyre.");
}

enum status host_command(enum format format)
{
	struct checkup checkup = { survey_take(), "this host", json_object(), json_array(),
				   json_array() };
	json_t *report = json_pack("{so so so}", "findings", checkup.findings, "notes",
				   checkup.notes, "facts", checkup.facts);

	check_resources(&checkup);
	check_devices(&checkup);
	if (format == FORMAT_JSON) {
		json_dumpf(report, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		print_text(&checkup);
	}

	enum status status = count_stops(&checkup) ? STATUS_FAULTY : STATUS_HEALTHY;

	json_decref(report);
	survey_free(checkup.survey);
	return status;
}
