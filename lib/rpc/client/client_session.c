/* SPDX-License-Identifier: BSD-3-Clause */

/* What becomes of a channel's calls when one session ends and another begins. */
#include "rpc/client/channel.h"

/* A call starts over in the next session only if that cannot make it take effect twice. */
static void take_out_of_session(struct call *call, bool may_run_twice)
{
	bool ran = call->history.ran || call->history.unanswered;

	call->slot = NULL;
	if (call_is(call, CALL_SETTLED))
		return;
	may_run_twice &= !call_has_lost_payload(call);
	call->history = (struct call_history){
		.sent = call->history.sent,
		.ran = ran,
		.repeats = call->history.repeats,
		.garbled = call->history.garbled,
	};
	if (ran && !may_run_twice)
		call_fail(call, -ECONNRESET);
	else
		call_queue_to_send(call);
}

void client_session_forget(struct client_session *session, const struct method_set *successor)
{
	struct gyre_channel *channel = channel_of(session);

	/* What the successor says of a name is checked when that is looked up. */
	for_each_call(call, &channel->calls) {
		if (call->slot)
			take_out_of_session(call,
					    method_set_has(&session->idempotent, call->method) &&
						    ((call->flags & CALL_NAMED) ||
						     method_set_has(successor, call->method)));
	}
	slots_reset(&channel->slots, 0, 0);
	readers_forget_session(&channel->readers);
	session->exists = session->has_orphans = false;
	channel_schedule_review(channel);
}

void client_session_begin(struct client_session *session, const struct terms *terms,
			  const struct handshake *welcome)
{
	struct gyre_channel *channel = channel_of(session);

	if (session->exists) {
		fences_note_lost_session(&channel->fences, welcome->incarnation);
		client_session_forget(session, &welcome->idempotent);
	}
	/* Calls that lost their session earlier could not yet know what this server declares. */
	for_each_call(call, &channel->calls) {
		if (call_is_under_way(call) && call_rerun_error(call) &&
		    !(call->flags & CALL_NAMED) &&
		    !method_set_has(&welcome->idempotent, call->method))
			call_fail(call, call_rerun_error(call));
	}
	for_each_rail(rail, &channel->dialer) {
		if (welcome->incarnation != session->run.incarnation)
			rail->answered.count = 0;
	}
	/* Calls were queued, or refused, by the classes that their methods had until now. */
	channel->queued_classes = ALL_CLASSES;
	if (channel->wants_room &&
	    (memcmp(&session->classes, &welcome->classes, sizeof(session->classes)) != 0 ||
	     memcmp(&session->chained, &welcome->chained, sizeof(session->chained)) != 0))
		channel->wants_room = ALL_CLASSES;
	*session = (struct client_session){
		.exists = true,
		.shard = (int)welcome->shard,
		.terms = *terms,
		.unplaced_max = MIN(terms->eager_bytes, terms->max_payload),
		.run = { welcome->incarnation, welcome->place },
		.timeout_ns = welcome->session_timeout_ns ?: SESSION_TIMEOUT_DEFAULT_NS,
		.knows_extensions = welcome->length[FIELD_PLACE] > 0,
		.token = welcome->token,
		.idempotent = welcome->idempotent,
		.has_classes = welcome->length[FIELD_CLASSES] > 0,
		.classes = welcome->classes,
		.chained = welcome->chained,
		.greeting_len = welcome->length[FIELD_GREETING],
	};
	memcpy(session->greeting, welcome->greeting, session->greeting_len);
	slots_reset(&channel->slots, terms->slots, session->has_classes ? SPARE_SLOTS : 0);
	directory_note_new_session(&channel->directory);
}
