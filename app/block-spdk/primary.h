/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping a primary that has been replaced from overwriting its successor. Any thread. */
#ifndef BLOCK_SPDK_PRIMARY_H
#define BLOCK_SPDK_PRIMARY_H

#include <stdbool.h>
#include <stdint.h>

/*
 * For a new session of a primary: gives its term, which is a run of sessions that one primary has
 * asked for, and is never 0, and tells whether that has ended another primary's.
 *
 * -EBUSY: changes of an earlier term are still running. That term is over all the same.
 */
int primary_take_over(uint64_t primary, uint64_t *term, bool *ousted);

/* Around each change of such a session. -ESTALE: its term is over. */
int primary_begin_change(uint64_t term);
void primary_end_change(void);

#endif
