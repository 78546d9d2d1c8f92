/* SPDX-License-Identifier: BSD-3-Clause */

/* Child processes, and this process's own descriptors. */
#include "fixture.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/wait.h>

static bool child_has_ended(struct child *child)
{
	if (child->pid && waitpid(child->pid, &child->status, WNOHANG) == child->pid)
		child->pid = 0;
	return !child->pid;
}

int child_await(struct child *child)
{
	AWAIT(child_has_ended(child));
	return WIFEXITED(child->status) ? WEXITSTATUS(child->status) : -WTERMSIG(child->status);
}

void child_signal(struct child *child, int signal)
{
	CHECK(child->pid > 0);
	CHECK_OK(kill(child->pid, signal));
}

void child_kill(struct child *child)
{
	child_signal(child, SIGKILL);
	CHECK_EQ(child_await(child), -SIGKILL);
}

static void child_end(void *arg)
{
	struct child *child = arg;

	if (child->pid) {
		child_signal(child, SIGKILL);
		child_await(child);
	}
	close(child->output);
}

struct child *child_start(const char *role, const char *argument)
{
	const char *argv[] = { program_invocation_name, "--role", role, test_address, argument, 0 };
	struct child *child = scratch(sizeof(*child));
	int ends[2];

	CHECK_OK(pipe2(ends, O_CLOEXEC));
	CHECK_OK(fcntl(ends[0], F_SETFL, O_NONBLOCK));
	child->pid = fork();
	if (child->pid == 0) {
		if (dup2(ends[1], STDOUT_FILENO) >= 0)
			execv("/proc/self/exe", (char **)argv);
		_exit(EXIT_FAILURE);
	}
	CHECK_GE(child->pid, 1);
	close(ends[1]);
	child->output = ends[0];
	defer(child_end, child);
	return child;
}

const char *child_line(struct child *child)
{
	char *line = scratch(KIB);

	for (size_t length = 0; length < KIB - 1; length++) {
		ssize_t got;

		AWAIT((got = read(child->output, &line[length], 1)) >= 0);
		if (!got)
			FAIL("the child ended with %d before its line", child_await(child));
		if (line[length] == '\n') {
			line[length] = '\0';
			break;
		}
	}
	return line;
}

void sigterm_block(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTERM);
	CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
}

bool sigterm_pending(void)
{
	sigset_t set;

	return !sigpending(&set) && sigismember(&set, SIGTERM);
}

ROLE(serve)
{
	sigterm_block();
	puts(server_new(NULL)->address);
	while (!sigterm_pending())
		step();
}

struct child *child_server(void)
{
	return child_start("serve", NULL);
}

void become_ordinary_user(void)
{
	if (geteuid() != 0)
		return;
	CHECK_OK(setgroups(0, NULL));
	CHECK_OK(setgid(NOBODY));
	CHECK_OK(setuid(NOBODY));
	/* A change of user resets both, which a process that started as that user would have. */
	CHECK_OK(prctl(PR_SET_DUMPABLE, 1));
	CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
}

int descriptor_after(int fd)
{
	DIR *directory = opendir("/proc/self/fd");
	int next = -1;

	if (!directory)
		FAIL("cannot list descriptors: %s", strerror(errno));
	for (const struct dirent *entry; (entry = readdir(directory));) {
		int found = (int)strtol(entry->d_name, NULL, 10);

		if (entry->d_name[0] != '.' && found > fd && found != dirfd(directory) &&
		    (next < 0 || found < next))
			next = found;
	}
	closedir(directory);
	return next;
}

unsigned descriptor_count(void)
{
	unsigned count = 0;

	for (int fd = -1; (fd = descriptor_after(fd)) >= 0;)
		count++;
	return count;
}

static unsigned inherited;

__attribute__((constructor)) static void count_inherited(void)
{
	inherited = descriptor_count();
}

unsigned descriptors_at_start(void)
{
	return inherited;
}

unsigned lines_with(const char *path, const char *words)
{
	FILE *file = fopen(path, "re");
	char line[KIB];
	unsigned count = 0;

	if (!file)
		FAIL("cannot read %s: %s", path, strerror(errno));
	while (fgets(line, sizeof(line), file))
		count += strstr(line, words) != NULL;
	fclose(file);
	return count;
}
