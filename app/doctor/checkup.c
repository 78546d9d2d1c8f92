/* SPDX-License-Identifier: BSD-3-Clause */

/* Adding to the report of this host's checks. */
#include "checkup.h"

#include <string.h>

static const char *const effect_names[] = { [STOPS] = "stops", [SLOWS] = "slows" };

/* The names of netdevs and hosts need not be UTF-8. */
static json_t *valid_text(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return json_string(valid);
}

G_GNUC_PRINTF(1, 0) static json_t *format_text(const char *format, va_list args)
{
	g_autofree char *text = g_strdup_vprintf(format, args);

	return valid_text(text);
}

void checkup_fact(struct checkup *checkup, const char *name, const char *value, ...)
{
	va_list args;

	if (!json_object_get(checkup->facts, checkup->subject))
		json_object_set_new(checkup->facts, checkup->subject, json_object());
	va_start(args, value);
	json_object_set_new(json_object_get(checkup->facts, checkup->subject), name,
			    format_text(value, args));
	va_end(args);
}

void checkup_finding(struct checkup *checkup, enum effect effect, const char *code, const char *fix,
		     const char *message, ...)
{
	va_list args;

	va_start(args, message);
	json_array_append_new(checkup->findings,
			      json_pack("{ss so s[o] ss so}", "code", code, "message",
					format_text(message, args), "hosts",
					valid_text(g_get_host_name()), "effect",
					effect_names[effect], "fix", valid_text(fix)));
	va_end(args);
}

void checkup_note(struct checkup *checkup, const char *text, ...)
{
	va_list args;

	va_start(args, text);
	json_array_append_new(checkup->notes, format_text(text, args));
	va_end(args);
}

void checkup_unchecked(struct checkup *checkup, const char *what, ...)
{
	va_list args;

	va_start(args, what);
	json_t *text = format_text(what, args);
	va_end(args);

	const char *key = json_string_value(text);

	if (!json_object_get(checkup->unchecked, key))
		json_object_set_new(checkup->unchecked, key, json_array());
	json_array_append_new(json_object_get(checkup->unchecked, key),
			      valid_text(checkup->subject));
	json_decref(text);
}

size_t checkup_count(const struct checkup *checkup, enum effect effect)
{
	const json_t *finding;
	size_t i, count = 0;

	json_array_foreach(checkup->findings, i, finding)
		count += !strcmp(json_string_value(json_object_get(finding, "effect")),
				 effect_names[effect]);
	return count;
}
