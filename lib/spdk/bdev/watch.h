/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The reactor of the disks' watchers. It is polled only now and then, so that an idle link does not
 * slow down the I/O that shares the application thread's core. All of this runs on that thread.
 */
#pragma once

#include <gyre/spdk.h>

/*
 * Gives the reactor, which the first call makes. From then on `review` runs after each round of
 * turns, and never inside one. The log has the cause of an error.
 */
int watch_start(void (*review)(void), struct gyre_reactor **reactor);

/* Ends the reactor, if there is one, and gives up its hold on the runtime. */
void watch_stop(gyre_done_fn done);
