/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The server's end of a stream. It lasts from gyre_stream_accept() until its reader says CLOSE, or
 * its session ends. The application's struct gyre_stream pointer is a handle, like a request's.
 */
#pragma once

#include <gyre/stream.h>

#include "env/handle.h"
#include "rpc/server/backlog.h"

struct shard;

enum stream_state {
	STREAM_FREE,    /* The struct is unused. */
	STREAM_OPEN,    /* The application may send. */
	STREAM_ENDED,   /* END follows its backlog. */
	STREAM_DROPPED, /* Its backlog has been taken away, and END says so. */
	STREAM_STATES,
};

struct stream {
	enum stream_state state;
	struct handle_entry *handle;
	struct gyre_session *session;
	uint64_t reader; /* the client's id for it */
	struct backlog backlog;
	uint32_t window; /* of the latest READ on the link in use; 0 if there has been none */
	bool handed_out; /* its handle is valid */
	bool sending;    /* it is in its session's queue for the pump */
	bool end_sent;   /* since the last rewind */
	bool wants_room; /* on_room is due as soon as a message of these two lengths fits */
	bool waiting;    /* it wants room although its backlog is empty, so it waits for others */
	bool has_turn;   /* it has waited, and its next message goes before those that still do */
	uint32_t wanted_args, wanted_payload;
	uint64_t progressed_at; /* when its reader last took some, or was first sent any */
	struct task task;       /* runs its callbacks */
	gyre_stream_fn on_room;
	gyre_done_fn on_end; /* NULL once it has run */
	void *arg;
	LIST_ENTRY(stream) entry; /* in its session's list, or among the free ones */
	LIST_ENTRY(stream) bucket_entry;
	TAILQ_ENTRY(stream) sending_entry;
	TAILQ_ENTRY(stream) waiting_entry;
	TAILQ_ENTRY(stream) session_waiting_entry;

	/* For the statistics. */
	uint32_t method;
	uint64_t trace_id;
	uint64_t accepted_at;
	uint64_t messages; /* that the application has sent */

	/* What END says. */
	int32_t status;
	int error;
	uint32_t text_size; /* 0 for no text */
	char text[GYRE_TEXT_MAX];
};

LIST_HEAD(stream_list, stream);
TAILQ_HEAD(stream_queue, stream);

/* One session's. */
struct session_streams {
	struct stream_queue sending; /* those that have something to send, and may */
	struct stream_queue waiting; /* its part of the shard's queue */
	struct stream_list all;
	uint32_t count;
	uint32_t shared_blocks;
	uint32_t closed;        /* the sequence number of the latest CLOSE */
	uint64_t progressed_at; /* the latest of its streams' */
	bool go_first;          /* the last pump had no space left for them */
};

/* One shard's. All zeros, if its server has no GYRE_METHOD_STREAM method. */
struct shard_streams {
	struct stream *all;
	uint32_t touched; /* only so many have ever been used */
	uint32_t count;
	struct stream_list free;
	struct stream_list *buckets; /* as many as max_streams, by session and reader */
	struct handle_range handles;
	struct block_store store;
	struct stream_queue waiting;
	struct stream *starved; /* the first of those that lacks only the shard's blocks; or NULL */
	struct task serve;      /* offers room to those that wait */
	struct timer patience;  /* takes blocks from stalled streams, while any waits */
};

/* These two are for the control thread. streams_fini() must follow even an error. */
int streams_init(struct shard *shard);
void streams_fini(struct shard_streams *streams);

/* On the reactor, before that: takes its task and its timer back. */
void streams_stop(struct shard *shard);

/* The session's shard has begun to drain. */
void streams_drain(struct gyre_session *session);

/* The session has ended. This runs the application's callbacks. */
void streams_end(struct gyre_session *session);

struct stream *stream_find(const struct gyre_session *session, uint64_t reader);

/* Ends a stream that the application has not ended, or whose reader will not get that end. */
void stream_interrupt(struct stream *stream, enum stream_state to, int error);

/* The one end of a stream. It runs on_end, unless that has run. */
void stream_free(struct stream *stream, int error);

void streams_verify(const struct shard *shard);

/* stream_room.c: who gets the shared blocks. The first is for the control thread. */
void stream_room_init(struct shard_streams *streams);
/* Whether a message may be added now. If not, on_room will run when it may. */
bool stream_room_take(struct stream *stream, uint32_t args_len, uint32_t payload_len);
/* In the stream's task: runs on_room if what it wants fits. */
void stream_room_offer(struct stream *stream);
/* The stream sends no more. */
void stream_room_withdraw(struct stream *stream);
/* The reader has taken some of the backlog. */
void stream_room_note_progress(struct stream *stream);
/* Blocks have come free. */
void stream_room_review(struct shard *shard);

/* stream_link.c: puts a stream into the pump's queue, or takes it out, as is due. */
void stream_review_sending(struct stream *stream);

/* stream_link.c: the session's link has gone; the client's two messages; and the pump. */
void streams_detach(struct session_streams *streams);
void streams_take_read(struct gyre_session *session, const struct wire_header *header);
void streams_take_close(struct gyre_session *session, const struct wire_header *header);
void streams_pump(struct session_streams *streams, struct link *link, uint32_t budget);

#define STREAM_QUANTUM (16U << 10)  /* what a stream sends before the next has its turn */
#define STREAM_BUDGET  (256U << 10) /* what one pump sends for all, so that the turn stays short */
