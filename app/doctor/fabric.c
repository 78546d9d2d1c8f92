/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor fabric: diagnoses files or a pipe, or else what `collect` finds from this host. */
#include <err.h>
#include <errno.h>
#include <fabric.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "doctor.h"

#define SILENCE_MS 200 /* after which the user is told what the command waits for */

static int add_this_host(struct fabric *fabric)
{
	char *text;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		err(STATUS_UNUSABLE, "cannot scan");

	bool found = collect(out);

	fclose(out);

	int error = found ? fabric_add(fabric, "the scan", text, length) : -ENODEV;

	free(text);
	return error;
}

/* An empty pipe is what ssh and cron give a command that nobody has piped anything into. */
static bool has_piped_input(void)
{
	struct pollfd input = { .fd = STDIN_FILENO, .events = POLLIN };
	struct stat status;

	if (fstat(STDIN_FILENO, &status) < 0 || S_ISCHR(status.st_mode))
		return false;
	/* A slow pdsh is as silent as a pipe that nobody writes to, so no timeout can be right. */
	if (poll(&input, 1, SILENCE_MS) == 0)
		warnx("waiting for standard input; to scan this host instead, add </dev/null or "
		      "use "
		      "ssh -n");

	int first = getchar();

	if (first == EOF)
		warnx("standard input is empty, so this host is scanned");
	return ungetc(first, stdin) != EOF;
}

static int diagnose(struct fabric *fabric, char **files)
{
	int error = 0;

	if (!*files)
		error = has_piped_input() ? fabric_add_file(fabric, "-") : add_this_host(fabric);
	if (error == -ENODEV) {
		warnx("this host has no RDMA port to scan from; name files, or pipe output in");
		return error;
	}
	for (; *files && !error; files++)
		error = fabric_add_file(fabric, *files);

	int faults = error ? error : fabric_diagnose(fabric);

	if (faults < 0)
		warnx("%s", fabric_error(fabric));
	return faults;
}

enum status fabric_command(char **files, enum format format)
{
	static void (*const write[])(struct fabric *, FILE *) = {
		[FORMAT_TEXT] = fabric_write_text,
		[FORMAT_JSON] = fabric_write_json,
		[FORMAT_DOT] = fabric_write_dot,
	};
	struct fabric *fabric = fabric_new();
	int faults = diagnose(fabric, files);

	if (faults >= 0)
		write[format](fabric, stdout);
	fabric_free(fabric);
	if (faults < 0)
		return STATUS_UNUSABLE;
	return faults ? STATUS_FAULTY : STATUS_HEALTHY;
}
