/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Removes what mail, web pages and logs add to a line. One rule holds for every line of every
 * input: whatever has the form of markup is markup. No tool prints those forms, so nothing has to
 * guess where an input came from.
 */
#include "markup.h"

#include <string.h>

#include "text.h"

struct mark {
	const char *signs; /* a line without any of these characters is spared the pattern */
	const char *replacement;
	struct pattern pattern;
};

/* clang-format off */
#define MARK(signs, regex, replacement) { signs, replacement, { .source = (regex) } }
/* clang-format on */

static struct mark marks[] = {
	/* A summary is a heading, and brackets say so. */
	MARK("<", "<summary>(.*?)</summary>", "[\\1]"),
	MARK("<", "</?(?:br ?/?|pre|details|p|div|li|t[dr]|blockquote)(?: \\w+=[^<>]*)?>", " "),
	MARK("<", "</?(?:[biu]|em|strong|code|tt|span|font|mark)(?: \\w+=[^<>]*)?>", ""),
	MARK("`", "`+", ""),
	/* Asterisks that mask or match something have a separator after them; emphasis has not. */
	MARK("*", "(?<![\\w*\\\\])(\\*{1,3})(?![ *.:/])([^*]+)(?<![ ./\\\\])\\1(?!\\*)", "\\2"),
	MARK("\\", "\\\\([[:punct:]])", "\\1"),
	MARK("&", "&(?:lt|#60|#x3[cC]);", "<"),
	MARK("&", "&(?:gt|#62|#x3[eE]);", ">"),
	MARK("&", "&(?:quot|#34|#x22);", "\""),
	MARK("&", "&(?:apos|#0?39|#x27);", "'"),
	MARK("&", "&(?:nbsp|#160|#x[aA]0|#x20|#32|#x?0?9);", " "),
	MARK("&", "&(?:amp|#38|#x26);", "&"),
	MARK(">|│", "^(?:[>| ]|│)+| ?│$", ""),
};

/* How much of `text` a pattern can take. JSON and lists of counters are cut before a separator. */
static size_t piece_length(const char *text)
{
	size_t length = strnlen(text, TEXT_LINE_MAX + 1);

	if (length <= TEXT_LINE_MAX)
		return length;
	for (size_t at = TEXT_LINE_MAX; at > 0; at--)
		if (text[at] == ',' || (text[at] == ' ' && g_ascii_isdigit(text[at + 1])))
			return at;
	return strlen(text);
}

/* Drops the time that a log puts before each line. */
static char *unstamp(char *line)
{
	static struct pattern stamp = {
		.source = "^(\\[?(?:\\d{4}-\\d\\d-\\d\\d[T ])?\\d\\d:\\d\\d:\\d\\d(?:[.,]\\d+)?"
			  "(?:Z|[+-]\\d\\d:?\\d\\d)?\\]?(?: |$))"
	};
	struct fields fields;

	if (strspn(line, "[-:" G_CSET_DIGITS) < strlen("00:00:00"))
		return line;

	g_autofree char *head = g_strndup(line, piece_length(line));

	return text_match(&stamp, head, &fields) ? line + strlen(fields.at[0]) : line;
}

void markup_break_lines(char *text)
{
	for (char *tag = text; (tag = strstr(tag, "<br")); tag++) {
		char *end = tag + strlen("<br") + strspn(tag + strlen("<br"), " /");

		if (*end == '>' && !strchr("\r\n", end[1])) {
			memset(tag, ' ', (size_t)(end - tag));
			*end = '\n';
		}
	}
}

/* Returns a copy of `piece` without its marks, or NULL if it has none. */
static char *unmark(const char *piece)
{
	char *plain = NULL;

	for (struct mark *mark = marks; mark < marks + G_N_ELEMENTS(marks); mark++) {
		const char *text = plain ? plain : piece;

		if (!strpbrk(text, mark->signs) || !text_match(&mark->pattern, text, NULL))
			continue;

		char *shorter = g_regex_replace(mark->pattern.regex, text, -1, 0, mark->replacement,
						0, NULL);

		if (shorter) {
			g_free(plain);
			plain = shorter;
		}
	}
	return plain;
}

char *markup_remove(struct arena *arena, char *line)
{
	g_autoptr(GString) whole = g_string_new(NULL);
	bool changed = false;

	for (const char *at = line; *at;) {
		g_autofree char *piece = g_strndup(at, piece_length(at));
		g_autofree char *plain = unmark(piece);

		/* The rule for quote marks takes the space that a piece may start with. */
		if (*piece == ' ')
			g_string_append_c(whole, ' ');
		g_string_append(whole, plain ? plain : piece);
		changed |= plain != NULL;
		at += strlen(piece);
	}
	return unstamp(changed ? text_clean(arena, whole->str, whole->len) : line);
}
