/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The monitor answers gyre-top. It lives on the control thread, and never waits there: not for a
 * reactor, and not for a client. doc/monitoring.md has the protocol. Each file uses those below it:
 *
 *   monitor.c    the socket, and who may use it
 *   reader.c     one client's connection: reading its command, and sending the answer
 *   look.c       the command "look": collecting a snapshot of each reactor, with a timeout
 *   snapshot.c   copying a reactor's figures, on that reactor
 *   describe.c   records of the process, its runtime and its reactors
 *   notes.c      records of what a snapshot has noted
 *   record.c     turning records into JSON
 */
#pragma once

#include "monitor/record.h"
#include "monitor/snapshot.h"

#define PROTOCOL    1
#define READERS_MAX 16U

struct reader;

struct monitor {
	struct service service;
	struct gyre *gyre;
	unsigned number;              /* of its runtime, among those that the process has started */
	struct watch watch;           /* the listening socket */
	struct timer pause;           /* resumes accepting, after accept() has failed */
	TAILQ_HEAD(, reader) readers; /* the one that has been idle longest comes first */
	unsigned reader_count;
	LIST_HEAD(, query)
	queries; /* those of every look, and abandoned ones that a reactor holds */
};

/* One "look" command. It sends a query to each reactor. */
struct look {
	struct monitor *monitor;
	struct record_stream *out;
	uint64_t timeout_ns; /* for a reactor to return one slice */
	unsigned unfinished; /* its queries whose reactor is not yet fully described */
	/* A query has returned or timed out, so there is more to send. It may free the look. */
	void (*on_progress)(struct look *look);
};

/* Any thread. A failure is only logged: a sandbox may forbid Unix sockets, and RPC still works. */
void monitor_start(struct gyre *gyre);

/*
 * reader.c. Starting one takes the socket over, and ends the idlest if there are READERS_MAX. A
 * client that is not `allowed` gets an error and is dropped at once, so it displaces nobody.
 */
void reader_start(struct monitor *monitor, int socket, bool allowed);
void readers_end(struct monitor *monitor);

/* look.c */
int look_begin(struct look *look);
/* Describes one slice, and asks for the next. Returns false if no query has returned with one. */
bool look_continue(struct look *look);
void look_abandon(struct look *look);
/* Frees the queries for a reactor that has run its last turn. Their looks go on without it. */
void look_forget_reactor(struct monitor *monitor, const struct gyre_reactor *reactor);

/* notes.c */
void describe_notes(struct record_stream *out, const struct snapshot *snapshot);

/* describe.c */
void describe_hello(struct record_stream *out, const struct monitor *monitor);
void describe_error(struct record_stream *out, int error, const char *cause);
void describe_runtime(struct record_stream *out, struct gyre *gyre);
/* The first is for a reactor that has answered, and the second for one that has not. */
void describe_reactor(struct record_stream *out, const struct snapshot *snapshot,
		      uint64_t delay_ns);
void describe_stall(struct record_stream *out, const struct gyre_reactor *reactor,
		    uint64_t delay_ns);
