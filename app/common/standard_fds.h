/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping a tool's files off the numbers of standard input, output and error. */
#ifndef APP_STANDARD_FDS_H
#define APP_STANDARD_FDS_H

#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/*
 * The first step of every tool's main(). If descriptor 1 or 2 is closed, the next file to be opened
 * gets that number, and with it the tool's messages. So /dev/null takes each closed one of 0 to 2,
 * in the direction that is not used: output that goes nowhere is still an error. Programs that the
 * tool runs inherit it.
 */
static inline void standard_fds_fill(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 &&
		    open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
			err(EXIT_FAILURE, "descriptor %d is closed, and /dev/null cannot fill it",
			    fd);
	}
}

#endif
