/* SPDX-License-Identifier: BSD-3-Clause */

/* A tool's standard error, which its messages, the library's log and a progress line share. */
#include "console.h"

#include <ctype.h>
#include <errno.h>
#include <langinfo.h>
#include <locale.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINE_BYTES 1024
#define HELD_LINES 8
#define ERASE_LINE "\r\033[K"
#define WRAP_OFF   "\033[?7l"
#define WRAP_ON    "\033[?7h"

static struct {
	pthread_mutex_t lock;
	bool progress_shown;
	bool holding;
	unsigned held_count;
	char held[HELD_LINES][LINE_BYTES];
} console = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void put_line(char *line)
{
	/* A line may quote the user or a peer, and must stay one line whatever they wrote. */
	for (char *c = line; *c; c++) {
		if (iscntrl((unsigned char)*c))
			*c = '?';
	}
	fprintf(stderr, "%s%s: %s\n", console.progress_shown ? ERASE_LINE : "",
		program_invocation_short_name, line);
	console.progress_shown = false;
}

void console_say(const char *format, ...)
{
	char line[LINE_BYTES];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);

	pthread_mutex_lock(&console.lock);
	put_line(line);
	pthread_mutex_unlock(&console.lock);
}

static void on_log(enum gyre_log_level level, const char *text, void *prefix)
{
	char line[LINE_BYTES];

	snprintf(line, sizeof(line), "%s%s", (const char *)prefix, text);
	pthread_mutex_lock(&console.lock);
	if (!console.holding)
		put_line(line);
	else if (console.held_count < HELD_LINES)
		memcpy(console.held[console.held_count++], line, sizeof(line));
	pthread_mutex_unlock(&console.lock);
}

void console_hold_log(enum gyre_log_level level, const char *prefix)
{
	console.holding = true;
	gyre_log_set(on_log, (void *)prefix, level);
}

void console_release_log(void)
{
	pthread_mutex_lock(&console.lock);
	for (unsigned i = 0; i < console.held_count; i++)
		put_line(console.held[i]);
	console.held_count = 0;
	console.holding = false;
	pthread_mutex_unlock(&console.lock);
}

bool console_is_live(void)
{
	const char *terminal = getenv("TERM");

	return isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
}

void console_progress(const char *line)
{
	pthread_mutex_lock(&console.lock);
	/* A line that wrapped in a narrow terminal could not be erased. */
	if (line)
		fprintf(stderr, ERASE_LINE WRAP_OFF "%s" WRAP_ON, line);
	else if (console.progress_shown)
		fputs(ERASE_LINE, stderr);
	console.progress_shown = line != NULL;
	pthread_mutex_unlock(&console.lock);
}

bool console_has_utf8(void)
{
	/* The process itself stays in the C locale, so that numbers read and print one way. */
	locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);

	if (!locale)
		return false;
	bool utf8 = strcmp(nl_langinfo_l(CODESET, locale), "UTF-8") == 0;

	freelocale(locale);
	return utf8;
}
