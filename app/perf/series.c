/* SPDX-License-Identifier: BSD-3-Clause */

/* A series: the runs of one size, from connecting to the comparison of their rounds. */
#include "series.h"

#include "console.h"
#include "system.h"
#include "units.h"
#include "wakeup.h"

#include <errno.h>
#include <sys/param.h>

#define WARM_UP_MAX_NS (200 * GYRE_MSEC)

struct series {
	const struct options *options;
	struct channels channels;
	struct payloads payloads;
	struct run *runs; /* one for each mode */
};

static int check_sizes(const struct series *series)
{
	uint32_t limit = channels_stats(&series->channels).max_payload;

	for (unsigned i = 0; i < series->options->size_count; i++) {
		if (series->options->sizes[i] > limit)
			return console_fail(EXIT_FAILURE,
					    "%s is over the server's limit of %s; lower --size, or "
					    "start the server with --max-size %zu",
					    label_size(series->options->sizes[i]).text,
					    label_size(limit).text,
					    (size_t)series->options->sizes[i]);
	}
	return EXIT_SUCCESS;
}

/* Any other failure of this trial call is left for the run to meet and to count. */
static int check_mix(const struct series *series, const struct client *client)
{
	struct perf_disk_args args = { 0 };
	struct gyre_call call = { .method = PERF_DISK_WRITE,
				  .args = &args,
				  .args_len = sizeof(args) };
	struct gyre_result answer;

	if (series->options->op == OP_MIX &&
	    gyre_call_blocking(series->channels.connections[0].channel, &call, &answer,
			       sizeof(answer), NULL) == -ENOSYS)
		return console_fail(EXIT_FAILURE,
				    "the gyre-perf at %s is too old for --op mix; upgrade it",
				    client->address);
	return EXIT_SUCCESS;
}

/* Returns whether another round should follow. */
static bool run_round(struct series *series, unsigned round, unsigned rounds)
{
	const struct options *options = series->options;
	uint64_t length = rounds_length(options->duration_ns, options->rate, round, rounds);
	/* The first warm-up is as long as that of a whole run, since the links are new. */
	struct turn turn = {
		.warm_up_ns = MIN((round ? length : options->duration_ns) / 10, WARM_UP_MAX_NS),
		.length_ns = length,
	};
	bool time_left = false;

	for (unsigned place = 0; place < options->mode_count; place++) {
		struct run *run = &series->runs[rounds_mode_at(round, place, options->mode_count)];

		run_take_turn(run, &turn);
		if (run->result->server_lost || wakeup_signal())
			return false;
		time_left |= run->elapsed_ns < options->duration_ns;
	}
	/* Calls that take longer than a round use the time up in fewer of them. */
	return time_left || options->rate > 0;
}

/* Returns how many runs have had a turn. */
static unsigned compare_runs(const struct series *series)
{
	const struct run *poll = NULL;
	unsigned count = 0;

	for (; count < series->options->mode_count && series->runs[count].result->rounds; count++) {
		if (!poll && series->runs[count].result->mode == GYRE_MODE_POLL)
			poll = &series->runs[count];
	}
	for (const struct run *run = series->runs; run < series->runs + count; run++) {
		struct result *result = run->result;
		unsigned shared = poll ? MIN(result->rounds, poll->result->rounds) : 0;

		result->round_p50 = rounds_spread(run->round_p50, NULL, result->rounds);
		result->vs_poll =
			rounds_spread(run->round_p50, poll ? poll->round_p50 : NULL, shared);
	}
	return count;
}

static unsigned run_rounds(struct series *series, struct client *client, struct result *results)
{
	const struct options *options = series->options;
	unsigned rounds =
		options->mode_count > 1 ? rounds_count(options->duration_ns, options->rate) : 1;

	series->runs = system_alloc(options->mode_count, sizeof(*series->runs));
	for (unsigned i = 0; i < options->mode_count; i++)
		run_init(&series->runs[i], client, &series->channels, &series->payloads,
			 &results[i]);
	console_release_log();
	for (unsigned round = 0; round < rounds && run_round(series, round, rounds);)
		round++;
	return compare_runs(series);
}

int series_measure(struct client *client, uint32_t size, struct result *results, unsigned *count)
{
	const struct options *options = client->options;
	struct series series = { .options = options };

	for (unsigned i = 0; i < options->mode_count; i++) {
		results[i].mode = options->modes[i];
		results[i].size = size;
	}

	int status = channels_open(&series.channels, client, options->modes[0]);

	if (status == EXIT_SUCCESS)
		status = check_sizes(&series) ?: check_mix(&series, client)
				 ?: payloads_create(&series.payloads, client->gyre,
						    run_payload_count(client), size,
						    options->segments);
	*count = status == EXIT_SUCCESS ? run_rounds(&series, client, results) : 0;
	/* Spinning would slow the control thread, which closes these links and makes the next. */
	client_set_mode(client, GYRE_MODE_EVENT);
	channels_close(&series.channels);
	payloads_destroy(&series.payloads);
	for (unsigned i = 0; series.runs && i < options->mode_count; i++)
		run_fini(&series.runs[i]);
	free(series.runs);
	console_progress(NULL);
	return status;
}
