/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request is one call as its handler sees it. The handler owns the request, and all that it
 * points to, until it replies. From then on the handle is stale, and using it is harmless: a
 * function that can fail returns -EINVAL, and the others show a cancelled request that has no
 * session, no reactor and no bytes. A handle is not an address, and uses all the bits of a pointer.
 *
 * A request starts on its session's reactor, which is its home. Any thread may use the request, one
 * thread at a time, except where a function says "at home only".
 */
#ifndef GYRE_REQUEST_H
#define GYRE_REQUEST_H

#include <gyre/server.h>

#ifdef __cplusplus
extern "C" {
#endif

uint32_t gyre_request_method(const struct gyre_request *request);
struct gyre_session *gyre_request_session(const struct gyre_request *request);
struct gyre_reactor *gyre_request_reactor(const struct gyre_request *request); /* its home */
uint64_t gyre_request_trace_id(const struct gyre_request *request);            /* or 0 */

/*
 * The call's arguments, aligned to 8 bytes, and followed by zeros up to GYRE_ARGS_MAX. `length` may
 * be NULL.
 */
const void *gyre_request_args(const struct gyre_request *request, size_t *length);

/* The size of the call's payload, and that of the longest reply that fits the request's buffer. */
size_t gyre_request_payload_len(const struct gyre_request *request);
size_t gyre_request_reply_max(const struct gyre_request *request);

/*
 * The longest reply that the caller accepts. That is gyre_request_reply_max(), unless the call has
 * GYRE_CALL_ANY_REPLY. To send a reply that is longer than the request's buffer, use
 * gyre_reply_lend() or gyre_request_reserve().
 */
size_t gyre_request_reply_limit(const struct gyre_request *request);

/*
 * The request's buffer, which starts with the payload. It is as long as the larger of
 * gyre_request_payload_len() and gyre_request_reply_max(), so that the reply can be built in it.
 * There is at least one segment, and all but the last have GYRE_BUFFER_MAX bytes. `count` may be
 * NULL. A buffer of 512 bytes or more is pool memory, and each segment is 4 KiB-aligned.
 *
 * What follows the payload is zeros, or earlier bytes of the same session. For a
 * GYRE_METHOD_FILLS_REPLY method it may be any client's data.
 *
 * For a GYRE_METHOD_OWN_MEMORY method the buffer ends at the eager size, and holds no bulk payload.
 */
const struct iovec *gyre_request_buffer(const struct gyre_request *request, size_t *count);

/*
 * Copies a range of the request's buffer to `to`, and returns the number of bytes copied, which is
 * less than `length` if the buffer ends first.
 */
size_t gyre_request_read(const struct gyre_request *request, size_t offset, void *to,
			 size_t length);
/*
 * Describes a range of the request's buffer in up to `max` segments of `iov`, and returns how many
 * segments the whole range needs. The range is cut short at the buffer's end.
 */
size_t gyre_request_slice(const struct gyre_request *request, size_t offset, size_t length,
			  struct iovec *iov, size_t max);

struct gyre_hold;

/*
 * Keeps the request's buffer and its iovec array valid after the reply, until gyre_hold_release().
 * This is for child calls that still send from the buffer. Until then the buffer counts towards the
 * session's room, and a drain waits for it.
 *
 * The reply is not copied into a held buffer. So a reply payload of 512 bytes or more must be the
 * buffer's own bytes, or use gyre_reply_lend() or gyre_request_reserve().
 *
 * -EALREADY: this request's buffer has been held before.
 */
int gyre_request_hold(struct gyre_request *request, struct gyre_hold **hold);

/* Ends a hold. Any thread, before or after the reply. -EINVAL: it has been released already. */
int gyre_hold_release(struct gyre_hold *hold);

/* Nanoseconds until the caller's deadline, or 0 if that has passed. */
uint64_t gyre_request_time_left(const struct gyre_request *request);

/* Whether the caller has stopped waiting: it cancelled, timed out or lost its session. */
bool gyre_request_cancelled(const struct gyre_request *request);

/*
 * Has fn(request, arg) run if the caller stops waiting before the reply. The request must still be
 * answered. After gyre_request_move(), `fn` runs only once the request is back at home. If you just
 * pass the handle to another thread, `fn` may run while that thread replies.
 *
 * At home only. -ECANCELED: the caller has stopped waiting already.
 */
int gyre_request_on_cancel(struct gyre_request *request, gyre_handler_fn fn, void *arg);

/*
 * Hands the request to the reactor `to`, which then runs fn(request, arg). `to` belongs to the same
 * runtime, and may be the request's home. For a GYRE_METHOD_BLOCKING method, NULL stands for the
 * worker threads. A move never fails for a full queue, since its message is part of the request.
 *
 * The callbacks of a later fetch or reserve run on `to` as well, so that reactor must not be
 * destroyed while it has the request.
 *
 * -ESHUTDOWN: `to` is about to be freed. -EBUSY: a fetch or a reserve is under way. -EINVAL.
 */
int gyre_request_move(struct gyre_request *request, struct gyre_reactor *to, gyre_handler_fn fn,
		      void *arg);

/*
 * For a GYRE_METHOD_OWN_MEMORY method: receives the payload, of any size, into the memory that
 * `iov` names. The array and the memory are lent until `done` runs; reply only after that. `done`
 * gets 0, or -ECANCELED, in which case the memory holds nothing of use. On a thread other than the
 * request's home, do not use the request at all until `done` runs.
 *
 * -EMSGSIZE: the memory is shorter than the payload. -EBUSY: a fetch is under way. -EINVAL: another
 * kind of method, no `done`, or the payload has been fetched. -ECANCELED: the caller has stopped
 * waiting.
 */
int gyre_request_fetch(struct gyre_request *request, const struct iovec *iov, size_t count,
		       gyre_done_fn done, void *arg);

/*
 * Like gyre_request_fetch(), but receives only the part of the payload that starts at `offset` and
 * fills the memory. It may be called again when `done` has run. The bytes of a bulk payload that
 * nobody fetches do not cross the link.
 *
 * -ERANGE: the range goes beyond the payload. -EPROTONOSUPPORT: the client runs Gyre 0.1, and the
 * range stops short of a bulk payload's end.
 */
int gyre_request_fetch_range(struct gyre_request *request, size_t offset, const struct iovec *iov,
			     size_t count, gyre_done_fn done, void *arg);

/*
 * Receives the memory of gyre_request_reserve(). `room` is NULL if the caller has stopped waiting,
 * and the request must be answered even then.
 */
typedef void (*gyre_room_fn)(struct gyre_request *request, const struct iovec *room, size_t count,
			     void *arg);

/*
 * For a GYRE_METHOD_RESERVES method: asks for memory for a reply of `length` bytes, and runs `fn`
 * as soon as that is available. Reply only after `fn` has been called. Do not wait for another call
 * while you have the memory, since that can deadlock.
 *
 * The memory is separate from the request's buffer, but is divided into segments and cleared as
 * described for gyre_request_buffer(). The reply's `payload` is copied into this memory. If
 * `payload` is NULL, the reply is sent from the memory's start.
 *
 * -EMSGSIZE: more than gyre_request_reply_limit(). As in gyre_reply(), the request is then over.
 * -EINVAL: another kind of method, no `fn`, or a second reserve for this request. -EBUSY: a fetch
 * or a reserve is under way.
 */
int gyre_request_reserve(struct gyre_request *request, size_t length, gyre_room_fn fn, void *arg);

/* A reply, or a stream's message. Leave what you do not need at zero. */
struct gyre_reply {
	int32_t status; /* reaches the caller as it is */
	const void *args;
	size_t args_len;
	/*
	 * The payload, which is copied into the request's buffer. To avoid the copy, set only
	 * `payload_len`. Gyre then sends the start of that buffer, which holds the call's own
	 * payload, or what you have written through gyre_request_buffer().
	 */
	const void *payload;
	size_t payload_len;
};

/*
 * Answers a request, and ends the handler's use of it. A NULL `reply` is an empty reply with status
 * 0. The struct and the arguments are copied. The function never returns -EAGAIN, on any thread,
 * and is safe even if the caller has gone.
 *
 * After these errors the request is over, and the call fails with the same error:
 *   -EMSGSIZE  the arguments or the payload are too long
 *   -ENODATA   `payload` is NULL, `payload_len` is more than the call's payload, and the handler
 *              never asked for the request's buffer
 *
 * After these errors nothing was done, and the request must still be answered:
 *   -EBUSY     a fetch or a reserve is under way
 *   -EINVAL    `args` is NULL, but `args_len` is not 0
 */
int gyre_reply(struct gyre_request *request, const struct gyre_reply *reply);

/*
 * Like gyre_reply(), but the payload is all the memory that `iov` names, and is not copied.
 * `reply->payload` and `reply->payload_len` are ignored. The errors are those of gyre_reply().
 *
 * The array and the memory are lent until `released` runs. If this function returns 0, `released`
 * runs exactly once, at home: with 0 when the client has acknowledged the reply, or with a negative
 * errno when the client can no longer ask for it. An idempotent method's memory is released as soon
 * as it has been sent, unless the caller's `reply` memory overlaps its payload.
 */
int gyre_reply_lend(struct gyre_request *request, const struct gyre_reply *reply,
		    const struct iovec *iov, size_t count, gyre_done_fn released, void *arg);

/*
 * Answers with a status and a text, which the caller finds in its result. A text that is over
 * GYRE_TEXT_MAX is cut between two UTF-8 characters. The errors are those of gyre_reply().
 */
int gyre_reply_error(struct gyre_request *request, int32_t status, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#ifdef __cplusplus
}
#endif
#endif
