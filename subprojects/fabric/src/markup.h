/* SPDX-License-Identifier: BSD-3-Clause */

/* Undoes what mail, web pages and logs do to a paste. */
#ifndef FABRIC_MARKUP_H
#define FABRIC_MARKUP_H

#include "arena.h"

/* Turns each <br> that has more text behind it on its line into a line end. */
void markup_break_lines(char *text);

/* Returns a clean line without its tags, emphasis, escapes, quote marks and time stamp. */
char *markup_remove(struct arena *arena, char *line);

/* Joins each line that was wrapped. Its other parts become blank, so line numbers stay right. */
void unwrap_lines(struct arena *arena, GPtrArray *lines);

#endif
