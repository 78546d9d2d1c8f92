/* SPDX-License-Identifier: BSD-3-Clause */

/* Names that the process keeps for life, so that a small number can stand for each. */
#pragma once

#include "env/util.h"

#define NAMES_MAX   16384U
#define NAME_PLACES (2 * NAMES_MAX) /* a name's index lies below this */

/* Any thread. Returns the name's index, or -1 if it is new and there is no space for it. */
int names_intern(const char *name);

/* Any thread. NULL if no name has that index. */
const char *names_at(uint32_t index);
