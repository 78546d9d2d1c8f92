/* SPDX-License-Identifier: BSD-3-Clause */

/* The results as a table for people, within 80 columns. */
#include "report.h"

#include "units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define NAME_COLUMNS "%7s %-8s"
#define CALL_COLUMNS " %6s %6s %6s %6s %7s %7s %5s"
#define CPU_COLUMNS  " %6s %6s\n"

static const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/* Three digits where they fit, as in 0.31, 12.3 and 1234. */
static struct label label_real(double value, const char *unit)
{
	if (isnan(value))
		return label_printf("-");
	return label_printf("%.*f%s", value < 9.995 ? 2 : value < 99.95 ? 1 : 0, value, unit);
}

static struct label label_latency(double us)
{
	return us >= 999999.5 ? label_real(us / 1e6, " s") : label_real(us, "");
}

static struct label label_rate(double per_s)
{
	if (per_s >= 999500)
		return label_real(per_s / 1e6, " M");
	return per_s >= 999.5 ? label_real(per_s / 1e3, " k") : label_real(per_s, "");
}

static struct label label_cpu(double percent)
{
	if (isnan(percent))
		return label_printf("-");
	return label_printf("%.*f%%", percent < 9.95 ? 1 : 0, percent);
}

static void print_load(const struct options *options, const struct result *first)
{
	const char *transport = first->transport;

	printf("%s over %s", options_op_name(options), transport);
	if (options->command == COMMAND_MEASURE_OWN && !options->transport)
		printf(" (%s RDMA port is active)", strcmp(transport, "rdma") == 0 ? "an" : "no");
	printf(", depth %u", options->depth);
	if (options->connections > 1)
		printf(" on each of %u connections", options->connections);
	if (options->spread)
		printf(", spread");
	if (options->idle)
		printf(", %u idle connection%s", options->idle, plural(options->idle));
	if (options->segments > 1)
		printf(", %u segments", options->segments);
	if (options->rate > 0)
		printf(", %.10g calls/s offered", options->rate);
	if (first->sealed)
		printf(", sealed");
	else if (options_checked(options, transport))
		printf(", with CRC32C");
	printf(", %g s a run", (double)options->duration_ns / GYRE_SEC);
	if (first->rounds > 1)
		printf(" in %u rounds", first->rounds);
	putchar('\n');
}

static void print_cores(const struct core_list *cores)
{
	printf("on core%s %s", plural(cores->count), core_list_format(cores, false).text);
}

static void print_placement(const struct client *client)
{
	const struct options *options = client->options;
	struct core_list used = options->client_cores;

	used.count = client->reactor_count;
	printf("client ");
	print_cores(&used);
	if (options->command == COMMAND_MEASURE_AT) {
		printf(", server at %s\n", client->address);
		return;
	}
	printf(", its own server ");
	print_cores(&options->server_cores);
	if (cores_overlap(&used, &options->server_cores))
		printf("\nthey share a core, so an end that spins keeps the other waiting");
	putchar('\n');
}

void table_print_head(const struct client *client, const struct result *first)
{
	print_load(client->options, first);
	if (client->options->op == OP_MIX)
		printf("%u%% reads, and each call is answered after %u us\n",
		       client->options->read_percent, client->options->delay_us);
	print_placement(client);
	printf("\n%18s%s%24s%s\n", "", "---- round trip in us ----", "", "--- CPU ---");
	printf(NAME_COLUMNS CALL_COLUMNS CPU_COLUMNS, "size", "mode", "p50", "p99", "p99.9", "max",
	       "vs poll", "calls/s", "MB/s", "client", "server");
}

/* The columns that a run has in common with the reads and the writes of its mix. */
static void print_calls(const struct result *result, const struct histogram *calls,
			const char *vs_poll)
{
	double rate = result_rate(result, calls);

	printf(CALL_COLUMNS, label_latency(latency_us(calls, 0.5)).text,
	       label_latency(latency_us(calls, 0.99)).text,
	       label_latency(latency_us(calls, 0.999)).text,
	       label_latency(latency_us(calls, 1)).text, vs_poll, label_rate(rate).text,
	       label_real(rate * result->size / 1e6, "").text);
}

/* All calls of a run have one size, so a rail's share of the calls is its share of the bytes. */
static void print_rail(const struct result *result, const struct rail_load *rail)
{
	double share =
		result->latency.count ? (double)rail->calls / (double)result->latency.count : 0;

	printf("%8s%3.0f%%, %5s MB/s on %s\n", "", 100 * share,
	       label_real(share * result->calls_per_s * result->size / 1e6, "").text,
	       rail->address);
}

static void print_row(const struct result *result)
{
	static const char *const kinds[] = { [MIX_READ] = "  reads", [MIX_WRITE] = "  writes" };

	printf(NAME_COLUMNS, label_size(result->size).text, gyre_mode_name(result->mode));
	print_calls(result, &result->latency, label_real(result->vs_poll.median, "x").text);
	printf(CPU_COLUMNS, label_cpu(result->client_cpu).text, label_cpu(result->server_cpu).text);
	for (unsigned kind = 0; kind < MIX_KINDS; kind++) {
		if (result->mix_latency[kind].count == 0)
			continue;
		printf(NAME_COLUMNS, "", kinds[kind]);
		print_calls(result, &result->mix_latency[kind], "");
		putchar('\n');
	}
	for (unsigned i = 0; i < result->carried.count; i++)
		print_rail(result, &result->carried.rails[i]);
}

static void print_disagreement(const struct result *result)
{
	printf("%8s(the rounds disagree: p50 %s to %s", "",
	       label_latency(result->round_p50.low).text,
	       label_latency(result->round_p50.high).text);
	if (result->vs_poll.low < result->vs_poll.high)
		printf(", vs poll %s to %s", label_real(result->vs_poll.low, "x").text,
		       label_real(result->vs_poll.high, "x").text);
	puts(")");
}

static void print_remarks(const struct result *result)
{
	if (result_rounds_disagree(result))
		print_disagreement(result);
	if (result->server_mode && strcmp(result->server_mode, gyre_mode_name(result->mode)) != 0)
		printf("%8s(the server was in %s mode)\n", "", result->server_mode);
	if (result->unsent)
		printf("%8s(it fell behind the rate, and left %s call%s unsent)\n", "",
		       label_count(result->unsent).text, plural(result->unsent));
}

void table_print_rows(const struct result *results, unsigned count, bool first)
{
	if (count > 1 && !first)
		putchar('\n');
	for (unsigned i = 0; i < count; i++) {
		print_row(&results[i]);
		print_remarks(&results[i]);
	}
	fflush(stdout);
}

static void print_total(const char *before, uint64_t count, const char *noun)
{
	printf("%s%s %s%s", before, label_count(count).text, noun, plural(count));
}

void table_print_foot(const struct options *options, const struct result *results, unsigned count)
{
	uint64_t calls = 0, errors = 0, reconnects = 0, wrong_bytes = 0, repeats = 0;

	for (unsigned i = 0; i < count; i++) {
		calls += results[i].latency.count;
		errors += results[i].faults.errors;
		reconnects += results[i].reconnects;
		wrong_bytes += results[i].faults.wrong_bytes;
		repeats += results[i].faults.repeats;
	}
	print_total("\n", calls, "call");
	print_total(", ", errors, "error");
	print_total(", ", reconnects, "reconnect");
	if (options->verify) {
		print_total(", ", wrong_bytes, "wrong byte");
		print_total(", ", repeats, "handler");
		printf(" run twice");
	}
	putchar('\n');
}
