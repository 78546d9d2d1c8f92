/* SPDX-License-Identifier: BSD-3-Clause */

/* The one way in which the library says anything. */
#include "env/log.h"

#include <stdarg.h>
#include <stdio.h>

static struct {
	gyre_log_fn fn;
	void *arg;
	enum gyre_log_level level;
} sink;

void gyre_log_set(gyre_log_fn fn, void *arg, enum gyre_log_level level)
{
	sink.fn = fn;
	sink.arg = arg;
	sink.level = level;
}

void gyre_log_stderr(enum gyre_log_level level, const char *line, void *arg)
{
	static const char *const names[] = { [GYRE_LOG_ERROR] = "error",
					     [GYRE_LOG_WARNING] = "warning",
					     [GYRE_LOG_NOTICE] = "notice",
					     [GYRE_LOG_DEBUG] = "debug" };
	const char *prefix = arg ? arg : "gyre";

	fprintf(stderr, "%s: %s: %s\n", prefix, names[level], line);
}

bool log_wants(enum gyre_log_level level)
{
	return sink.fn && level <= sink.level;
}

void log_line(enum gyre_log_level level, const char *format, ...)
{
	char line[1024];
	va_list args;

	if (!log_wants(level))
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	sink.fn(level, line, sink.arg);
}
