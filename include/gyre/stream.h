/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A stream is a series of replies to one call, for listing and watching. Its messages arrive in
 * order and exactly once, across broken links and rails, and no faster than the reader takes them.
 * A stream that fails has delivered some first part of its messages. It lasts no longer than its
 * session: to go on at a successor, open another, and say in its arguments where to begin.
 *
 * Everything here is reactor only: the session's reactor at the server, and the channel's at the
 * client.
 */
#ifndef GYRE_STREAM_H
#define GYRE_STREAM_H

#include <gyre/channel.h>
#include <gyre/request.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The server's end. Like a request's handle it goes stale, and then gives -EINVAL. */
struct gyre_stream;

typedef void (*gyre_stream_fn)(struct gyre_stream *stream, void *arg);

/*
 * Answers the request of a GYRE_METHOD_STREAM method with a stream, so copy what you need of the
 * request first. To refuse a reader, reply in the usual way. `stream` and either callback may be
 * NULL.
 *
 * `on_room` runs once at the start, and again after each -EAGAIN, when that message would fit.
 * `on_end` runs exactly once, before the session's on_close, and the handle is stale by then:
 *   0            the reader has had every message, and gyre_stream_end()
 *   -ECANCELED   the reader has ended the stream
 *   -ECONNRESET  the session has ended
 *   -ESHUTDOWN   the shard drains. A reader that is not paused still gets what has been sent.
 *   -ENOBUFS     the reader took nothing for a second, while others waited for its memory
 *
 * After these errors the request is over, and the caller has the same one: -EPROTOTYPE: the call is
 * no reader's. -ENOSPC: the session has its part of max_streams. -ECANCELED: the caller has stopped
 * waiting. -EPERM, -EBUSY and -EINVAL: as for gyre_request_on_cancel() and gyre_reply(); nothing
 * was done.
 */
int gyre_stream_accept(struct gyre_request *request, gyre_stream_fn on_room, gyre_done_fn on_end,
		       void *arg, struct gyre_stream **stream);

/*
 * Sends a message, which is copied. The second takes the payload from `iov`, whatever `message`
 * says.
 *
 * -EAGAIN: the reader is 128 KiB behind, or the reactor's stream_bytes are in use; on_room follows,
 * or else on_end.
 * A stream whose reader has caught up always has room for 1,700 bytes of payload.
 * -EMSGSIZE: the payload is over max_payload, or over half of stream_bytes. -EINVAL.
 */
int gyre_stream_send(struct gyre_stream *stream, const struct gyre_reply *message);
int gyre_stream_sendv(struct gyre_stream *stream, const struct gyre_reply *message,
		      const struct iovec *iov, size_t count);

/*
 * Ends a stream behind the messages that have been sent, and makes the handle stale. The reader
 * gets `status` and `text`, which may be NULL, as from gyre_reply_error(). It never lacks room.
 */
int gyre_stream_end(struct gyre_stream *stream, int32_t status, const char *text);

/* Names the client's end. It is never 0, and never names another reader of the channel later. */
typedef uint64_t gyre_reader_id;

/*
 * Calls a GYRE_METHOD_STREAM method. The call has no `reply` memory and no GYRE_CALL_ANY_REPLY, and
 * its timeout and its parent matter only until the server has accepted it. From then on it does not
 * count towards `depth`. Its payload is lent until the first callback. `id` may be NULL.
 *
 * `on_message` runs for each message, whose payload is in the result's `buffers`. `on_end` runs
 * exactly once, and last. Without an error, its result is the status and the text with which the
 * server ended the stream, or else the reply with which the handler refused it. Its errors are a
 * call's, those of gyre_stream_accept(), and:
 *   -ESHUTDOWN   the server drains, or the channel was closed
 *   -ENOBUFS     this reader took nothing, while the server needed the memory for others
 *   -ETIMEDOUT   the channel has been down for the server's session_timeout_ns
 *
 * It returns the errors of gyre_call_start(). It allocates only if the channel has never had so
 * many readers at once: -ENOMEM.
 */
int gyre_reader_open(struct gyre_channel *channel, const struct gyre_call *call,
		     gyre_result_fn on_message, gyre_result_fn on_end, void *arg,
		     gyre_reader_id *id);

/*
 * From a pause until its end no message is delivered, and the server's sender comes to wait. The
 * server keeps the messages meanwhile, so going on may take a round trip. After a cancel none is
 * delivered either, and on_end follows with -ECANCELED. All three may be called in on_message.
 * -ENOENT: the stream has ended, or is about to.
 */
int gyre_reader_pause(struct gyre_channel *channel, gyre_reader_id id);
int gyre_reader_resume(struct gyre_channel *channel, gyre_reader_id id);
int gyre_reader_cancel(struct gyre_channel *channel, gyre_reader_id id);

#ifdef __cplusplus
}
#endif
#endif
