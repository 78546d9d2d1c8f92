/* SPDX-License-Identifier: BSD-3-Clause */

/* Numbers and sizes as people type and read them. A parser takes its whole text or nothing. */
#ifndef APP_UNITS_H
#define APP_UNITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Decimal digits, from `min` to `max`. */
bool parse_count(const char *text, uint32_t min, uint32_t max, uint32_t *count);

/* A real number, from `min` to `max`. */
bool parse_real(const char *text, double min, double max, double *real);

/* Bytes, from `min` to `max`: "512", "4k", "4KiB", "16m", "1G". Units are powers of 1024. */
bool parse_size(const char *text, uint64_t min, uint64_t max, uint64_t *bytes);

/* A short string that is returned by value, for use among printf's arguments. */
struct label {
	char text[32];
};

__attribute__((format(printf, 1, 2))) struct label label_printf(const char *format, ...);

/* In the largest unit that divides it: "64 B", "4 KiB", "4097 B". */
struct label label_size(uint64_t bytes);

/* With its thousands set apart: "1,234,567". */
struct label label_count(uint64_t count);

/* Nanoseconds, to about three digits: "850 ns", "12.3 us", "4.20 s", "95 min". */
struct label label_time(double ns);

#endif
