/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-keygen: writes a new pre-shared key to a file that only its owner can read. */
#include "console.h"
#include "standard_fds.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

static const char usage[] =
	"usage: gyre-keygen FILE\n"
	"\n"
	"Writes 32 random bytes to a new FILE, which only you can read. Copy it to\n"
	"the other side, and give both --key-file FILE.\n";

static int write_key(const char *path)
{
	unsigned char key[GYRE_KEY_BYTES];
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (fd < 0 && errno == EEXIST)
		return console_fail(EXIT_FAILURE,
				    "%s exists, and is left as it is; name a new file", path);
	if (fd < 0)
		return console_fail(EXIT_FAILURE, "cannot create %s: %s", path, strerror(errno));
	errno = ENOSPC; /* the cause of a short write */
	if (getrandom(key, sizeof(key), 0) == sizeof(key) &&
	    write(fd, key, sizeof(key)) == sizeof(key) && fsync(fd) == 0 && close(fd) == 0)
		return EXIT_SUCCESS;
	console_say("cannot write a key to %s: %s", path, strerror(errno));
	unlink(path);
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	const char *word = argc == 2 ? argv[1] : "-";

	standard_fds_fill();
	if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
		fputs(usage, stdout);
	else if (strcmp(word, "--version") == 0)
		printf("gyre-keygen %s\n", gyre_version());
	else if (*word == '-')
		return console_fail(EXIT_USAGE, "name one new file; see gyre-keygen --help");
	else
		return write_key(word);
	return EXIT_SUCCESS;
}
