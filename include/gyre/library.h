/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * For a library on top of Gyre, such as libgyre-proto, that keeps state or memory of its own for
 * a server's requests. An application needs none of this.
 */
#ifndef GYRE_LIBRARY_H
#define GYRE_LIBRARY_H

#include <gyre/request.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Attaches a context to a request: the state that a library keeps for it. Whichever thread answers
 * the request runs release(context), as soon as it has copied the reply. A NULL `context` detaches
 * the context without running `release`.
 *
 * `release` also identifies the library. gyre_request_context() returns the context only if it is
 * given the same `release`, and otherwise NULL.
 *
 * -EEXIST: the request has a context with another `release`. -EINVAL: no `release`. -EBUSY: a fetch
 * or a reserve is under way.
 */
int gyre_request_set_context(struct gyre_request *request, void *context, gyre_fn release);
void *gyre_request_context(const struct gyre_request *request, gyre_fn release);

/*
 * Takes the sole right to answer a request. A library needs that if it reads its context to build a
 * reply, while on_cancel or on_drain might answer and so release the context. The old handle
 * becomes stale, and `*request` receives one that only the caller has. The calling thread must
 * answer with it at once.
 *
 * -EINVAL: the request has been answered. -EBUSY: a fetch or a reserve is under way.
 */
int gyre_request_claim(struct gyre_request **request);

typedef bool (*gyre_wanted_fn)(void *arg);

/*
 * Lets the server take a library's memory back from a stalled client, as it does pool buffers. The
 * memory is the request's context, until that is released; or, without a context, the reply that
 * the request lends. is_wanted(arg) runs on the request's home reactor, and returns whether others
 * wait for that memory. While it does, a stalled client loses the request. A NULL `is_wanted`
 * undoes this.
 *
 * -EBUSY: a fetch or a reserve is under way.
 */
int gyre_request_set_wanted(struct gyre_request *request, gyre_wanted_fn is_wanted, void *arg);

#define GYRE_PARKING_BYTES 64

/*
 * Marks a request as waiting for a library's memory, so that the server checks whether its client
 * has stalled. `space` receives GYRE_PARKING_BYTES for the library's own use, aligned to 8, which
 * last until the request is answered. At home only. -EBUSY: a fetch or a reserve is under way.
 */
int gyre_request_park(struct gyre_request *request, void **space);
/*
 * Ends the wait of a parked request: removes its on_cancel, and has its home reactor run
 * fn(request, arg). Nothing can answer the request until then. Returns false if the request has
 * been answered or woken already. Any thread.
 */
bool gyre_request_wake(struct gyre_request *request, gyre_handler_fn fn, void *arg);

/*
 * Has fn(arg) run when the server is freed, so that a library can free what its handlers use. That
 * can be long after the `done` of gyre_server_close(), and no handler or callback of the server
 * runs afterwards. `fn` may run on any thread, and must not call into Gyre.
 *
 * Any thread, before the server is closed. -EEXIST: the server has such a function already.
 */
int gyre_server_on_free(struct gyre_server *server, gyre_fn fn, void *arg);

#ifdef __cplusplus
}
#endif
#endif
