/* SPDX-License-Identifier: BSD-3-Clause */

/* The checks with which the application's functions begin, and the ways to answer a request. */
#pragma once

#include "rpc/server/server.h"

/* Whether the calling thread runs the request's home: the reactor of its session. */
static inline bool request_is_at_home(const struct request *request)
{
	return reactor_is_current(request->session->reactor);
}

/* `request` is what handle_find() has returned. */
static inline int request_check_held(const struct request *request)
{
	return likely(request) ? 0 : fail(-EINVAL, "the request has been answered already");
}

/* Like request_check_held(), for what must also wait for a callback that is due. */
static inline int request_check_running(const struct request *request)
{
	int error = request_check_held(request);

	if (!error && request->travel.busy)
		return fail(-EBUSY, "the request's move, fetch or reserve is under way; wait for "
				    "its callback");
	return error;
}

/* On the thread that has just claimed the request's handle. */
static inline void request_release_context(struct request *request)
{
	if (!(request->traits.extras & EXTRA_CONTEXT))
		return;
	request->traits.extras &= ~EXTRA_CONTEXT;
	request->traits.has_wanted = false;
	request->user.release(request->user.context);
}

/* The longest reply that its caller takes. A bulk one needs a small buffer, for the bulk page. */
static inline uint32_t request_reply_limit(const struct request *request)
{
	return (request->traits.wire_flags & WIRE_ANY_REPLY) &&
			       request->buffers.need.tier != TIER_INLINE
		       ? request->session->terms.max_payload
		       : request->reply_max;
}

/*
 * Any thread, for a request that has passed request_check_running(): answers it by failing its
 * call. Returns the failure's error, and leaves gyre_last_error() alone.
 */
int reply_with_failure(struct gyre_request *handle, struct failure failure);

/* Answers a request with an empty reply that says that the call has become a stream. */
void reply_with_stream(struct gyre_request *handle);

/* At home: runs after_handler, if before_handler's turn has come for this request. */
void reply_run_hook(const struct request *request, int32_t status, int error);
