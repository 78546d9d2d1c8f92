/* SPDX-License-Identifier: BSD-3-Clause */

/* What a session sends in its link's pump. */
#include "rpc/server/server_send.h"

static bool send_welcome(struct gyre_session *session, struct link *link)
{
	const struct gyre_server *server = session->shard->server;
	const struct server_config *config = &server->config;
	struct handshake welcome = { .type = MSG_WELCOME };
	uint32_t shard = (uint32_t)session->shard->number;

	HANDSHAKE_PUT(&welcome, FIELD_FLAGS, session->welcome_flags);
	if (!(session->welcome_flags & SESSION_RESUMED)) {
		HANDSHAKE_PUT(&welcome, FIELD_TOKEN, session->token);
		HANDSHAKE_PUT(&welcome, FIELD_SHARD, shard);
		HANDSHAKE_PUT(&welcome, FIELD_INCARNATION, config->incarnation);
		HANDSHAKE_PUT(&welcome, FIELD_PLACE, server->shared.succession.presence.place);
		HANDSHAKE_PUT(&welcome, FIELD_SESSION_TIMEOUT, config->opts.session_timeout_ns);
		HANDSHAKE_PUT(&welcome, FIELD_IDEMPOTENT, config->idempotent);
		if (config->has_classes)
			HANDSHAKE_PUT(&welcome, FIELD_CLASSES, config->classes);
		handshake_put(&welcome, FIELD_GREETING, session->greeting ?: config->greeting,
			      session->greeting ? session->greeting_len
						: config->opts.greeting_len);
	}
	return handshake_send(link, &welcome, 0);
}

/* False if the link is full. */
static OUT_OF_LINE bool send_pending(struct gyre_session *session, struct link *link)
{
	const struct succession *succession = &session->shard->server->shared.succession;

	if ((session->pending & WIRE_PENDING(MSG_WELCOME)) && !send_welcome(session, link))
		return false;
	session->pending &= ~WIRE_PENDING(MSG_WELCOME);
	/* An INQUIRY is judged only now, so that a frame full of them costs one look. */
	if ((session->pending & WIRE_PENDING(MSG_ENDED)) &&
	    !succession_has_ended(succession, session->inquired))
		session->pending &= ~WIRE_PENDING(MSG_ENDED);
	return wire_send_pending(link, &session->pending, &session->inquired) &&
	       server_slot_send_pending(&session->pending_slots, link);
}

void server_send_pump(struct link *link)
{
	struct gyre_session *session = link->owner;
	struct transfer_queues *transfers = &session->transfers;

	if (unlikely(session->pending || !TAILQ_EMPTY(&session->pending_slots)) &&
	    !send_pending(session, link))
		return;
	if (!TAILQ_EMPTY(&transfers->replying) || !TAILQ_EMPTY(&transfers->moving))
		transfer_pump(transfers, link);
}
