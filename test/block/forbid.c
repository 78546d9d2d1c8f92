/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Runs a command with one of io_uring's system calls forbidden, as a container's seccomp profile
 * does. Usage: forbid io_uring_setup|io_uring_enter EPERM|ENOSYS|KILL COMMAND...
 */
#include <err.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "give a system call, an error and a command");

	unsigned call = strcmp(argv[1], "io_uring_enter") ? SYS_io_uring_setup : SYS_io_uring_enter;
	unsigned error = strcmp(argv[2], "ENOSYS") ? EPERM : ENOSYS;
	unsigned action =
		strcmp(argv[2], "KILL") ? SECCOMP_RET_ERRNO | error : SECCOMP_RET_KILL_PROCESS;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(rules) / sizeof(*rules), rules };

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0)
		err(77, "skipped: cannot install a seccomp filter");
	execvp(argv[3], argv + 3);
	err(EXIT_FAILURE, "cannot run %s", argv[3]);
}
