/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-perf: measures calls between two processes, in every mode and size that it is asked for. */
#include "child.h"
#include "console.h"
#include "report.h"
#include "series.h"
#include "server.h"
#include "standard_fds.h"
#include "system.h"
#include "units.h"
#include "wakeup.h"

#include <gyre/stats.h>

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* How long an interrupted run waits for its last calls, unless --timeout asks for more. */
#define WIND_UP_NS (3 * GYRE_SEC)

/* Says what went wrong in a run, and returns its exit status. */
static int judge(const struct result *result, const struct options *options)
{
	const struct faults *faults = &result->faults;
	struct label run =
		label_printf("%s %s", label_size(result->size).text, gyre_mode_name(result->mode));

	if (faults->errors)
		console_say("%s: failed calls: %s, of which %s may have run; the first: %s",
			    run.text, label_count(faults->errors).text,
			    label_count(faults->may_have_run).text, strerror(-faults->first_error));
	if (faults->wrong_bytes)
		console_say("%s: wrong bytes: %s", run.text, label_count(faults->wrong_bytes).text);
	if (faults->repeats)
		console_say("%s: handlers run twice: %s", run.text,
			    label_count(faults->repeats).text);
	if (result->server_lost)
		console_say(
			"the server has stopped answering; check it, or raise --timeout above %g",
			(double)options->timeout_ns / GYRE_SEC);
	return faults->errors || faults->wrong_bytes || faults->repeats ? EXIT_FAILURE
									: EXIT_SUCCESS;
}

struct results {
	struct result *runs;
	unsigned count;
	int status;
};

/* Runs every mode with one size. Returns whether it makes sense to go on. */
static bool measure_size(struct client *client, uint32_t size, struct results *results)
{
	struct result *runs = results->runs + results->count;
	bool go_on = true;
	unsigned count;
	int status = series_measure(client, size, runs, &count);

	if (status) {
		results->status = status;
		return false;
	}
	if (!client->options->json && results->count == 0)
		table_print_head(client, runs);
	for (unsigned i = 0; i < count; i++) {
		results->status |= judge(&runs[i], client->options);
		go_on &= !runs[i].server_lost;
	}
	if (!client->options->json)
		table_print_rows(runs, count, results->count == 0);
	results->count += count;
	return go_on && !wakeup_signal();
}

static int conclude(const struct options *options, const struct results *results)
{
	bool printed = true;

	if (options->json)
		printed = json_print(options, results->runs, results->count);
	else
		table_print_foot(options, results->runs, results->count);
	if (options->histogram)
		chart_print(results->runs, results->count);
	if (fflush(stdout) != 0 || ferror(stdout) || !printed)
		return console_fail(EXIT_FAILURE, "cannot write the results: %s", strerror(errno));
	return results->status;
}

static void warn_if_throttled(const struct gyre_cpu_stats *before)
{
	struct gyre_cpu_stats after;

	if (gyre_cpu_stats(&after, sizeof(after)) == 0 &&
	    after.throttled_periods > before->throttled_periods)
		console_say("a CPU quota of %.3g throttled this run in %s of %s periods, so these "
			    "figures measure the quota; each end that polls needs a whole CPU",
			    (double)after.quota_ns / (double)after.period_ns,
			    label_count(after.throttled_periods - before->throttled_periods).text,
			    label_count(after.periods - before->periods).text);
}

static int measure_all(struct client *client)
{
	const struct options *options = client->options;
	size_t total = (size_t)options->size_count * options->mode_count;
	struct results results = { .runs = system_alloc(total, sizeof(*results.runs)) };
	struct gyre_cpu_stats cpu;

	gyre_cpu_stats(&cpu, sizeof(cpu));
	for (unsigned i = 0; i < options->size_count; i++) {
		if (!measure_size(client, options->sizes[i], &results))
			break;
	}
	int status = results.count ? conclude(options, &results) : results.status;

	warn_if_throttled(&cpu);
	free(results.runs);
	return status;
}

/* `child` is NULL if the server is not our own. */
static int run_client(const struct options *options, struct child *child)
{
	struct core_list_text cores = core_list_format(&options->client_cores, false);
	struct client client = {
		.options = options,
		.address = child ? child->report.text : options->addresses[0],
		.reactor_count = MIN(options->client_cores.count, options->connections),
	};
	struct gyre_opts opts;

	console_hold_log(GYRE_LOG_NOTICE, "");
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = cores.text;
	/* A reactor that gets no connection must not add to the CPU figure. */
	opts.reactor.mode = GYRE_MODE_EVENT;
	opts.relaxed_ordering = !options->strict_ordering;
	opts.pool_bytes = options->pool_bytes ?: opts.pool_bytes;
	opts.memory_windows = !options->no_windows;
	int error = gyre_start(&opts, &client.gyre);

	if (error)
		return console_fail(server_status_of_error(error), "%s", gyre_last_error());
	wakeup_init(MAX(WIND_UP_NS, options->timeout_given ? options->timeout_ns : 0));
	int status = child ? child_await(child) : EXIT_SUCCESS;

	if (status == EXIT_SUCCESS)
		status = measure_all(&client);
	gyre_stop(client.gyre, 0);
	return status;
}

static int run_both(const struct options *options)
{
	struct child child;

	if (child_start(&child, options))
		return EXIT_FAILURE;
	int client_status = run_client(options, &child);
	int server_status = child_stop(&child);

	return client_status ?: server_status;
}

int main(int argc, char **argv)
{
	static struct options options;

	standard_fds_fill();
	options_parse(&options, argc, argv);
	system_raise_file_limit();
	if (options.command == COMMAND_SERVE)
		return server_command(&options);

	int status = options.command == COMMAND_MEASURE_OWN ? run_both(&options)
							    : run_client(&options, NULL);

	wakeup_raise_signal();
	return status;
}
