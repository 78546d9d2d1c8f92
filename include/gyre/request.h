/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request: one call as its handler sees it. The handler owns it, and all that it points to,
 * until it replies. The handle is stale from then on, and never reaches another call: a function
 * that can fail returns -EINVAL for it, and the others show a cancelled request that has no
 * session, no reactor and no bytes. A handle is not an address, and uses all the bits of a pointer.
 *
 * Everything here is reactor only, but only the functions that return an error check the thread.
 */
#ifndef GYRE_REQUEST_H
#define GYRE_REQUEST_H

#include <gyre/server.h>

#ifdef __cplusplus
extern "C" {
#endif

uint32_t gyre_request_method(const struct gyre_request *request);
struct gyre_session *gyre_request_session(const struct gyre_request *request);
struct gyre_reactor *gyre_request_reactor(const struct gyre_request *request);

/*
 * The arguments, aligned to 8 bytes, and followed by zeros up to GYRE_ARGS_MAX. `length` may be
 * NULL, as may `count` below.
 */
const void *gyre_request_args(const struct gyre_request *request, size_t *length);

/* The size of the call's payload, and the most that its reply may carry. */
size_t gyre_request_payload_len(const struct gyre_request *request);
size_t gyre_request_reply_max(const struct gyre_request *request);

/*
 * The request's buffer, which starts with the payload, and is as long as the larger of
 * gyre_request_payload_len() and gyre_request_reply_max(), so that the reply can be built in it.
 * There is at least one segment, and all but the last have GYRE_BUFFER_MAX bytes. A buffer of 512
 * bytes or more is pool memory, and each segment is 4 KiB-aligned.
 *
 * What follows the payload is zeros, or earlier bytes of the same session. For a
 * GYRE_METHOD_FILLS_REPLY method it may be any client's data.
 *
 * For a GYRE_METHOD_OWN_MEMORY method it ends at the eager size, and holds no bulk payload.
 */
const struct iovec *gyre_request_buffer(const struct gyre_request *request, size_t *count);

/*
 * Nanoseconds until the caller's deadline, or 0 if that has passed. Check for 0 before you use it
 * as another call's timeout, where 0 stands for the channel's default.
 */
uint64_t gyre_request_time_left(const struct gyre_request *request);

/* Whether the caller has stopped waiting: it cancelled, timed out or lost its session. */
bool gyre_request_cancelled(const struct gyre_request *request);

/*
 * Has fn(request, arg) run if the caller stops waiting before the reply. The request must still be
 * answered. -ECANCELED: the caller has stopped waiting already.
 */
int gyre_request_on_cancel(struct gyre_request *request, gyre_handler_fn fn, void *arg);

/*
 * For a GYRE_METHOD_OWN_MEMORY method: has the payload, of any size, placed in the memory that
 * `iov` names. The array and the memory are lent until `done` runs; reply only after that. Its
 * error is 0, or -ECANCELED, in which case the memory holds nothing of use.
 *
 * -EMSGSIZE: the memory is shorter than the payload. -EBUSY: a fetch is under way. -EINVAL: another
 * kind of method, no `done`, or the payload has been fetched. -ECANCELED: the caller has
 * stopped waiting.
 */
int gyre_request_fetch(struct gyre_request *request, const struct iovec *iov, size_t count,
		       gyre_done_fn done, void *arg);

/* Leave what you do not need at zero. */
struct gyre_reply {
	int32_t status; /* reaches the caller as it is */
	const void *args;
	size_t args_len;
	/*
	 * The payload, which is copied into the request's buffer. NULL with a length: it is at the
	 * start of that buffer already, as the call's own payload or through gyre_request_buffer(),
	 * and nothing is copied.
	 */
	const void *payload;
	size_t payload_len;
};

/*
 * Answers a request, and ends the handler's hold on it. NULL is an empty reply with status 0. It
 * never returns -EAGAIN, and is safe even if the caller has gone. The struct and the arguments are
 * copied.
 *
 * -EMSGSIZE: too large. -ENODATA: a NULL payload is longer than the call's, and the handler never
 * asked for the buffer. After either the request is over, and the call fails with that error.
 * -EPERM, -EBUSY during a fetch, and -EINVAL for NULL `args` with a length: nothing was done, and
 * the request is still to be answered.
 */
int gyre_reply(struct gyre_request *request, const struct gyre_reply *reply);

/*
 * Like gyre_reply(), but sends the payload from `iov`: all of that, whatever `reply->payload` and
 * `reply->payload_len` say. The array and the memory are lent until `released` runs, which it does
 * once if this returns 0: when the client has acknowledged the reply (0) or can no longer ask for
 * it (a negative errno). An idempotent method's memory is released as soon as it has been sent,
 * unless the reply goes over the caller's payload. The errors are those of gyre_reply().
 */
int gyre_reply_lend(struct gyre_request *request, const struct gyre_reply *reply,
		    const struct iovec *iov, size_t count, gyre_done_fn released, void *arg);

#ifdef __cplusplus
}
#endif
#endif
