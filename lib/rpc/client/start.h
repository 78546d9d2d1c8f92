/* SPDX-License-Identifier: BSD-3-Clause */

/* Starting a call on behalf of another part of the channel. */
#pragma once

#include "rpc/client/channel.h"

/* gyre_call_start() for the call that opens the stream of that reader. */
int start_reader(struct gyre_channel *channel, const struct gyre_call *what, gyre_result_fn fn,
		 void *arg, gyre_reader_id reader, gyre_call_id *id);
