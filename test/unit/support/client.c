/* SPDX-License-Identifier: BSD-3-Clause */

/* Channels that take notes of their events. */
#include "fixture.h"

static void note_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		       void *arg)
{
	struct client *client = arg;

	if (event->state == GYRE_CHANNEL_UP) {
		snprintf(client->rail, sizeof(client->rail), "%s", event->address);
		if (event->greeting_len)
			memcpy(client->greeting, event->greeting, event->greeting_len);
		client->greeting_len = event->greeting_len;
		client->incarnation = event->incarnation;
		client->renewal = event->renewal;
		client->sessions += event->new_session;
		client->ups++;
	} else if (event->state == GYRE_CHANNEL_DOWN) {
		snprintf(client->cause, sizeof(client->cause), "%s: %s", event->address,
			 event->cause);
		client->error = event->error;
		client->downs++;
	}
	client->state = event->state;
}

static void note_room(struct gyre_channel *channel, void *arg)
{
	((struct client *)arg)->rooms++;
}

struct gyre_channel_opts channel_opts(void)
{
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.timeout_ns = NEVER;
	opts.heartbeat_ns = 0;
	opts.connect_timeout_ns = patience();
	opts.backoff_max_ns = 2 * GYRE_MSEC * slowdown();
	opts.key = suite_key();
	opts.link.frames_per_key = suite_frames_per_key();
	opts.on_state = note_state;
	opts.on_room = note_room;
	return opts;
}

void client_close(struct client *client, uint64_t drain_ns)
{
	CHECK_OK(gyre_channel_close(client->channel, drain_ns, note_done, client->finished));
	client->channel = NULL;
}

static void client_end(void *arg)
{
	struct client *client = arg;

	if (client->channel)
		client_close(client, 0);
	done_await(client->finished);
	for (const struct call *call = client->calls; call; call = call->next) {
		CHECK_EQ(call->completions, 1);
		CHECK(!call->premature);
		CHECK(!call->poisoned);
	}
}

struct client *client_open(struct gyre_reactor *reactor, const char *addresses,
			   const struct gyre_channel_opts *opts)
{
	struct gyre_channel_opts own = opts ? *opts : channel_opts();
	struct client *client = scratch(sizeof(*client));

	own.arg = client;
	client->reactor = reactor;
	client->finished = done_new();
	CHECK_OK(gyre_channel_open(reactor, addresses, &own, &client->channel));
	defer(client_end, client);
	return client;
}

struct client *client_new(const char *addresses, const struct gyre_channel_opts *opts)
{
	return client_open(reactor_new(), addresses, opts);
}

struct client *client_up(struct client *client)
{
	AWAIT(client->state == GYRE_CHANNEL_UP);
	return client;
}

struct client *client_down(struct client *client)
{
	AWAIT(client->state == GYRE_CHANNEL_DOWN);
	return client;
}

struct gyre_channel_stats client_stats(struct client *client)
{
	struct gyre_channel_stats stats;

	CHECK_OK(gyre_channel_stats(client->channel, &stats, sizeof(stats)));
	return stats;
}

static void tally_wait(const struct gyre_call_info *call, void *arg)
{
	((unsigned *)arg)[call->waiting_for]++;
}

unsigned client_waiting(struct client *client, enum gyre_wait reason)
{
	unsigned tally[GYRE_WAIT_NAME + 1] = { 0 };

	CHECK_OK(gyre_channel_calls(client->channel, tally_wait, tally));
	return tally[reason];
}

struct done *fence_start(struct client *client, uint64_t timeout_ns)
{
	struct done *fence = done_new();

	CHECK_OK(gyre_channel_fence(client->channel, timeout_ns, note_done, fence));
	CHECK_EQ(fence->count, 0);
	return fence;
}

struct pair pair_new(const struct gyre_server_opts *server, const struct gyre_channel_opts *client)
{
	struct pair pair = { .server = server_new(server) };

	pair.client = client_up(client_new(pair.server->address, client));
	return pair;
}
