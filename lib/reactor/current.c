/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finding the calling thread's reactor. A thread of the runtime's has one for life. A host's
 * reactor can change threads between any two turns, and with `identity` Gyre is not told, so those
 * reactors are searched.
 */
#include "reactor/reactor.h"

static _Thread_local struct gyre_reactor *own;

/* The hosts' reactors of every runtime, oldest first. None is freed while the lock is held. */
static TAILQ_HEAD(, gyre_reactor) hosted = TAILQ_HEAD_INITIALIZER(hosted);
static pthread_rwlock_t hosted_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void current_set_own(struct gyre_reactor *reactor)
{
	own = reactor;
}

void current_add_hosted(struct gyre_reactor *reactor)
{
	pthread_rwlock_wrlock(&hosted_lock);
	TAILQ_INSERT_TAIL(&hosted, reactor, shared.among_hosted);
	pthread_rwlock_unlock(&hosted_lock);
}

void current_remove_hosted(struct gyre_reactor *reactor)
{
	pthread_rwlock_wrlock(&hosted_lock);
	TAILQ_REMOVE(&hosted, reactor, shared.among_hosted);
	pthread_rwlock_unlock(&hosted_lock);
}

/* Whether `reactor` is in a turn, and `other` is not, or is the one whose turn polls `reactor`. */
static bool turns_inside(const struct gyre_reactor *reactor, const struct gyre_reactor *other)
{
	return reactor->in_turn && (!other->in_turn || reactor->began > other->began);
}

struct gyre_reactor *gyre_reactor_current(const struct gyre *gyre)
{
	struct gyre_reactor *reactor, *found = NULL;

	if (own && (!gyre || own->gyre == gyre))
		return own;

	pthread_rwlock_rdlock(&hosted_lock);
	TAILQ_FOREACH(reactor, &hosted, shared.among_hosted) {
		if ((!gyre || reactor->gyre == gyre) && reactor_is_current(reactor) &&
		    (!found || turns_inside(reactor, found)))
			found = reactor;
	}
	pthread_rwlock_unlock(&hosted_lock);
	return found;
}
