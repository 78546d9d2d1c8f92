/* SPDX-License-Identifier: BSD-3-Clause */

/* The distributions of the round trips, drawn one below the other on a logarithmic axis. */
#include "report.h"

#include "console.h"
#include "units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MARGIN 17 /* the table's first two columns */
#define WIDTH  60
#define HEIGHT 3
#define STEPS  8 /* of height, within one character */

struct style {
	const char *bars[STEPS + 1];
	const char *trace; /* too few calls for the lowest bar */
	const char *line;
	const char *tick;
};

static const struct style unicode = {
	{ " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }, ".", "─", "┬"
};
static const struct style ascii = {
	{ " ", "_", "_", "_", "=", "=", "=", "#", "#" }, ".", "-", "+"
};

/* From 10^low to 10^high nanoseconds. */
struct axis {
	int low;
	int high;
};

/* A few stragglers would squeeze the rest, so the axis only has to reach p99.9. */
static struct axis fit_axis(const struct result *results, unsigned count)
{
	double least = INFINITY, most = 1;

	for (unsigned i = 0; i < count; i++) {
		least = fmin(least, histogram_quantile(&results[i].latency, 0));
		most = fmax(most, histogram_quantile(&results[i].latency, 0.999));
	}
	return (struct axis){ (int)log10(fmax(fmin(least, most), 1)), (int)log10(most) + 1 };
}

static int column_of(struct axis axis, double exponent)
{
	int column = (int)((exponent - axis.low) * WIDTH / (axis.high - axis.low));

	return MIN(MAX(column, 0), WIDTH);
}

/* Returns the fullest column's count. The one past WIDTH takes all that lies beyond the axis. */
static uint64_t fill_columns(const struct histogram *latency, struct axis axis,
			     uint64_t columns[WIDTH + 1])
{
	uint64_t peak = 1;

	for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
		int column = column_of(axis, log10(fmax((double)histogram_value(latency, i), 1)));

		columns[column] += latency->buckets[i];
		peak = MAX(peak, columns[column]);
	}
	return peak;
}

static void print_bars(const struct result *result, struct axis axis, const struct style *style)
{
	uint64_t columns[WIDTH + 1] = { 0 };
	uint64_t peak = fill_columns(&result->latency, axis, columns);

	for (long row = HEIGHT - 1; row >= 0; row--) {
		printf("%7s %-8s ", row ? "" : label_size(result->size).text,
		       row ? "" : gyre_mode_name(result->mode));
		for (int i = 0; i <= WIDTH; i++) {
			long height = lround((double)columns[i] / (double)peak * HEIGHT * STEPS);

			if (row == 0 && height == 0 && columns[i])
				fputs(style->trace, stdout);
			else
				fputs(style->bars[MIN(MAX(height - row * STEPS, 0), STEPS)],
				      stdout);
		}
		putchar('\n');
	}
}

static struct label label_power(int exponent)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	int unit = MIN(exponent / 3, 3);

	return label_printf("%.0f %s", pow(10, exponent - 3 * unit), units[unit]);
}

static void print_axis(struct axis axis, const struct style *style)
{
	int used = 0;

	printf("%*s", MARGIN, "");
	for (int i = 0, next = axis.low; i <= WIDTH; i++) {
		bool tick = i == column_of(axis, next);

		fputs(tick ? style->tick : style->line, stdout);
		next += tick;
	}
	putchar('\n');
	for (int exponent = axis.low; exponent <= axis.high; exponent++) {
		struct label label = label_power(exponent);
		int start = MARGIN + column_of(axis, exponent) - (int)strcspn(label.text, " ") - 1;

		if (start > used)
			used += printf("%*s%s", start - used, "", label.text);
	}
	putchar('\n');
}

void chart_print(const struct result *results, unsigned count)
{
	const struct style *style = console_has_utf8() ? &unicode : &ascii;
	struct axis axis = fit_axis(results, count);

	printf("\nround trips, each run scaled to its own peak; a dot stands for a few calls\n");
	for (unsigned i = 0; i < count; i++) {
		if (i == 0 || results[i].size != results[i - 1].size)
			putchar('\n');
		print_bars(&results[i], axis, style);
	}
	print_axis(axis, style);
}
