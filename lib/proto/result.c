/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Decoding replies. One that lasts only for a callback is tried on the stack first, and one that is
 * kept in a small pool buffer. The process has a few arenas for long ones. A reply that finds no
 * buffer or arena goes to the heap, in a block of its own size: a caller that keeps many replies
 * would else wait for itself.
 */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "arenas.h"
#include "client.h"
#include "codes.h"
#include "decode.h"

#define ARENAS 4U

/* Each is mapped when it is first needed, and again if a call has a higher max_message. */
static struct reply_arena {
	atomic_bool is_taken;
	void *memory;
	size_t size;
} arenas[ARENAS];

/* The memory in which a reply has been decoded. */
struct space {
	struct gyre *gyre;
	void *start; /* NULL for the stack */
	size_t size;
	enum tier tier;
	struct reply_arena *arena; /* in TIER_ARENA; NULL there stands for the heap */
};

/* The head of a decoded reply, inside its own space. The application points to `message`. */
struct kept {
	struct space space;
	const struct gyre_buffers *buffers; /* that hold the attachment, or NULL */
	alignas(8) char message[];
};

/* A reply that has yet to be decoded. It is the `internal` of a callback's result. */
struct arrival {
	const struct expectation *expectation;
	const struct gyre_result *raw;
	struct layout layout;
	const struct iovec *payload;
};

static void space_free(struct space space, struct gyre_reactor *reactor)
{
	if (space.tier != TIER_ARENA)
		gyre_buffer_free(space.gyre, if_current(reactor), space.start);
	else if (space.arena)
		space.arena->is_taken = false;
	else
		free(space.start);
}

static struct reply_arena *arena_take(size_t size)
{
	for (struct reply_arena *arena = arenas; arena < arenas + ARENAS; arena++) {
		if (atomic_exchange(&arena->is_taken, true))
			continue;
		if (arena->size < size) {
			if (arena->memory)
				munmap(arena->memory, arena->size);
			arena->memory = arena_map(size);
			arena->size = arena->memory ? size : 0;
		}
		if (arena->memory)
			return arena;
		arena->is_taken = false;
	}
	return NULL;
}

/* Takes at least `size` bytes, which must be no more than an arena has. */
static int space_take(struct space *space, const struct expectation *expectation, size_t size)
{
	size_t arena_bytes = arena_bytes_for(expectation->max_message);
	enum tier tier = tier_for(0, size);
	void *buffer = buffer_take(expectation->gyre, if_current(expectation->reactor), &tier);
	struct reply_arena *arena = size > GYRE_BUFFER_MAX ? arena_take(arena_bytes) : NULL;

	*space = (struct space){
		.gyre = expectation->gyre,
		.start = buffer
				 ?: arena ? arena->memory
					  : malloc(size),
		.size = buffer  ? buffer_bytes(tier)
			: arena ? arena_bytes
				: size,
		.tier = tier,
		.arena = arena,
	};
	return space->start ? 0 : fail(-ENOMEM, "there is no memory to decode it");
}

/* Segments may be empty, so it counts them. */
static size_t segments_for(const struct iovec *iov, size_t length)
{
	size_t count = 0;

	for (; length > 0; count++)
		length -= MIN(iov[count].iov_len, length);
	return count;
}

/* A long message is copied first: it may lie in pieces, or where the server can still write. */
static inline int decode_in(const struct arrival *arrival, struct bump *memory,
			    struct gyre_proto_result *result)
{
	const struct layout *layout = &arrival->layout;
	const void *bytes = layout->message;
	void *message;

	if (layout->attachment_len > 0) {
		size_t count = segments_for(arrival->payload, layout->attachment_len);
		struct iovec *attachment = bump_take(memory, count * sizeof(*attachment));

		if (!attachment)
			return -ENOBUFS;
		result->attachment = attachment;
		result->attachment_len = layout->attachment_len;
		result->attachment_count =
			iov_prefix(attachment, arrival->payload, layout->attachment_len);
	}
	if (unlikely(!bytes)) {
		char *copy = bump_take(memory, layout->message_len);

		if (!copy)
			return -ENOBUFS;
		iov_read(arrival->payload, layout->attachment_len, copy, layout->message_len);
		bytes = copy;
	}

