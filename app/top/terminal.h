/* SPDX-License-Identifier: BSD-3-Clause */

/* The terminal, through ncurses. */
#pragma once

#define NCURSES_NOMACROS
#include <curses.h>

#include "lines.h"

#define MARGIN     2 /* the columns before a line's text, of which the first has its mark */
#define KEY_HANGUP (KEY_MAX + 1)

/* NULL if the terminal is unknown. */
SCREEN *terminal_open(void);
void terminal_close(SCREEN *terminal);

/* Waits up to `ms` for a key. Returns ERR if none came, and KEY_HANGUP if none ever will. */
int terminal_key(int ms);

/* Shows as many lines as fit, without their first `skip` columns, above `footer`. */
void terminal_show(const GPtrArray *lines, int skip, const char *footer);
