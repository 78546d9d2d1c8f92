/* SPDX-License-Identifier: BSD-3-Clause */

/* What Gyre has logged during the current test. */
#pragma once

void log_capture(void);
void log_clear(void);
void log_print(void);

/* How many of the latest lines, notices and worse, contain the words in any case. */
unsigned logged(const char *words);
