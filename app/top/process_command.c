/* SPDX-License-Identifier: BSD-3-Clause */

/* The monitor's protocol: a "hello", one command, and records up to an "end" or an "error". */
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "process.h"

#define PROTOCOL     1
#define GRACE_MS     2000 /* for the control thread, on top of a reactor's timeout */
#define TICK_MS      50
#define LINE_BYTES   (128U << 10)
#define ANSWER_BYTES (256U << 20)

struct connection {
	struct process *process;
	int fd;
	size_t start, end; /* of what is unread in `buffer` */
	size_t total;
	char buffer[LINE_BYTES];
};

/* What to do with one runtime, once it has sent its "hello". */
typedef bool (*action_fn)(struct connection *connection, const json_t *hello, void *arg);

static bool is_silent(struct process *process)
{
	process_fail(process, "does not answer: it is stopped, or its control thread is held up");
	process->silent = true;
	return false;
}

static bool await_input(struct connection *connection)
{
	struct process *process = connection->process;
	struct pollfd input = { .fd = connection->fd, .events = POLLIN };

	/* Counting ticks leaves out any time for which gyre-top itself is suspended. */
	for (uint32_t ms = 0; ms < process->timeout_ms + GRACE_MS; ms += TICK_MS) {
		if (poll(&input, 1, TICK_MS) > 0)
			return true;
		if (process->waiting && !process->waiting(process->arg))
			break;
	}
	return is_silent(process);
}

static bool read_more(struct connection *connection)
{
	memmove(connection->buffer, connection->buffer + connection->start,
		connection->end - connection->start);
	connection->end -= connection->start;
	connection->start = 0;
	if (connection->end == sizeof(connection->buffer) || connection->total > ANSWER_BYTES)
		return process_fail(connection->process, "has more to say than gyre-top can hold");
	if (!await_input(connection))
		return false;

	ssize_t got = read(connection->fd, connection->buffer + connection->end,
			   sizeof(connection->buffer) - connection->end);

	if (got <= 0)
		return process_fail(connection->process,
				    "hung up: it has ended, or has too many readers");
	connection->end += (size_t)got;
	connection->total += (size_t)got;
	return true;
}

/* NULL also for a record that is an error. */
static json_t *read_record(struct connection *connection)
{
	const char *end;

	while (!(end = memchr(connection->buffer + connection->start, '\n',
			      connection->end - connection->start))) {
		if (!read_more(connection))
			return NULL;
	}

	const char *line = connection->buffer + connection->start;
	g_autoptr(json_t) record = json_loadb(line, (size_t)(end - line), 0, NULL);

	connection->start = (size_t)(end + 1 - connection->buffer);
	if (!*text(record, "type"))
		process_fail(connection->process, "has sent something that is not a record");
	else if (says(record, "type", "error"))
		process_fail(connection->process, "refuses: %s", text(record, "cause"));
	else
		return g_steal_pointer(&record);
	return NULL;
}

/* Each record of type T goes to the view's list Ts, so those of a later Gyre are kept too. */
static void file_record(json_t *view, json_t *record, const json_t *hello)
{
	g_autofree char *list = g_strconcat(text(record, "type"), "s", NULL);

	if (!json_object_get(view, list))
		json_object_set_new(view, list, json_array());
	json_object_del(record, "type");
	json_object_set(record, "runtime", json_object_get(hello, "runtime"));
	json_array_append(json_object_get(view, list), record);
}

/* `view` takes the answer's records, unless it is NULL. */
static bool command(struct connection *connection, const char *line, json_t *view,
		    const json_t *hello)
{
	send(connection->fd, line, strlen(line),
	     MSG_NOSIGNAL); /* reading shows whether this failed */
	for (;;) {
		g_autoptr(json_t) record = read_record(connection);

		if (!record || says(record, "type", "end"))
			return record != NULL;
		if (view)
			file_record(view, record, hello);
	}
}

/* The command waits for the "hello", or a stopped process would obey it long after we gave up. */
static bool connection_run(struct process *process, int fd, action_fn action, void *arg)
{
	g_autofree struct connection *connection = g_new0(struct connection, 1);

	connection->process = process;
	connection->fd = fd;

	g_autoptr(json_t) hello = read_record(connection);

	if (!hello)
		return false;
	if (number(hello, "protocol") != PROTOCOL)
		return process_fail(process,
				    "speaks protocol %" PRId64
				    ", and this gyre-top %d; use that of "
				    "Gyre %s",
				    number(hello, "protocol"), PROTOCOL, text(hello, "version"));
	return action(connection, hello, arg);
}

static bool with_each_runtime(struct process *process, action_fn action, void *arg)
{
	g_autoptr(GArray) sockets = process_sockets(process);
	bool found = false;

	if (!sockets)
		return false;
	for_each_socket(monitor, sockets) {
		int fd = process_connect(process, monitor);

		if (fd == -ESRCH)
			continue;
		if (fd == -EAGAIN)
			return is_silent(process);
		if (fd < 0)
			return process_fail(process, "cannot be reached: %s", strerror(-fd));
		found = connection_run(process, fd, action, arg);
		close(fd);
		if (!found)
			return false;
	}
	return found || process_fail(process, "runs no Gyre runtime");
}

static bool keep_hello(struct connection *connection, const json_t *hello, void *arg)
{
	json_t **kept = arg;

	if (!*kept)
		*kept = json_deep_copy(hello);
	return true;
}

json_t *process_hello(struct process *process)
{
	json_t *hello = NULL;

	with_each_runtime(process, keep_hello, (void *)&hello);
	return hello;
}

static bool look(struct connection *connection, const json_t *hello, void *view)
{
	json_object_set(view, "name", json_object_get(hello, "name"));
	json_object_set(view, "command", json_object_get(hello, "command"));
	json_object_set(view, "version", json_object_get(hello, "version"));
	json_array_append_new(json_object_get(view, "runtimes"),
			      json_pack("{sI}", "runtime", (json_int_t)number(hello, "runtime")));
	return command(connection, label_printf("look %u\n", connection->process->timeout_ms).text,
		       view, hello);
}

json_t *process_look(struct process *process)
{
	static const char *const lists[] = {
		"warnings", "runtimes", "cpus",          "pools",   "reactors",
		"servers",  "shards",   "method_totals", "methods", "links",
		"calls",    "streams",  "groups",        "members", "identities",
	};
	g_autoptr(json_t) view = json_pack("{ss si sn sn sn}", "id", process_id(process).text,
					   "pid", process->pid, "name", "command", "version");

	for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
		json_object_set_new(view, lists[i], json_array());
	return with_each_runtime(process, look, view) ? g_steal_pointer(&view) : NULL;
}

struct switching {
	int64_t runtime;
	const char *line;
	bool found;
};

static bool switch_mode(struct connection *connection, const json_t *hello, void *arg)
{
	struct switching *switching = arg;

	if (switching->runtime >= 0 && switching->runtime != number(hello, "runtime"))
		return true;
	switching->found = true;
	return command(connection, switching->line, NULL, hello);
}

bool process_set_mode(struct process *process, int64_t runtime, int64_t reactor, const char *mode)
{
	g_autofree char *line = g_strdup_printf(
		"mode %s %s\n", reactor < 0 ? "all" : label_printf("%" PRId64, reactor).text, mode);
	struct switching switching = { .runtime = runtime, .line = line };

	return with_each_runtime(process, switch_mode, &switching) &&
	       (switching.found || process_fail(process, "has no runtime %" PRId64, runtime));
}
