/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The client's end of a stream. A reader keeps no messages. It takes only the ITEM at its own
 * position, and drops any other; after a pause or a lost link it has the server rewind to there.
 */
#pragma once

#include <gyre/stream.h>

#include "mem/bundle.h"
#include "rpc/wire.h"

enum reader_state {
	READER_FREE,    /* The struct is unused. */
	READER_OPENING, /* Its call is under way. */
	READER_OPEN,    /* The reader takes messages, unless it is paused. */
	READER_ENDING,  /* on_end will run with the reader's error at the end of the turn. */
	READER_CLOSING, /* on_end has run, and CLOSE is yet to be sent. */
	READER_CLOSED,  /* CLOSE is out, and is sent again unless CLOSED comes on this link. */
	READER_STATES,
};

struct reader {
	enum reader_state state;
	struct gyre_channel *channel;
	gyre_reader_id id;
	gyre_result_fn on_message, on_end;
	void *arg;
	uint32_t position;
	uint32_t window;
	uint32_t resumed_at; /* its position when it last had the server rewind, or began */
	bool paused;
	bool rewind; /* the server may have sent ITEMs from `position` on that have not been taken
		      */
	bool owes_read; /* it is in the queue of READER_OPEN, which holds only such readers */
	int error;      /* with which it is to end, or 0 */
	const char *cause;
	gyre_call_id call;    /* while it opens */
	uint64_t accepted_in; /* the `sessions` of the channel when the server accepted it, or 0 */
	uint32_t close_number;
	TAILQ_ENTRY(reader) entry;

	/* For the statistics. */
	uint32_t
		method; /* as in its struct gyre_call: a number, or what gyre_method_named() gave */
	uint64_t trace_id;
	uint64_t opened_at;
	uint64_t messages; /* that on_message has been given */

	/* A long message, of which the first parts have come. */
	struct bundle *bundle;
	uint32_t filled;
	int32_t status;
	uint16_t args_len;
	_Alignas(8) uint8_t args[GYRE_ARGS_MAX];
};

TAILQ_HEAD(reader_queue, reader);

struct readers {
	bool have_messages; /* for the pump */
	struct reader_queue queues[READER_STATES];
	struct reader **all; /* by the low bits of their ids */
	uint32_t count, capacity;
	uint32_t live;     /* whose on_end is yet to run */
	uint64_t sessions; /* 1, and one more for each that has been lost */
	uint32_t closes;   /* the number of the latest CLOSE */
	struct timer patience;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_reader(each, readers)                                                             \
	for (struct reader * each, **at_ = (readers)->all;                                         \
	     at_ && at_ < (readers)->all + (readers)->count && (each = *at_); at_++)
/* NOLINTEND(bugprone-macro-parentheses) */

void readers_init(struct readers *readers);
void readers_fini(struct readers *readers);

/* The channel's state has changed. Without a link that answers, its readers' time runs. */
void readers_note_state(struct readers *readers);

/* A link has been adopted: has every READ and CLOSE sent again. */
void readers_resume(struct readers *readers);

/* Has the readers that are open end with an error. `cause` is a static string. */
void readers_interrupt(struct readers *readers, int error, const char *cause);

/* The session has been lost, and its streams with it. */
void readers_forget_session(struct readers *readers);

/* Whether any reader is open or accepted, and not paused. */
bool readers_are_reading(const struct readers *readers);

/* In the channel's review: runs on_end for those that have been interrupted. */
void readers_review(struct readers *readers);

/* The REPLY to a reader's call has WIRE_STREAM. */
void readers_note_accepted(struct readers *readers, gyre_reader_id id);

/* The reader of that id if it is in one of those states, or NULL. */
struct reader *readers_find(const struct readers *readers, gyre_reader_id id, unsigned states);

void reader_move(struct reader *reader, enum reader_state to);
void reader_send_read(struct reader *reader);
void reader_interrupt(struct reader *reader, int error, const char *cause);

/* The one end of a reader, for the application. */
void reader_end(struct reader *reader, const struct gyre_result *result);

/* reader_link.c: takes ITEM, END or CLOSED; and in the pump, false if the link is full. */
void readers_take_message(struct readers *readers, const struct message *message);
bool readers_pump(struct readers *readers, struct link *link);

#define SERVER_DRAINS "the server is draining; go on at its successor"

/* The most that a reader lets the server send ahead. */
#define READER_WINDOW_MAX (128U << 10)
