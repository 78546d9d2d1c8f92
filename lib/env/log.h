/* SPDX-License-Identifier: BSD-3-Clause */

/* The one way in which the library says anything. */
#pragma once

#include <gyre/base.h>

/* Whether a line of that level would go anywhere. */
bool log_wants(enum gyre_log_level level);

void log_line(enum gyre_log_level level, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));

/* Limits a line that a peer can provoke to one a second. `last` is when it was last logged. */
static inline bool log_due(uint64_t *last, uint64_t now)
{
	if (*last != 0 && now - *last < GYRE_SEC)
		return false;
	*last = now;
	return true;
}
