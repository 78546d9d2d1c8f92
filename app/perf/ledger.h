/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The server's record of the --verify calls that it has run. It knows nothing of sessions, links or
 * reactors, so it sees a repeat however that came about. Any thread.
 */
#ifndef PERF_LEDGER_H
#define PERF_LEDGER_H

#include "protocol.h"

/* Records that a call's handler ran. -EINVAL: no such lane. -ENOMEM. */
int ledger_enter(const struct perf_verify_args *call);

/* How often a handler ran for a call of this run that had run before. */
uint64_t ledger_repeats(uint64_t run);

/* Frees all records. */
void ledger_clear(void);

#endif
