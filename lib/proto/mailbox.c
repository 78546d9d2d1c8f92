/* SPDX-License-Identifier: BSD-3-Clause */

#include "mailbox.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "util.h"

/*
 * A server sends again what was on its way at a pause, which is up to 128 KiB. A batch holds more
 * than that, so that a slow reader does not multiply the traffic.
 */
#define BATCH_BYTES         (512U << 10)
#define BATCH_PAYLOAD_BYTES (2U << 20)

/* A message in a batch. The next one starts at the next multiple of 8 bytes. */
struct letter {
	const struct gyre_buffers *buffers;
	int32_t status;
	uint32_t args_len;
	char args[];
};

struct batch {
	char *letters;
	size_t length;
	size_t payload_bytes;
};

struct mailbox {
	struct gyre_channel *channel;
	struct gyre_reactor *reactor;
	bool is_stream;

	/* The reactor's. */
	uint64_t id; /* of the call or the reader */
	bool has_lost_message;

	/* The waiting thread's. */
	struct batch reading;
	size_t read_offset;

	/* Under the lock. The last result is constant once has_ended is set. */
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct batch filling;
	bool has_ended;
	struct gyre_result last;
	char last_args[GYRE_ARGS_MAX];
	char last_words[CAUSE_BYTES]; /* its cause, or its text */

	alignas(8) char storage[];
};

static size_t letter_size(size_t args_len)
{
	return bump_size(sizeof(struct letter) + args_len);
}

static bool is_full(const struct batch *batch)
{
	return batch->length + letter_size(GYRE_ARGS_MAX) > BATCH_BYTES ||
	       batch->payload_bytes >= BATCH_PAYLOAD_BYTES;
}

/* Returns false if there is no memory. */
static bool keep_payload(const struct gyre_result *result, const struct gyre_buffers **kept)
{
	*kept = NULL;
	if (!result->buffers || result->buffers->length == 0)
		return true;
	*kept = gyre_buffers_keep(result->buffers);
	return *kept != NULL;
}

static void cancel(void *arg)
{
	struct mailbox *mailbox = arg;

	/* Only this thread sets it. From then on the channel may be gone. */
	if (mailbox->has_ended)
		return;
	if (mailbox->is_stream)
		gyre_reader_cancel(mailbox->channel, mailbox->id);
	else
		gyre_call_cancel(mailbox->channel, mailbox->id);
}

static void resume(void *arg)
{
	struct mailbox *mailbox = arg;

	if (!mailbox->has_ended)
		gyre_reader_resume(mailbox->channel, mailbox->id);
}

static void on_message(const struct gyre_result *result, void *arg)
{
	struct mailbox *mailbox = arg;
	struct batch *batch = &mailbox->filling;
	const struct gyre_buffers *kept;

	if (mailbox->has_lost_message || !keep_payload(result, &kept)) {
		mailbox->has_lost_message = true;
		cancel(mailbox);
		return;
	}
	pthread_mutex_lock(&mailbox->lock);

	struct letter *letter = (struct letter *)(batch->letters + batch->length);

	*letter = (struct letter){ kept, result->status, (uint32_t)result->args_len };
	if (result->args_len > 0)
		memcpy(letter->args, result->args, result->args_len);
	if (batch->length == 0)
		pthread_cond_signal(&mailbox->changed);
	batch->length += letter_size(result->args_len);
	if (kept) /* even a short payload is kept in a pool buffer */
		batch->payload_bytes += MAX(kept->length, SMALL_BUFFER_BYTES);
	if (is_full(batch))
		gyre_reader_pause(mailbox->channel, mailbox->id);
	pthread_mutex_unlock(&mailbox->lock);
}

static void on_end(const struct gyre_result *result, void *arg)
{
	static const struct gyre_result no_memory = {
		.error = -ENOMEM,
		.outcome = GYRE_RAN,
		.cause = "there was no memory to keep the payload of a reply",
	};
	struct mailbox *mailbox = arg;
	struct gyre_result *last = &mailbox->last;
	const struct gyre_buffers *kept;

	if (mailbox->has_lost_message || !keep_payload(result, &kept)) {
		result = &no_memory;
		kept = NULL;
	}
	*last = *result;
	last->buffers = kept;
	last->payload = NULL;
	last->args = mailbox->last_args;
	if (result->args_len > 0)
		memcpy(mailbox->last_args, result->args, result->args_len);
	snprintf(mailbox->last_words, CAUSE_BYTES, "%s", result->cause ?: result->text ?: "");
	last->cause = result->cause ? mailbox->last_words : NULL;
	last->text = result->text ? mailbox->last_words : NULL;

	pthread_mutex_lock(&mailbox->lock);
	mailbox->has_ended = true;
	pthread_cond_signal(&mailbox->changed);
	pthread_mutex_unlock(&mailbox->lock);
}

struct opening {
	struct mailbox *mailbox;
	const struct gyre_call *call;
	int error;
	char cause[CAUSE_BYTES];
};

