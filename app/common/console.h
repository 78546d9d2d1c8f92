/* SPDX-License-Identifier: BSD-3-Clause */

/* A tool's standard error, which its messages, the library's log and a progress line share. */
#ifndef APP_CONSOLE_H
#define APP_CONSOLE_H

#include <gyre/base.h>

/* The exit status for a mistake on the command line, beside EXIT_SUCCESS and EXIT_FAILURE. */
#define EXIT_USAGE 2

/* Prints one line after the program's name. Any thread. */
__attribute__((format(printf, 1, 2))) void console_say(const char *format, ...);

/* The same, as an expression whose value is an exit status. */
#define console_fail(status, ...) (console_say(__VA_ARGS__), (status))

/*
 * Takes the library's log up to `level`, and keeps it back until console_release_log(). A tool that
 * cannot start never gets that far, so the one line with the cause stands alone. `prefix` starts
 * each line, and must stay valid.
 */
void console_hold_log(enum gyre_log_level level, const char *prefix);
void console_release_log(void);

/* Whether standard error is a terminal that can redraw a line. */
bool console_is_live(void);

/* Shows a line there until the next output replaces it. NULL takes it away. */
void console_progress(const char *line);

/* Whether the user's locale can show more than ASCII. */
bool console_has_utf8(void);

#endif
