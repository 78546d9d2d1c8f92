/* SPDX-License-Identifier: BSD-3-Clause */

/* What a call is waiting for, and why it has failed, in words. */
#include <stdio.h>

#include "env/handle.h"
#include "rpc/client/channel.h"

const char *explain_name(const struct call *call)
{
	return call->flags & CALL_NAMED ? names_at((uint32_t)call->name - NAME_BASE) : NULL;
}

/* Whether the handler has replied, as far as the client can tell, and the payload is coming in. */
static bool reply_is_arriving(const struct call *call)
{
	return call->history.received > 0 || call->landing > 0 || call->history.arriving;
}

enum gyre_wait explain_wait(const struct call *call)
{
	const struct gyre_channel *channel = call->channel;

	if (call_is(call, CALL_SETTLED))
		return GYRE_WAIT_WIRE;
	if (!channel_link_works(channel))
		return GYRE_WAIT_LINK;
	/* A session that is being left takes no new call, and a draining server starts none. */
	if ((call_is(call, CALL_SLOTLESS) && channel->state != CHANNEL_UP) ||
	    (call->state == CALL_DEFERRED && channel_is_draining(channel)))
		return GYRE_WAIT_LINK;
	switch (call->state) {
	case CALL_NEEDS_NAME:
		return GYRE_WAIT_NAME;
	case CALL_NEEDS_SLOT:
		return slots_have_free(&channel->slots) ? GYRE_WAIT_CREDIT : GYRE_WAIT_SLOT;
	case CALL_NEEDS_WINDOWS:
	case CALL_NEEDS_RESEND:
		return GYRE_WAIT_CREDIT;
	case CALL_NEEDS_MEMORY:
	case CALL_DEFERRED:
		return GYRE_WAIT_BUFFER;
	case CALL_SENT:
		return reply_is_arriving(call) ? GYRE_WAIT_WIRE : GYRE_WAIT_HANDLER;
	default:
		return GYRE_WAIT_WIRE;
	}
}

static const char *const waits[] = {
	[GYRE_WAIT_LINK] = "a link",
	[GYRE_WAIT_SLOT] = "a slot of the session",
	[GYRE_WAIT_CREDIT] = "space on the link",
	[GYRE_WAIT_BUFFER] = "room at the server",
	[GYRE_WAIT_WIRE] = "its payload to move",
	[GYRE_WAIT_HANDLER] = "the reply",
	[GYRE_WAIT_NAME] = "the server's list of methods",
};

static const char *wait_of(const struct call *call)
{
	if (call->failure.waiting_for == GYRE_WAIT_BUFFER && call->history.lacks_memory)
		return "memory for its reply";
	return waits[call->failure.waiting_for];
}

static const char *event_of(const struct call *call)
{
	switch (call->result.error) {
	case -ETIMEDOUT:
		if (!call->failure.by_server)
			return "its deadline passed";
		return call->history.ran ? "the server gave up on this client"
					 : "its time ran out at the server";
	case -ECANCELED:
		return (call->flags & CONTEXT_GIVEN) && call->parent &&
				       handle_is_cancelled(call->parent)
			       ? "its parent was cancelled"
			       : "it was cancelled";
	case -ENOTCONN:
		return "it failed fast";
	case -ECONNRESET:
		return "its session was lost";
	case -ESHUTDOWN:
		return "its channel was closed";
	default:
		return call->failure.by_server ? strerror(-call->result.error)
					       : "the server refused the channel";
	}
}

static const char *verdict_of(int error)
{
	switch (error) {
	case -ENOSYS:
		return "the server has no such method";
	case -EACCES:
		return "the server keeps the method to other identities";
	case -ENODATA:
		return "the handler replied with a payload that it had not supplied";
	case -ENOBUFS:
		return "the handler has replied, but this client did not take the reply, and the "
		       "server needed the room for others";
	case -EMSGSIZE:
		return "it or its reply is over a limit of the server's";
	case -EPROTOTYPE:
		return "a stream's method takes a reader, and any other takes a call";
	case -ENOSPC:
		return "the session has as many of the server's max_streams as it may; end some, "
		       "or raise that";
	case -ELOOP:
		return "it would make a chain of servers that is longer than there are classes";
	default:
		return NULL;
	}
}

static void describe(const struct call *call, char cause[CAUSE_MAX])
{
	const struct call_failure *failure = &call->failure;
	const struct gyre_channel *channel = call->channel;
	int error = call->result.error;
	bool down = channel_public_state(channel) == GYRE_CHANNEL_DOWN;

	if (error == -EMSGSIZE && failure->measure > 0 && call->history.ran)
		snprintf(cause, CAUSE_MAX,
			 "the payload or the arguments of its reply have %u bytes, and the limit "
			 "is %u",
			 failure->measure, failure->limit);
	else if (error == -EMSGSIZE && failure->measure > 0)
		snprintf(cause, CAUSE_MAX,
			 "its payload or its memory for a reply has %u bytes, and the server "
			 "allows %u; split it, or raise the server's max_payload to %u",
			 failure->measure, failure->limit, failure->measure);
	else if (error == -ETIMEDOUT && failure->measure > 0 && failure->by_server)
		snprintf(cause, CAUSE_MAX,
			 "it could not have finished in time at the %u bytes/s that its channel "
			 "gets; offer less, or give it longer",
			 failure->measure);
	else if (error == -ETIMEDOUT && failure->measure > 0)
		snprintf(cause, CAUSE_MAX,
			 "it could not have finished in time on a link so full that a round trip "
			 "takes %u us; offer less, or give it longer",
			 failure->measure);
	else if ((error == -ENOSYS || error == -ENOTUNIQ) && explain_name(call) && !down)
		snprintf(cause, CAUSE_MAX, "the server has %s method named \"%s\"",
			 error == -ENOSYS ? "no" : "more than one", explain_name(call));
	else if (error == -ENOTSUP && call->history.repeats && !failure->by_server)
		snprintf(cause, CAUSE_MAX, NOT_REPEATABLE);
	else if (error == -EPROTONOSUPPORT && !down)
		snprintf(cause, CAUSE_MAX,
			 "the server runs Gyre 0.1, which has no names and no streams; upgrade it");
	else if (error == -ENOMEM && call->history.lacks_memory)
		snprintf(cause, CAUSE_MAX, "there was no memory for its reply of %u bytes",
			 call->unsized.length);
	else if (failure->by_server && verdict_of(error))
		snprintf(cause, CAUSE_MAX, "%s", verdict_of(error));
	else if (error == dialer_refusal(&channel->dialer) && error == channel->stats.last_error)
		snprintf(cause, CAUSE_MAX, "%s", channel->stats.last_cause);
	else
		snprintf(cause, CAUSE_MAX, "%s while it waited for %s%s%.380s", event_of(call),
			 wait_of(call), down ? "; the channel is down: " : "",
			 down ? channel->stats.last_cause : "");
}

void explain_failure(const struct call *call, char cause[CAUSE_MAX])
{
	char trace[TRACE_TEXT_BYTES];

	describe(call, cause);

	size_t length = strlen(cause);

	snprintf(cause + length, CAUSE_MAX - length, "%s", trace_text(trace, call_trace_id(call)));
}
