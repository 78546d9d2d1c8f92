/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Writing the monitor's protocol, in which a record is one JSON object on one line. The records'
 * keys are those of gyre-top --json too: add to them, and never change one.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

/* Records that wait to be sent. */
struct record_stream {
	FILE *file; /* from open_memstream(): it writes to `text` and `length` */
	char *text;
	size_t length;
	json_t *record; /* the one between record_begin() and record_end() */
	bool failed;    /* memory ran out, so the text is incomplete */
};

void record_begin(struct record_stream *out, const char *type);
void record_end(struct record_stream *out);

/* Adds a member, and takes `value` over. NULL stands for an allocation that failed. */
void record_set(struct record_stream *out, const char *key, json_t *value);

#define record_number(out, key, value) record_set(out, key, json_integer((json_int_t)(value)))
#define record_flag(out, key, value)   record_set(out, key, json_boolean(value))
#define record_text(out, key, text)    record_set(out, key, record_string(text))

/* Records a struct's member, with the member's name as the key. */
#define record_member(out, stats, member) record_number(out, #member, (stats)->member)

/* json_string(), but NULL becomes null, and a byte that is not valid UTF-8 becomes U+FFFD. */
json_t *record_string(const char *text);
