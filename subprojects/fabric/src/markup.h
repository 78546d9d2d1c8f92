/* SPDX-License-Identifier: BSD-3-Clause */

/* What mail, web pages and logs add to a paste. */
#ifndef FABRIC_MARKUP_H
#define FABRIC_MARKUP_H

#include <stddef.h>

/* The kinds of escape that an input shows in the tools' own words. Any others are just text. */
unsigned markup_detect(const char *bytes, size_t length);

/* Shortens a clean line in place, and returns where it now starts. */
char *markup_remove(char *line, unsigned escapes);

#endif
