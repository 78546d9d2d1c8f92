/* SPDX-License-Identifier: BSD-3-Clause */

/* The results as JSON for programs. */
#include "report.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>

/* Enough digits for any figure, and too few to show a double's rounding. */
#define FORMAT (JSON_INDENT(2) | JSON_REAL_PRECISION(12))

/* A figure that could not be measured is null. */
static json_t *figure(double value)
{
	return isfinite(value) ? json_real(round(value * 1000) / 1000) : json_null();
}

static json_t *count_of(uint64_t count)
{
	return json_integer((json_int_t)count);
}

static json_t *pack_spread(struct spread spread)
{
	return json_pack("{so so so}", "low", figure(spread.low), "median", figure(spread.median),
			 "high", figure(spread.high));
}

static json_t *pack_latency(const struct histogram *calls)
{
	return json_pack("{so so so so}", "p50", figure(latency_us(calls, 0.5)), "p99",
			 figure(latency_us(calls, 0.99)), "p999", figure(latency_us(calls, 0.999)),
			 "max", figure(latency_us(calls, 1)));
}

static json_t *pack_kind(const struct result *result, enum mix_kind kind)
{
	const struct histogram *calls = &result->mix_latency[kind];
	double rate = result_rate(result, calls);

	return json_pack("{so so so so}", "calls", count_of(calls->count), "calls_per_s",
			 figure(rate), "bytes_per_s", figure(rate * result->size), "latency_us",
			 pack_latency(calls));
}

static json_t *pack_mix(const struct options *options, const struct result *result)
{
	if (options->op != OP_MIX)
		return json_null();
	return json_pack("{so so so so}", "read_percent", count_of(options->read_percent),
			 "delay_us", count_of(options->delay_us), "reads",
			 pack_kind(result, MIX_READ), "writes", pack_kind(result, MIX_WRITE));
}

static json_t *pack_rails(const struct options *options, const struct rail_loads *carried)
{
	json_t *rails = options->spread ? json_array() : json_null();

	for (const struct rail_load *rail = carried->rails; rail < carried->rails + carried->count;
	     rail++) {
		json_t *entry = json_pack("{ss so so}", "address", rail->address, "calls",
					  count_of(rail->calls), "bytes", count_of(rail->bytes));

		if (json_array_append_new(rails, entry) != 0) {
			json_decref(rails);
			return NULL;
		}
	}
	return rails;
}

static json_t *pack_paths(const double bytes[PERF_PATH_COUNT])
{
	if (isnan(bytes[0]))
		return json_null();
	return json_pack("{so so so}", "windows", count_of((uint64_t)bytes[PERF_PATH_WINDOWS]),
			 "conduit", count_of((uint64_t)bytes[PERF_PATH_CONDUIT]), "frames",
			 count_of((uint64_t)bytes[PERF_PATH_FRAMES]));
}

static json_t *pack_run(const struct options *options, const struct result *result)
{
	const struct {
		const char *key;
		json_t *value;
	} fields[] = {
		{ "transport", json_string(result->transport) },
		{ "mode", json_string(gyre_mode_name(result->mode)) },
		{ "server_mode", json_pack("s?", result->server_mode) },
		{ "op", json_string(options_op_name(options)) },
		{ "size", count_of(result->size) },
		{ "depth", count_of(options->depth) },
		{ "connections", count_of(options->connections) },
		{ "verify", json_boolean(options->verify) },
		{ "checked",
		  json_boolean(!result->sealed && options_checked(options, result->transport)) },
		{ "sealed", json_boolean(result->sealed) },
		{ "calls", count_of(result->latency.count) },
		{ "errors", count_of(result->faults.errors) },
		{ "wrong_bytes", count_of(result->faults.wrong_bytes) },
		{ "repeats", count_of(result->faults.repeats) },
		{ "reconnects", count_of(result->reconnects) },
		{ "unsent", count_of(result->unsent) },
		{ "calls_per_s", figure(result->calls_per_s) },
		{ "bytes_per_s", figure(result->calls_per_s * result->size) },
		{ "doorbells_per_call", figure(result->doorbells) },
		{ "signalled_per_call", figure(result->signalled) },
		{ "bulk_bytes",
		  json_pack("{so so}", "client", pack_paths(result->client_paths), "server",
			    result->server_lost ? json_null() : pack_paths(result->server_paths)) },
		{ "latency_us", pack_latency(&result->latency) },
		{ "mix", pack_mix(options, result) },
		{ "rails", pack_rails(options, &result->carried) },
		{ "cpu_percent", json_pack("{so so}", "client", figure(result->client_cpu),
					   "server", figure(result->server_cpu)) },
		{ "rounds", count_of(result->rounds) },
		{ "rounds_disagree", json_boolean(result_rounds_disagree(result)) },
		{ "round_p50_us", pack_spread(result->round_p50) },
		{ "vs_poll", pack_spread(result->vs_poll) },
	};
	json_t *run = json_object();
	int failed = 0;

	for (size_t i = 0; i < sizeof(fields) / sizeof(*fields); i++)
		failed |= json_object_set_new(run, fields[i].key, fields[i].value);
	if (failed) {
		json_decref(run);
		return NULL;
	}
	return run;
}

bool json_print(const struct options *options, const struct result *results, unsigned count)
{
	json_t *runs = json_array();
	int failed = 0;

	for (unsigned i = 0; i < count; i++)
		failed |= json_array_append_new(runs, pack_run(options, &results[i]));

	json_t *root = json_pack("{so}", "runs", runs);

	failed = failed || json_dumpf(root, stdout, FORMAT) != 0 || putchar('\n') == EOF;
	json_decref(root);
	return !failed;
}
