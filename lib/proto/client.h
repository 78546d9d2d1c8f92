/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The client's side of typed calls.
 *
 * call.c    turns a typed call into an ordinary one, and starts it
 * reader.c  does the same for streams
 * result.c  decodes what comes back
 */
#pragma once

#include "parcel.h"

/* What a reply is decoded by. */
struct expectation {
	const struct gyre_proto_method *method;
	struct gyre *gyre;
	struct gyre_reactor *reactor; /* of the channel or the group */
	size_t max_message;
	/* If the call has `reply` memory: its size, and where the payload lands. Else zeros. */
	size_t reply_len;
	const struct iovec *landing;
	size_t refused_len; /* of a payload that was too long for that memory, or 0 */
};

struct typed_call {
	struct expectation expectation;
	struct scratch scratch;
	const struct iovec *reply; /* a copy of the application's array */
	size_t reply_count;
	gyre_proto_any_fn fn;
	gyre_done_fn released; /* of a group's policy, or NULL */
	void *arg;
};

/*
 * Fills in `typed`, `parcel` and `raw`, which refers to both. Whether or not it fails, the scratch
 * of `typed` is to be freed. Its `gyre` and `reactor` must have been set.
 */
int call_prepare(struct typed_call *typed, struct parcel *parcel, struct gyre_call *raw,
		 const struct gyre_proto_method *method, const void *message,
		 const struct gyre_proto_call *call);

/*
 * Decodes a result for the length of a callback, and runs that. With `only_messages` it does not
 * run for a failure, whose error is then returned, with the cause as the last error.
 */
int result_deliver(const struct expectation *expectation, const struct gyre_result *raw,
		   gyre_proto_any_fn fn, void *arg, bool only_messages);

/*
 * Decodes a result for gyre_proto_free(), and takes over its buffers, which have been kept. Returns
 * what a blocking function does.
 */
int result_take(const struct expectation *expectation, const struct gyre_result *raw,
		struct gyre_proto_result *result);

/* Fills in a result that has no message. The second also returns what a blocking function does. */
void result_translate(const struct gyre_result *raw, struct gyre_proto_result *result);
int result_conclude(const struct gyre_proto_method *method, const struct gyre_result *raw,
		    struct gyre_proto_result *result);

/* Fills `result` for a local error, whose cause gyre_last_error() has. Returns the error. */
int result_fail(int error, enum gyre_outcome outcome, struct gyre_proto_result *result);
