/* SPDX-License-Identifier: BSD-3-Clause */

/* The connections of one size: opening them, waiting for the server, and closing them. */
#include "channels.h"

#include "console.h"
#include "server.h"
#include "system.h"
#include "wakeup.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* Enough for a server that a script started a moment before the client. */
#define FIRST_CONTACT_NS (500 * GYRE_MSEC)
#define TICK_NS          (50 * GYRE_MSEC)

static bool greets_as_perf(const struct gyre_channel_event *event)
{
	return event->greeting_len == sizeof(PERF_GREETING) &&
	       memcmp(event->greeting, PERF_GREETING, sizeof(PERF_GREETING)) == 0;
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct connection *connection = arg;
	struct channels *channels = connection->channels;

	if (connection->has_been_up)
		return;
	pthread_mutex_lock(&channels->lock);
	if (event->state == GYRE_CHANNEL_UP) {
		connection->has_been_up = !connection->group || spreading_is_up(connection->group);
		channels->up += connection->has_been_up;
		channels->wrong_service |= !greets_as_perf(event);
	} else if (event->state == GYRE_CHANNEL_DOWN) {
		channels->error = event->error;
		snprintf(channels->cause, sizeof(channels->cause), "%s", event->cause);
	}
	pthread_mutex_unlock(&channels->lock);
	wakeup_send();
}

/* Whether the network is at fault, as opposed to a host that answers and has no server. */
static bool is_outage(int error)
{
	return error == -ETIMEDOUT || error == -EHOSTUNREACH || error == -ENETUNREACH ||
	       error == -ENETDOWN || error == -ECONNRESET;
}

/* How long to wait for the next connection, given the latest error. */
static uint64_t patience(const struct client *client, int error)
{
	const struct options *options = client->options;

	if (client->met_server || (options->timeout_given && is_outage(error)))
		return options->timeout_ns;
	return FIRST_CONTACT_NS;
}

