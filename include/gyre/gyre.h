/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Gyre: polled-mode RPC over RDMA, TCP and shared memory. This header includes the whole API.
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
#include <gyre/memory.h>
#include <gyre/reactor.h>
#include <gyre/request.h>
#include <gyre/runtime.h>
#include <gyre/server.h>
#include <gyre/stats.h>

#endif
