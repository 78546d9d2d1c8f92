/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The monitor answers gyre-top. It lives on the control thread, and never waits there: not for a
 * reactor, and not for a reader. doc/monitoring.md has the protocol.
 *
 *   monitor.c    the socket, and who may use it
 *   reader.c     one connection: its command, and the text that it is yet to take
 *   look.c       sending probes to the reactors, and giving up on them
 *   survey.c     what a probe does on its reactor
 *   describe.c   the records; record.c has their syntax
 */
#pragma once

#include <stdio.h>

#include "monitor/survey.h"

#define PROTOCOL    1
#define READERS_MAX 16U
#define COMMAND_MAX 128U

LIST_HEAD(probe_list, probe);

struct monitor {
	struct service service;
	struct gyre *gyre;
	unsigned number; /* among the process's runtimes */
	struct watch watch;
	struct timer pause;
	TAILQ_HEAD(, reader) readers; /* the one that has been idle longest comes first */
	unsigned reader_count;
	struct probe_list strays; /* given up, and still in a reactor's hands */
};

enum reader_state {
	READER_ASKING,
	READER_LOOKING,
	READER_ANSWERED,
};

struct reader {
	struct monitor *monitor;
	enum reader_state state;
	struct watch watch;
	TAILQ_ENTRY(reader) entry;

	char command[COMMAND_MAX];
	size_t command_len;

	/* A stream into `text`. No slice is added while some of that is unsent, which bounds it. */
	FILE *out;
	char *text;
	size_t text_len;
	size_t sent;

	uint64_t patience_ns;
	struct probe_list probes; /* those that are back come first */
};

/* reader.c. Each may free the reader. */
void reader_start(struct monitor *monitor, int socket);
void reader_advance(struct reader *reader);
void reader_end(struct reader *reader);

/* look.c */
int look_begin(struct reader *reader);
bool look_continue(struct reader *reader); /* describes one slice; false if none is back */
void look_abandon(struct reader *reader);
void looks_forget(struct monitor *monitor, struct gyre_reactor *reactor);

/* describe.c */
void describe_greeting(FILE *out, const struct monitor *monitor);
void describe_error(FILE *out, int error, const char *cause);
void describe_runtime(FILE *out, struct gyre *gyre);
void describe_notes(FILE *out, const struct survey *survey);
/* A reactor that has answered, and one that has not. */
void describe_reactor(FILE *out, const struct survey *survey, uint64_t delay_ns);
void describe_stall(FILE *out, const struct gyre_reactor *reactor, uint64_t delay_ns);