static void start(void *arg)
{
	struct opening *opening = arg;
	struct mailbox *mailbox = opening->mailbox;

	opening->error = mailbox->is_stream
				 ? gyre_reader_open(mailbox->channel, opening->call, on_message,
						    on_end, mailbox, &mailbox->id)
				 : gyre_call_start(mailbox->channel, opening->call, on_end, mailbox,
						   &mailbox->id);
	if (opening->error)
		snprintf(opening->cause, CAUSE_BYTES, "%s",
			 opening->error == -EAGAIN ? "the channel is full" : gyre_last_error());
}

static void destroy(struct mailbox *mailbox)
{
	pthread_cond_destroy(&mailbox->changed);
	pthread_mutex_destroy(&mailbox->lock);
	free(mailbox);
}

int mailbox_open(struct gyre_channel *channel, const struct gyre_call *call, bool is_stream,
		 struct mailbox **opened)
{
	struct gyre_reactor *reactor = gyre_channel_reactor(channel);
	size_t batch_bytes = is_stream ? BATCH_BYTES : 0;

	if (gyre_reactor_is_current(reactor))
		return fail(-EDEADLK, "a reactor cannot wait for its own channel");

	struct mailbox *mailbox = malloc(sizeof(*mailbox) + 2 * batch_bytes);

	if (!mailbox)
		return fail(-ENOMEM, "there is no memory to wait for a call");
	*mailbox = (struct mailbox){
		.channel = channel,
		.reactor = reactor,
		.is_stream = is_stream,
		.reading.letters = mailbox->storage,
		.filling.letters = mailbox->storage + batch_bytes,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};

	struct opening opening = { .mailbox = mailbox, .call = call };
	int error = gyre_reactor_post_wait(reactor, start, &opening);

	if (!error && opening.error)
		error = fail(opening.error, "%s", opening.cause);
	if (error)
		destroy(mailbox);
	else
		*opened = mailbox;
	return error;
}

static struct timespec time_in(uint64_t delay_ns)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);

	uint64_t ns = (uint64_t)time.tv_nsec + delay_ns % GYRE_SEC;

	time.tv_sec += (time_t)(delay_ns / GYRE_SEC + ns / GYRE_SEC);
	time.tv_nsec = (long)(ns % GYRE_SEC);
	return time;
}

/* Waits until the reactor has filled something in, and takes that. Returns whether it has ended. */
static bool swap_batches(struct mailbox *mailbox, uint64_t timeout_ns)
{
	struct timespec deadline = time_in(timeout_ns ?: UINT64_MAX);
	struct batch used = { .letters = mailbox->reading.letters };

	pthread_mutex_lock(&mailbox->lock);
	while (mailbox->filling.length == 0 && !mailbox->has_ended &&
	       pthread_cond_clockwait(&mailbox->changed, &mailbox->lock, CLOCK_MONOTONIC,
				      &deadline) == 0)
		continue;

	bool has_ended = mailbox->has_ended;

	mailbox->reading = mailbox->filling;
	mailbox->read_offset = 0;
	mailbox->filling = used;
	pthread_mutex_unlock(&mailbox->lock);
	if (is_full(&mailbox->reading) && !has_ended)
		gyre_reactor_post_wait(mailbox->reactor, resume, mailbox);
	return has_ended;
}

bool mailbox_next(struct mailbox *mailbox, uint64_t timeout_ns, struct gyre_result *result,
		  bool *is_last)
{
	bool has_ended = false;

	if (mailbox->read_offset == mailbox->reading.length)
		has_ended = swap_batches(mailbox, timeout_ns);
	*is_last = has_ended && mailbox->reading.length == 0;
	if (*is_last) {
		*result = mailbox->last;
		mailbox->last.buffers = NULL;
		return true;
	}
	if (mailbox->reading.length == 0)
		return false;

	const struct letter *letter = (void *)(mailbox->reading.letters + mailbox->read_offset);

	mailbox->read_offset += letter_size(letter->args_len);
	*result = (struct gyre_result){
		.outcome = GYRE_RAN,
		.status = letter->status,
		.args = letter->args,
		.args_len = letter->args_len,
		.payload_len = letter->buffers ? letter->buffers->length : 0,
		.buffers = letter->buffers,
	};
	return true;
}

void mailbox_cancel(struct mailbox *mailbox)
{
	pthread_mutex_lock(&mailbox->lock);

	bool has_ended = mailbox->has_ended;

	pthread_mutex_unlock(&mailbox->lock);
	if (!has_ended)
		gyre_reactor_post_wait(mailbox->reactor, cancel, mailbox);
}

void mailbox_close(struct mailbox *mailbox)
{
	struct gyre_result result;

	mailbox_cancel(mailbox);
	for (bool is_last = false; !is_last;) {
		if (mailbox_next(mailbox, 0, &result, &is_last))
			gyre_buffers_free(result.buffers);
	}
	destroy(mailbox);
}
