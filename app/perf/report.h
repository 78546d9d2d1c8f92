/* SPDX-License-Identifier: BSD-3-Clause */

/* The forms in which gyre-perf prints its results on standard output. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include "run.h"

/* What is being measured, and the columns' names. `first` is the first run. */
void table_print_head(const struct client *client, const struct result *first);

/* The runs of one size. `first` says that no rows have come before them. */
void table_print_rows(const struct result *results, unsigned count, bool first);

/* The totals of all runs. */
void table_print_foot(const struct options *options, const struct result *results, unsigned count);

/* The distribution of each run's round trips, on one logarithmic axis. */
void chart_print(const struct result *results, unsigned count);

/* Returns false if it could not be built or written. */
bool json_print(const struct options *options, const struct result *results, unsigned count);

#endif
