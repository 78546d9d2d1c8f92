/* SPDX-License-Identifier: BSD-3-Clause */

/* Writing a record of the monitor's protocol: one JSON object on one line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

void record_begin(FILE *out, const char *type);
void record_end(FILE *out);

/* The members between those two. */
void record_number(FILE *out, const char *key, int64_t value);
void record_numbers(FILE *out, const char *key, const uint64_t *values, size_t count);
void record_flag(FILE *out, const char *key, bool value);

/* NULL becomes null, and a byte that is not part of valid UTF-8 becomes U+FFFD. */
void record_text(FILE *out, const char *key, const char *text);
void record_texts(FILE *out, const char *key, const char *const *texts, size_t count);
