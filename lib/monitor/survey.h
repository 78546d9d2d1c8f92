/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A walk over all that lives on a reactor, a slice in each turn. The reactor only copies figures
 * into notes; putting them into words is the control thread's work.
 */
#pragma once

#include "rpc/stats.h"

/* A slice ends once its notes pass the first size. The rest is for one link with all its calls. */
#define SLICE_BYTES (48U << 10)
#define NOTES_BYTES (256U << 10)

enum note_kind {
	NOTE_SHARD,
	NOTE_METHOD,
	NOTE_LINK,
	NOTE_CALL,
};

struct note {
	enum note_kind kind;
	uint32_t bytes; /* to the next note */
};

struct shard_note {
	struct note note;
	struct shard_name name;
	struct gyre_shard_stats stats;
};

struct method_note {
	struct note note;
	uint32_t server;
	uint32_t method;
	struct gyre_method_stats stats;
	char name[METHOD_NAME_BYTES];
};

/* A channel or a session. Its calls follow it, in the same slice. */
struct link_note {
	struct note note;
	bool at_server;
	uint32_t server;
	union {
		struct gyre_channel_stats channel;
		struct gyre_session_stats session;
	};
	char peer[GYRE_ADDRESS_MAX];
};

struct call_note {
	struct note note;
	uint32_t method;
	enum gyre_wait waiting_for;
	uint64_t age_ns;
};

struct survey {
	struct gyre_reactor *reactor;
	bool finished;
	bool overflowed; /* some notes had no room */
	struct gyre_reactor_stats stats;

	/* Stands among the reactor's components, before the next to be seen. */
	struct component bookmark;
	bool has_bookmark;
	/* How far it has got, if that is a shard: through the method numbers, then the sessions. */
	uint32_t server;
	unsigned step;

	size_t used;
	_Alignas(8) uint8_t notes[NOTES_BYTES];
};

/* Any thread. The notes stay untouched, and so cost no memory until they are needed. */
void survey_init(struct survey *survey, struct gyre_reactor *reactor);

/* On the reactor: replaces the notes with the next slice's, or finishes early. */
void survey_continue(struct survey *survey);
void survey_finish(struct survey *survey);
