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
 * Gives a request a context: what a library on top of Gyre keeps for it. Whatever answers the
 * request then runs release(context), on its own thread and as soon as it has copied the reply. A
 * NULL `context` takes it away again, without that. `release` also tells one library's from
 * another's, so the second function returns NULL unless it is the same.
 *
 * -EEXIST: it has a context with another `release`. -EINVAL: no `release`. -EBUSY: as for a reply.
 */
int gyre_request_set_context(struct gyre_request *request, void *context, gyre_fn release);
void *gyre_request_context(const struct gyre_request *request, gyre_fn release);

/*
 * For a library that reads its context to build a reply, while on_cancel or on_drain may answer
 * too. It makes the handle stale, and replaces it with one that only the caller has. That thread
 * must answer with it at once. -EINVAL: another has answered. -EBUSY: as for a reply.
 */
int gyre_request_claim(struct gyre_request **request);

typedef bool (*gyre_wanted_fn)(void *arg);

/*
 * Says that a request has memory of a library's: its context, until that is released; or, if it has
 * none, the reply that it lends. While is_wanted(arg), which runs at home, is true, a stalled
 * client loses the request as it loses room that others wait for. NULL undoes it. -EBUSY: as for a
 * reply.
 */
int gyre_request_set_wanted(struct gyre_request *request, gyre_wanted_fn is_wanted, void *arg);

#define GYRE_PARKING_BYTES 64

/*
 * The first, at home only, says that a request waits for memory of a library's, so that the server
 * finds out whether its client has stalled. `space` gets GYRE_PARKING_BYTES, aligned to 8, which
 * last until it is answered. -EBUSY: as for a reply.
 *
 * The second, on any thread, drops a parked request's on_cancel and has its home run fn(request,
 * arg). Nothing can answer it until then. It returns false if it has been answered or woken.
 */
int gyre_request_park(struct gyre_request *request, void **space);
bool gyre_request_wake(struct gyre_request *request, gyre_handler_fn fn, void *arg);

/*
 * Has fn(arg) run as the server is freed, to free what its handlers use. That can be long after the
 * `done` of gyre_server_close(), but no handler or callback of the server follows it. It runs on
 * any thread, and must not call into Gyre. Any thread, before the server is closed. -EEXIST: it has
 * such a function already.
 */
int gyre_server_on_free(struct gyre_server *server, gyre_fn fn, void *arg);

#ifdef __cplusplus
}
#endif
#endif
