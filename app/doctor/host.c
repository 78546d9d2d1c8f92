/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor without a command: runs the checks of this host, and prints their report. */
#include <string.h>

#include "checkup.h"

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static void print_facts(json_t *all)
{
	const char *subject, *name;
	json_t *facts, *value;

	json_object_foreach(all, subject, facts) {
		printf("%s\n", subject);
		json_object_foreach(facts, name, value)
			printf("  %-16s %s\n", name, json_string_value(value));
		putchar('\n');
	}
}

static void print_finding(const json_t *finding)
{
	g_autoptr(GString) fix = g_string_new(text_at(finding, "fix"));

	g_string_replace(fix, "\n", "\n       ", 0);
	printf("%s (%s): %s\n  fix: %s\n\n", text_at(finding, "code"), text_at(finding, "effect"),
	       text_at(finding, "message"), fix->str);
}

static void print_unchecked(json_t *unchecked)
{
	json_t *subjects, *subject;
	const char *what;
	size_t i;

	json_object_foreach(unchecked, what, subjects) {
		printf("not checked: %s (", what);
		json_array_foreach(subjects, i, subject)
			printf("%s%s", i ? ", " : "", json_string_value(subject));
		puts(")");
	}
	if (json_object_size(unchecked))
		putchar('\n');
}

static void print_verdict(const struct checkup *checkup)
{
	size_t unchecked = json_object_size(checkup->unchecked);

	if (json_array_size(checkup->findings))
		printf("%zu would stop Gyre on RDMA, and %zu would slow it",
		       checkup_count(checkup, STOPS), checkup_count(checkup, SLOWS));
	else
		fputs("Found nothing that would stop or slow Gyre", stdout);
	if (unchecked)
		printf("; %zu %s could not be made", unchecked,
		       unchecked == 1 ? "check" : "checks");
	puts(".");
}

/* The findings come last, where a terminal leaves them in view. */
static void print_text(const struct checkup *checkup)
{
	const json_t *item;
	size_t i;

	print_facts(checkup->facts);
	json_array_foreach(checkup->notes, i, item)
		printf("note: %s\n\n", json_string_value(item));
	print_unchecked(checkup->unchecked);
	json_array_foreach(checkup->findings, i, item)
		print_finding(item);
	print_verdict(checkup);
}

static void report_unreadable(struct checkup *checkup)
{
	const struct netdev *netdev;
	const char *path;

	list_for_each(path, checkup->survey->unreadable) {
		checkup->subject = path;
		checkup_unchecked(checkup, "what could not be read");
	}
	list_for_each(netdev, checkup->survey->netdevs) {
		checkup->subject = netdev->name;
		if (!netdev->in_sysfs)
			checkup_unchecked(checkup,
					  "VLANs and bonds of netdevs that /sys does not show");
	}
}

static void run_checks(struct checkup *checkup)
{
	/* The report has the host's facts before those of its ports. */
	checkup_fact(checkup, "network", "%s",
		     checkup->survey->own_network ? "a namespace of its own, as in a container"
						  : "the host's own namespace");
	check_devices(checkup);
	check_subnets(checkup);
	check_io_uring(checkup);
	check_memory(checkup);
	check_cores(checkup);
	check_counters(checkup);
	check_congestion(checkup);
	report_unreadable(checkup);
}

enum status host_command(enum format format)
{
	g_autoptr(GPtrArray) ports_in_use = g_ptr_array_new();
	struct checkup checkup = {
		.survey = survey_take(),
		.ports_in_use = ports_in_use,
		.subject = THIS_HOST,
		.facts = json_object(),
		.findings = json_array(),
		.notes = json_array(),
		.unchecked = json_object(),
	};
	json_t *report =
		json_pack("{so so so so}", "findings", checkup.findings, "notes", checkup.notes,
			  "unchecked", checkup.unchecked, "facts", checkup.facts);

	run_checks(&checkup);
	if (format == FORMAT_JSON) {
		json_dumpf(report, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		print_text(&checkup);
	}

	enum status status = checkup_count(&checkup, STOPS) ? STATUS_FAULTY : STATUS_HEALTHY;

	json_decref(report);
	survey_free(checkup.survey);
	return status;
}
