/* SPDX-License-Identifier: BSD-3-Clause */

/* The parts of writing and checking messages that are off the fast path. */
#include "rpc/wire.h"

bool wire_send(struct link *link, struct wire_header header)
{
	uint8_t *at = link_reserve(link, sizeof(header), 0);

	if (!at)
		return false;
	memcpy(at, &header, sizeof(header));
	link->tx += sizeof(header);
	return true;
}

bool wire_send_words(struct link *link, uint32_t *owed)
{
	for (; *owed; *owed &= *owed - 1) {
		if (!wire_send(link, (struct wire_header){ .type = (uint8_t)__builtin_ctz(*owed) }))
			return false;
	}
	return true;
}

void wire_violation(struct link *link, const char *what)
{
	link_fail(link, -EPROTO, "the peer broke the protocol: %s", what);
}

int wire_error(int32_t error)
{
	return error < 0 && error >= -ERRNO_MAX ? error : -EPROTO;
}
