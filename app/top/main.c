/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-top's command line, and the forms of it that print once. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <gyre/gyre.h>

#include "console.h"
#include "exporter.h"
#include "page.h"
#include "screen.h"
#include "standard_fds.h"

#define SECONDS_MAX 3600
#define REFRESH_MIN 0.05

static const char usage[] =
	"usage: gyre-top [OPTION...] [PID]\n"
	"\n"
	"Shows a Gyre process live: reactors, pool, servers, methods, links and calls in flight.\n"
	"Without a PID it finds your processes. Without a terminal it acts as with --once.\n"
	"\n"
	"  --once                print the tables, and exit\n"
	"  --json                print everything as JSON, and exit\n"
	"  --list                print the processes; also with --json\n"
	"  --prometheus ADDRESS  serve metrics on PORT (loopback), HOST:PORT or :PORT\n"
	"  --mode MODE           switch reactors to poll, event or adaptive, and exit\n"
	"  --reactor NUMBER      the one to switch, as the screen names it (all)\n"
	"  --interval SECONDS    between looks (1); 0 prints at once, with rates since the start\n"
	"  --timeout SECONDS     after which a reactor counts as stalled (0.5)\n"
	"  --rows COUNT          of each table that --once prints (40)\n"
	"  --help, --version\n"
	"\n"
	"Keys: 0 to 6 and Tab choose a table, arrows move, m switches a reactor's mode, q quits.\n"
	"Exit status: 0 done, 1 no process could be looked at, 2 a mistake on the command line.\n";

struct arguments {
	struct process process;
	bool once, json, list;
	const char *prometheus;
	const char *mode;
	int64_t runtime, reactor; /* or -1 */
	double interval_s;
	uint32_t rows;
};

static bool parse_mode(const char *name, const char **mode)
{
	for (enum gyre_mode each = GYRE_MODE_POLL; (*mode = gyre_mode_name(each)); each++) {
		if (strcmp(*mode, name) == 0)
			return true;
	}
	return false;
}

/* "REACTOR" or "RUNTIME.REACTOR". */
static bool parse_reactor(const char *name, struct arguments *arguments)
{
	g_auto(GStrv) parts = g_strsplit(name, ".", 2);
	uint32_t value;

	arguments->reactor = -1;
	for (char **part = parts; *part; part++) {
		if (!parse_count(*part, 0, UINT32_MAX, &value))
			return false;
		arguments->runtime = arguments->reactor;
		arguments->reactor = value;
	}
	return arguments->reactor >= 0;
}

/* Returns what the option takes, if it was given something else; or NULL. */
static const char *take_option(struct arguments *arguments, int option)
{
	double seconds;

	switch (option) {
	case 'o':
		arguments->once = true;
		return NULL;
	case 'j':
		arguments->json = true;
		return NULL;
	case 'l':
		arguments->list = true;
		return NULL;
	case 'p':
		arguments->prometheus = optarg;
		return NULL;
	case 'm':
		return parse_mode(optarg, &arguments->mode) ? NULL : "poll, event or adaptive";
	case 'r':
		return parse_reactor(optarg, arguments) ? NULL : "REACTOR or RUNTIME.REACTOR";
	case 'i':
		return parse_real(optarg, 0, SECONDS_MAX, &arguments->interval_s)
			       ? NULL
			       : "from 0 to 3600 seconds";
	case 't':
		if (!parse_real(optarg, 0.001, SECONDS_MAX, &seconds))
			return "from 0.001 to 3600 seconds";
		arguments->process.timeout_ms = (uint32_t)(seconds * 1000 + 0.5);
		return NULL;
	case 'n':
		return parse_count(optarg, 1, UINT32_MAX, &arguments->rows) ? NULL
									    : "a count from 1";
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case 'V':
		printf("gyre-top %s\n", gyre_version());
		exit(EXIT_SUCCESS);
	default:
		exit(console_fail(EXIT_USAGE, "see gyre-top --help"));
	}
}

