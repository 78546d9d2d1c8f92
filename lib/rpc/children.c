/* SPDX-License-Identifier: BSD-3-Clause */

/* Cancelling the calls whose parents have been cancelled. */
#include "rpc/children.h"

#include <inttypes.h>
#include <stdio.h>

#include "env/handle.h"
#include "rpc/client/channel.h"

struct child_watch {
	struct gyre_reactor *reactor;
	LIST_HEAD(, children) channels;
	struct task review;
	struct timer poll;
};

static const struct attachment_key watch_key = { sizeof(struct child_watch) };

/* Returns whether the channel has children left. */
static bool cancel_orphans(struct gyre_channel *channel)
{
	bool any = false;

	for_each_call(call, &channel->calls) {
		if (!call_is_under_way(call) || !(call->flags & CONTEXT_GIVEN) || !call->parent)
			continue;
		if (handle_is_cancelled(call->parent))
			call_give_up(call, -ECANCELED);
		else
			any = true;
	}
	return any;
}

static void review(struct task *task)
{
	struct child_watch *watch = container_of(task, struct child_watch, review);

	for (struct children *next, *children = LIST_FIRST(&watch->channels); children;
	     children = next) {
		next = LIST_NEXT(children, entry);
		if (!cancel_orphans(channel_of(children)))
			children_unwatch(children);
	}
	if (!LIST_EMPTY(&watch->channels))
		reactor_timer(watch->reactor, &watch->poll, watch->reactor->now + CHILD_POLL_NS);
}

static void on_poll(struct timer *timer)
{
	review(&container_of(timer, struct child_watch, poll)->review);
}

void children_init(struct children *children)
{
	struct gyre_reactor *reactor = channel_of(children)->config.reactor;
	struct child_watch *watch = attachment_get(&reactor->attachments, &watch_key);

	children->watch = watch;
	if (!watch || watch->reactor)
		return;
	watch->reactor = reactor;
	watch->review.run = review;
	timer_init(&watch->poll, on_poll);
}

void children_watch(struct children *children)
{
	if (!children->watch) /* a call may start before its channel's first turn */
		children_init(children);

	struct child_watch *watch = children->watch;

	if (children->listed || !watch)
		return;
	children->listed = true;
	LIST_INSERT_HEAD(&watch->channels, children, entry);
	reactor_timer_by(watch->reactor, &watch->poll, watch->reactor->now + CHILD_POLL_NS);
}

void children_unwatch(struct children *children)
{
	struct child_watch *watch = children->watch;

	if (!children->listed)
		return;
	children->listed = false;
	LIST_REMOVE(children, entry);
	if (!LIST_EMPTY(&watch->channels))
		return;
	reactor_timer(watch->reactor, &watch->poll, NEVER);
	reactor_undefer(watch->reactor, &watch->review);
}

void children_review_soon(struct gyre_reactor *reactor)
{
	struct child_watch *watch = attachment_find(&reactor->attachments, &watch_key);

	if (watch && !LIST_EMPTY(&watch->channels))
		reactor_defer(reactor, &watch->review);
}

bool gyre_call_is_orphan(const struct gyre_call *call)
{
	return (call->flags & CONTEXT_GIVEN) &&
	       (context_class(call->flags) == CONTEXT_ORPHAN ||
		(call->parent && handle_is_cancelled(call->parent)));
}

const char *trace_text(char text[TRACE_TEXT_BYTES], uint64_t trace_id)
{
	if (trace_id == 0)
		return "";
	snprintf(text, TRACE_TEXT_BYTES, " (trace %016" PRIx64 ")", trace_id);
	return text;
}
