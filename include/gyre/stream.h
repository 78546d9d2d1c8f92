/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A stream is a series of replies to one call, for listing and watching. The client's end is a
 * reader. Messages arrive in order and exactly once, across broken links and rails, and no faster
 * than the reader takes them. A stream that fails has delivered its messages up to some point, with
 * no gap. A stream ends with its session: to go on after a restart of the server, open another, and
 * say in its arguments where to begin.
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

/* The server's end of a stream. Once the stream has ended, using its handle gives -EINVAL. */
struct gyre_stream;

typedef void (*gyre_stream_fn)(struct gyre_stream *stream, void *arg);

/*
 * Answers the request of a GYRE_METHOD_STREAM method with a stream. That ends the request, so copy
 * what you need of it first. To refuse a reader, reply in the usual way. `stream` and either
 * callback may be NULL.
 *
 * `on_room` runs once at the start, and again after each -EAGAIN, when the refused message would
 * fit. `on_end` runs exactly once, before the session's on_close. The handle is stale by then, and
 * the error is one of
 *   0            the reader has had every message, and the end from gyre_stream_end()
 *   -ECANCELED   the reader has ended the stream
 *   -ECONNRESET  the session has ended
 *   -ESHUTDOWN   the shard drains. A reader that is not paused still gets what has been sent.
 *   -ENOBUFS     the reader took nothing for a second, while others waited for its memory
 *
 * If this function returns one of these errors, the request is over, and its call fails likewise:
 *   -EPROTOTYPE  the client made an ordinary call, and did not open a reader
 *   -ENOSPC      the session has used up its share of max_streams
 *   -ECANCELED   the caller has stopped waiting
 *
 * After -EPERM (not on the session's reactor), -EBUSY and -EINVAL (as for gyre_reply()), nothing
 * was done.
 */
int gyre_stream_accept(struct gyre_request *request, gyre_stream_fn on_room, gyre_done_fn on_end,
		       void *arg, struct gyre_stream **stream);

/*
 * Sends a message, which is copied. gyre_stream_sendv() takes the payload from `iov`, and ignores
 * the payload in `message`.
 *
 * -EAGAIN: the reader is 128 KiB behind, or the reactor's stream_bytes are in use; on_room follows,
 * or else on_end. A payload of up to 1,700 bytes always fits once the reader has caught up.
 * -EMSGSIZE: the payload is over max_payload, or over half of stream_bytes. -EINVAL.
 */
int gyre_stream_send(struct gyre_stream *stream, const struct gyre_reply *message);
int gyre_stream_sendv(struct gyre_stream *stream, const struct gyre_reply *message,
		      const struct iovec *iov, size_t count);

/*
 * Ends a stream after the messages that have been sent, and makes the handle stale. The reader gets
 * `status` and `text`, which may be NULL, as from gyre_reply_error(). It never returns -EAGAIN.
 */
int gyre_stream_end(struct gyre_stream *stream, int32_t status, const char *text);

/* Identifies a reader. The id is never 0, and the channel never reuses it. */
typedef uint64_t gyre_reader_id;

/*
 * Opens a reader, by calling a GYRE_METHOD_STREAM method. The call must have no `reply` memory and
 * no GYRE_CALL_ANY_REPLY. Its timeout, its parent and its place in the channel's `depth` matter
 * only until the server has accepted the stream. Its payload is lent until the first callback. `id`
 * may be NULL.
 *
 * `on_message` runs for each message, whose payload is in the result's `buffers`. `on_end` runs
 * exactly once, and last. If its result has no error, it has the status and the text with which the
 * server ended the stream, or else the reply with which the handler refused it. The error may be
 * that of any call, one of gyre_stream_accept(), or
 *   -ESHUTDOWN   the server drains, or the channel was closed
 *   -ENOBUFS     this reader took nothing, while the server needed the memory for others
 *   -ETIMEDOUT   the channel has been down for the server's session_timeout_ns
 *
 * This function returns the errors of gyre_call_start(), and -ENOMEM. It allocates only if the
 * channel has never had so many readers at once.
 */
int gyre_reader_open(struct gyre_channel *channel, const struct gyre_call *call,
		     gyre_result_fn on_message, gyre_result_fn on_end, void *arg,
		     gyre_reader_id *id);

/*
 * Pause, resume and cancel a reader. All three may be called in on_message.
 *
 * A paused reader gets no messages, and gyre_stream_send() at the server soon returns -EAGAIN. The
 * server keeps the messages meanwhile, so resuming may take a round trip. A cancelled reader gets
 * no more messages, and its on_end follows with -ECANCELED.
 *
 * -ENOENT: the stream has ended, or is about to.
 */
int gyre_reader_pause(struct gyre_channel *channel, gyre_reader_id id);
int gyre_reader_resume(struct gyre_channel *channel, gyre_reader_id id);
int gyre_reader_cancel(struct gyre_channel *channel, gyre_reader_id id);

#ifdef __cplusplus
}
#endif
#endif
