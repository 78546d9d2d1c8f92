/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A mailbox lets an ordinary thread wait for the results of one call or stream. It is for
 * libgyre-proto and the Python package alike, and knows nothing of Protocol Buffers.
 *
 * The reactor appends a stream's messages to one batch while the thread takes them from another.
 * When the thread's batch is used up the two are swapped, and the stream is paused while the
 * reactor's is full. So the threads meet once for each batch.
 */
#pragma once

#include <gyre/gyre.h>

struct mailbox;

/*
 * Starts a call or a stream, and has the errors of that and of gyre_reactor_post_wait(). The call's
 * memory is lent until the mailbox is closed. Its `memory_for` must be NULL.
 */
int mailbox_open(struct gyre_channel *channel, const struct gyre_call *call, bool is_stream,
		 struct mailbox **mailbox);

/*
 * Waits for the next result, and returns false if none came in `timeout_ns`; 0 waits for ever. A
 * call has one result, and a stream has one more than it has messages. That last one is given again
 * and again. What a result points to lasts until the next is asked for, but the caller has to free
 * its `buffers`. One thread at a time.
 */
bool mailbox_next(struct mailbox *mailbox, uint64_t timeout_ns, struct gyre_result *result,
		  bool *is_last);

/* Has the last result come soon, behind those that have arrived. Any thread. */
void mailbox_cancel(struct mailbox *mailbox);

/* Cancels, waits until nothing can touch the call's memory, and frees the mailbox. */
void mailbox_close(struct mailbox *mailbox);
