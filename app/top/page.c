/* SPDX-License-Identifier: BSD-3-Clause */

/* What the screen and --once show beside a view's sections. */
#include "page.h"

#include <pwd.h>
#include <string.h>

#include "table.h"

void page_title(GPtrArray *lines, const json_t *view, int width)
{
	g_autoptr(GString) title = g_string_new(NULL);

	g_string_printf(title, "%s, pid %s", text(view, "name"), text(view, "id"));

	gssize after_process = (gssize)title->len;
	struct label version = label_printf("   Gyre %s", text(view, "version"));

	g_string_append_printf(title, "   links: %s   calls: %s",
			       label_count(count_of(view, "links")).text,
			       label_count(count_of(view, "calls")).text);
	if (quota_cpus(view) > 0)
		g_string_append_printf(title, "   CPU quota: %.3g", quota_cpus(view));
	else if (*text(record_at(view, "cpus", 0), "cause"))
		g_string_append(title, "   CPU quota: unknown");
	/* The version is not worth a second line, which the tables would lose. */
	if (title->len + strlen(version.text) <= (size_t)width)
		g_string_insert(title, after_process, version.text);
	lines_wrap(lines, STYLE_TITLE, width, "", title->str);
}

void page_warning(GPtrArray *lines, const json_t *warning, int width)
{
	lines_wrap(lines, STYLE_ALARM, width, "! ", text(warning, "message"));
}

static char *value_as_text(const char *key, const json_t *value)
{
	if (json_is_string(value))
		return g_strdup(json_string_value(value));
	if (json_is_number(value) && g_str_has_suffix(key, "_ns"))
		return g_strdup_printf("%.0f (%s)", json_number_value(value),
				       label_time(json_number_value(value)).text);
	return json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6));
}

void page_record(GPtrArray *lines, const json_t *record, int width)
{
	const char *key;
	json_t *value;
	int key_width = 0;

	json_object_foreach((json_t *)record, key, value)
		key_width = MAX(key_width, (int)strnlen(key, (size_t)width / 3));
	json_object_foreach((json_t *)record, key, value) {
		g_autofree char *lead = g_strdup_printf("%-*s  ", key_width, key);
		g_autofree char *shown = value_as_text(key, value);

		lines_wrap(lines, STYLE_PLAIN, width, lead, shown ?: "");
	}
}

static void user_cell(struct table *table, const json_t *process)
{
	const struct passwd *user = getpwuid((uid_t)number(process, "uid"));

	if (!has(process, "uid"))
		table_cell(table, "-");
	else if (user)
		table_cell(table, "%s", user->pw_name);
	else
		table_cell(table, "%" PRId64, number(process, "uid"));
}

void page_processes(GPtrArray *lines, const json_t *listing, struct excerpt excerpt)
{
	struct table *table = table_new("PID|<USER|~COMMAND");

	for (size_t i = excerpt.first;
	     i < count_of(listing, "processes") && i - excerpt.first < excerpt.count; i++) {
		const json_t *process = record_at(listing, "processes", i);
		const char *command = text(process, "command");

		table_row(table, STYLE_PLAIN);
		table_cell(table, "%s", text(process, "id"));
		user_cell(table, process);
		table_cell(table, "%s", *command ? command : "(the process has not said)");
	}
	table_finish(table, lines, excerpt.width);
}
