/* SPDX-License-Identifier: BSD-3-Clause */

/* The records of what a snapshot has noted: shards, methods, links, calls, streams and groups. */
#include <inttypes.h>

#include "monitor/monitor.h"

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

/* Ids are sent as text, since many readers of JSON round a number to 53 bits. */
static void record_link_id(struct record_stream *out, uint64_t id)
{
	record_set(out, "link", json_sprintf("%012" PRIx64, id));
}

/* The keys that a link shares with its calls and its streams. */
static void name_link(struct record_stream *out, const struct link_note *link)
{
	record_text(out, "side", link->at_server ? "server" : "client");
	if (link->at_server)
		record_member(out, link, server);
	record_link_id(out, link->at_server ? link->session.id : link->channel.id);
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
		record_flag(out, "checked", (stats)->checked);                                     \
		record_member(out, stats, in_flight);                                              \
		record_member(out, stats, credits);                                                \
		record_member(out, stats, slots);                                                  \
		record_member(out, stats, reconnects);                                             \
		record_member(out, stats, last_error);                                             \
		record_text(out, "last_cause", (stats)->last_cause);                               \
	} while (0)

static const char *const channel_states[] = {
	[GYRE_CHANNEL_CONNECTING] = "connecting",
	[GYRE_CHANNEL_UP] = "up",
	[GYRE_CHANNEL_DOWN] = "down",
	[GYRE_CHANNEL_CLOSING] = "closing",
};

static const char *const session_states[] = {
	[GYRE_SESSION_UP] = "up",
	[GYRE_SESSION_DOWN] = "down",
	[GYRE_SESSION_ENDED] = "ended",
};

static void describe_channel(struct record_stream *out, const struct gyre_channel_stats *stats)
{
	describe_either_side(out, stats, channel_states);
	record_flag(out, "draining", stats->draining);
	record_member(out, stats, rail);
	record_member(out, stats, shard);
	record_member(out, stats, calls);
	record_member(out, stats, errors);
	record_member(out, stats, resent);
	record_member(out, stats, readers);
}

static void describe_session(struct record_stream *out, const struct gyre_session_stats *stats)
{
	describe_either_side(out, stats, session_states);
	record_member(out, stats, streams);
}

static void describe_link(struct record_stream *out, const struct link_note *link)
{
	name_link(out, link);
	if (link->at_server)
		describe_session(out, &link->session);
	else
		describe_channel(out, &link->channel);
}

/* The keys that a call and a stream share. `name` is NULL if the method goes by its number. */
static void name_call(struct record_stream *out, uint32_t method, const char *name,
		      uint64_t trace_id)
{
	if (name)
		record_text(out, "name", name);
	else
		record_number(out, "method", method);
	if (trace_id)
		record_set(out, "trace_id", json_sprintf("%016" PRIx64, trace_id));
}

static void describe_call(struct record_stream *out, const struct link_note *link,
			  const struct call_note *call)
{
	name_link(out, link);
	record_text(out, "link_state",
		    link->at_server ? session_states[link->session.state]
				    : channel_states[link->channel.state]);
	name_call(out, call->method, call->name, call->trace_id);
	record_text(out, "waiting_for", gyre_wait_name(call->waiting_for));
	record_member(out, call, age_ns);
}

static void describe_stream(struct record_stream *out, const struct link_note *link,
			    const struct stream_note *note)
{
	const struct gyre_stream_info *stream = &note->info;

	name_link(out, link);
	record_set(out, "stream", json_sprintf("%" PRIx64, stream->id));
	name_call(out, stream->method, stream->method_name, stream->trace_id);
	record_text(out, "waiting_for", gyre_stream_wait_name(stream->waiting_for));
	record_member(out, stream, age_ns);
	record_member(out, stream, messages);
	if (link->at_server)
		record_member(out, stream, unread_bytes);
}

static void describe_group(struct record_stream *out, const struct group_note *group)
{
	record_number(out, "group", group->stats.number);
	record_flag(out, "closing", group->stats.closing);
	record_member(out, &group->stats, members);
	record_member(out, &group->stats, members_up);
	record_member(out, &group->stats, in_flight);
	record_member(out, &group->stats, calls);
	record_member(out, &group->stats, retries);
	record_member(out, &group->stats, hedges);
	record_member(out, &group->stats, refused);
}

static void describe_member(struct record_stream *out, const struct member_note *member)
{
	record_member(out, member, group);
	record_set(out, "member", json_sprintf("%" PRIu64, member->info.id));
	record_text(out, "peer", member->peer);
	record_link_id(out, member->info.channel_id);
	record_text(out, "state", channel_states[member->info.state]);
	record_member(out, &member->info, channels);
	record_member(out, &member->info, channels_up);
	record_member(out, &member->info, in_flight);
	record_member(out, &member->info, queued);
	record_member(out, &member->info, calls);
	record_text(out, "cause", member->cause);
}

void describe_notes(struct record_stream *out, const struct snapshot *snapshot)
{
	static const char *const types[] = {
		[NOTE_SHARD] = "shard",   [NOTE_METHOD] = "method", [NOTE_LINK] = "link",
		[NOTE_CALL] = "call",     [NOTE_STREAM] = "stream", [NOTE_GROUP] = "group",
		[NOTE_MEMBER] = "member",
	};
	const struct link_note *link = NULL;

	for (size_t at = 0; at < snapshot->used;) {
		const void *note = snapshot->notes + at;
		const struct note *head = note;

		assert(link || (head->kind != NOTE_CALL && head->kind != NOTE_STREAM));
		record_begin(out, types[head->kind]);
		record_number(out, "reactor", snapshot->reactor->fixed.index);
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
		case NOTE_STREAM:
			describe_stream(out, link, note);
			break;
		case NOTE_GROUP:
			describe_group(out, note);
			break;
		case NOTE_MEMBER:
			describe_member(out, note);
			break;
		}
		record_end(out);
		at += head->bytes;
	}
}
