/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request: one call as its handler sees it. The handler owns it, and all that it points to,
 * until it replies. The handle is stale from then on, and never reaches another call: a function
 * that can fail returns -EINVAL for it, and the others show a cancelled request that has no
 * session, no reactor and no bytes. A handle is not an address, and uses all the bits of a pointer.
 *
 * A request starts on its session's reactor, its home. Any thread may use it, one at a time,
 * except where a function says "at home only".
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
 * The arguments, aligned to 8 bytes, and followed by zeros up to GYRE_ARGS_MAX. `length` may be
 * NULL, as may `count` below.
 */
const void *gyre_request_args(const struct gyre_request *request, size_t *length);

/* The size of the call's payload, and of the longest reply that its buffer was made for. */
size_t gyre_request_payload_len(const struct gyre_request *request);
size_t gyre_request_reply_max(const struct gyre_request *request);

/*
 * The longest reply that the caller takes. That is gyre_request_reply_max(), unless the call has
 * GYRE_CALL_ANY_REPLY; a reply that is longer than the buffer is then lent, or reserved first.
 */
size_t gyre_request_reply_limit(const struct gyre_request *request);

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
 * A range of that buffer, cut short at its end. The first copies it, and returns how many bytes it
 * had. The second describes it in up to `max` segments, and returns how many it needs.
 */
size_t gyre_request_read(const struct gyre_request *request, size_t offset, void *to,
			 size_t length);
size_t gyre_request_slice(const struct gyre_request *request, size_t offset, size_t length,
			  struct iovec *iov, size_t max);

struct gyre_hold;

/*
 * Keeps the request's buffer, and the array that names it, beyond the reply: for children that
 * still send from it. It counts as the session's room until it is released, and a drain waits for
 * that. The reply leaves the buffer as it is, so a payload of 512 bytes or more must then be sent
 * in place, lent or reserved. -EALREADY: it has been held before.
 */
int gyre_request_hold(struct gyre_request *request, struct gyre_hold **hold);

/* Any thread, before or after the reply. -EINVAL: it has been released already. */
int gyre_hold_release(struct gyre_hold *hold);

/* Nanoseconds until the caller's deadline, or 0 if that has passed. */
uint64_t gyre_request_time_left(const struct gyre_request *request);

/* Whether the caller has stopped waiting: it cancelled, timed out or lost its session. */
bool gyre_request_cancelled(const struct gyre_request *request);

/*
 * Has fn(request, arg) run if the caller stops waiting before the reply. The request must still be
 * answered. For a request that has moved, `fn` waits until that is back. If you merely pass the
 * handle to another thread, `fn` may run while that replies.
 *
 * At home only. -ECANCELED: the caller has stopped waiting already.
 */
int gyre_request_on_cancel(struct gyre_request *request, gyre_handler_fn fn, void *arg);

/*
 * Hands the request to a reactor of the same runtime, which may be its home, and has that run
 * fn(request, arg). It cannot lack room, since the message lies in the request. Callbacks of a
 * later fetch or reserve run on that reactor too, so it must not be destroyed while it has the
 * request.
 * For a GYRE_METHOD_BLOCKING method, a NULL `to` stands for the workers.
 *
 * -ESHUTDOWN: that reactor is about to be freed. -EBUSY: a fetch or a reserve is under way.
 * -EINVAL.
 */
int gyre_request_move(struct gyre_request *request, struct gyre_reactor *to, gyre_handler_fn fn,
		      void *arg);

/*
 * For a GYRE_METHOD_OWN_MEMORY method: has the payload, of any size, placed in the memory that
 * `iov` names. The array and the memory are lent until `done` runs; reply only after that. Its
 * error is 0, or -ECANCELED, in which case the memory holds nothing of use. Away from home, leave
 * the request alone until then.
 *
 * -EMSGSIZE: the memory is shorter than the payload. -EBUSY: a fetch is under way. -EINVAL: another
 * kind of method, no `done`, or the payload has been fetched. -ECANCELED: the caller has
 * stopped waiting.
 */
int gyre_request_fetch(struct gyre_request *request, const struct iovec *iov, size_t count,
		       gyre_done_fn done, void *arg);

/*
 * Like gyre_request_fetch(), but for as many bytes from `offset` on as the memory has. It may be
 * called again when `done` has run. Bytes that nobody fetches do not cross the link.
 *
 * -ERANGE: the payload ends before the memory does. -EPROTONOSUPPORT: the range ends before a bulk
 * payload does, and the client runs Gyre 0.1.
 */
int gyre_request_fetch_range(struct gyre_request *request, size_t offset, const struct iovec *iov,
			     size_t count, gyre_done_fn done, void *arg);

/* `room` is NULL if the caller has stopped waiting. The request must still be answered. */
typedef void (*gyre_room_fn)(struct gyre_request *request, const struct iovec *room, size_t count,
			     void *arg);

/*
 * For a GYRE_METHOD_RESERVES method: has `fn` run with room for a reply of `length` bytes, as soon
 * as there is some. Reply only after that, and do not wait for another call while you have the
 * room.
 *
 * The room is apart from the request's buffer, and has that buffer's layout and clearing. The reply
 * is copied into it or, if its `payload` is NULL, sent from its start.
 *
 * -EMSGSIZE: more than gyre_request_reply_limit(). As in gyre_reply(), the request is then over.
 * -EINVAL: another kind of method, no `fn`, or room has been reserved. -EBUSY: as for a reply.
 */
int gyre_request_reserve(struct gyre_request *request, size_t length, gyre_room_fn fn, void *arg);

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
 * Answers a request, and ends the handler's use of it. NULL is an empty reply with status 0. It
 * never returns -EAGAIN, on any thread, and is safe even if the caller has gone. The struct and the
 * arguments are copied.
 *
 * -EMSGSIZE: too large. -ENODATA: a NULL payload is longer than the call's, and the handler never
 * asked for the buffer. After either the request is over, and the call fails with that error.
 * -EBUSY during a fetch or a reserve, and -EINVAL for NULL `args` with a length: nothing was done,
 * and the request is still to be answered.
 */
int gyre_reply(struct gyre_request *request, const struct gyre_reply *reply);

/*
 * Like gyre_reply(), but sends the payload from `iov`: all of that, whatever `reply->payload` and
 * `reply->payload_len` say. The array and the memory are lent until `released` runs, which it does
 * once if this returns 0: when the client has acknowledged the reply (0) or can no longer ask for
 * it (a negative errno). An idempotent method's memory is released as soon as it has been sent,
 * unless the reply goes over the caller's payload. `released` runs at home. The errors are those of
 * gyre_reply().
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
