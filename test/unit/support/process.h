/* SPDX-License-Identifier: BSD-3-Clause */

/* Child processes, and this process's own descriptors. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define NOBODY 65534

struct child {
	pid_t pid; /* 0 once it has been reaped */
	int output;
	int status;
};

/*
 * Forks and runs this program again, in a ROLE() that gets `argument`, which may be NULL, as
 * args[0]. A child that still runs when the test ends is killed.
 */
struct child *child_start(const char *role, const char *argument);

/* A process that serves the methods of server.h at the address that it prints, until SIGTERM. */
struct child *child_server(void);

/* Waits for a line of its standard output. */
const char *child_line(struct child *child);

/* Waits for its end, and returns its exit status, or minus the signal that ended it. */
int child_await(struct child *child);

void child_signal(struct child *child, int signal);
void child_kill(struct child *child);

/* For a role: blocks SIGTERM before any thread starts, and later asks whether it has come. */
void sigterm_block(void);
bool sigterm_pending(void);

/* For a role: gives up root, if it has it. */
void become_ordinary_user(void);

/* The next open descriptor after `fd`, or -1. Start from -1. */
int descriptor_after(int fd);
unsigned descriptor_count(void);
unsigned descriptors_at_start(void);

/* How many lines of a file contain the words. */
unsigned lines_with(const char *path, const char *words);

/*
 * Breaks the links that this process has made to an address, beneath Gyre, as a fault would.
 * Returns how many there were.
 */
unsigned cut_links(const char *address);
