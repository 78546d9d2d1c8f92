/* SPDX-License-Identifier: BSD-3-Clause */

/* A session's streams on its link: sending ITEM and END, and taking READ and CLOSE. */
#include "rpc/server/server.h"

static bool may_send_item(const struct stream *stream)
{
	const struct backlog *backlog = &stream->backlog;

	return backlog->sent != backlog->written && backlog->sent - backlog->acked < stream->window;
}

/* A reader that has paused is told at once that it has lost its stream. */
static bool may_send_end(const struct stream *stream)
{
	return !stream->end_sent && (stream->state == STREAM_DROPPED ||
				     (stream->state == STREAM_ENDED && stream->window > 0 &&
				      stream->backlog.sent == stream->backlog.written));
}

void stream_review_sending(struct stream *stream)
{
	struct gyre_session *session = stream->session;
	bool sending = stream->state != STREAM_FREE && session->link &&
		       (may_send_item(stream) || may_send_end(stream));

	if (sending && !stream->sending) {
		TAILQ_INSERT_TAIL(&session->streams.sending, stream, sending_entry);
		link_schedule(session->link);
	} else if (!sending && stream->sending) {
		TAILQ_REMOVE(&session->streams.sending, stream, sending_entry);
	}
	stream->sending = sending;
}

void streams_detach(struct session_streams *streams)
{
	struct stream *stream;

	LIST_FOREACH(stream, &streams->all, entry) {
		stream->window = 0;
		stream_review_sending(stream);
	}
}

void streams_take_read(struct gyre_session *session, const struct wire_header *header)
{
	struct stream *stream = stream_find(session, header->reader);
	bool rewind = header->flags & WIRE_REWIND;

	if (!stream)
		return;

	uint32_t acked = stream->backlog.acked;

	if (stream->state != STREAM_DROPPED &&
	    !backlog_acknowledge(&stream->backlog, header->position, rewind)) {
		wire_violation(session->link, "it has read a stream to where no message ends");
		return;
	}
	if (stream->wants_room && stream->window == 0)
		reactor_defer(session->reactor, &stream->task);
	stream->window = header->window;
	stream->end_sent &= !rewind;
	if (stream->backlog.acked != acked)
		stream_room_note_progress(stream);
	stream_review_sending(stream);
}

void streams_take_close(struct gyre_session *session, const struct wire_header *header)
{
	struct stream *stream = stream_find(session, header->reader);

	session->streams.closed = header->sequence;
	session_send_later(session, MSG_CLOSED);
	if (stream)
		stream_free(stream,
			    header->verdict == 0 && stream->state != STREAM_OPEN ? 0 : -ECANCELED);
}

static bool send_end(struct stream *stream, struct link *link)
{
	struct wire_header header = {
		.type = MSG_END,
		.flags = stream->state == STREAM_DROPPED ? WIRE_ABRUPT : 0,
		.position = stream->backlog.written,
		.args_len = (uint16_t)stream->text_size,
		.verdict = stream->error,
		.status = stream->status,
		.reader = stream->reader,
	};

	stream->end_sent = wire_send(link, header, stream->text);
	return stream->end_sent;
}

/* Gives a stream its turn, and adds what that cost. False if the link is full. */
static bool send_quantum(struct stream *stream, struct link *link, uint32_t *spent)
{
	for (uint32_t limit = *spent + STREAM_QUANTUM; *spent < limit && may_send_item(stream);) {
		const struct wire_header *item = backlog_next(&stream->backlog);
		uint32_t length = wire_part_len(item);

		if (!link_reserve(link, length, 0))
			return false;
		if (stream->backlog.sent == stream->backlog.acked)
			stream->progressed_at =
				link->reactor->now; /* its reader's time starts now */
		link->tx = (uint8_t *)memcpy(link->tx, item, length) + length;
		stream->backlog.sent += length;
		*spent += length;
	}
	return !may_send_end(stream) || send_end(stream, link);
}

void streams_pump(struct session_streams *streams, struct link *link, uint32_t budget)
{
	struct stream *stream;
	uint32_t spent = 0;

	while ((stream = TAILQ_FIRST(&streams->sending)) && spent < budget) {
		uint32_t before = spent;
		bool has_space = send_quantum(stream, link, &spent);

		if (has_space || spent > before) {
			TAILQ_REMOVE(&streams->sending, stream, sending_entry);
			stream->sending = may_send_item(stream) || may_send_end(stream);
			if (stream->sending)
				TAILQ_INSERT_TAIL(&streams->sending, stream, sending_entry);
		}
		if (!has_space)
			break;
	}
	streams->go_first = stream && spent == 0;
	if (stream && spent >= budget)
		link_schedule_next_turn(link);
}
