/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-sim: runs seeds in a child process, so that it can name the one that ends it in any way. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenario.h"

static const char usage[] = "usage: gyre-sim [--trace] [--keep-going] FIRST_SEED [LAST_SEED]\n";

static bool parse_seed(const char *text, uint64_t *seed)
{
	char *end;

	errno = 0;
	*seed = strtoull(text, &end, 10);
	return *text >= '0' && *text <= '9' && *end == '\0' && errno == 0 && *seed < UINT64_MAX;
}

/* Runs from `tally->seed` on, and leaves that at the seed which failed, if one did. */
static bool run_seeds(struct tally *tally, uint64_t last)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		scenario_run(tally->seed, tally);
		while (tally->seed < last)
			scenario_run(++tally->seed, tally);
		exit(0);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0) {
		perror("gyre-sim: cannot run a child process");
		exit(2);
	}
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT)
		fprintf(stderr, "seed %" PRIu64 " crashes: %s\n", tally->seed,
			strsignal(WTERMSIG(status)));
	return status == 0;
}

static void report(const struct tally *tally, uint64_t seeds, uint64_t failures)
{
	printf("%" PRIu64 " seeds, %" PRIu64 " failed; %" PRIu64 " steps, %" PRIu64
	       " times up, %" PRIu64 " links broken, %" PRIu64 " fences\n",
	       seeds, failures, tally->steps, tally->links, tally->breaks, tally->fences);
	printf("%" PRIu64 " calls: %" PRIu64 " replies, %" PRIu64 " not run, %" PRIu64
	       " may have run; %" PRIu64 " reruns of idempotent methods\n",
	       tally->calls, tally->replies, tally->not_run, tally->may_have_run, tally->reruns);
	printf("%" PRIu64 " bits flipped, %" PRIu64 " fences failed for a doubt, %" PRIu64
	       " moves to another live server\n",
	       tally->flips, tally->doubts, tally->site_changes);
	printf("%" PRIu64 " replies of unknown size, %" PRIu64 " streams with %" PRIu64
	       " messages, %" PRIu64 " children, %" PRIu64 " requests moved\n",
	       tally->unsized, tally->streams, tally->messages, tally->children, tally->moves);
	printf("%" PRIu64 " pieces through conduits, %" PRIu64 " of them void\n", tally->pieces,
	       tally->void_pieces);
}

int main(int argc, char **argv)
{
	static int tracing, keep_going;
	static const struct option options[] = {
		{ "trace", no_argument, &tracing, 1 },
		{ "keep-going", no_argument, &keep_going, 1 },
		{ 0 },
	};
	uint64_t first, last, failures = 0;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) == 0)
		continue;
	if (option != -1 || optind == argc || argc - optind > 2 ||
	    !parse_seed(argv[optind], &first) || !parse_seed(argv[argc - 1], &last) ||
	    last < first) {
		fputs(usage, stderr);
		return 2;
	}

	struct tally *tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (tally == MAP_FAILED) {
		perror("gyre-sim: cannot map memory");
		return 2;
	}
	sim.tracing = tracing;
	for (tally->seed = first; !run_seeds(tally, last); tally->seed++) {
		failures++;
		fprintf(stderr, "to see why: %s --trace %" PRIu64 "\n", argv[0], tally->seed);
		if (!keep_going || tally->seed == last)
			break;
	}
	report(tally, tally->seed - first + 1, failures);
	return failures > 0;
}
