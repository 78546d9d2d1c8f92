/* SPDX-License-Identifier: BSD-3-Clause */

/* Damages the rings of this process's shm links, as a stray write of either side would. */
#pragma once

#include "dice.h"

/*
 * Flips a bit in the newest record of one ring of one of the newest links, which its reader may
 * have taken already. Returns whether there was such a record. Call it between steps.
 */
bool rings_flip(uint64_t *dice);
