/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor ping: opens a channel, has calls made on it, and names the step that fails. */
#include "ping.h"

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <string.h>

#include <gyre/gyre.h>

#include "latch.h"

#define POOL_BYTES (2U << 20) /* the least, so that ping works under a low memlock limit */

struct session {
	const struct target *target;
	const struct ping_opts *opts;
	struct gyre_channel *channel;
	/* The channel's first event. The reactor fills these in, then wakes `settled`. */
	struct latch settled;
	enum gyre_channel_state state;
	bool connected;
	int error;
	char *cause;
	struct gyre_channel_stats stats;
};

static const char *connect_causes(const struct session *session)
{
	enum transport transport = session->target->transport;

	if (transport == TRANSPORT_SHM)
		return "no server has this name\nthe server runs as another user, or in another "
		       "network namespace";
	if (session->error == -ENOMEM)
		return "the limit on locked memory: run gyre-doctor";
	if (session->error == -ECONNREFUSED)
		return "the server is not running\n"
		       "it listens on another address, port or transport\n"
		       "it does not admit this host";
	if (transport == TRANSPORT_TCP)
		return "the host is down, or the address is wrong\na firewall drops the port";
	return "the host is down, or has no RDMA device on this address\n"
	       "the two ports are on different fabrics: run gyre-doctor fabric\n"
	       "on RoCE, a firewall drops UDP port 4791\n"
	       "the server is stopped";
}

/* The handshake takes a full-size frame each way. */
static const char *handshake_causes(const struct session *session)
{
	if (session->error == -EACCES)
		return "one side has no key, or the keys differ: see --key-file";
	if (session->error == -EBADMSG)
		return "a cable, an adapter or a switch damages data: see ethtool -S on both "
		       "hosts\n"
		       "something other than Gyre listens there";
	if (session->error != -ETIMEDOUT && session->target->transport != TRANSPORT_RDMA)
		return "the server refuses this client: see its log\n"
		       "something other than Gyre, or another version of it, listens there";
	if (session->target->transport == TRANSPORT_SHM)
		return "the server is stopped, or a handler holds its reactor: run gyre-top there";
	return "the server is stopped, or a handler holds its reactor: run gyre-top there\n"
	       "the hosts, or a switch between them, differ in MTU: run gyre-doctor fabric\n"
	       "the server refuses this client, or is not Gyre: see its log";
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct session *session = arg;

	if (session->state != GYRE_CHANNEL_CONNECTING || event->state == GYRE_CHANNEL_CONNECTING)
		return;
	session->state = event->state;
	session->connected = event->connected;
	session->error = event->error;
	session->cause = g_strdup(event->cause);
	gyre_channel_stats(channel, &session->stats, sizeof(session->stats));
	latch_open(&session->settled);
}

static bool report_link(const struct session *session)
{
	bool up = session->state == GYRE_CHANNEL_UP;

	if (!up && !session->connected)
		return step_failed("connect", connect_causes(session), "%s", session->cause);
	step_passed("connect", "the peer accepts connections");
	if (!up)
		return step_failed("handshake", handshake_causes(session), "%s", session->cause);
	return step_passed("handshake", "shard %d, %u slots, payloads up to %u bytes",
			   session->stats.shard, session->stats.slots, session->stats.max_payload);
}

static enum status converse(struct gyre *gyre, struct session *session, const void *key)
{
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.timeout_ns = opts.connect_timeout_ns = session->opts->timeout_ns;
	opts.key = key;
	opts.on_state = on_state;
	opts.arg = session;
	if (gyre_channel_open(gyre_reactor_at(gyre, 0), session->target->address, &opts,
			      &session->channel)) {
		warnx("%s", gyre_last_error());
		return STATUS_UNUSABLE;
	}
	latch_wait(&session->settled);

	bool passed = report_link(session) &&
		      ping_calls(session->target, session->opts, session->channel, &session->stats);

	return passed ? STATUS_HEALTHY : STATUS_FAULTY;
}

static enum status ping_target(const struct target *target, const struct ping_opts *ping,
			       const void *key)
{
	struct session session = { .target = target, .opts = ping };
	g_autofree char *core = g_strdup_printf("%d", sched_getcpu());
	struct gyre_opts opts;
	struct gyre *gyre;

	if (!ping_path(target))
		return STATUS_FAULTY;
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = core;
	opts.reactor.mode = GYRE_MODE_EVENT;
	opts.pool_bytes = POOL_BYTES;
	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	if (gyre_start(&opts, &gyre)) {
		step_failed("connect", "Gyre cannot start on this host: run gyre-doctor", "%s",
			    gyre_last_error());
		return STATUS_FAULTY;
	}
	latch_init(&session.settled);

	enum status status = converse(gyre, &session, key);

	gyre_stop(gyre, ping->timeout_ns);
	g_free(session.cause);
	return status;
}

static void read_key(const char *path, char key[GYRE_KEY_BYTES])
{
	FILE *file = fopen(path, "re");

	if (!file)
		err(STATUS_UNUSABLE, "%s", path);
	if (fread(key, 1, GYRE_KEY_BYTES, file) != GYRE_KEY_BYTES || fgetc(file) != EOF)
		errx(STATUS_UNUSABLE, "%s: a key has exactly %u bytes", path, GYRE_KEY_BYTES);
	fclose(file);
}

enum status command_ping(const struct ping_opts *opts)
{
	char key[GYRE_KEY_BYTES];

	if (opts->key_file)
		read_key(opts->key_file, key);

	g_auto(GStrv) rails = g_strsplit(opts->address, ",", -1);
	enum status worst = STATUS_HEALTHY;

	if (!*rails) {
		warnx("the address is empty");
		return STATUS_UNUSABLE;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (char **rail = rails; *rail; rail++) {
		enum status status = STATUS_UNUSABLE;
		struct target target;

		if (target_parse(&target, *rail)) {
			printf("%s\n", *rail);
			status = ping_target(&target, opts, opts->key_file ? key : NULL);
		}
		worst = MAX(worst, status);
	}
	return worst;
}
