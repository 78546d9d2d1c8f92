/* SPDX-License-Identifier: BSD-3-Clause */

/* From pasted text to plain lines, and from lines to values. */
#include "text.h"

#include <string.h>

#include "markup.h"

#define LID_MULTICAST 0xc000

/* Skips a terminal's colour or title sequence, whose ESC is just before `at`. */
static const char *skip_escape(const char *at, const char *end)
{
	if (at < end && *at == '[') {
		for (at++; at < end && *at >= ' ' && *at < '@';)
			at++;
		return at < end ? g_utf8_next_char(at) : end;
	}
	if (at < end && *at == ']') {
		while (at < end && *at != '\a' && *at != '\033')
			at++;
		return at;
	}
	if (end - at >= 2 && *at == '(')
		return g_utf8_next_char(at + 1);
	return at < end && *at == '\\' ? at + 1 : at;
}

/* Word processors curl the quotes that the tools put round names. */
static gunichar straighten(gunichar c)
{
	if (c == u'‘' || c == u'’')
		return '\'';
	return c == u'“' || c == u'”' ? '"' : c;
}

char *text_clean(struct arena *arena, const char *text, size_t length)
{
	g_autoptr(GString) line = g_string_sized_new(length);
	const char *end = text + length;
	bool gap = false;

	for (const char *at = text; at < end;) {
		gunichar c = g_utf8_get_char(at);
		bool plain = g_ascii_isprint(*at); /* nearly all are: spare them the tables */

		at = g_utf8_next_char(at);
		if (c == '\033') {
			at = skip_escape(at, end);
		} else if (c == ' ' || (!plain && g_unichar_isspace(c))) {
			gap = line->len > 0;
		} else if (plain || g_unichar_isprint(c)) {
			if (gap)
				g_string_append_c(line, ' ');
			if (plain)
				g_string_append_c(line, (char)c);
			else
				g_string_append_unichar(line, straighten(c));
			gap = false;
		}
	}
	return arena_copy(arena, line->str);
}

GPtrArray *text_lines(struct arena *arena, char *text)
{
	GPtrArray *lines = arena_list(arena);

	markup_break_lines(text);
	while (*text) {
		size_t length = strcspn(text, "\r\n");

		g_ptr_array_add(lines, markup_remove(arena, text_clean(arena, text, length)));
		text += length;
		text += *text == '\r';
		text += *text == '\n';
	}
	unwrap_lines(arena, lines);
	return lines;
}

static void copy_fields(const GMatchInfo *match, const char *text, struct fields *fields)
{
	size_t used = 0;

	for (int i = 0; i < TEXT_FIELDS; i++) {
		int start, end;

		fields->at[i] = "";
		if (i + 1 >= g_match_info_get_match_count(match) ||
		    !g_match_info_fetch_pos(match, i + 1, &start, &end) || start < 0)
			continue;

		size_t length = (size_t)(end - start);

		g_assert(used + length < sizeof(fields->space));
		fields->at[i] = memcpy(fields->space + used, text + start, length);
		fields->space[used + length] = '\0';
		used += length + 1;
	}
}

/* Groups end on whole characters, yet \w and \d stay ASCII, which GLib's own UTF mode undoes. */
static GRegex *compile(const char *source)
{
	g_autofree char *whole = g_strconcat("(*UTF)", source, NULL);

	return g_regex_new(whole, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
}

bool text_match(struct pattern *pattern, const char *text, struct fields *fields)
{
	g_autoptr(GMatchInfo) match = NULL;

	if (g_once_init_enter(&pattern->regex))
		g_once_init_leave(&pattern->regex, compile(pattern->source));
	if (strnlen(text, TEXT_LINE_MAX + 1) > TEXT_LINE_MAX ||
	    !g_regex_match(pattern->regex, text, 0, &match))
		return false;
	if (fields)
		copy_fields(match, text, fields);
	return true;
}

unsigned text_number(const char *text)
{
	bool hex = g_str_has_prefix(text, "0x");
	guint64 value;

	if (!g_ascii_string_to_unsigned(text + (hex ? 2 : 0), hex ? 16 : 10, 0, UINT32_MAX, &value,
					NULL))
		return 0;
	return (unsigned)value;
}

unsigned text_lid(const char *text)
{
	unsigned lid = text_number(text);

	return lid < LID_MULTICAST ? lid : 0;
}

uint64_t text_guid(const char *text)
{
	uint64_t guid = 0;

	for (text += g_str_has_prefix(text, "0x") ? 2 : 0; *text; text++) {
		if (*text == ':')
			continue;
		if (!g_ascii_isxdigit(*text) || guid >> 60)
			return 0;
		guid = guid << 4 | (uint64_t)g_ascii_xdigit_value(*text);
	}
	return guid;
}

enum port_state text_state(const char *words)
{
	/* People add remarks, such as "<-- was down before". */
	g_autofree char *text = g_strndup(words, strcspn(words, " "));

	if (strcasestr(text, "down"))
		return STATE_DOWN;
	if (strcasestr(text, "init") || strcasestr(text, "arm"))
		return STATE_INIT;
	return strcasestr(text, "act") && !strcasestr(text, "inact") ? STATE_ACTIVE : STATE_UNKNOWN;
}
