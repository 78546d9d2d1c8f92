/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor's command line. */
#include <err.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include <gyre/gyre.h>

#include "doctor.h"
#include "standard_fds.h"
#include "units.h"

static const char usage[] =
	"usage: gyre-doctor [--json]                          check this host\n"
	"       gyre-doctor fabric [--json | --dot] [FILE...]  find faults across hosts\n"
	"       gyre-doctor collect                            print this host's part, for fabric\n"
	"       gyre-doctor ping [OPTION...] ADDRESS           reach a server, step by step\n"
	"\n"
	"fabric reads FILEs or a pipe, with the output of collect or of ibstat, rdma, ip,\n"
	"iblinkinfo, perfquery and their like, in any mix; 32 MiB at most in all. With no\n"
	"input it checks this host, and scans the InfiniBand fabric.\n"
	"\n"
	"  --json             print findings and notes as JSON\n"
	"  --dot              print the cabling as a Graphviz picture\n"
	"  --timeout SECONDS  for all of ping, lookups included (3 for each address)\n"
	"  --method NUMBER    for ping to call; its handler runs (1023, which has none)\n"
	"  --size BYTES       of ping's large call, as in 1m; more than a frame needs --method\n"
	"  --greeting TEXT    for ping to show the server's on_open; or --greeting-file FILE\n"
	"  --help, --version\n"
	"\n" KEYS_USAGE "\n"
	"Exit status: 0 no fault, 1 faults, 2 unusable input.\n";

struct arguments {
	enum format format;
	struct ping_opts ping;
	bool ping_options;
};

static void take_option(struct arguments *arguments, int option)
{
	double seconds;
	uint64_t bytes;

	switch (option) {
	case 'j':
	case 'd':
		if (arguments->format != FORMAT_TEXT)
			errx(STATUS_UNUSABLE, "give one of --json and --dot");
		arguments->format = option == 'j' ? FORMAT_JSON : FORMAT_DOT;
		return;
	case 't':
		if (!parse_real(optarg, 0.001, (double)GYRE_TIMEOUT_MAX / GYRE_SEC, &seconds))
			errx(STATUS_UNUSABLE, "--timeout takes from 0.001 to 3600 seconds");
		arguments->ping.timeout_ns = (uint64_t)(seconds * GYRE_SEC);
		break;
	case 'm':
		if (!parse_count(optarg, 0, GYRE_METHODS - 1, &arguments->ping.method))
			errx(STATUS_UNUSABLE, "--method takes a number below %u", GYRE_METHODS);
		break;
	case 's':
		if (!parse_size(optarg, 1, GYRE_PAYLOAD_MAX, &bytes))
			errx(STATUS_UNUSABLE,
			     "--size takes from 1 byte to 1g, as in 512, 4k or 1m");
		arguments->ping.size = bytes;
		break;
	case 'g':
		arguments->ping.greeting = optarg;
		break;
	case 'G':
		arguments->ping.greeting_file = optarg;
		break;
	case 'h':
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case 'V':
		printf("gyre-doctor %s\n", gyre_version());
		exit(EXIT_SUCCESS);
	default:
		if (!keys_take(&arguments->ping.keys, option, optarg))
			errx(STATUS_UNUSABLE, "see gyre-doctor --help");
	}
	arguments->ping_options = true;
}

static enum status run(struct arguments *arguments, char **operands)
{
	enum format format = arguments->format;

	if (operands[0] && !strcmp(operands[0], "ping")) {
		if (!operands[1] || operands[2] || format != FORMAT_TEXT)
			errx(STATUS_UNUSABLE, "ping takes one address, and no --json or --dot");
		arguments->ping.address = operands[1];
		return ping_command(&arguments->ping);
	}
	if (arguments->ping_options)
		errx(STATUS_UNUSABLE,
		     "--timeout, --method, --size, --greeting and the keys are for ping");
	if (!operands[0]) {
		if (format == FORMAT_DOT)
			errx(STATUS_UNUSABLE, "--dot is for fabric");
		return host_command(format);
	}
	if (!strcmp(operands[0], "fabric"))
		return fabric_command(operands + 1, format);
	if (strcmp(operands[0], "collect") != 0)
		errx(STATUS_UNUSABLE, "no such command; there are fabric, collect and ping");
	if (operands[1] || format != FORMAT_TEXT)
		errx(STATUS_UNUSABLE, "collect takes no arguments");
	return collect_command();
}

int main(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "dot", no_argument, NULL, 'd' },
		{ "timeout", required_argument, NULL, 't' },
		{ "method", required_argument, NULL, 'm' },
		{ "size", required_argument, NULL, 's' },
		{ "greeting", required_argument, NULL, 'g' },
		{ "greeting-file", required_argument, NULL, 'G' },
		KEYS_OPTIONS,
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	struct arguments arguments = {
		.ping = { .method = GYRE_METHOD_PING },
	};

	standard_fds_fill();
	for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;)
		take_option(&arguments, option);

	enum status status = run(&arguments, argv + optind);

	if (fflush(stdout) || ferror(stdout))
		err(STATUS_UNUSABLE, "cannot write the report");
	return (int)status;
}
