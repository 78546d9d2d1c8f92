/* SPDX-License-Identifier: BSD-3-Clause */

/* The records of the process, its runtime and its reactors. */
#include <fcntl.h>
#include <unistd.h>

#include "env/clock.h"
#include "monitor/monitor.h"

#define COMMAND_LINE_MAX 1024

/* A reader in another PID namespace cannot get the command line from /proc. */
static void describe_command_line(struct record_stream *out)
{
	char line[COMMAND_LINE_MAX];
	int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, line, sizeof(line) - 1);

	if (fd >= 0)
		close(fd);
	for (ssize_t i = 0; i + 1 < length; i++)
		line[i] = (char)(line[i] ?: ' ');
	line[MAX(length, 0)] = '\0';
	record_text(out, "command", *line ? line : program_invocation_name);
}

void describe_hello(struct record_stream *out, const struct monitor *monitor)
{
	record_begin(out, "hello");
	record_number(out, "protocol", PROTOCOL);
	record_text(out, "version", gyre_version());
	record_text(out, "name", program_invocation_short_name);
	record_number(out, "runtime", monitor->number);
	describe_command_line(out);
	record_end(out);
}

void describe_error(struct record_stream *out, int error, const char *cause)
{
	record_begin(out, "error");
	record_number(out, "error", error);
	record_text(out, "cause", cause);
	record_end(out);
}

static void describe_nodes(struct record_stream *out, const struct gyre_pool_stats *pool)
{
	json_t *nodes = json_array();

	for (unsigned i = 0; i < pool->node_count; i++) {
		const struct gyre_pool_node_stats *part = &pool->nodes[i];
		json_t *entry =
			json_pack("{sisIsI}", "node", part->node, "bytes", (json_int_t)part->bytes,
				  "borrowed", (json_int_t)part->borrowed);

		out->failed |= json_array_append_new(nodes, entry) != 0;
	}
	record_set(out, "nodes", nodes);
}

static void describe_pool(struct record_stream *out, const struct gyre_pool_stats *pool,
			  const char *size, const struct gyre_pool_class_stats *stats)
{
	record_begin(out, "pool");
	record_text(out, "size", size);
	record_flag(out, "hugepages", pool->hugepages);
	record_member(out, pool, page_bytes);
	describe_nodes(out, pool);
	record_member(out, stats, buffer_bytes);
	record_member(out, stats, total);
	record_member(out, stats, free);
	record_member(out, stats, application);
	record_end(out);
}

static void describe_server(const struct server_info *server, void *arg)
{
	struct record_stream *out = arg;
	json_t *addresses = json_array();

	for (unsigned i = 0; i < server->address_count; i++)
		out->failed |=
			json_array_append_new(addresses, record_string(server->addresses[i])) != 0;
	record_begin(out, "server");
	record_number(out, "server", server->number);
	record_flag(out, "closing", server->closing);
	record_set(out, "addresses", addresses);
	record_end(out);
}

static void describe_cpu(struct record_stream *out)
{
	struct gyre_cpu_stats stats;
	int error = gyre_cpu_stats(&stats, sizeof(stats));

	record_begin(out, "cpu");
	record_member(out, &stats, cores);
	if (error) {
		record_text(out, "cause", gyre_last_error());
	} else {
		record_member(out, &stats, quota_ns);
		record_member(out, &stats, period_ns);
		record_member(out, &stats, periods);
		record_member(out, &stats, throttled_periods);
		record_member(out, &stats, throttled_ns);
	}
	record_end(out);
}

void describe_runtime(struct record_stream *out, struct gyre *gyre)
{
	struct gyre_pool_stats pool = pool_stats(&gyre->pool);

	describe_cpu(out);
	describe_pool(out, &pool, "small", &pool.small);
	describe_pool(out, &pool, "large", &pool.large);
	servers_describe(gyre, describe_server, out);
}

static void begin_reactor(struct record_stream *out, const struct gyre_reactor *reactor,
			  const char *state, uint64_t delay_ns)
{
	record_begin(out, "reactor");
	record_number(out, "reactor", reactor->fixed.index);
	record_member(out, &reactor->fixed, core);
	record_member(out, &reactor->cache, node);
	record_text(out, "mode", gyre_mode_name(gyre_reactor_mode(reactor)));
	record_text(out, "state", state);
	record_number(out, "delay_ns", delay_ns);
}

void describe_reactor(struct record_stream *out, const struct snapshot *snapshot, uint64_t delay_ns)
{
	const struct gyre_reactor_stats *stats = &snapshot->stats;

	begin_reactor(out, snapshot->reactor, snapshot->finished ? "running" : "slow", delay_ns);
	record_flag(out, "complete", snapshot->finished && !snapshot->overflowed);
	record_member(out, stats, age_ns);
	record_member(out, stats, busy_ns);
	record_member(out, stats, turns);
	record_member(out, stats, sleeps);
	record_member(out, stats, messages);
	record_member(out, stats, links);
	record_member(out, stats, extra_receives);
	record_member(out, stats, doorbells);
	record_member(out, stats, signalled);
	record_member(out, stats, direct_bytes);
	record_member(out, stats, exposed_bytes);
	record_member(out, stats, conduit_bytes);
	record_member(out, stats, framed_bytes);
	record_member(out, stats, copied_bytes);
	record_member(out, stats, damaged_frames);
	record_member(out, stats, rdma_links);
	record_member(out, stats, relaxed_links);
	record_member(out, stats, thread_domain_links);
	record_member(out, stats, windows_bound);
	record_member(out, stats, remote_invalidations);
	record_member(out, stats, local_invalidations);
	record_member(out, stats, invalidating_replies);
	record_end(out);
}

/* Whether it is inside a turn, and when it last read its clock. */
PEEKS static bool peek_turn(const struct gyre_reactor *reactor, uint64_t *moved_at)
{
	*moved_at = peek(reactor->now);
	return peek(reactor->in_turn);
}

void describe_stall(struct record_stream *out, const struct gyre_reactor *reactor,
		    uint64_t delay_ns)
{
	uint64_t moved_at;
	bool held = peek_turn(reactor, &moved_at);
	bool unpolled = !held && reactor_is_hosted(reactor);
	uint64_t now = clock_now();

	/* In the remaining case its thread is runnable but not running, and `now` is stale. */
	if (held || unpolled)
		delay_ns = MAX(delay_ns, now - MIN(moved_at, now));
	begin_reactor(out, reactor, held ? "held" : unpolled ? "unpolled" : "slow", delay_ns);
	record_flag(out, "complete", false);
	if (held)
		record_text(out, "handler", servers_peek_handler(reactor));
	record_end(out);
}