/* The lock is held. An attempt that has no verdict yet is left to its own time limit. */
static int check_hope(const struct channels *channels, const struct client *client, uint64_t waited)
{
	if (channels->wrong_service)
		return console_fail(EXIT_FAILURE,
				    "%s is not a gyre-perf server of this version; run `gyre-perf "
				    "serve` there",
				    client->address);
	if (channels->error && waited >= patience(client, channels->error))
		return console_fail(EXIT_FAILURE, "cannot reach a server at %s: %s",
				    client->address, channels->cause);
	return wakeup_signal() ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int await_up(struct channels *channels, const struct client *client, unsigned count)
{
	uint64_t since = gyre_now();

	for (;;) {
		pthread_mutex_lock(&channels->lock);
		bool done = channels->up >= count && !channels->wrong_service;
		int status = done ? EXIT_SUCCESS : check_hope(channels, client, gyre_now() - since);

		/* A channel reports a cause only once, so keep it while any has yet to come up. */
		if (done && channels->up == channels->count)
			channels->error = 0;
		pthread_mutex_unlock(&channels->lock);
		if (done || status)
			return status;
		wakeup_wait(TICK_NS);
	}
}

/* For open_group(), since a group can be opened only on its reactor. */
struct opening {
	const struct client *client;
	struct connection *connection;
	struct gyre_reactor *reactor;
	const struct gyre_channel_opts *opts;
	int status;
};

static int status_of_opening(int error)
{
	return error ? console_fail(server_status_of_error(error), "%s", gyre_last_error())
		     : EXIT_SUCCESS;
}

static void open_group(void *arg)
{
	struct opening *opening = arg;
	struct connection *connection = opening->connection;
	struct gyre_channel *rails[GYRE_RAILS_MAX];

	opening->status = status_of_opening(
		spreading_open(opening->reactor, opening->client->address, opening->opts,
			       opening->client->options->depth, &connection->group));
	if (opening->status == EXIT_SUCCESS && spreading_channels(connection->group, rails))
		connection->channel = rails[0];
}

static int open_next(struct channels *channels, const struct client *client, enum gyre_mode mode)
{
	struct connection *connection = &channels->connections[channels->count];
	struct gyre_reactor *reactor =
		gyre_reactor_at(client->gyre, channels->count % client->reactor_count);
	const struct options *options = client->options;
	struct perf_hello hello = { .mode = (uint8_t)mode };
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = MAX(opts.depth, options->depth);
	opts.timeout_ns = options->timeout_ns;
	opts.checksum = options->checksum;
	opts.unchecked_tcp = options->unchecked_tcp;
	opts.link = options->link;
	opts.credentials = options->credentials;
	opts.greeting = &hello;
	opts.greeting_len = sizeof(hello);
	opts.on_state = on_state;
	opts.arg = connection;
	connection->channels = channels;

	struct opening opening = { client, connection, reactor, &opts, EXIT_FAILURE };

	if (options->spread)
		gyre_reactor_post_wait(reactor, open_group, &opening);
	else
		opening.status = status_of_opening(
			gyre_channel_open(reactor, client->address, &opts, &connection->channel));
	channels->count += opening.status == EXIT_SUCCESS;
	return opening.status;
}

int channels_open(struct channels *channels, struct client *client, enum gyre_mode mode)
{
	unsigned total = client->options->connections + client->options->idle;

	*channels = (struct channels){
		.connections = system_alloc(total, sizeof(*channels->connections)),
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	int status = open_next(channels, client, mode) ?: await_up(channels, client, 1);

	client->met_server |= status == EXIT_SUCCESS;
	while (!status && channels->count < total)
		status = open_next(channels, client, mode);
	for (unsigned count = 2; !status && count <= total; count++)
		status = await_up(channels, client, count);
	return status;
}

static void on_closed(int error, void *arg)
{
	struct channels *channels = arg;

	pthread_mutex_lock(&channels->lock);
	channels->closed++;
	pthread_mutex_unlock(&channels->lock);
	wakeup_send();
}

static void close_group(void *arg)
{
	struct connection *connection = arg;

	gyre_group_close(connection->group, GYRE_SEC, on_closed, connection->channels);
}

static void close_connection(struct connection *connection)
{
	if (connection->group)
		gyre_reactor_post_wait(gyre_group_reactor(connection->group), close_group,
				       connection);
	else
		gyre_channel_close(connection->channel, GYRE_SEC, on_closed, connection->channels);
}

void channels_close(struct channels *channels)
{
	for (unsigned i = 0; i < channels->count; i++)
		close_connection(&channels->connections[i]);
	pthread_mutex_lock(&channels->lock);
	while (channels->closed < channels->count) {
		pthread_mutex_unlock(&channels->lock);
		wakeup_wait(GYRE_SEC);
		pthread_mutex_lock(&channels->lock);
	}
	pthread_mutex_unlock(&channels->lock);
	free(channels->connections);
}

struct tally {
	const struct channels *channels;
	struct gyre_reactor *reactor;
	struct channels_stats stats;
};

static void add_connection_stats(struct channels_stats *sum, const struct connection *connection)
{
	struct gyre_channel *rails[GYRE_RAILS_MAX] = { connection->channel };
	unsigned count = connection->group ? spreading_channels(connection->group, rails) : 1;
	struct gyre_channel_stats stats;

	for (unsigned i = 0; i < count; i++) {
		gyre_channel_stats(rails[i], &stats, sizeof(stats));
		sum->reconnects += stats.reconnects;
	}
	if (connection->group)
		spreading_add_loads(connection->group, &sum->carried);
}

static void add_reactor_stats(void *arg)
{
	struct tally *tally = arg;
	struct gyre_reactor_stats reactor;
	struct gyre_channel_stats stats;

	gyre_reactor_stats(tally->reactor, &reactor, sizeof(reactor));
	tally->stats.doorbells += reactor.doorbells;
	tally->stats.signalled += reactor.signalled;
	tally->stats.paths.bytes[PERF_PATH_WINDOWS] += reactor.exposed_bytes;
	tally->stats.paths.bytes[PERF_PATH_CONDUIT] += reactor.conduit_bytes;
	tally->stats.paths.bytes[PERF_PATH_FRAMES] += reactor.framed_bytes;
	for (unsigned i = 0; i < tally->channels->count; i++) {
		struct gyre_channel *channel = tally->channels->connections[i].channel;

		if (gyre_channel_reactor(channel) != tally->reactor)
			continue;
		add_connection_stats(&tally->stats, &tally->channels->connections[i]);
		if (i == 0) {
			gyre_channel_stats(channel, &stats, sizeof(stats));
			tally->stats.transport = stats.transport;
			tally->stats.sealed = stats.sealed;
			tally->stats.max_payload = stats.max_payload;
		}
	}
}

struct channels_stats channels_stats(const struct channels *channels)
{
	struct gyre_reactor *first = gyre_channel_reactor(channels->connections[0].channel);
	struct tally tally = { .channels = channels };

	for (unsigned i = 0; (tally.reactor = gyre_reactor_at(gyre_reactor_runtime(first), i)); i++)
		gyre_reactor_post_wait(tally.reactor, add_reactor_stats, &tally);
	return tally.stats;
}
