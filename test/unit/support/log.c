/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeps the latest log lines, for tests to search and for the report of a failure. */
#include "fixture.h"

#include <pthread.h>

#define LINES_KEPT 64U

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char lines[LINES_KEPT][KIB];
static unsigned written;

static void keep_line(enum gyre_log_level level, const char *line, void *arg)
{
	pthread_mutex_lock(&lock);
	snprintf(lines[written++ % LINES_KEPT], sizeof(lines[0]), "%s", line);
	pthread_mutex_unlock(&lock);
}

void log_capture(void)
{
	gyre_log_set(keep_line, NULL, GYRE_LOG_NOTICE);
}

void log_clear(void)
{
	pthread_mutex_lock(&lock);
	written = 0;
	pthread_mutex_unlock(&lock);
}

void log_print(void)
{
	pthread_mutex_lock(&lock);
	for (unsigned i = written - MIN(written, LINES_KEPT); i < written; i++)
		fprintf(stderr, "  log: %s\n", lines[i % LINES_KEPT]);
	pthread_mutex_unlock(&lock);
}

unsigned logged(const char *words)
{
	unsigned count = 0;

	pthread_mutex_lock(&lock);
	for (unsigned i = 0; i < MIN(written, LINES_KEPT); i++)
		count += strcasestr(lines[i], words) != NULL;
	pthread_mutex_unlock(&lock);
	return count;
}
