/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Gyre: polled-mode RPC over RDMA, TCP and shared memory. This header includes the whole API.
 *
 * Terms that the other headers use:
 *
 * - A runtime (struct gyre) has a pool of buffers, a control thread for slow work, and reactors.
 * - A reactor is a single-threaded event loop, and a turn is one pass through it. It runs on a
 *   thread of the runtime, or on one of the host: the application that embeds Gyre.
 * - A channel is one reactor's handle to one server, and a call is one RPC on it. Each address of
 *   the server is a rail, one connection on a rail is a link, and a link carries frames.
 * - A group is one reactor's handle to several servers, with a channel to each.
 * - A shard is the part of a server that one reactor runs. A session is what a shard keeps of one
 *   channel, across its links. It has a slot for each call that may be in flight. A request is a
 *   call as its handler sees it.
 * - A stream is a series of replies to one call, and a reader is the client's end of it.
 * - A child is a call that is made on behalf of a request, its parent.
 * - A run is one server from its creation to its end. A restart makes a new run, the successor.
 * - A payload of up to gyre_opts.eager_bytes is eager: it travels with the call's arguments. A
 *   larger one is bulk, and moves separately.
 * - Room is the buffer space with which a server admits a request. A call that finds none waits.
 * - A greeting is a few bytes of the application's that each side shows the other as they connect.
 * - Credentials are keys or a certificate. With them a client proves its identity, and the frames
 *   on TCP and RDMA are sealed: encrypted and authenticated.
 * - A fence tells a client when its earlier calls, even failed ones, can no longer take effect.
 * - Memory that is lent stays the caller's, but Gyre uses it until the callback that is named.
 * - To drain something is to refuse new work, and give the work in progress some time to finish.
 *
 * Conventions that hold everywhere:
 *
 * - Errors. A function that can fail returns 0 or a negative errno, and leaves a sentence with the
 *   cause in gyre_last_error(). The exception is -EAGAIN, which is routine and leaves none. One
 *   that sets something up may also pass on the error of a system call, such as -EMFILE. A function
 *   that fails has taken nothing, and runs no callback, unless it says otherwise.
 * - Threads. "Reactor only" means the thread that runs the object's reactor; any other thread gets
 *   -EPERM. Callbacks run on that thread, and never from inside the function that asked for them.
 *   One that "blocks" is for set-up: on a reactor it holds up every call meanwhile.
 * - Ownership. A pointer that you pass is used only until the function returns, unless it is an
 *   `arg` for a callback or is said to be lent. A pointer that you get is Gyre's, and not to free.
 * - Options. Fill an option struct with its init function, on any thread, passing its sizeof; then
 *   change what you need. Gyre copies it, with all that it points to. NULL stands for the defaults.
 *   The size lets a later Gyre add members, and still serve a program that was built before.
 * - Time is in nanoseconds. GYRE_USEC, GYRE_MSEC and GYRE_SEC convert.
 */
#ifndef GYRE_GYRE_H
#define GYRE_GYRE_H

#include <gyre/base.h>
#include <gyre/channel.h>
#include <gyre/group.h>
#include <gyre/library.h>
#include <gyre/memory.h>
#include <gyre/reactor.h>
#include <gyre/request.h>
#include <gyre/runtime.h>
#include <gyre/security.h>
#include <gyre/server.h>
#include <gyre/stats.h>
#include <gyre/stream.h>

#endif
