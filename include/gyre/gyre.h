/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Gyre: polled-mode RPC over RDMA, TCP and shared memory. This header includes the whole API.
 *
 * The other headers use these terms. The manual's glossary, doc/glossary.md, says more about each.
 *
 * - A runtime (struct gyre) is one instance of Gyre. It has a pool of buffers, a control thread for
 *   slow work such as connecting, and reactors.
 * - A reactor is a single-threaded event loop, and a turn is one pass through that loop. A reactor
 *   runs on a thread of the runtime, or on a thread of the host: the application that embeds Gyre.
 * - A channel is one reactor's handle to one server, and a call is one RPC on a channel. Each
 *   address of the server is a rail, and one connection on a rail is a link. A link carries frames,
 *   which hold messages and payloads.
 * - A shard is the part of a server that one reactor runs. A session is the state that a shard
 *   keeps for one channel. It outlasts broken links, so that calls resume on the next link, and has
 *   one slot for each call that may be in flight. A request is a call as its handler sees it.
 * - A call and a reply each have a few bytes of arguments, and a payload. A payload of up to
 *   gyre_opts.eager_bytes is eager: it travels with the arguments. A longer one is bulk, and moves
 *   separately.
 * - Room is what a server sets aside to accept a call: a request, and buffers for the payload and
 *   the reply. A call for which there is no room waits.
 * - A class is one of GYRE_CLASSES sets of a server's methods. Each class has room of its own,
 *   which keeps servers that call each other from deadlocking.
 * - A group is one reactor's handle to several servers, with a channel to each.
 * - A stream is a series of replies to one call, and a reader is the client's end of a stream.
 * - A child is a call that a handler makes on behalf of a request, the child's parent.
 * - A run is the life of one server, from its creation to its end. A restart begins a new run, the
 *   successor of the old one.
 * - A greeting is a few bytes of the application's that each side shows the other as they connect.
 * - Credentials are keys or a certificate. With them a client proves its identity, and the frames
 *   on TCP and RDMA are sealed: encrypted and authenticated.
 * - A fence tells a client when its earlier calls, even failed ones, can no longer take effect.
 * - To lend memory is to let Gyre use it without a copy. The memory stays yours, but you must not
 *   change or free it until the callback that the function names has run.
 * - To drain something is to refuse new work, and give the work in progress some time to finish.
 *
 * These conventions hold everywhere:
 *
 * - Errors. A function that can fail returns 0 or a negative errno, and leaves a sentence with the
 *   cause in gyre_last_error(). Only -EAGAIN, which is routine, leaves no sentence. A function that
 *   sets something up may also pass on the error of a system call, such as -EMFILE. A function that
 *   fails keeps nothing that you passed, and runs no callback, unless its comment says otherwise.
 * - Threads. "Reactor only" means that only the thread which runs the object's reactor may call the
 *   function; any other thread gets -EPERM. Callbacks run on that thread, and never from inside the
 *   function that asked for them. A function that "blocks" is meant for set-up: if you call it on a
 *   reactor, all of that reactor's calls wait meanwhile.
 * - Ownership. Gyre uses a pointer that you pass only until the function returns, unless it is an
 *   `arg` for a callback or is said to be lent. A pointer that you get belongs to Gyre, so do not
 *   free it.
 * - Options. Fill an option struct with its init function, on any thread, passing its sizeof; then
 *   change what you need. Gyre copies the struct, with all that it points to. NULL stands for the
 *   defaults. The size lets a later Gyre add members, and still serve programs built before.
 * - Times are in nanoseconds. Multiply by GYRE_USEC, GYRE_MSEC or GYRE_SEC to convert.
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
