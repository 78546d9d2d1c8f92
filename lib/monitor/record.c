/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing the monitor's protocol, in which a record is one JSON object on one line. */
#include "monitor/record.h"

#include <string.h>

#define CHARACTER_BYTES_MAX 4

json_t *record_string(const char *text)
{
	json_t *string = text ? json_string(text) : json_null();

	if (string || !text)
		return string;

	/* jansson refuses all of a text for one bad byte, so offer it one character at a time. */
	for (string = json_string(""); string && *text;) {
		json_t *character = NULL, *before = string;
		size_t length = 0;

		while (!character && length < strnlen(text, CHARACTER_BYTES_MAX))
			character = json_stringn(text, ++length);
		string = json_sprintf("%s%s", json_string_value(before),
				      character ? json_string_value(character) : "\uFFFD");
		text += character ? length : 1;
		json_decref(character);
		json_decref(before);
	}
	return string;
}

void record_set(struct record_stream *out, const char *key, json_t *value)
{
	out->failed |= json_object_set_new_nocheck(out->record, key, value) != 0;
}

void record_begin(struct record_stream *out, const char *type)
{
	out->record = json_object();
	record_text(out, "type", type);
}

void record_end(struct record_stream *out)
{
	out->failed |= json_dumpf(out->record, out->file, JSON_COMPACT | JSON_ENSURE_ASCII) != 0 ||
		       fputc('\n', out->file) == EOF;
	json_decref(out->record);
}
