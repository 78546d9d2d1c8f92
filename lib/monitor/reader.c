/* SPDX-License-Identifier: BSD-3-Clause */

/* One connection to the monitor: a "hello" record, one command, and its answer. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "env/log.h"
#include "monitor/monitor.h"

#define TIMEOUT_MS     500U
#define TIMEOUT_MAX_MS 3600000U
#define COMMAND_MAX    128U
#define TOKENS_MAX     4U

enum reader_state {
	READER_ASKING,   /* its command has not all arrived */
	READER_LOOKING,  /* a look is adding records to the answer */
	READER_ANSWERED, /* the answer is whole, and the connection ends once it is sent */
};

struct reader {
	struct monitor *monitor;
	enum reader_state state;
	struct watch watch;
	TAILQ_ENTRY(reader) entry;
	char command[COMMAND_MAX];
	size_t command_len;
	struct record_stream out; /* it is bounded: no slice is added while any of it is unsent */
	size_t sent;              /* bytes of `out` */
	struct look look;
};

static struct control *control_of(const struct reader *reader)
{
	return reader->monitor->gyre->control;
}

static void reader_end(struct reader *reader)
{
	look_abandon(&reader->look);
	control_watch(control_of(reader), &reader->watch, 0);
	shutdown(reader->watch.fd, SHUT_RDWR); /* a forked child may have the socket too */
	close(reader->watch.fd);
	TAILQ_REMOVE(&reader->monitor->readers, reader, entry);
	reader->monitor->reader_count--;
	fclose(reader->out.file);
	free(reader->out.text);
	free(reader);
}

static void finish_answer(struct reader *reader, int error)
{
	reader->state = READER_ANSWERED;
	if (error) {
		look_abandon(&reader->look);
		describe_error(&reader->out, error, gyre_last_error());
	} else {
		record_begin(&reader->out, "end");
		record_end(&reader->out);
	}
}

/* Returns 0 once all is sent, -EAGAIN if the socket is full, or an error. */
static int send_text(struct reader *reader)
{
	if (reader->out.failed || fflush(reader->out.file) != 0)
		return -ENOMEM;
	while (reader->sent < reader->out.length) {
		ssize_t sent = send(reader->watch.fd, reader->out.text + reader->sent,
				    reader->out.length - reader->sent, MSG_NOSIGNAL);

		if (sent < 0)
			return -errno;
		reader->sent += (size_t)sent;
		TAILQ_REMOVE(&reader->monitor->readers, reader, entry);
		TAILQ_INSERT_TAIL(&reader->monitor->readers, reader, entry);
	}
	reader->sent = 0;
	rewind(reader->out.file);
	return 0;
}

/* Sends what it can, and refills the answer. It may free the reader. */
static void reader_advance(struct reader *reader)
{
	int error;

	while ((error = send_text(reader)) == 0 && reader->state == READER_LOOKING) {
		if (reader->look.unfinished == 0)
			finish_answer(reader, 0);
		else if (!look_continue(&reader->look))
			break;
	}

	uint32_t events = error ? EPOLLOUT : reader->state == READER_ASKING ? EPOLLIN : 0;
	bool over = error ? error != -EAGAIN : reader->state == READER_ANSWERED;

	if (over || control_watch(control_of(reader), &reader->watch, events) != 0)
		reader_end(reader);
}

static bool parse_number(const char *token, unsigned long max, unsigned long *number)
{
	*number = strtoul(token, NULL, 10);
	return token[strspn(token, "0123456789")] == '\0' && *number <= max;
}

static int begin_look(struct reader *reader, const char *timeout)
{
	unsigned long ms = TIMEOUT_MS;

	if (timeout && (!parse_number(timeout, TIMEOUT_MAX_MS, &ms) || ms == 0))
		return fail(-EINVAL, "look takes from 1 to %u milliseconds", TIMEOUT_MAX_MS);
	reader->look.timeout_ns = ms * GYRE_MSEC;
	reader->state = READER_LOOKING;
	return look_begin(&reader->look);
}

