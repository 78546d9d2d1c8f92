/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Keeping a channel to one server.
 *
 * A run that the channel does not know may be its server restarted, or another server that one of
 * its addresses leads to by mistake. It counts as a restart only at an endpoint where the known run
 * has answered. Elsewhere it is taken once no such endpoint is left behind the channel's names, or
 * once the known run has been missing for as long as it keeps a session.
 */
#include "rpc/client/channel.h"

static bool contains(const struct endpoints *set, uint64_t id)
{
	for (unsigned i = 0; i < set->count; i++) {
		if (set->ids[i] == id)
			return true;
	}
	return false;
}

void identity_note_lookup(struct rail *rail)
{
	const struct lookup *lookup = &rail->link->lookup;
	struct endpoints kept = { 0 };

	if (!lookup->complete)
		return;
	rail->endpoint_count = lookup->found.count;
	for (unsigned i = 0; i < rail->answered.count; i++) {
		if (contains(&lookup->found, rail->answered.ids[i]))
			kept.ids[kept.count++] = rail->answered.ids[i];
	}
	rail->answered = kept;
}

void identity_note_answer(struct rail *rail, const struct link *link, uint64_t incarnation)
{
	struct gyre_channel *channel = rail->channel;
	struct endpoints *answered = &rail->answered;

	if (incarnation != channel->session.run.incarnation)
		return;
	channel->dialer.missing_since = channel->config.reactor->now;
	if (answered->count < ENDPOINTS_MAX && !contains(answered, link->lookup.chosen))
		answered->ids[answered->count++] = link->lookup.chosen;
}

static bool is_expected_elsewhere(const struct rail *rail)
{
	if (contains(&rail->answered, rail->link->lookup.chosen))
		return false;
	for_each_rail(other, &rail->channel->dialer) {
		if (other->answered.count > 0)
			return true;
	}
	return false;
}

/* Whether a call would fail if the channel gave its session up now. */
static bool awaits_replies(const struct gyre_channel *channel)
{
	for_each_call(call, &channel->calls) {
		if (call->slot && call_is_under_way(call) && call->history.unanswered &&
		    !method_set_has(&channel->session.idempotent, call->method))
			return true;
	}
	return false;
}

bool identity_admits(struct rail *rail, uint64_t incarnation)
{
	const struct gyre_channel *channel = rail->channel;
	const struct client_session *session = &channel->session;
	bool answers = channel->link && !channel_is_silent(channel);

	if (incarnation == session->run.incarnation ||
	    (!answers && channel->config.reactor->now >=
				 time_after(channel->dialer.missing_since, session->timeout_ns)))
		return true;
	if (is_expected_elsewhere(rail)) {
		link_fail(rail->link, -ENOTUNIQ,
			  "the channel's addresses lead to different servers: this one is not the "
			  "one that it has been using. It waits for that, until it has been "
			  "missing for %lu ms",
			  (unsigned long)(session->timeout_ns / GYRE_MSEC));
		return false;
	}
	/* A draining server that pauses keeps its link open, and will still give its replies. */
	if (answers || (channel->link && awaits_replies(channel))) {
		link_fail(rail->link, -EINPROGRESS,
			  "a new run of the server answers, but the link to the old one is still "
			  "open, and is kept for the calls on it");
		return false;
	}
	return true;
}
