/* SPDX-License-Identifier: BSD-3-Clause */

/* Copying a reactor's figures, one slice in a turn. */
#include "monitor/snapshot.h"

#include <stdio.h>

#include "monitor/group_access.h"

static_assert(SLICE_BYTES + sizeof(struct link_note) + GYRE_DEPTH_MAX * sizeof(struct call_note) +
			      LINK_STREAMS_MAX * sizeof(struct stream_note) <=
		      NOTES_BYTES,
	      "a link that starts within the slice fits");
static_assert(sizeof(struct link_note) >= sizeof(struct shard_note) &&
		      sizeof(struct link_note) >= sizeof(struct method_note) &&
		      sizeof(struct link_note) >= sizeof(struct member_note),
	      "no note is larger than a link's");

void snapshot_init(struct snapshot *snapshot, struct gyre_reactor *reactor)
{
	/* No stage drains a bookmark, or waits for one. */
	static const struct component_type bookmark_type = { .stage = DRAIN_NOT };

	memset(snapshot, 0, offsetof(struct snapshot, notes));
	snapshot->reactor = reactor;
	snapshot->bookmark = (struct component){ .type = &bookmark_type, .stage = DRAIN_NOT };
}

/* Never fails: once the notes are full, each new one goes to the spare space, and is dropped. */
static void *add_note(struct snapshot *snapshot, enum note_kind kind, uint32_t bytes)
{
	struct note *note = (struct note *)(snapshot->notes + snapshot->used);

	*note = (struct note){ .kind = kind, .bytes = bytes };
	if (snapshot->used >= NOTES_BYTES)
		snapshot->overflowed = true;
	else
		snapshot->used += bytes;
	return note;
}

static void note_call(const struct gyre_call_info *call, void *snapshot)
{
	struct call_note *note = add_note(snapshot, NOTE_CALL, sizeof(*note));

	note->method = call->method;
	note->waiting_for = call->waiting_for;
	note->age_ns = call->age_ns;
	note->trace_id = call->trace_id;
	/* A server's names may be freed before the note is read; its methods' notes have them. */
	note->name = call->id ? call->method_name : NULL;
}

/* A link may have more streams than are noted, so a first walk takes those that are held up. */
struct stream_walk {
	struct snapshot *snapshot;
	bool at_server;
	bool takes_idle; /* this walk is for the streams that only wait for their sender */
	unsigned noted;
};

static void note_stream(const struct gyre_stream_info *stream, void *arg)
{
	struct stream_walk *walk = arg;

	if (walk->noted == LINK_STREAMS_MAX ||
	    (stream->waiting_for == GYRE_STREAM_WAIT_SENDER) != walk->takes_idle)
		return;

	struct stream_note *note = add_note(walk->snapshot, NOTE_STREAM, sizeof(*note));

	walk->noted++;
	note->info = *stream;
	if (walk->at_server)
		note->info.method_name = NULL;
}

static void note_channel(struct gyre_channel *channel, struct snapshot *snapshot)
{
	struct link_note *note = add_note(snapshot, NOTE_LINK, sizeof(*note));

	note->at_server = false;
	gyre_channel_stats(channel, &note->channel, sizeof(note->channel));
	snprintf(note->peer, sizeof(note->peer), "%s", note->channel.address);
	if (note->channel.in_flight > 0)
		gyre_channel_calls(channel, note_call, snapshot);
	if (note->channel.readers == 0)
		return;

	struct stream_walk walk = { .snapshot = snapshot };

	gyre_channel_streams(channel, note_stream, &walk);
	walk.takes_idle = true;
	gyre_channel_streams(channel, note_stream, &walk);
}

static void note_session(struct gyre_session *session, void *arg)
{
	struct snapshot *snapshot = arg;
	struct link_note *note = add_note(snapshot, NOTE_LINK, sizeof(*note));

	note->at_server = true;
	note->server = snapshot->server;
	gyre_session_stats(session, &note->session, sizeof(note->session));
	snprintf(note->peer, sizeof(note->peer), "%s", gyre_session_peer(session));
	if (note->session.in_flight > 0)
		gyre_session_calls(session, note_call, snapshot);
	if (note->session.streams == 0)
		return;

	struct stream_walk walk = { .snapshot = snapshot, .at_server = true };

	gyre_session_streams(session, note_stream, &walk);
	walk.takes_idle = true;
	gyre_session_streams(session, note_stream, &walk);
}

