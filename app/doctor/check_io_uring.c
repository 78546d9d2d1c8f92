/* SPDX-License-Identifier: BSD-3-Clause */

/* Checks whether a process like this one may use io_uring, which gyre-block prefers. */
#include <errno.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checkup.h"

#define ALLOW_IN_SECCOMP                                                                           \
	"allow io_uring_setup, io_uring_enter and io_uring_register in the seccomp profile"

/* Returns 0 or an errno. The ring stays open, so this is for a process that is about to exit. */
static int try_ring(void)
{
	struct io_uring_params params = { 0 };
	long ring = syscall(SYS_io_uring_setup, 1, &params);

	if (ring < 0 || syscall(SYS_io_uring_enter, ring, 0, 0, 0, NULL, 0) < 0)
		return errno;
	/* Linux 5.6 brought this feature together with the operations that gyre-block needs. */
	return params.features & IORING_FEAT_RW_CUR_POS ? 0 : EOPNOTSUPP;
}

/*
 * A child makes the calls, since a seccomp filter may answer by killing. Returns the child's wait
 * status, in which the exit code is an errno or 0; or -1 if there was no child to wait for.
 */
static int try_in_child(void)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(try_ring());
	}
	return child > 0 && waitpid(child, &status, 0) == child ? status : -1;
}

static void report_refusal(struct checkup *checkup, int error)
{
	const char *disabled = survey_read(checkup->survey, "/proc/sys/kernel/io_uring_disabled");
	bool filtered = !strcmp(survey_status(checkup->survey, "Seccomp"), "2");
	const char *cause = "The kernel refuses";
	const char *fix = "check the limits on open files and locked memory";

	if (error == EPERM && *disabled && *disabled != '0') {
		cause = "The sysctl kernel.io_uring_disabled forbids";
		fix = "sysctl kernel.io_uring_disabled=0";
	} else if (filtered && (error == EPERM || error == ENOSYS)) {
		cause = "A seccomp filter, such as Docker's default, forbids";
		fix = ALLOW_IN_SECCOMP;
	} else if (error == ENOSYS || error == EOPNOTSUPP) {
		fix = "use Linux 5.6 or later, built with io_uring";
	} else if (error == EACCES || error == EPERM) {
		fix = "allow io_uring in the SELinux or AppArmor policy";
	}
	checkup_finding(
		checkup, SLOWS, "no-io-uring", fix,
		"%s io_uring (%s), so gyre-block serves through worker threads. The library "
		"does not use io_uring.",
		cause, strerror(error));
}

void check_io_uring(struct checkup *checkup)
{
	int status = try_in_child();

	checkup->subject = THIS_HOST;
	if (status < 0) {
		checkup_unchecked(checkup, "io_uring, since no process could be started to try it");
		return;
	}
	checkup_fact(checkup, "io_uring", "%s", status ? "refused" : "allowed");
	if (WIFSIGNALED(status))
		checkup_finding(
			checkup, SLOWS, "no-io-uring",
			ALLOW_IN_SECCOMP "\n# or, in a systemd unit: SystemCallErrorNumber=EPERM",
			"A seccomp filter kills a process that asks for io_uring, as gyre-block "
			"does. If the filter returned an error, gyre-block would serve through "
			"worker threads.");
	else if (status)
		report_refusal(checkup, WEXITSTATUS(status));
}
