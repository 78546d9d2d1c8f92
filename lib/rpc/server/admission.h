/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Room for calls. A call gets all that it will ever need before its handler runs: a request, and a
 * buffer that holds its payload and then its reply. So replying cannot fail, and a call that has
 * started never waits for memory, unless its handler asks for more: see room.h.
 *
 * A call for which there is no room leaves nothing here but its slot, in a lane. When its turn
 * comes, room is set aside and the client is invited to send it again.
 *
 * A slow client keeps room for long, so turns alone would soon leave all of it with such clients.
 * Each session therefore has a ration, which progress.c sets by how its link has done.
 */
#pragma once

#include "rpc/server/server_slot.h"

enum pace {
	PACE_UNTRIED,    /* It has not shown that it is quick or slow. */
	PACE_QUICK,      /* It has moved bulk payloads at well over 100 Mbit/s. */
	PACE_SLOW,       /* Its requests spend a long time waiting for its link. */
	PACE_OVERLOADED, /* It is slow, and is offered more than it can carry in time. */
	PACE_STALLED, /* It has not answered a PING. It gets no room, and can lose what it has. */
	PACES
};

struct ration {
	enum pace pace;
	uint32_t requests; /* in each class; at least 1 */
};

#define RATION_OF(pace) ((struct ration){ pace, UINT32_MAX })

TAILQ_HEAD(rotation, lane);

/*
 * A session's calls of one class and tier. While it is overloaded, all of its bulk calls wait in
 * the large tier's lane, even those of methods with their own memory.
 */
struct lane {
	struct server_slot_queue waiting;
	uint32_t buffers; /* how many the lane's requests hold */
	bool held_back;   /* by allowance.c: its link is busy, or no call of it would be in time */
	uint64_t invited_at; /* when one of its calls last was */
	/* Where it awaits its turn. NULL if no call waits, or the session is over its limits. */
	struct rotation *rotation;
	TAILQ_ENTRY(lane) entry;
};

/* What one session has of its shard's room. */
struct admission_share {
	uint32_t requests[GYRE_CLASSES];
	struct ration ration;
	bool served; /* it has held large buffers, and given them back without a lag */
	struct lane lanes[GYRE_CLASSES][TIERS];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_lane(each, share)                                                                 \
	for (typeof(&(share)->lanes[0][0]) each = (void *)(share)->lanes;                          \
	     each != (const void *)((share)->lanes + GYRE_CLASSES); each++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A class has one rotation for each tier, but in the large tier one for each pace. */
#define ROTATIONS (TIER_LARGE + PACES)

struct admission_class {
	struct request *free;     /* a stack */
	struct request *requests; /* NULL if no method has this class */
	uint32_t used;            /* only so many have ever been touched */
	struct handle_range
		handles; /* for each request its own, and that of a hold on its buffer */
	struct room_queue awaiting_room;
	/* What the last round of invitations ran out of: requests, or the buffers of a tier. */
	bool short_of_requests;
	bool short_of[TIERS];
	uint32_t large_held[PACES]; /* buffers, by the pace of the session that has them */
	unsigned first; /* the rotation that the next round of invitations begins with */
	struct rotation rotations[ROTATIONS]; /* the sessions' lanes, which take turns */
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
void admission_set_ration(struct admission *admission, struct admission_share *share,
			  struct ration ration);

static inline bool admission_share_has_requests(const struct admission_share *share)
{
	return share->requests[0] || share->requests[1] || share->requests[2] || share->requests[3];
}

/* Whether any of the session's calls waits for room. */
bool admission_share_waits(const struct admission_share *share);

/* Takes a waiting call out of its lane, and leaves its slot open. */
void admission_withdraw(struct admission *admission, struct server_slot *slot);

/* Whether others have reason to want what a kept request holds. */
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
