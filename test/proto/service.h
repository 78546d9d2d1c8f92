/* SPDX-License-Identifier: BSD-3-Clause */

/* The handlers of trial.proto. They take no `arg`. */
#pragma once

#include "trial.gyre.h"

#define ORDER_BYTES_MAX (8U << 20)

extern const struct trial__trial__handlers trial_handlers;
extern const struct trial__second__handlers second_handlers;

/* What an order's data and attachment start with: byte i is i % 251. */
uint8_t *ordered_bytes(void);

/* How many loans of `lends` have not come back, and how many streams have not ended. */
extern _Atomic int loans_out, streams_open;
extern _Atomic uint64_t messages_sent;
