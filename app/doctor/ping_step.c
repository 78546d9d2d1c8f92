/* SPDX-License-Identifier: BSD-3-Clause */

/* Printing the verdict of one step of gyre-doctor ping. */
#include "ping.h"

G_GNUC_PRINTF(3, 0)
static void print_step(const char *step, const char *verdict, const char *detail, va_list args)
{
	printf("  %-11s %-7s ", step, verdict);
	vprintf(detail, args);
	putchar('\n');
}

bool ping_step_passed(const char *step, const char *detail, ...)
{
	va_list args;

	va_start(args, detail);
	print_step(step, "ok", detail, args);
	va_end(args);
	return true;
}

bool ping_step_failed(const char *step, const char *causes, const char *detail, ...)
{
	g_auto(GStrv) lines = g_strsplit(causes, "\n", -1);
	va_list args;

	va_start(args, detail);
	print_step(step, "FAILED", detail, args);
	va_end(args);
	puts("Likely causes:");
	for (char **line = lines; *line; line++)
		printf("  - %s\n", *line);
	return false;
}
