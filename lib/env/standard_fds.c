/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeping the library's descriptors off the numbers of standard input, output and error.
 *
 * Moving a descriptor after it has been opened would leave a moment in which another thread can
 * print into it, and would miss those that DPDK, verbs and the resolver open. So the numbers are
 * taken beforehand. To the host a placeholder still acts as closed: reads and writes fail with
 * EBADF, exec does not pass it on, and dup2() replaces it.
 */
#include "env/standard_fds.h"

#include <fcntl.h>
#include <unistd.h>

#include "env/error.h"

int standard_fds_reserve(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) >= 0)
			continue;

		int placeholder = open("/dev/null", O_PATH | O_CLOEXEC);

		if (placeholder < 0)
			return fail_errno("descriptor %d is closed; open it, as /dev/null cannot "
					  "take its place",
					  fd);
		/* Another thread has taken the number meanwhile. */
		if (placeholder > STDERR_FILENO)
			close(placeholder);
	}
	return 0;
}
