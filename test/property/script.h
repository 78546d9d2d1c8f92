/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A script makes calls between a live channel and a live server, turns either side, and forges
 * frames to both, over the transport that `test_address` names. Those calls may fail. But every
 * payload that is delivered must consist of bytes that were sent, and the calls of a bystander, a
 * second session, must succeed.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Any bytes are a script. The first eight seed the choices that the others do not cover. */
void script_run(const uint8_t *data, size_t size);
