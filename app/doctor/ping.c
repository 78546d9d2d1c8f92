/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-doctor ping: opens a channel, has calls made on it, and names the step that fails. */
#include "ping.h"

#include <err.h>
#include <errno.h>
#include <string.h>

#include <gyre/gyre.h>

#include "latch.h"

#define POOL_BYTES (2U << 20) /* the least, so that ping works under a low memlock limit */

struct attempt {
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

static const char *connect_causes(const struct attempt *attempt)
{
	enum transport transport = attempt->target->transport;

	if (transport == TRANSPORT_SHM)
		return "no server has this name\nthe server runs as another user, or in another "
		       "network namespace";
	if (attempt->error == -ENOMEM)
		return "the limit on locked memory: run gyre-doctor";
	if (attempt->error == -ECONNREFUSED)
		return "the server is not running\n"
		       "it listens on another address, port or transport\n"
		       "it does not admit this host";
	if (attempt->target->source)
		return "the source is absent or down: run gyre-doctor\n"
		       "the source's port does not lead to the server: try without the @\n"
		       "ports in one subnet answer ARP for each other: see "
		       "net.ipv4.conf.all.arp_ignore";
	if (transport == TRANSPORT_TCP)
		return "the host is down, or the address is wrong\na firewall drops the port";
	return "the host is down, or has no RDMA device on this address\n"
	       "the two ports are on different fabrics: run gyre-doctor fabric\n"
	       "on RoCE, a firewall drops UDP port 4791\n"
	       "the server is stopped";
}

/* The handshake takes a full-size frame each way. */
static const char *handshake_causes(const struct attempt *attempt)
{
	if (attempt->error == -EACCES)
		return "one side has no key, or the keys differ: see --key-file and --identity\n"
		       "a certificate is not the authority's, or not valid now: see openssl verify";
	if (attempt->error == -EBADMSG)
		return "a cable, an adapter or a switch damages data: see ethtool -S on both "
		       "hosts\n"
		       "something other than Gyre listens there";
	if (attempt->error == -EMFILE || attempt->error == -ENFILE)
		return "the limit on descriptors: see ulimit -n";
	if (attempt->error != -ETIMEDOUT && attempt->target->transport != TRANSPORT_RDMA)
		return "the server refuses this client: see its log\n"
		       "something other than Gyre, or another version of it, listens there";
	/* Over TCP the cause names the MTU only once the server has accepted the connection. */
	if (attempt->target->transport == TRANSPORT_SHM ||
	    (attempt->target->transport == TRANSPORT_TCP && !strstr(attempt->cause, "MTU")))
		return "the server is stopped, or a handler holds its reactor: run gyre-top there";
	return "the server is stopped, or a handler holds its reactor: run gyre-top there\n"
	       "the hosts, or a switch between them, differ in MTU: run gyre-doctor fabric\n"
	       "the server refuses this client, or is not Gyre: see its log";
}

static void on_state(struct gyre_channel *channel, const struct gyre_channel_event *event,
		     void *arg)
{
	struct attempt *attempt = arg;

	if (attempt->state != GYRE_CHANNEL_CONNECTING || event->state == GYRE_CHANNEL_CONNECTING)
		return;
	attempt->state = event->state;
	attempt->connected = event->connected;
	attempt->error = event->error;
	attempt->cause = g_strdup(event->cause);
	gyre_channel_stats(channel, &attempt->stats, sizeof(attempt->stats));
	latch_open(&attempt->settled);
}

static bool report_link(const struct attempt *attempt)
{
	bool up = attempt->state == GYRE_CHANNEL_UP;

	if (!up && !attempt->connected)
		return ping_step_failed("connect", connect_causes(attempt), "%s", attempt->cause);
	ping_step_passed("connect", "the peer accepts connections");
	if (!up)
		return ping_step_failed("handshake", handshake_causes(attempt), "%s",
					attempt->cause);
	return ping_step_passed("handshake", "shard %d, %u slots, payloads up to %u bytes%s",
				attempt->stats.shard, attempt->stats.slots,
				attempt->stats.max_payload,
				attempt->stats.sealed ? ", sealed" : "");
}

static enum status ping_over_channel(struct gyre *gyre, struct attempt *attempt,
				     struct gyre_credentials *credentials)
{
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.timeout_ns = opts.connect_timeout_ns = attempt->opts->timeout_ns;
	opts.credentials = credentials;
	opts.link.unsealed = attempt->opts->keys.unsealed;
	opts.on_state = on_state;
	opts.arg = attempt;
	if (gyre_channel_open(gyre_reactor_at(gyre, 0), attempt->target->address, &opts,
			      &attempt->channel)) {
		warnx("%s", gyre_last_error());
		return STATUS_UNUSABLE;
	}
	latch_wait(&attempt->settled);

	bool passed = report_link(attempt) &&
		      ping_calls(attempt->target, attempt->opts, attempt->channel, &attempt->stats);

	return passed ? STATUS_HEALTHY : STATUS_FAULTY;
}

static enum status ping_target(const struct target *target, const struct ping_opts *ping,
			       struct gyre_credentials *credentials)
{
	struct attempt attempt = { .target = target, .opts = ping };
	struct gyre_opts opts;
	struct gyre *gyre;

	if (!ping_path(target))
		return STATUS_FAULTY;
	gyre_opts_init(&opts, sizeof(opts));
	opts.cores = GYRE_CORES_UNPINNED;
	opts.pool_bytes = POOL_BYTES;
	opts.hugepages = GYRE_HUGEPAGES_NEVER;
	if (gyre_start(&opts, &gyre)) {
		ping_step_failed("connect", "Gyre cannot start on this host: run gyre-doctor", "%s",
				 gyre_last_error());
		return STATUS_FAULTY;
	}
	latch_init(&attempt.settled);

	enum status status = ping_over_channel(gyre, &attempt, credentials);

	gyre_stop(gyre, ping->timeout_ns);
	g_free(attempt.cause);
	return status;
}

enum status ping_command(const struct ping_opts *opts)
{
	g_auto(GStrv) rails = g_strsplit(opts->address, ",", -1);
	enum status worst = STATUS_HEALTHY;

	if (!*rails) {
		warnx("the address is empty");
		return STATUS_UNUSABLE;
	}

	struct gyre_credentials *credentials = keys_load_or_exit(&opts->keys);

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (char **rail = rails; *rail; rail++) {
		enum status status = STATUS_UNUSABLE;
		struct target target;

		if (ping_path_parse(&target, *rail)) {
			printf("%s\n", *rail);
			status = ping_target(&target, opts, credentials);
		}
		worst = MAX(worst, status);
	}
	gyre_credentials_release(credentials);
	return worst;
}