	int error = decode(arrival->expectation->method->output, bytes, layout->message_len, memory,
			   &message);

	result->message = error ? NULL : message;
	return error;
}

/* Decodes behind `head_bytes`, in `least` bytes or more. After an error there is no space. */
static int decode_in_space(const struct arrival *arrival, size_t least, size_t head_bytes,
			   struct space *space, struct gyre_proto_result *result)
{
	const struct expectation *expectation = arrival->expectation;
	size_t most = arena_bytes_for(expectation->max_message);
	size_t size = MAX(least, 2 * (arrival->layout.message_len + head_bytes));

	for (space->size = 0; space->size < most; size = 2 * space->size) {
		if (space_take(space, expectation, MIN(size, most)))
			return -ENOMEM;

		struct bump memory = { space->start, (char *)space->start + space->size };
		int error = bump_take(&memory, head_bytes) ? decode_in(arrival, &memory, result)
							   : -ENOBUFS;

		if (error)
			space_free(*space, expectation->reactor);
		if (error != -ENOBUFS)
			return error;
	}
	return fail(-EMSGSIZE, "its message of %zu bytes decodes to more than %u times max_message",
		    arrival->layout.message_len, ARENA_BYTES_PER_BYTE);
}

static int refuse_reply(int error, struct gyre_proto_result *result)
{
	return result_fail(fail(error, "the reply was refused: %s", gyre_last_error()), GYRE_RAN,
			   result);
}

static inline bool has_message(const struct expectation *expectation, const struct gyre_result *raw)
{
	return raw->error ? raw->error == -ENOMEM && expectation->refused_len : raw->status == 0;
}

static inline int arrive(struct arrival *arrival, const struct expectation *expectation,
			 const struct gyre_result *raw)
{
	arrival->expectation = expectation;
	arrival->raw = raw;
	arrival->payload = expectation->landing ?: raw->buffers ? raw->buffers->iov : NULL;

	size_t payload_len = raw->error ? expectation->refused_len : raw->payload_len;
	int error = layout_read(&arrival->layout, raw->args, raw->args_len, payload_len,
				expectation->max_message);

	if (unlikely(!error && expectation->landing &&
		     arrival->layout.attachment_len > expectation->reply_len))
		return fail(-EMSGSIZE, "it has %zu bytes, and the call's `reply` memory %zu",
			    arrival->layout.attachment_len, expectation->reply_len);
	return error;
}

void result_translate(const struct gyre_result *raw, struct gyre_proto_result *result)
{
	*result = (struct gyre_proto_result){
		.code = raw->error || raw->status ? code_of(raw->error, raw->status) : GYRE_CODE_OK,
		.text = raw->cause ?: raw->text ?: "",
		.error = raw->error,
		.outcome = raw->outcome,
	};
}

int result_fail(int error, enum gyre_outcome outcome, struct gyre_proto_result *result)
{
	struct gyre_result raw = { .error = error, .outcome = outcome, .cause = gyre_last_error() };

	result_translate(&raw, result);
	return error;
}

int result_conclude(const struct gyre_proto_method *method, const struct gyre_result *raw,
		    struct gyre_proto_result *result)
{
	result_translate(raw, result);
	if (result->error)
		return fail(result->error, "%s", result->text);
	if (result->code == GYRE_CODE_OK)
		return 0;
	return fail(-EREMOTEIO, "%s failed with %s%s%s", method->name, gyre_code_name(result->code),
		    *result->text ? ": " : "", result->text);
}

