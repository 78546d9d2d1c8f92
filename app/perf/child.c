/* SPDX-License-Identifier: BSD-3-Clause */

/* The server process that gyre-perf starts when it is given no address. */
#include "child.h"

#include "console.h"
#include "server.h"
#include "system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns false if RDMA was asked for and there is none. */
static bool choose_address(const char *transport, char address[GYRE_ADDRESS_MAX])
{
	char host[GYRE_ADDRESS_MAX - sizeof("rdma://:0")];
	bool wants_rdma = !transport || strcmp(transport, "rdma") == 0;

	if (wants_rdma && gyre_rdma_host(host, sizeof(host)) == 0)
		snprintf(address, GYRE_ADDRESS_MAX, "rdma://%s:0", host);
	else if (!transport || strcmp(transport, "shm") == 0)
		snprintf(address, GYRE_ADDRESS_MAX, "shm://gyre-perf-%" PRIx64, system_unique());
	else if (!wants_rdma)
		snprintf(address, GYRE_ADDRESS_MAX, "tcp://127.0.0.1:0");
	else
		return false;
	return true;
}

static struct child_report begin_serving(struct server *server, const struct options *options)
{
	struct child_report report = { EXIT_SUCCESS, "" };
	char address[GYRE_ADDRESS_MAX];

	if (!choose_address(options->transport, address))
		return (struct child_report){
			EXIT_FAILURE,
			"no RDMA port can be used here; run gyre-doctor to see why, or "
			"use --transport shm or tcp"
		};
	int error = server_start(server, options)
			    ?: gyre_server_listen(server->server, address, report.text);

	if (error) {
		report.status = server_status_of_error(error);
		snprintf(report.text, sizeof(report.text), "%s", gyre_last_error());
	}
	return report;
}

static int child_main(const struct options *options, pid_t parent, int report_fd)
{
	struct server server = { 0 };

	/* The parent may have died before the kernel was asked to watch it. */
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)
		return EXIT_FAILURE;
	/* It must outlast the client's last calls, so a Ctrl-C is not for it. */
	setpgid(0, 0);
	signal(SIGTTOU, SIG_IGN);
	/* Notices are about the machine, and the client prints the same ones. */
	console_hold_log(GYRE_LOG_WARNING, "its server: ");
	struct child_report report = begin_serving(&server, options);

	if (write(report_fd, &report, sizeof(report)) > 0 && report.status == EXIT_SUCCESS)
		server_wait(&server);
	server_stop(&server, 0);
	return EXIT_SUCCESS;
}

int child_start(struct child *child, const struct options *options)
{
	pid_t parent = getpid();
	int fds[2];

	/* An ignored SIGCHLD is inherited, and would hide how the server ended. */
	signal(SIGCHLD, SIG_DFL);
	if (pipe2(fds, O_CLOEXEC) != 0 || (child->pid = fork()) < 0)
		return console_fail(EXIT_FAILURE, "cannot start a server: %s; check `ulimit -a`",
				    strerror(errno));
	if (child->pid == 0)
		exit(child_main(options, parent, fds[1]));
	close(fds[1]);
	child->report_fd = fds[0];
	return EXIT_SUCCESS;
}

int child_await(struct child *child)
{
	struct child_report *report = &child->report;

	/* If it died without a report, child_stop() says how. */
	if (TEMP_FAILURE_RETRY(read(child->report_fd, report, sizeof(*report))) != sizeof(*report))
		return EXIT_FAILURE;
	if (report->status != EXIT_SUCCESS)
		console_say("%s", report->text);
	return report->status;
}

int child_stop(struct child *child)
{
	int status = 0;

	/* In this order: a late SIGCONT can undo the stop that a leak checker makes at the exit. */
	kill(child->pid, SIGCONT);
	kill(child->pid, SIGTERM);
	TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0));
	close(child->report_fd);
	if (WIFSIGNALED(status) && WTERMSIG(status) != SIGTERM)
		return console_fail(EXIT_FAILURE, "its server died: %s",
				    strsignal(WTERMSIG(status)));
	if (WIFEXITED(status) && WEXITSTATUS(status) != EXIT_SUCCESS)
		return console_fail(EXIT_FAILURE, "its server exited with %d", WEXITSTATUS(status));
	return EXIT_SUCCESS;
}
