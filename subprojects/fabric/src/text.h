/* SPDX-License-Identifier: BSD-3-Clause */

/* From pasted text to plain lines, and from lines to values. */
#ifndef FABRIC_TEXT_H
#define FABRIC_TEXT_H

#include "model.h"

/* Patterns match no longer line, which bounds the time that they can take. */
#define TEXT_LINE_MAX 1024
#define TEXT_FIELDS   14

/*
 * The lines of valid UTF-8, each as by text_clean(), without markup and no longer wrapped. It may
 * overwrite `text`.
 */
GPtrArray *text_lines(struct arena *arena, char *text);

/* Copies valid UTF-8 with single spaces between its words, and nothing that a terminal acts on. */
char *text_clean(struct arena *arena, const char *text, size_t length);

/* A regular expression that is compiled at its first use, and kept. */
struct pattern {
	const char *source;
	GRegex *regex;
};

/* What a pattern's groups caught; "" for a group that took no part. */
struct fields {
	const char *at[TEXT_FIELDS];
	char space[4 * TEXT_LINE_MAX];
};

/* `fields` may be NULL. */
bool text_match(struct pattern *pattern, const char *text, struct fields *fields);

/* Each of these gives 0, or the unknown value, for text that is masked or malformed. */
unsigned text_number(const char *text);
unsigned text_lid(const char *text);
uint64_t text_guid(const char *text);
enum port_state text_state(const char *words);

#endif
