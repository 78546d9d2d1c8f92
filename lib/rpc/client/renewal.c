/* SPDX-License-Identifier: BSD-3-Clause */

/* Replacing a channel's credentials and its greeting while it runs. */
#include "rpc/client/channel.h"

/* Brings `next` into use. An attempt that is proving may have taken the session, so it goes on. */
static void take_next(struct renewal *renewal)
{
	struct dialer *dialer = &channel_of(renewal)->dialer;

	for_each_rail(rail, dialer) {
		if (renewal->is_renaming || rail->state != RAIL_PROVING)
			rail_abort(rail);
		if (rail->refused)
			rail->last_error = rail->earlier_error = 0;
		rail->refused = false;
		rail->retry_at = rail->backoff = 0;
	}
	dialer->current->held_down_until = dialer->next_dial_at = 0;
	gyre_credentials_release(renewal->in_use);
	*renewal = (struct renewal){ renewal->next, .stale_epoch = dialer->epoch,
				     .link_is_stale = true };
	dialer_review(dialer);
}

static bool is_locked_out(const struct dialer *dialer)
{
	for_each_rail(rail, dialer) {
		if (rail->refused && rail->last_error == -EACCES)
			return true;
	}
	return false;
}

void renewal_review(struct renewal *renewal)
{
	struct gyre_channel *channel = channel_of(renewal);

	if (channel->link)
		channel_continue_parting(channel);
	else if (!channel->session.exists || is_locked_out(&channel->dialer))
		take_next(renewal);
}

static const struct client_identity *identity_of(const struct gyre_credentials *credentials)
{
	static const struct client_identity nobody;

	return credentials ? &credentials->own : &nobody;
}

int gyre_channel_set_credentials(struct gyre_channel *channel, struct gyre_credentials *credentials)
{
	struct renewal *renewal = &channel->renewal;
	int error = reactor_check(channel->config.reactor)
			    ?: credentials_check_for_channel(credentials);

	if (error)
		return error;
	gyre_credentials_hold(credentials);
	gyre_credentials_release(renewal->next);
	renewal->next = credentials;
	/* Parting that has begun goes on, even if the old identity has come back. */
	renewal->is_renaming |=
		!identity_is_same(identity_of(renewal->in_use), identity_of(credentials));
	if (!renewal->is_renaming || (!channel->link && !channel->session.exists))
		take_next(renewal);
	else
		channel_begin_parting(channel);
	channel_schedule_review(channel);
	return 0;
}

void renewal_fini(struct renewal *renewal)
{
	gyre_credentials_release(renewal->in_use);
	gyre_credentials_release(renewal->next);
}

int gyre_channel_set_greeting(struct gyre_channel *channel, const void *greeting,
			      size_t greeting_len)
{
	int error = reactor_check(channel->config.reactor);

	if (error)
		return error;
	if (greeting_len > (greeting ? GYRE_GREETING_MAX : 0))
		return fail(-EINVAL, "a greeting needs a pointer, and at most %u bytes",
			    GYRE_GREETING_MAX);
	copy_bytes(channel->greeting, greeting, greeting_len);
	channel->greeting_len = greeting_len;
	return 0;
}
