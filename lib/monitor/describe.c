/* SPDX-License-Identifier: BSD-3-Clause */

/* The monitor's records. Their keys are gyre-top's too: add to them, and never change one. */
#include <inttypes.h>
#include <unistd.h>

#include "env/clock.h"
#include "monitor/monitor.h"

/* Records a struct's member, with the member's name as the key. */
#define record_member(out, stats, member) record_number(out, #member, (stats)->member)

void describe_hello(struct record_stream *out, const struct monitor *monitor)
{
	record_begin(out, "hello");
	record_number(out, "protocol", PROTOCOL);
	record_text(out, "version", gyre_version());
	record_text(out, "name", program_invocation_short_name);
	record_number(out, "runtime", monitor->number);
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

void describe_runtime(struct record_stream *out, struct gyre *gyre)
{
	struct gyre_pool_stats pool = pool_stats(&gyre->pool);

	describe_pool(out, &pool, "small", &pool.small);
	describe_pool(out, &pool, "large", &pool.large);
	servers_describe(gyre, describe_server, out);
}

static void begin_on(struct record_stream *out, const char *type,
		     const struct gyre_reactor *reactor)
{
	record_begin(out, type);
	record_number(out, "reactor", reactor->fixed.index);
}

static void describe_shard(struct record_stream *out, const struct shard_note *shard)
{
	record_number(out, "server", shard->name.server_number);
	record_number(out, "shard", shard->name.number);
	record_flag(out, "draining", shard->name.draining);
	record_member(out, &shard->stats, sessions);
	record_member(out, &shard->stats, requests);
	record_member(out, &shard->stats, held);
	record_member(out, &shard->stats, kept);
	record_member(out, &shard->stats, waiting);
	record_member(out, &shard->stats, held_bytes);
	record_member(out, &shard->stats, duplicates);
	record_member(out, &shard->stats, deferred);
	record_member(out, &shard->stats, expired);
	record_member(out, &shard->stats, slow_handlers);
	record_member(out, &shard->stats, reclaimed);
	record_member(out, &shard->stats, shed);
	record_member(out, &shard->stats, streams);
	record_member(out, &shard->stats, stream_bytes);
}

static void describe_method(struct record_stream *out, const struct method_note *method)
{
	json_t *latency = json_array();

	for (unsigned i = 0; i < GYRE_LATENCY_BUCKETS; i++)
		out->failed |=
			json_array_append_new(
				latency, json_integer((json_int_t)method->stats.latency[i])) != 0;
	record_member(out, method, server);
	record_member(out, method, method);
	record_text(out, "name", method->name);
	record_member(out, &method->stats, calls);
	record_member(out, &method->stats, errors);
	record_member(out, &method->stats, latency_sum_ns);
	record_set(out, "latency", latency);
}

/* The keys that a link and its calls share. */
static void name_link(struct record_stream *out, const struct link_note *link)
{
	char id[17];

	snprintf(id, sizeof(id), "%012" PRIx64,
		 link->at_server ? link->session.id : link->channel.id);
	record_text(out, "side", link->at_server ? "server" : "client");
	if (link->at_server)
		record_member(out, link, server);
	record_text(out, "link", id);
	record_text(out, "peer", link->peer);
	if (link->at_server && *link->session.identity)
		record_text(out, "identity", link->session.identity);
}

/* The members that a channel's and a session's figures have in common. */
#define describe_either_side(out, stats, states)                                                   \
	do {                                                                                       \
		record_text(out, "state", (states)[(stats)->state]);                               \
		record_text(out, "transport", (stats)->transport);                                 \
		record_flag(out, "sealed", (stats)->sealed);                                       \
		record_member(out, stats, in_flight);                                              \
		record_member(out, stats, credits);                                                \
		record_member(out, stats, slots);                                                  \
		record_member(out, stats, reconnects);                                             \
		record_member(out, stats, last_error);                                             \
		record_text(out, "last_cause", (stats)->last_cause);                               \
	} while (0)

static void describe_channel(struct record_stream *out, const struct gyre_channel_stats *stats)
{
	static const char *const states[] = { [GYRE_CHANNEL_CONNECTING] = "connecting",
					      [GYRE_CHANNEL_UP] = "up",
					      [GYRE_CHANNEL_DOWN] = "down",
					      [GYRE_CHANNEL_CLOSING] = "closing" };

	describe_either_side(out, stats, states);
	record_member(out, stats, rail);
	record_member(out, stats, shard);
	record_member(out, stats, calls);
	record_member(out, stats, errors);
	record_member(out, stats, resent);
	record_member(out, stats, readers);
}

static void describe_link(struct record_stream *out, const struct link_note *link)
{
	static const char *const session_states[] = { [GYRE_SESSION_UP] = "up",
						      [GYRE_SESSION_DOWN] = "down",
						      [GYRE_SESSION_ENDED] = "ended" };

	name_link(out, link);
	if (link->at_server)
		describe_either_side(out, &link->session, session_states);
	else
		describe_channel(out, &link->channel);
}

static void describe_call(struct record_stream *out, const struct link_note *link,
			  const struct call_note *call)
{
	assert(link);
	name_link(out, link);
	if (call->name)
		record_text(out, "name", call->name);
	else
		record_member(out, call, method);
	/* As text, since many readers of JSON round a number to 53 bits. */
	if (call->trace_id)
		record_set(out, "trace_id", json_sprintf("%016" PRIx64, call->trace_id));
	record_text(out, "waiting_for", gyre_wait_name(call->waiting_for));
	record_member(out, call, age_ns);
}

void describe_notes(struct record_stream *out, const struct snapshot *snapshot)
{
	static const char *const types[] = { [NOTE_SHARD] = "shard",
					     [NOTE_METHOD] = "method",
					     [NOTE_LINK] = "link",
					     [NOTE_CALL] = "call" };
	const struct link_note *link = NULL;

	for (size_t at = 0; at < snapshot->used;) {
		const void *note = snapshot->notes + at;
		const struct note *head = note;

		begin_on(out, types[head->kind], snapshot->reactor);
		switch (head->kind) {
		case NOTE_SHARD:
			describe_shard(out, note);
			break;
		case NOTE_METHOD:
			describe_method(out, note);
			break;
		case NOTE_LINK:
			link = note;
			describe_link(out, link);
			break;
		case NOTE_CALL:
			describe_call(out, link, note);
			break;
		}
		record_end(out);
		at += head->bytes;
	}
}

static void begin_reactor(struct record_stream *out, const struct gyre_reactor *reactor,
			  const char *state, uint64_t delay_ns)
{
	begin_on(out, "reactor", reactor);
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
