/* SPDX-License-Identifier: BSD-3-Clause */

/* Numbers and sizes as people type and read them. */
#include "units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define UNIT_COUNT 4U
#define UNIT_BITS  10U

static const char *const units[UNIT_COUNT] = { "B", "KiB", "MiB", "GiB" };

/* Returns what follows the digits, or NULL. strtoull() alone would accept " -1". */
static const char *parse_digits(const char *text, uint64_t *value)
{
	char *rest;

	if (!isdigit((unsigned char)*text))
		return NULL;
	errno = 0;
	*value = strtoull(text, &rest, 10);
	return errno ? NULL : rest;
}

bool parse_count(const char *text, uint32_t min, uint32_t max, uint32_t *count)
{
	uint64_t value;
	const char *rest = parse_digits(text, &value);

	if (!rest || *rest || value < min || value > max)
		return false;
	*count = (uint32_t)value;
	return true;
}

bool parse_real(const char *text, double min, double max, double *real)
{
	char *rest;

	*real = strtod(text, &rest);
	return rest != text && !*rest && *real >= min && *real <= max;
}

/* Whether `text` is the unit's name, or its first letter. */
static bool names_unit(const char *text, const char *unit)
{
	return strcasecmp(text, unit) == 0 || (toupper((unsigned char)*text) == *unit && !text[1]);
}

bool parse_size(const char *text, uint64_t min, uint64_t max, uint64_t *bytes)
{
	const char *rest = parse_digits(text, bytes);
	unsigned unit = 0;

	if (!rest)
		return false;
	while (*rest && unit < UNIT_COUNT && !names_unit(rest, units[unit]))
		unit++;
	if (unit == UNIT_COUNT || *bytes > max >> (unit * UNIT_BITS))
		return false;
	*bytes <<= unit * UNIT_BITS;
	return *bytes >= min;
}

struct label label_printf(const char *format, ...)
{
	struct label label;
	va_list args;

	va_start(args, format);
	vsnprintf(label.text, sizeof(label.text), format, args);
	va_end(args);
	return label;
}

struct label label_size(uint64_t bytes)
{
	unsigned unit = 0;

	for (; bytes && bytes % (1U << UNIT_BITS) == 0 && unit < UNIT_COUNT - 1; unit++)
		bytes >>= UNIT_BITS;
	return label_printf("%" PRIu64 " %s", bytes, units[unit]);
}

struct label label_count(uint64_t count)
{
	if (count < 1000)
		return label_printf("%" PRIu64, count);
	return label_printf("%s,%03" PRIu64, label_count(count / 1000).text, count % 1000);
}

struct label label_time(double ns)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };
	unsigned unit = 0;

	if (ns >= 999.5e9)
		return label_printf("%.0f min", ns / 60e9);
	for (; ns >= 999.5; unit++)
		ns /= 1000;
	return label_printf("%.*f %s",
			    unit == 0 || ns >= 99.95 ? 0
			    : ns >= 9.995            ? 1
						     : 2,
			    ns, names[unit]);
}
