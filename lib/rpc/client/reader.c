/* SPDX-License-Identifier: BSD-3-Clause */

/* A reader from its opening to its end, and what the application can do with it. */
#include <stdlib.h>

#include "rpc/client/start.h"

#define ID_INDEX_BITS 24
#define READERS_MAX   (1U << ID_INDEX_BITS)

#define OVER STATES(READER_CLOSING, READER_FREE)

static const uint8_t reader_moves[READER_STATES] = {
	[READER_FREE] = STATES(READER_OPENING),
	[READER_OPENING] = STATES(READER_OPEN) | OVER,
	[READER_OPEN] = STATES(READER_ENDING) | OVER,
	[READER_ENDING] = OVER,
	[READER_CLOSING] = STATES(READER_CLOSED, READER_FREE),
	[READER_CLOSED] = OVER,
};

static void have_pumped(struct gyre_channel *channel)
{
	channel->readers.have_messages = true;
	channel_schedule_pump(channel);
}

/* A reader is in the queue of its state; but an open one only while it owes a READ. */
void reader_move(struct reader *reader, enum reader_state to)
{
	struct readers *readers = &reader->channel->readers;

	if (reader->state != READER_OPEN || reader->owes_read)
		TAILQ_REMOVE(&readers->queues[reader->state], reader, entry);
	reader->owes_read = false;
	STATE_MOVE(reader_state, reader, reader_moves, to);
	if (to != READER_OPEN)
		TAILQ_INSERT_TAIL(&readers->queues[to], reader, entry);
	if (to == READER_CLOSING)
		have_pumped(reader->channel);
}

void reader_send_read(struct reader *reader)
{
	if (reader->owes_read || reader->state != READER_OPEN)
		return;
	reader->owes_read = true;
	TAILQ_INSERT_TAIL(&reader->channel->readers.queues[READER_OPEN], reader, entry);
	have_pumped(reader->channel);
}

struct reader *readers_find(const struct readers *readers, gyre_reader_id id, unsigned states)
{
	struct reader *reader =
		id % READERS_MAX < readers->count ? readers->all[id % READERS_MAX] : NULL;

	return reader && reader->id == id && (states >> reader->state & 1) ? reader : NULL;
}

/* The server may have the stream if it has said so in this session, or if its answer is unknown. */
static bool needs_close(const struct reader *reader, const struct gyre_result *result)
{
	const struct gyre_channel *channel = reader->channel;

	if (reader->accepted_in != 0)
		return reader->accepted_in == channel->readers.sessions;
	return result->error && result->outcome != GYRE_NOT_RUN && channel->session.exists &&
	       channel->session.knows_extensions;
}

void reader_end(struct reader *reader, const struct gyre_result *result)
{
	struct gyre_channel *channel = reader->channel;

	bundle_put(reader->bundle);
	reader->bundle = NULL;
	reader->error = result->error;
	reader_move(reader, needs_close(reader, result) ? READER_CLOSING : READER_FREE);
	channel->readers.live--;
	if (channel->has_waiters)
		channel_schedule_review(channel);
	reader->on_end(result, reader->arg);
}

static void end_with_error(struct reader *reader)
{
	reader_end(reader, &(struct gyre_result){ .error = reader->error,
						  .outcome = GYRE_RAN,
						  .cause = reader->cause });
}

void reader_interrupt(struct reader *reader, int error, const char *cause)
{
	reader->error = error;
	reader->cause = cause;
	if (reader->state == READER_OPEN)
		reader_move(reader, READER_ENDING);
	channel_schedule_review(reader->channel);
}

/* One that is opening is spared, unless it has been accepted: its call may go on to a successor. */
void readers_interrupt(struct readers *readers, int error, const char *cause)
{
	for_each_reader(reader, readers) {
		if (reader->state == READER_OPEN ||
		    (reader->state == READER_OPENING && reader->accepted_in != 0 && !reader->error))
			reader_interrupt(reader, error, cause);
	}
}

void readers_review(struct readers *readers)
{
	struct reader *reader;

	while ((reader = TAILQ_FIRST(&readers->queues[READER_ENDING])))
		end_with_error(reader);
}

void readers_forget_session(struct readers *readers)
{
	readers->sessions++;
	readers_interrupt(readers, -ECONNRESET, "its session was lost");
	for_each_reader(reader, readers) {
		if (state_in(reader->state, READER_CLOSING, READER_CLOSED))
			reader_move(reader, READER_FREE);
	}
}

void readers_resume(struct readers *readers)
{
	for_each_reader(reader, readers) {
		reader->rewind = true;
		reader_send_read(reader);
		if (reader->state == READER_CLOSED)
			reader_move(reader, READER_CLOSING);
	}
}

bool readers_are_reading(const struct readers *readers)
{
	for_each_reader(reader, readers) {
		/* The call of one that has been accepted may still wait for its memory. */
		bool is_accepted = reader->state == READER_OPENING && reader->accepted_in != 0 &&
				   !reader->error;

		if ((reader->state == READER_OPEN || is_accepted) && !reader->paused)
			return true;
	}
	return false;
}

