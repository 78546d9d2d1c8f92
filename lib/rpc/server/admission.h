/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Room for calls. A call gets all that it will ever need before its handler runs: a request, and a
 * buffer that holds its payload and then its reply. So replying cannot fail, and a call that has
 * started never waits for memory.
 *
 * A call for which there is no room leaves nothing here but its slot, in a lane. When its turn
 * comes, room is set aside and the client is invited to send it again.
 */
#pragma once

#include "rpc/server/server_slot.h"

/* A session's calls of one class and tier. */
struct lane {
	struct server_slot_queue waiting;
	uint32_t buffers; /* that its requests hold */
	bool in_rotation; /* its first waiting call is within the session's limit */
	TAILQ_ENTRY(lane) entry;
};

/* What one session has of its shard's room. */
struct admission_share {
	uint32_t requests;
	struct lane lanes[GYRE_CLASSES][TIERS];
};

TAILQ_HEAD(rotation, lane);

struct admission_class {
	struct request *free;     /* a stack */
	struct request *requests; /* NULL if no method has this class */
	uint32_t used;            /* only so many have ever been touched */
	struct handle_range handles;
	bool short_of_requests;
	unsigned first_tier;              /* to be served in the next round of invitations */
	struct rotation rotations[TIERS]; /* the sessions' lanes, which take turns */
};

/* One shard's. */
struct admission {
	uint32_t waiting; /* calls, in all lanes */
	struct admission_class classes[GYRE_CLASSES];
	struct task invite;        /* runs at the end of a turn that changed something */
	struct task await_buffers; /* runs when buffers have come back to the pool */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_request(each, admission)                                                          \
	for (const struct admission_class *class_ = (admission)->classes;                          \
	     class_ < (admission)->classes + GYRE_CLASSES; class_++)                               \
		for (struct request *each = class_->requests;                                      \
		     each && each < class_->requests + class_->used; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* These two are for the control thread. admission_fini() must follow even an error. */
int admission_init(struct admission *admission);
void admission_fini(struct admission *admission);

/* On the reactor, before that: takes its tasks back. */
void admission_stop(struct admission *admission);

void admission_share_init(struct admission_share *share);

/* Takes a waiting call out of its lane, and leaves its slot open. */
void admission_withdraw(struct admission *admission, struct server_slot *slot);

/* Whether others have reason to want what a request holds. */
static inline bool admission_wants_back(const struct admission *admission,
					const struct request *request)
{
	return unlikely(request->buffers.scarce) || unlikely(request->reply.on_released) ||
	       unlikely(admission->waiting > 0);
}

/* Checks a session's share, and returns how many of its calls wait. */
uint32_t admission_verify_share(const struct admission *admission,
				const struct gyre_session *session);
void admission_verify(const struct admission *admission);