static void note_shard(struct snapshot *snapshot, struct shard_name name)
{
	struct shard_note *note = add_note(snapshot, NOTE_SHARD, sizeof(*note));

	note->name = name;
	gyre_shard_stats(name.server, snapshot->reactor, &note->stats, sizeof(note->stats));
}

static void note_method(struct snapshot *snapshot, struct gyre_server *server, uint32_t method)
{
	const char *name = server_method_name(server, method);

	if (!name)
		return;

	struct method_note *note = add_note(snapshot, NOTE_METHOD, sizeof(*note));

	note->server = snapshot->server;
	note->method = method;
	gyre_method_stats(server, snapshot->reactor, method, &note->stats, sizeof(note->stats));
	snprintf(note->name, sizeof(note->name), "%s", name);
}

/* Returns whether it got to the shard's end. */
static bool snapshot_shard(struct snapshot *snapshot, struct shard *shard)
{
	struct shard_name name = shard_name(shard);

	/* The shard of the last slice may have left since. */
	if (snapshot->step == 0 || snapshot->server != name.server_number) {
		snapshot->server = name.server_number;
		snapshot->step = 0;
		note_shard(snapshot, name);
	}
	do {
		unsigned step = snapshot->step++;

		if (step < GYRE_METHODS) {
			note_method(snapshot, name.server, step);
		} else if (!shard_sessions_part(shard, step - GYRE_METHODS, note_session,
						snapshot)) {
			snapshot->step = 0;
			return true;
		}
	} while (snapshot->used < SLICE_BYTES);
	return false;
}

static void note_member(struct snapshot *snapshot, struct gyre_member_info info)
{
	struct member_note *note = add_note(snapshot, NOTE_MEMBER, sizeof(*note));

	note->group = snapshot->group;
	note->info = info;
	snprintf(note->peer, sizeof(note->peer), "%s", info.address);
	snprintf(note->cause, sizeof(note->cause), "%s", info.cause);
}

/* Returns whether it got to the group's end. */
static bool snapshot_group(struct snapshot *snapshot, struct component *component)
{
	const struct group_access *access = component->type->group_access;
	struct gyre_group_stats stats = access->stats(component);

	/* The group of the last slice may have closed since. */
	if (snapshot->member == 0 || snapshot->group != stats.number) {
		struct group_note *note = add_note(snapshot, NOTE_GROUP, sizeof(*note));

		note->stats = stats;
		snapshot->group = stats.number;
		snapshot->member = 0;
	}
	while (snapshot->member < stats.members) {
		note_member(snapshot, access->member(component, snapshot->member++));
		if (snapshot->used >= SLICE_BYTES)
			return false;
	}
	snapshot->member = 0;
	return true;
}

static bool snapshot_component(struct snapshot *snapshot, struct component *component)
{
	struct gyre_channel *channel = component_channel(component);
	struct shard *shard = component_shard(component);

	if (component->type->group_access)
		return snapshot_group(snapshot, component);
	if (channel)
		note_channel(channel, snapshot);
	return !shard || snapshot_shard(snapshot, shard);
}

static void remove_bookmark(struct snapshot *snapshot)
{
	if (snapshot->has_bookmark)
		LIST_REMOVE(&snapshot->bookmark, entry);
	snapshot->has_bookmark = false;
}

void snapshot_continue(struct snapshot *snapshot)
{
	struct gyre_reactor *reactor = snapshot->reactor;
	struct component *next = snapshot->has_bookmark ? LIST_NEXT(&snapshot->bookmark, entry)
							: LIST_FIRST(&reactor->components);

	remove_bookmark(snapshot);
	snapshot->used = 0;
	gyre_reactor_stats(reactor, &snapshot->stats, sizeof(snapshot->stats));
	while (next && snapshot->used < SLICE_BYTES && snapshot_component(snapshot, next))
		next = LIST_NEXT(next, entry);
	if (next)
		LIST_INSERT_BEFORE(next, &snapshot->bookmark, entry);
	snapshot->has_bookmark = next != NULL;
	snapshot->finished = next == NULL;
}

void snapshot_finish(struct snapshot *snapshot)
{
	remove_bookmark(snapshot);
	snapshot->finished = true;
}
