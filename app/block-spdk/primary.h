/* SPDX-License-Identifier: BSD-3-Clause */

/* Keeping a primary that has been replaced from overwriting its successor. Any thread. */
#ifndef BLOCK_SPDK_PRIMARY_H
#define BLOCK_SPDK_PRIMARY_H

#include <stdint.h>

/* For a new session of a primary. -EBUSY: changes of an earlier one are still running. */
int primary_take_over(uint64_t primary);

/* Around each change of such a session. -ESTALE: another primary has taken over. */
int primary_begin_change(uint64_t primary);
void primary_end_change(void);

#endif