static int parse(struct arguments *arguments, int argc, char **argv)
{
	static const struct option options[] = {
		{ "once", no_argument, NULL, 'o' },
		{ "json", no_argument, NULL, 'j' },
		{ "list", no_argument, NULL, 'l' },
		{ "prometheus", required_argument, NULL, 'p' },
		{ "mode", required_argument, NULL, 'm' },
		{ "reactor", required_argument, NULL, 'r' },
		{ "interval", required_argument, NULL, 'i' },
		{ "timeout", required_argument, NULL, 't' },
		{ "rows", required_argument, NULL, 'n' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	uint32_t pid = 0;

	for (int option, at = 0; (option = getopt_long(argc, argv, "h", options, &at)) != -1;) {
		const char *wanted = take_option(arguments, option);

		if (wanted)
			return console_fail(EXIT_USAGE, "--%s takes %s, not \"%s\"",
					    options[at].name, wanted, optarg);
	}
	if (argc - optind > 1)
		return console_fail(EXIT_USAGE, "give one PID, or none");
	if (optind < argc && !parse_count(argv[optind], 1, INT_MAX, &pid))
		return console_fail(EXIT_USAGE, "\"%s\" is not a PID; see gyre-top --list",
				    argv[optind]);
	arguments->process.pid = (pid_t)pid;

	bool prints = arguments->once || arguments->json || arguments->list;

	if (prints + !!arguments->prometheus + !!arguments->mode > 1)
		return console_fail(EXIT_USAGE,
				    "--prometheus and --mode go with neither each other "
				    "nor --once, --json or --list");
	if (arguments->reactor >= 0 && !arguments->mode)
		return console_fail(EXIT_USAGE, "--reactor is for --mode");
	if (arguments->list && pid)
		return console_fail(EXIT_USAGE, "--list takes no PID");
	return EXIT_SUCCESS;
}

static void print_lines(FILE *out, const GPtrArray *lines)
{
	for (unsigned i = 0; i < lines->len; i++)
		fprintf(out, "%s\n", ((const struct line *)lines->pdata[i])->text);
}

/* In ASCII, so that no control character of any kind reaches a terminal. */
static void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
	putchar('\n');
}

static void print_processes(FILE *out, const json_t *processes)
{
	g_autoptr(GPtrArray) lines = lines_new();

	page_processes(lines, processes, 0, SIZE_MAX);
	print_lines(out, lines);
}

static int list(const struct arguments *arguments)
{
	g_autoptr(json_t) all = json_pack("{so}", "processes", process_find_all());

	if (arguments->json)
		print_json(all);
	else
		print_processes(stdout, json_object_get(all, "processes"));
	return EXIT_SUCCESS;
}

static int find_only_process(struct process *process)
{
	g_autoptr(json_t) found = process_find_all();

	if (json_array_size(found) == 0)
		return console_fail(EXIT_FAILURE, "no Gyre process of yours is running");
	if (json_array_size(found) > 1) {
		console_say("several Gyre processes are running; give the PID of one:");
		print_processes(stderr, found);
		return EXIT_FAILURE;
	}
	process->pid = (pid_t)number(json_array_get(found, 0), "pid");
	return EXIT_SUCCESS;
}

static int failure(const struct process *process)
{
	g_autoptr(GPtrArray) lines = lines_new();

	return console_fail(EXIT_FAILURE, "%s",
			    lines_add(lines, STYLE_PLAIN, "%s", process->error)->text);
}

static void print_tables(const json_t *view, size_t rows)
{
	g_autoptr(GPtrArray) lines = lines_new();

	page_summary(lines, view, SIZE_MAX);
	for (enum section section = 0; section < SECTIONS; section++) {
		if (page_section_size(view, section) == 0)
			continue;
		lines_add(lines, STYLE_PLAIN, "%s", "");
		page_section(lines, view, section, 0, rows);
	}
	print_lines(stdout, lines);
}

static int print_once(struct arguments *arguments)
{
	g_autoptr(json_t) before = NULL;

	if (arguments->interval_s > 0) {
		before = process_look(&arguments->process);
		if (!before)
			return failure(&arguments->process);
		g_usleep((unsigned long)(arguments->interval_s * G_USEC_PER_SEC));
	}

	g_autoptr(json_t) view = process_look(&arguments->process);

	if (!view)
		return failure(&arguments->process);
	figures_add(view, before);
	if (arguments->json)
		print_json(view);
	else
		print_tables(view, arguments->rows);
	return EXIT_SUCCESS;
}

static int switch_mode(struct arguments *arguments)
{
	struct process *process = &arguments->process;
	g_autoptr(GPtrArray) sockets = process_sockets(process);

	if (sockets && sockets->len > 1 && arguments->reactor >= 0 && arguments->runtime < 0)
		return console_fail(EXIT_USAGE,
				    "process %d has several runtimes; give --reactor "
				    "RUNTIME.REACTOR, as --once shows it",
				    process->pid);
	if (!process_set_mode(process, arguments->runtime, arguments->reactor, arguments->mode))
		return failure(process);
	return EXIT_SUCCESS;
}

/* A form that runs on reports a wrong PID at the start, and waits out a process that is stopped. */
static int run_on(struct arguments *arguments)
{
	struct process *process = &arguments->process;

	if (process->pid && !process_is_open(process))
		return failure(process);
	if (arguments->prometheus)
		return exporter_run(process, arguments->prometheus);
	return screen_run(process, MAX(arguments->interval_s, REFRESH_MIN));
}

static int run(struct arguments *arguments)
{
	bool live = !arguments->once && !arguments->json && !arguments->mode &&
		    isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) &&
		    g_strcmp0(getenv("TERM"), "dumb") != 0;

	if (arguments->list)
		return list(arguments);
	if (arguments->prometheus || live)
		return run_on(arguments);
	if (!arguments->process.pid && find_only_process(&arguments->process) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	return arguments->mode ? switch_mode(arguments) : print_once(arguments);
}

int main(int argc, char **argv)
{
	struct arguments arguments = {
		.process.timeout_ms = 500,
		.runtime = -1,
		.reactor = -1,
		.interval_s = 1,
		.rows = 40,
	};

	standard_fds_fill();

	int status = parse(&arguments, argc, argv);

	if (status == EXIT_SUCCESS)
		status = run(&arguments);
	if (fflush(stdout) || ferror(stdout))
		return console_fail(EXIT_FAILURE, "cannot write: %s", strerror(errno));
	return status;
}
