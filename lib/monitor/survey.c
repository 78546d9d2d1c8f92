/* SPDX-License-Identifier: BSD-3-Clause */

/* A walk over all that lives on a reactor, a slice in each turn. */
#include "monitor/survey.h"

#include <stdio.h>

static_assert(SLICE_BYTES + sizeof(struct link_note) + GYRE_DEPTH_MAX * sizeof(struct call_note) <=
		      NOTES_BYTES,
	      "a link that starts within the slice fits");

void survey_init(struct survey *survey, struct gyre_reactor *reactor)
{
	static const struct component_type bookmark_type = {
		.stage = DRAIN_NOT
	}; /* never drained */

	memset(survey, 0, offsetof(struct survey, notes));
	survey->reactor = reactor;
	survey->bookmark = (struct component){ .type = &bookmark_type, .stage = DRAIN_NOT };
}

static void *add_note(struct survey *survey, enum note_kind kind, uint32_t bytes)
{
	struct note *note = (struct note *)(survey->notes + survey->used);

	if (survey->used + bytes > sizeof(survey->notes)) {
		survey->overflowed = true;
		return NULL;
	}
	*note = (struct note){ .kind = kind, .bytes = bytes };
	survey->used += bytes;
	return note;
}

static void note_call(const struct gyre_call_info *call, void *survey)
{
	struct call_note *note = add_note(survey, NOTE_CALL, sizeof(*note));

	if (!note)
		return;
	note->method = call->method;
	note->waiting_for = call->waiting_for;
	note->age_ns = call->age_ns;
}

static void note_channel(struct gyre_channel *channel, struct survey *survey)
{
	struct link_note *note = add_note(survey, NOTE_LINK, sizeof(*note));

	if (!note)
		return;
	note->at_server = false;
	gyre_channel_stats(channel, &note->channel, sizeof(note->channel));
	snprintf(note->peer, sizeof(note->peer), "%s", note->channel.address);
	if (note->channel.in_flight > 0)
		gyre_channel_calls(channel, note_call, survey);
}

static void note_session(struct gyre_session *session, void *arg)
{
	struct survey *survey = arg;
	struct link_note *note = add_note(survey, NOTE_LINK, sizeof(*note));

	if (!note)
		return;
	note->at_server = true;
	note->server = survey->server;
	gyre_session_stats(session, &note->session, sizeof(note->session));
	snprintf(note->peer, sizeof(note->peer), "%s", gyre_session_peer(session));
	if (note->session.in_flight > 0)
		gyre_session_calls(session, note_call, survey);
}

static void note_shard(struct survey *survey, struct shard_name name)
{
	struct shard_note *note = add_note(survey, NOTE_SHARD, sizeof(*note));

	if (!note)
		return;
	note->name = name;
	gyre_shard_stats(name.server, survey->reactor, &note->stats, sizeof(note->stats));
}

static void note_method(struct survey *survey, struct gyre_server *server, uint32_t method)
{
	const char *name = server_method_name(server, method);
	struct method_note *note = name ? add_note(survey, NOTE_METHOD, sizeof(*note)) : NULL;

	if (!note)
		return;
	note->server = survey->server;
	note->method = method;
	gyre_method_stats(server, survey->reactor, method, &note->stats, sizeof(note->stats));
	snprintf(note->name, sizeof(note->name), "%s", name);
}

/* Returns whether it got to the shard's end. */
static bool survey_shard(struct survey *survey, struct shard *shard)
{
	struct shard_name name = shard_name(shard);

	/* The shard of the last slice may have left since. */
	if (survey->step == 0 || survey->server != name.server_number) {
		survey->server = name.server_number;
		survey->step = 0;
		note_shard(survey, name);
	}
	do {
		unsigned step = survey->step++;

		if (step < GYRE_METHODS)
			note_method(survey, name.server, step);
		else if (!shard_sessions_part(shard, step - GYRE_METHODS, note_session, survey))
			return true;
	} while (survey->used < SLICE_BYTES);
	return false;
}

static bool survey_component(struct survey *survey, struct component *component)
{
	struct gyre_channel *channel = component_channel(component);
	struct shard *shard = component_shard(component);

	if (channel)
		note_channel(channel, survey);
	if (shard && !survey_shard(survey, shard))
		return false;
	if (shard)
		survey->step = 0;
	return true;
}

static void remove_bookmark(struct survey *survey)
{
	if (survey->has_bookmark)
		LIST_REMOVE(&survey->bookmark, entry);
	survey->has_bookmark = false;
}

void survey_continue(struct survey *survey)
{
	struct gyre_reactor *reactor = survey->reactor;
	struct component *next = survey->has_bookmark ? LIST_NEXT(&survey->bookmark, entry)
						      : LIST_FIRST(&reactor->components);

	remove_bookmark(survey);
	survey->used = 0;
	gyre_reactor_stats(reactor, &survey->stats, sizeof(survey->stats));
	while (next && survey->used < SLICE_BYTES && survey_component(survey, next))
		next = LIST_NEXT(next, entry);
	if (next)
		LIST_INSERT_BEFORE(next, &survey->bookmark, entry);
	survey->has_bookmark = next != NULL;
	survey->finished = next == NULL;
}

void survey_finish(struct survey *survey)
{
	remove_bookmark(survey);
	survey->finished = true;
}
