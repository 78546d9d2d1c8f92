/* SPDX-License-Identifier: BSD-3-Clause */

/* One connection to the monitor: a greeting, one command, and its answer. */
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "env/log.h"
#include "monitor/monitor.h"
#include "monitor/record.h"

#define PATIENCE_MS     500U
#define PATIENCE_MAX_MS 3600000U
#define WORDS_MAX       4U

static struct control *control_of(const struct reader *reader)
{
	return reader->monitor->gyre->control;
}

void reader_end(struct reader *reader)
{
	look_abandon(reader);
	control_watch(control_of(reader), &reader->watch, 0);
	shutdown(reader->watch.fd, SHUT_RDWR); /* a forked child may have the socket too */
	close(reader->watch.fd);
	TAILQ_REMOVE(&reader->monitor->readers, reader, entry);
	reader->monitor->reader_count--;
	fclose(reader->out);
	free(reader->text);
	free(reader);
}

static void finish_answer(struct reader *reader, int error)
{
	reader->state = READER_ANSWERED;
	if (error) {
		look_abandon(reader);
		describe_error(reader->out, error, gyre_last_error());
	} else {
		record_begin(reader->out, "end");
		record_end(reader->out);
	}
}

/* Returns 0 once all is sent, -EAGAIN if the socket is full, or an error. */
static int send_text(struct reader *reader)
{
	if (fflush(reader->out) != 0 || ferror(reader->out))
		return -ENOMEM;
	while (reader->sent < reader->text_len) {
		ssize_t sent = send(reader->watch.fd, reader->text + reader->sent,
				    reader->text_len - reader->sent, MSG_NOSIGNAL);

		if (sent < 0)
			return -errno;
		reader->sent += (size_t)sent;
		TAILQ_REMOVE(&reader->monitor->readers, reader, entry);
		TAILQ_INSERT_TAIL(&reader->monitor->readers, reader, entry);
	}
	reader->sent = 0;
	rewind(reader->out);
	return 0;
}

void reader_advance(struct reader *reader)
{
	int error;

	while ((error = send_text(reader)) == 0 && reader->state == READER_LOOKING) {
		if (LIST_EMPTY(&reader->probes))
			finish_answer(reader, 0);
		else if (!look_continue(reader))
			break;
	}

	uint32_t events = error ? EPOLLOUT : reader->state == READER_ASKING ? EPOLLIN : 0;
	bool over = error ? error != -EAGAIN : reader->state == READER_ANSWERED;

	if (over || control_watch(control_of(reader), &reader->watch, events) != 0)
		reader_end(reader);
}

static bool parse_number(const char *word, unsigned long max, unsigned long *number)
{
	*number = strtoul(word, NULL, 10);
	return word[strspn(word, "0123456789")] == '\0' && *number <= max;
}

static int begin_look(struct reader *reader, const char *patience)
{
	unsigned long ms = PATIENCE_MS;

	if (patience && (!parse_number(patience, PATIENCE_MAX_MS, &ms) || ms == 0))
		return fail(-EINVAL, "look takes from 1 to %u milliseconds", PATIENCE_MAX_MS);
	reader->patience_ns = ms * GYRE_MSEC;
	reader->state = READER_LOOKING;
	return look_begin(reader);
}

static void switch_mode(struct gyre_reactor *reactor, void *mode)
{
	gyre_reactor_set_mode(reactor, *(enum gyre_mode *)mode);
	log_line(GYRE_LOG_NOTICE, "reactor %u is switched to %s mode, through the monitor",
		 reactor->fixed.index, gyre_mode_name(*(enum gyre_mode *)mode));
}

static int switch_modes(struct gyre *gyre, const char *which, const char *name)
{
	enum gyre_mode mode = GYRE_MODE_POLL;
	unsigned long index;

	while (gyre_mode_name(mode) && strcmp(gyre_mode_name(mode), name) != 0)
		mode++;
	if (!gyre_mode_name(mode))
		return fail(-EINVAL, "there is no mode \"%s\"", name);
	if (strcmp(which, "all") == 0)
		gyre_reactors(gyre, switch_mode, &mode);
	else if (parse_number(which, REACTORS_MAX - 1, &index) && gyre->on_control.reactors[index])
		switch_mode(gyre->on_control.reactors[index], &mode);
	else
		return fail(-ENOENT, "there is no reactor %s", which);
	return 0;
}

static int obey(struct reader *reader)
{
	char *words[WORDS_MAX] = { NULL };
	char *rest = reader->command;
	unsigned count = 0;

	while (count < WORDS_MAX && (words[count] = strtok_r(rest, " \r", &rest)))
		count++;
	if ((count == 1 || count == 2) && strcmp(words[0], "look") == 0)
		return begin_look(reader, words[1]);
	if (count == 3 && strcmp(words[0], "mode") == 0)
		return switch_modes(reader->monitor->gyre, words[1], words[2]);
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

		int error = obey(reader);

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

void reader_start(struct monitor *monitor, int socket)
{
	struct reader *reader = calloc(1, sizeof(*reader));

	if (reader)
		reader->out = open_memstream(&reader->text, &reader->text_len);
	if (!reader || !reader->out) {
		free(reader);
		close(socket);
		return;
	}
	reader->monitor = monitor;
	reader->watch = (struct watch){ .fd = socket, .ready = socket_is_ready };
	TAILQ_INSERT_TAIL(&monitor->readers, reader, entry);
	monitor->reader_count++;
	describe_greeting(reader->out, monitor);
	reader_advance(reader);
}
