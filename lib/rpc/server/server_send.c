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
		if (config->has_chains)
			HANDSHAKE_PUT(&welcome, FIELD_CHAINED, config->chained);
		handshake_put(&welcome, FIELD_GREETING, session->greeting ?: config->greeting,
			      session->greeting ? session->greeting_len
						: config->opts.greeting_len);
	}
	return handshake_send(link, &welcome, 0);
}

static bool send_names(struct gyre_session *session, struct link *link)
{
	const struct iovec *directory = &session->shard->server->config.directory;
	struct vector bytes = { .iov = directory, .length = (uint32_t)directory->iov_len };

	do {
		struct wire_header header = {
			.type = MSG_NAMES,
			.payload_len = MIN(bytes.length - session->names_sent, WIRE_PART_MAX),
			.total = bytes.length,
			.offset = session->names_sent,
		};

		if (!link_reserve(link, wire_part_len(&header), 0))
			return false;
		link->tx += wire_write_part(link->tx, header, NULL, &bytes, header.offset);
		session->names_sent += header.payload_len;
	} while (session->names_sent < bytes.length);
	return true;
}

static bool send_closed(struct gyre_session *session, struct link *link)
{
	return wire_send(
		link,
		(struct wire_header){ .type = MSG_CLOSED, .sequence = session->streams.closed },
		NULL);
}

/* For a pending message that has a writer of its own. False if the link is full. */
static bool send_if_pending(struct gyre_session *session, enum message_type type,
			    bool (*send)(struct gyre_session *session, struct link *link))
{
	if ((session->pending & WIRE_PENDING(type)) && !send(session, session->link))
		return false;
	session->pending &= ~WIRE_PENDING(type);
	return true;
}

/* False if the link is full. */
static OUT_OF_LINE bool send_pending(struct gyre_session *session, struct link *link)
{
	const struct succession *succession = &session->shard->server->shared.succession;

	if (!send_if_pending(session, MSG_WELCOME, send_welcome) ||
	    !send_if_pending(session, MSG_NAMES, send_names) ||
	    !send_if_pending(session, MSG_CLOSED, send_closed))
		return false;
	/* An INQUIRY is judged only now, so that a frame full of them costs one look. */
	if ((session->pending & WIRE_PENDING(MSG_ENDED)) &&
	    !succession_has_ended(succession, session->inquired))
		session->pending &= ~WIRE_PENDING(MSG_ENDED);
	return wire_send_pending(link, &session->pending, &session->inquired) &&
	       server_slot_send_pending(&session->pending_slots, link);
}

/* Calls go first. But if they have left the streams no space, those get one quantum ahead. */
static OUT_OF_LINE void pump_with_streams(struct gyre_session *session, struct link *link)
{
	bool went_first = session->streams.go_first;

	if (went_first)
		streams_pump(&session->streams, link, 1);
	transfer_pump(&session->transfers, link);
	streams_pump(&session->streams, link, STREAM_BUDGET);
	session->streams.go_first &= !went_first;
}

void server_send_pump(struct link *link)
{
	struct gyre_session *session = link->owner;
	struct transfer_queues *transfers = &session->transfers;

	if (unlikely(session->pending || !TAILQ_EMPTY(&session->pending_slots)) &&
	    !send_pending(session, link))
		return;
	if (unlikely(!TAILQ_EMPTY(&session->streams.sending)))
		pump_with_streams(session, link);
	else if (!TAILQ_EMPTY(&transfers->replying) || !TAILQ_EMPTY(&transfers->moving))
		transfer_pump(transfers, link);
}