void readers_note_state(struct readers *readers)
{
	const struct gyre_channel *channel = channel_of(readers);
	struct gyre_reactor *reactor = channel->config.reactor;

	if (channel->link && !channel_is_silent(channel))
		reactor_timer(reactor, &readers->patience, NEVER);
	else if (readers->live > 0 && channel->session.exists)
		reactor_timer_by(reactor, &readers->patience,
				 reactor->now + channel->session.timeout_ns);
}

static void lose_patience(struct timer *timer)
{
	readers_interrupt(container_of(timer, struct readers, patience), -ETIMEDOUT,
			  "the channel has been down for as long as the server keeps a session");
}

void readers_note_accepted(struct readers *readers, gyre_reader_id id)
{
	readers_find(readers, id, STATES(READER_OPENING))->accepted_in = readers->sessions;
}

static void on_answer(const struct gyre_result *result, void *arg)
{
	struct reader *reader = arg;

	if (reader->error && !result->error) {
		end_with_error(reader);
	} else if (result->error || reader->accepted_in == 0) {
		reader_end(reader, result);
	} else if (reader->channel->closing.begun) {
		reader_interrupt(reader, -ESHUTDOWN, "its channel was closed");
		end_with_error(reader);
	} else {
		reader_move(reader, READER_OPEN);
		reader_send_read(reader);
	}
}

static bool add_reader(struct readers *readers)
{
	if (readers->count == readers->capacity) {
		uint32_t capacity = MAX(2 * readers->capacity, 16);
		struct reader **all =
			capacity > READERS_MAX
				? NULL
				: realloc(readers->all, capacity * sizeof(struct reader *));

		if (!all)
			return false;
		readers->all = all;
		readers->capacity = capacity;
	}

	struct reader *reader = calloc(1, sizeof(*reader));

	if (!reader)
		return false;
	reader->channel = channel_of(readers);
	reader->id = readers->count;
	readers->all[readers->count++] = reader;
	TAILQ_INSERT_TAIL(&readers->queues[READER_FREE], reader, entry);
	return true;
}

int gyre_reader_open(struct gyre_channel *channel, const struct gyre_call *call,
		     gyre_result_fn on_message, gyre_result_fn on_end, void *arg,
		     gyre_reader_id *id)
{
	struct readers *readers = &channel->readers;
	int error = reactor_check(channel->config.reactor);

	if (error)
		return error;
	if (!on_message || !on_end || call->reply_count > 0 || (call->flags & GYRE_CALL_ANY_REPLY))
		return fail(-EINVAL,
			    "a reader needs both callbacks, and its call has no memory for "
			    "a reply and no GYRE_CALL_ANY_REPLY");
	if (TAILQ_EMPTY(&readers->queues[READER_FREE]) && !add_reader(readers))
		return fail(-ENOMEM, "cannot allocate a reader");

	struct reader *reader = TAILQ_FIRST(&readers->queues[READER_FREE]);

	error = start_reader(channel, call, on_answer, reader, reader->id + READERS_MAX,
			     &reader->call);
	if (error)
		return error;
	reader_move(reader, READER_OPENING);
	reader->id += READERS_MAX;
	reader->on_message = on_message;
	reader->on_end = on_end;
	reader->arg = arg;
	reader->position = reader->resumed_at = 0;
	reader->window = READER_WINDOW_MAX;
	reader->paused = false;
	reader->rewind = true;
	reader->error = 0;
	reader->accepted_in = 0;
	reader->method = call->method;
	reader->trace_id = call->flags & CONTEXT_GIVEN ? call->trace_id : 0;
	reader->opened_at = clock_now();
	reader->messages = 0;
	readers->live++;
	if (id)
		*id = reader->id;
	return 0;
}

static int find_own(struct gyre_channel *channel, gyre_reader_id id, struct reader **reader)
{
	int error = reactor_check(channel->config.reactor);

	if (error)
		return error;
	*reader = readers_find(&channel->readers, id, STATES(READER_OPENING, READER_OPEN));
	return *reader && !(*reader)->error ? 0
					    : fail(-ENOENT, "the stream has ended, or is about to");
}

static int set_paused(struct gyre_channel *channel, gyre_reader_id id, bool paused)
{
	struct reader *reader;
	int error = find_own(channel, id, &reader);

	if (error || reader->paused == paused)
		return error;
	reader->paused = paused;
	reader_send_read(reader);
	if (channel_is_draining(channel))
		channel_schedule_review(channel);
	return 0;
}

int gyre_reader_pause(struct gyre_channel *channel, gyre_reader_id id)
{
	return set_paused(channel, id, true);
}

int gyre_reader_resume(struct gyre_channel *channel, gyre_reader_id id)
{
	return set_paused(channel, id, false);
}

int gyre_reader_cancel(struct gyre_channel *channel, gyre_reader_id id)
{
	struct reader *reader;
	int error = find_own(channel, id, &reader);

	if (error)
		return error;
	if (reader->state == READER_OPENING)
		gyre_call_cancel(channel, reader->call);
	reader_interrupt(reader, -ECANCELED, "it was cancelled");
	return 0;
}

void readers_init(struct readers *readers)
{
	for (unsigned state = 0; state < READER_STATES; state++)
		TAILQ_INIT(&readers->queues[state]);
	readers->sessions = 1;
	timer_init(&readers->patience, lose_patience);
}

void readers_fini(struct readers *readers)
{
	for_each_reader(reader, readers)
		free(reader);
	free(readers->all);
}
