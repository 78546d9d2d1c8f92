/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's answer to a connect request, which every transport carries in the same form. */
#pragma once

#include "transport/transport.h"

struct verdict {
	int32_t error; /* 0, or a negative errno */
	char text[132];
	uint32_t sum; /* if `checked`: the CRC32C of the verdict, taken while this is 0 */
	uint8_t unused[3];
	uint8_t checked; /* 0xff if the link is checked, so that a flipped bit cannot clear it */
};

static_assert(sizeof(struct verdict) == 144, "the verdict is part of the protocol");

/* A refusal's text is gyre_last_error(). `link` is NULL if none was made for the request. */
struct verdict verdict_make(const struct link *link, int error);

/* Returns the server's refusal as an error and a cause; or 0, and sets `link->checked`. */
int verdict_read(struct link *link, const struct verdict *verdict);
