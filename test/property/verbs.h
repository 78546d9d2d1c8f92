/* SPDX-License-Identifier: BSD-3-Clause */

/* Damages what this process's RDMA links carry, as a faulty NIC or switch would. */
#pragma once

#include <infiniband/verbs.h>

#include "dice.h"

/*
 * Flips a bit in the data of one in `odds` work requests with that opcode, `most` times in all,
 * until the clean-up reaches this point. Both ends of a link must be in one runtime, and that must
 * outlast this point.
 */
void verbs_mistreat(uint64_t *dice, enum ibv_wr_opcode opcode, unsigned odds, unsigned most);

/* How many bits have flipped since. */
unsigned verbs_flips(void);
