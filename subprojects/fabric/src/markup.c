/* SPDX-License-Identifier: BSD-3-Clause */

/* What mail, web pages and logs add to a paste. */
#include "markup.h"

#include <string.h>

#include "text.h"

enum escape {
	ESCAPE_HTML = 1 << 0,
	ESCAPE_MARKDOWN = 1 << 1,
};

static bool has_any(const char *bytes, size_t length, const char *const *signs)
{
	while (*signs && !memmem(bytes, length, *signs, strlen(*signs)))
		signs++;
	return *signs != NULL;
}

unsigned markup_detect(const char *bytes, size_t length)
{
	static const char *const html[] = { "==&gt;",   "&gt; mtu", "CA &",
					    "device &", "&quot;S-", NULL };
	static const char *const markdown[] = { "mlx4\\_",   "mlx5\\_",    "\\] ==(",
						"hca\\_id",  "LOWER\\_UP", "physical\\_state",
						"\\]\t\"S-", NULL };

	return (has_any(bytes, length, html) ? ESCAPE_HTML : 0) |
	       (has_any(bytes, length, markdown) ? ESCAPE_MARKDOWN : 0);
}

/* Reads one character, and returns how many bytes it took. */
static size_t unescape_one(const char *at, unsigned escapes, char *character)
{
	static const struct {
		const char *name;
		char character;
	} entities[] = {
		{ "&lt;", '<' },    { "&gt;", '>' },   { "&amp;", '&' },   { "&quot;", '"' },
		{ "&apos;", '\'' }, { "&#39;", '\'' }, { "&#x27;", '\'' },
	};
	bool backslashed = escapes & ESCAPE_MARKDOWN && *at == '\\' && g_ascii_ispunct(at[1]);

	*character = at[backslashed];
	for (size_t i = 0; escapes & ESCAPE_HTML && *at == '&' && i < G_N_ELEMENTS(entities); i++) {
		if (g_str_has_prefix(at, entities[i].name)) {
			*character = entities[i].character;
			return strlen(entities[i].name);
		}
	}
	return 1 + (size_t)backslashed;
}

static void unescape(char *line, unsigned escapes)
{
	char *out = line;

	for (const char *at = line; *at;) {
		char character;

		at += unescape_one(at, escapes, &character);
		*out++ = character;
	}
	*out = '\0';
}

/* Drops the tags round a line. A summary is a heading, so it keeps brackets. */
static char *untag(char *line)
{
#define TAGS "(?:(?:</?(?:br ?/?|pre|code|details|p)> ?)++)"
	static struct pattern leading = { .source = "^(" TAGS ")" };
	static struct pattern trailing = { .source = "(" TAGS ")$" };
	static struct pattern summary = { .source = "^<summary>(.*)</summary>" };
	struct fields fields;

	if (*line == '<' && text_match(&leading, line, &fields))
		line += strlen(fields.at[0]);
	if (g_str_has_suffix(line, ">") && text_match(&trailing, line, &fields))
		line[strlen(line) - strlen(fields.at[0])] = '\0';
	if (*line == '<' && text_match(&summary, line, &fields))
		g_snprintf(line, strlen(line), "[%s]", fields.at[0]);
	return line;
}

/* Drops the time that a log puts before each line. */
static char *unstamp(char *line)
{
	static struct pattern stamp = {
		.source = "^(\\[?(?:\\d{4}-\\d\\d-\\d\\d[T ])?\\d\\d:\\d\\d:\\d\\d(?:[.,]\\d+)?"
			  "(?:Z|[+-]\\d\\d:?\\d\\d)?\\]?(?: |$))"
	};
	struct fields fields;

	if (strspn(line, "[-:" G_CSET_DIGITS) >= strlen("00:00:00") &&
	    text_match(&stamp, line, &fields))
		return line + strlen(fields.at[0]);
	return line;
}

char *markup_remove(char *line, unsigned escapes)
{
	line = untag(line);
	if (escapes)
		unescape(line, escapes);
	line = unstamp(line + strspn(line, ">` "));
	for (size_t n = strlen(line); n > 0 && strchr("` ", line[n - 1]);)
		line[--n] = '\0';
	return line;
}
