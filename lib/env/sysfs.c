/* SPDX-License-Identifier: BSD-3-Clause */

/* Reading the kernel's files of one number. */
#include "env/sysfs.h"

#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

long sysfs_number(long absent, const char *format, ...)
{
	char path[PATH_MAX], line[32] = "", *end;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	FILE *file = fopen(path, "re");

	if (!file)
		return absent;

	bool has_line = fgets(line, sizeof(line), file);
	long number = strtol(line, &end, 10);

	fclose(file);
	return has_line && end > line ? number : absent;
}
