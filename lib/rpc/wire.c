/* SPDX-License-Identifier: BSD-3-Clause */

/* The parts of writing and checking messages that are off the fast path. */
#include "rpc/wire.h"

static bool send_with_args(struct link *link, struct wire_header header, const void *args)
{
	uint8_t *at = link_reserve(link, (uint32_t)wire_short_len(header.args_len, 0), 0);

	if (!at)
		return false;
	memcpy(at, &header, sizeof(header));
	link->tx = wire_write_inline(at + sizeof(header), args, header.args_len, NULL, 0);
	return true;
}

bool wire_send(struct link *link, struct wire_header header)
{
	header.args_len = 0;
	return send_with_args(link, header, NULL);
}

bool wire_send_words(struct link *link, uint32_t *owed, const struct server_run *run)
{
	for (; *owed; *owed &= *owed - 1) {
		struct wire_header header = { .type = (uint8_t)__builtin_ctz(*owed) };

		if (header.type == MSG_INQUIRY || header.type == MSG_ENDED)
			header.args_len = sizeof(*run);
		if (!send_with_args(link, header, run))
			return false;
	}
	return true;
}

bool wire_read_run(struct link *link, const struct message *message, struct server_run *run)
{
	if (message->header->args_len < sizeof(*run)) {
		wire_violation(link, "a message about a run names none");
		return false;
	}
	memcpy(run, message->args, sizeof(*run));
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
