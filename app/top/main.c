/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-top's command line: which process it means, and what is to be done with that. */
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <gyre/gyre.h>

#include "console.h"
#include "exporter.h"
#include "lines.h"
#include "print.h"
#include "screen.h"
#include "standard_fds.h"

#define SECONDS_MAX 3600
#define REFRESH_MIN 0.05

static const char usage[] =
	"usage: gyre-top [OPTION...] [PID]\n"
	"\n"
	"Shows a running Gyre process: its reactors, pool, servers, methods, links,\n"
	"calls, streams, groups and clients' identities. Without a PID it finds your\n"
	"processes, also in other containers of its network namespace; --list names\n"
	"those as PID@TAG. Without a terminal it acts as with --once.\n"
	"\n"
	"  --once                print the tables, and exit\n"
	"  --json                print everything as JSON, and exit\n"
	"  --list                print the processes; also with --json\n"
	"  --prometheus ADDRESS  serve metrics on PORT (loopback), HOST:PORT or *:PORT\n"
	"  --mode MODE           switch reactors to poll, event or adaptive, and exit\n"
	"  --reactor NUMBER      the one to switch, as the screen names it (all)\n"
	"  --interval SECONDS    between looks (1); 0 looks once: rates since the start\n"
	"  --timeout SECONDS     after which a reactor counts as stalled (0.5)\n"
	"  --rows COUNT          of each table that --once prints (40)\n"
	"  --help, --version\n"
	"\n"
	"On the screen, ? explains the keys and the columns, and q quits.\n"
	"Exit status: 0 done, 1 no process could be looked at, 2 a wrong command line.\n";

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

	for (int option, at = 0; (option = getopt_long(argc, argv, "h", options, &at)) != -1;) {
		const char *wanted = take_option(arguments, option);

		if (wanted)
			return console_fail(EXIT_USAGE, "--%s takes %s, not \"%s\"",
					    options[at].name, wanted, optarg);
	}
	if (argc - optind > 1)
		return console_fail(EXIT_USAGE, "give one PID, or none");
	if (optind < argc && !process_parse_id(&arguments->process, argv[optind]))
		return console_fail(EXIT_USAGE, "\"%s\" is not a PID; see gyre-top --list",
				    argv[optind]);

	bool prints = arguments->once || arguments->json || arguments->list;

	if (prints + !!arguments->prometheus + !!arguments->mode > 1)
		return console_fail(EXIT_USAGE,
				    "--prometheus and --mode go with neither each other "
				    "nor --once, --json or --list");
	if (arguments->reactor >= 0 && !arguments->mode)
		return console_fail(EXIT_USAGE, "--reactor is for --mode");
	if (arguments->list && arguments->process.pid)
		return console_fail(EXIT_USAGE, "--list takes no PID");
	return EXIT_SUCCESS;
}

static int list(const struct arguments *arguments)
{
	g_autoptr(json_t) listing = listing_of_all();
	g_autofree char *others = listing_explain_others(listing);

	listing_add_commands(listing, &arguments->process);
	json_object_del(listing, "others");
	if (arguments->json)
		print_json(listing);
	else
		print_processes(stdout, listing);
	if (others)
		console_say("%s", others);
	return EXIT_SUCCESS;
}

static int choose_only_process(struct process *process, json_t *listing)
{
	g_autofree char *others = listing_explain_others(listing);

	if (count_of(listing, "processes") == 0 && others)
		return console_fail(EXIT_FAILURE, "no Gyre process of yours is running, but %s",
				    others);
	if (count_of(listing, "processes") == 0)
		return console_fail(
			EXIT_FAILURE,
			"no Gyre process of yours is running in this network namespace");
	if (count_of(listing, "processes") > 1) {
		listing_add_commands(listing, process);
		console_say("several Gyre processes %s; give the PID of one, as it stands here:",
			    process->pid ? "have that PID" : "are running");
		print_processes(stderr, listing);
		return EXIT_FAILURE;
	}
	process_choose(process, record_at(listing, "processes", 0));
	return EXIT_SUCCESS;
}

/* A PID that is no Gyre process's in our namespace may be that of a foreign one. */
static int resolve_pid(struct process *process)
{
	g_autoptr(json_t) namesakes = listing_of_namesakes(process);

	if (count_of(namesakes, "processes") + count_of(namesakes, "others") == 0)
		return EXIT_SUCCESS;
	return choose_only_process(process, namesakes);
}

static int failure(const struct process *process)
{
	g_autofree char *error = printable(process->error);

	return console_fail(EXIT_FAILURE, "%s", error);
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
	g_autoptr(json_t) view =
		arguments->reactor >= 0 && arguments->runtime < 0 ? process_look(process) : NULL;

	if (count_of(view, "runtimes") > 1)
		return console_fail(EXIT_USAGE,
				    "process %s has several runtimes; give --reactor "
				    "RUNTIME.REACTOR, as --once shows it",
				    process_id(process).text);
	if (!process_set_mode(process, arguments->runtime, arguments->reactor, arguments->mode))
		return failure(process);
	return EXIT_SUCCESS;
}

/* A form that runs on reports a wrong PID at the start, and waits out a process that is stopped. */
static int run_on(struct arguments *arguments)
{
	struct process *process = &arguments->process;
	g_autoptr(json_t) hello = process->pid ? process_hello(process) : NULL;

	if (process->pid && !hello && !process->silent)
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

	if (access("/proc/net/unix", R_OK) != 0)
		return console_fail(EXIT_FAILURE,
				    "cannot read /proc/net/unix, to find processes: %s",
				    strerror(errno));
	if (arguments->list)
		return list(arguments);
	if (arguments->process.pid && resolve_pid(&arguments->process) != EXIT_SUCCESS)
		return EXIT_FAILURE;
	if (arguments->prometheus || live)
		return run_on(arguments);

	g_autoptr(json_t) listing = arguments->process.pid ? NULL : listing_of_all();

	if (listing && choose_only_process(&arguments->process, listing) != EXIT_SUCCESS)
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