static int switch_modes(struct gyre *gyre, const char *which, const char *name)
{
	enum gyre_mode mode = 0;
	unsigned long first = 0, last = REACTORS_MAX - 1;

	while (gyre_mode_name(mode) && strcmp(gyre_mode_name(mode), name) != 0)
		mode++;
	if (!gyre_mode_name(mode))
		return fail(-EINVAL, "there is no mode \"%s\"", name);
	if (strcmp(which, "all") != 0) {
		if (!parse_number(which, last, &first) || !gyre->on_control.reactors[first])
			return fail(-ENOENT, "there is no reactor %s", which);
		last = first;
	}
	for (unsigned long i = first; i <= last; i++) {
		if (!gyre->on_control.reactors[i])
			continue;
		gyre_reactor_set_mode(gyre->on_control.reactors[i], mode);
		log_line(GYRE_LOG_NOTICE, "reactor %lu is switched to %s mode, through the monitor",
			 i, name);
	}
	return 0;
}

static int run_command(struct reader *reader)
{
	char *tokens[TOKENS_MAX] = { NULL };
	char *rest = reader->command;
	unsigned count = 0;

	while (count < TOKENS_MAX && (tokens[count] = strtok_r(rest, " \r", &rest)))
		count++;
	if ((count == 1 || count == 2) && strcmp(tokens[0], "look") == 0)
		return begin_look(reader, tokens[1]);
	if (count == 3 && strcmp(tokens[0], "mode") == 0)
		return switch_modes(reader->monitor->gyre, tokens[1], tokens[2]);
	return fail(-ENOSYS, "the commands are \"look [MS]\" and \"mode REACTOR MODE\"");
}

/* Returns whether the peer is still there. */
static bool take_command(struct reader *reader)
{
	ssize_t got = recv(reader->watch.fd, reader->command + reader->command_len,
			   sizeof(reader->command) - reader->command_len, 0);

	if (got <= 0)
		return got < 0 && errno == EAGAIN;
	reader->command_len += (size_t)got;

	char *end = memchr(reader->command, '\n', reader->command_len);

	if (end) {
		*end = '\0';

		int error = run_command(reader);

		if (error || reader->state != READER_LOOKING)
			finish_answer(reader, error);
	} else if (reader->command_len == sizeof(reader->command)) {
		finish_answer(reader,
			      fail(-EMSGSIZE, "a command has at most %u bytes", COMMAND_MAX));
	}
	return true;
}

static void socket_is_ready(struct watch *watch)
{
	struct reader *reader = container_of(watch, struct reader, watch);

	if (reader->state != READER_ASKING || take_command(reader))
		reader_advance(reader);
	else
		reader_end(reader);
}

static void on_look_progress(struct look *look)
{
	reader_advance(container_of(look, struct reader, look));
}

void reader_start(struct monitor *monitor, int socket, bool allowed)
{
	struct reader *reader = calloc(1, sizeof(*reader));

	if (reader)
		reader->out.file = open_memstream(&reader->out.text, &reader->out.length);
	if (!reader || !reader->out.file) {
		free(reader);
		close(socket);
		return;
	}
	if (allowed && monitor->reader_count == READERS_MAX)
		reader_end(TAILQ_FIRST(&monitor->readers));
	reader->monitor = monitor;
	reader->look = (struct look){ monitor, &reader->out, .on_progress = on_look_progress };
	reader->watch = (struct watch){ .fd = socket, .ready = socket_is_ready };
	TAILQ_INSERT_TAIL(&monitor->readers, reader, entry);
	monitor->reader_count++;
	if (allowed) {
		describe_hello(&reader->out, monitor);
		reader_advance(reader);
		return;
	}
	describe_error(&reader->out, -EACCES,
		       "it belongs to another user; look as that user, or as root");
	send_text(reader);
	reader_end(reader);
}

void readers_end(struct monitor *monitor)
{
	for (struct reader *next, *reader = TAILQ_FIRST(&monitor->readers); reader; reader = next) {
		next = TAILQ_NEXT(reader, entry);
		reader_end(reader);
	}
}