/* The callback may overwrite the last error, so it gets a copy. */
static void deliver_refusal(const struct gyre_proto_method *method,
			    struct gyre_proto_result *result, gyre_proto_any_fn fn, void *arg)
{
	char cause[CAUSE_BYTES];

	snprintf(cause, sizeof(cause), "%s", result->text);
	result->text = cause;
	method->deliver(fn, result, arg);
	result->text = NULL;
}

int result_deliver(const struct expectation *expectation, const struct gyre_result *raw,
		   gyre_proto_any_fn fn, void *arg, bool only_messages)
{
	alignas(8) char stack[SMALL_BUFFER_BYTES];
	struct bump memory = { stack, stack + sizeof(stack) };
	struct space space = { .start = NULL };
	struct gyre_proto_result result;
	struct arrival arrival;

	result_translate(raw, &result);
	if (unlikely(!has_message(expectation, raw))) {
		if (only_messages)
			return fail(-EBADMSG, "a message of the stream has the status %d",
				    raw->status);
		expectation->method->deliver(fn, &result, arg);
		return 0;
	}

	int error = arrive(&arrival, expectation, raw) ?: decode_in(&arrival, &memory, &result);

	if (unlikely(error == -ENOBUFS))
		error = decode_in_space(&arrival, 2 * sizeof(stack), 0, &space, &result);
	if (unlikely(error)) {
		refuse_reply(error, &result);
		if (!only_messages)
			deliver_refusal(expectation->method, &result, fn, arg);
		return error;
	}
	result.internal = &arrival;
	expectation->method->deliver(fn, &result, arg);
	if (unlikely(space.start))
		space_free(space, expectation->reactor);
	return 0;
}

/* Takes over `buffers`, unless it fails. */
static int keep(const struct arrival *arrival, const struct gyre_buffers *buffers,
		struct gyre_proto_result *result)
{
	size_t message_size = arrival->expectation->method->output->sizeof_message;
	struct space space;
	int error = decode_in_space(arrival, 0, sizeof(struct kept) + message_size, &space, result);

	if (error)
		return error;

	struct kept *kept = space.start;

	*kept = (struct kept){ space, result->attachment_len > 0 ? buffers : NULL };
	result->message = memcpy(kept->message, result->message, message_size);
	if (!kept->buffers)
		gyre_buffers_free(buffers);
	return 0;
}

int result_take(const struct expectation *expectation, const struct gyre_result *raw,
		struct gyre_proto_result *result)
{
	struct arrival arrival;

	if (!has_message(expectation, raw)) {
		gyre_buffers_free(raw->buffers);
		return result_conclude(expectation->method, raw, result);
	}
	result_translate(raw, result);

	int error = arrive(&arrival, expectation, raw) ?: keep(&arrival, raw->buffers, result);

	if (!error)
		return 0;
	gyre_buffers_free(raw->buffers);
	return refuse_reply(error, result);
}

int gyre_proto_keep(const struct gyre_proto_result *result, struct gyre_proto_result *kept)
{
	if (!result->internal)
		return fail(-EINVAL,
			    "only a callback's result can be kept, and only with a message");

	struct arrival arrival = *(const struct arrival *)result->internal;
	struct gyre_proto_result made = { .text = "", .outcome = result->outcome };
	const struct gyre_buffers *buffers = NULL;

	if (arrival.layout.attachment_len > 0 && !arrival.expectation->landing) {
		buffers = gyre_buffers_keep(arrival.raw->buffers);
		if (!buffers)
			return fail(-ENOMEM, "there is no memory to keep an attachment");
		arrival.payload = buffers->iov;
	}

	int error = keep(&arrival, buffers, &made);

	if (error)
		gyre_buffers_free(buffers);
	else
		*kept = made;
	return error;
}

void gyre_proto_free(const void *message)
{
	if (!message)
		return;

	const struct kept *kept =
		(const void *)((const char *)message - offsetof(struct kept, message));

	gyre_buffers_free(kept->buffers);
	space_free(kept->space, NULL);
}
