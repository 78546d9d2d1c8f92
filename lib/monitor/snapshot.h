/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A snapshot of a reactor's shards, methods, links, calls, streams and groups, taken one slice in a
 * turn so that the reactor never stalls. The reactor only copies figures into fixed structs, called
 * notes, in memory that it is given. The control thread turns them into JSON.
 */
#pragma once

#include <gyre/group.h>

#include "rpc/stats.h"

/* A slice ends once its notes pass SLICE_BYTES. The buffer has space for one more whole link. */
#define SLICE_BYTES (48U << 10)
#define NOTES_BYTES (256U << 10)

#define LINK_STREAMS_MAX 512U /* that are noted of one link */

enum note_kind {
	NOTE_SHARD,
	NOTE_METHOD,
	NOTE_LINK,
	NOTE_CALL,
	NOTE_STREAM,
	NOTE_GROUP,
	NOTE_MEMBER,
};

struct note {
	enum note_kind kind;
	uint32_t bytes; /* the size of the struct that starts with this header */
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

/* A channel or a session. Its calls and its streams follow it, in the same slice. */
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
	uint64_t trace_id;
	const char *name; /* by which a client called the method, or NULL; it is never freed */
};

struct stream_note {
	struct note note;
	struct gyre_stream_info
		info; /* only a client's has a `method_name`, which is never freed */
};

struct group_note {
	struct note note;
	struct gyre_group_stats stats;
};

struct member_note {
	struct note note;
	uint32_t group;
	struct gyre_member_info info; /* its pointers are stale, and their texts follow here */
	char peer[GYRE_ADDRESS_MAX];
	char cause[CAUSE_MAX];
};

struct snapshot {
	struct gyre_reactor *reactor;
	bool finished;
	bool overflowed; /* some notes did not fit, and were dropped */
	struct gyre_reactor_stats stats;

	/* Between slices it is in the reactor's list of components, before the next to visit. */
	struct component bookmark;
	bool has_bookmark;
	uint32_t server; /* the number of the server whose shard is being visited */
	unsigned step;   /* how far that has got: method numbers, then parts of its sessions */
	uint32_t group;  /* the number of the group that is being visited */
	uint32_t member; /* the index of that group's next member */

	size_t used; /* bytes of `notes` */
	/* The last note may end past NOTES_BYTES, and the space for one more is spare. */
	_Alignas(8) uint8_t notes[NOTES_BYTES + 2 * sizeof(struct link_note)];
};

/* Any thread. The notes stay untouched, and so cost no memory until they are needed. */
void snapshot_init(struct snapshot *snapshot, struct gyre_reactor *reactor);

/* On the reactor: replaces the notes with the next slice's, or finishes early. */
void snapshot_continue(struct snapshot *snapshot);
void snapshot_finish(struct snapshot *snapshot);
