/* SPDX-License-Identifier: BSD-3-Clause */

/* The two steps of admission that every call takes: getting its room, and giving that back. */
#pragma once

#include "rpc/server/limits.h"

static inline struct lane *lane_of(struct admission_share *share, struct need need)
{
	return &share->lanes[need.class_id][need.tier];
}

/* admission.c: whether no waiting call goes first, and the session is within its limit. */
bool admission_has_turn(struct admission *admission, struct server_slot *slot, struct need need);
/* admission.c: brings a request that has never been touched into use. NULL if there is none. */
struct request *admission_grow(struct admission *admission, struct admission_class *set);
bool admission_take_buffers(struct request *request, struct admission_share *share,
			    struct need need);
/* admission.c: counts buffers that have been taken as the session's; and frees such buffers. */
void admission_charge(struct admission *admission, struct admission_share *share, struct need need);
void admission_give_back(struct admission *admission, struct gyre_session *session,
			 struct buffers *buffers);
/* admission.c: has the slot's call wait in the lane of that tier, and tells the client so. */
void admission_defer(struct admission *admission, struct server_slot *slot, struct need need,
		     enum tier lane_tier);

/* Gives a request one small buffer of the pool, if there is one. */
static ALWAYS_INLINE bool admit_take_small(struct request *request, struct gyre_session *session,
					   struct need need)
{
	struct buffer *small = reactor_get_small(session->reactor);

	if (unlikely(!small))
		return false;
	buffers_adopt_small(&request->buffers, need, small, session->mark);
	lane_of(&session->share, need)->buffers++;
	return true;
}

/* Gives back the buffers of a request that has some: most cheaply a small one that nobody awaits.
 */
static ALWAYS_INLINE void admit_give_back(struct admission *admission, struct request *request)
{
	struct buffers *buffers = &request->buffers;

	if (unlikely(buffers->scarce || admission->waiting > 0)) {
		admission_give_back(admission, request->session, buffers);
		return;
	}
	request->session->share.lanes[buffers->need.class_id][TIER_SMALL].buffers--;
	buffers->need.count = 0;
	pool_put_small(&request->session->reactor->cache, buffers->small);
}

/*
 * Gives the slot a request in REQUEST_RESERVED, with all that its call needs, or returns NULL.
 * `at_hand` is a constant: take only a request that has been used before, and no reserve.
 */
static ALWAYS_INLINE struct request *admit_now(struct admission *admission,
					       struct gyre_session *session,
					       struct server_slot *slot, struct need need,
					       bool at_hand)
{
	struct admission_class *set = &admission->classes[need.class_id];
	struct request *request =
		likely(set->free) || at_hand ? set->free : admission_grow(admission, set);

	if (unlikely(!request))
		return NULL;
	if (need.tier == TIER_INLINE)
		buffers_take_inline(&request->buffers, need, request->bytes, session->mark);
	else if (unlikely(!(need.tier == TIER_SMALL && admit_take_small(request, session, need))) &&
		 (at_hand || !admission_take_buffers(request, &session->share, need)))
		return NULL;
	set->free = request->next_free;
	assume(request->state == REQUEST_FREE);
	request_move(request, REQUEST_RESERVED);
	if (!at_hand) /* or else its REQUEST is here, and is about to fill this in */
		request->history = (struct request_history){ 0 };
	request->session = session;
	request->slot = slot;
	slot->request = request;
	slot->state = SERVER_SLOT_BUSY;
	session->share.requests[need.class_id]++;
	return request;
}

/*
 * Like admit_now(), but a call that has no room, or whose turn it is not, is made to wait. So is
 * every bulk call of an overloaded session, since only the shard's allowance starts those. With
 * `at_hand` no call is made to wait, and NULL says to try again without that.
 */
static ALWAYS_INLINE struct request *admit_in_turn(struct admission *admission,
						   struct gyre_session *session,
						   struct server_slot *slot, struct need need,
						   bool bulk, bool at_hand)
{
	struct request *request = NULL;

	if (bulk && unlikely(session->share.ration.pace == PACE_OVERLOADED)) {
		admission_defer(admission, slot, need, TIER_LARGE);
		return NULL;
	}
	if ((need.tier != TIER_LARGE && likely(admission->waiting == 0) &&
	     (need.tier == TIER_INLINE || likely(limits_allow_session(session, need)))) ||
	    (!at_hand && admission_has_turn(admission, slot, need)))
		request = admit_now(admission, session, slot, need, at_hand);
	if (unlikely(!request) && !at_hand)
		admission_defer(admission, slot, need, need.tier);
	return request;
}

/* Moves `length` bytes of inline reply into the request's own struct, and frees its buffers. */
static ALWAYS_INLINE void admit_shrink(struct admission *admission, struct request *request,
				       uint32_t length)
{
	struct buffers *buffers = &request->buffers;

	if (length > 0) {
		vector_read(&request->reply.payload, 0, request->bytes, length);
		buffers->only = (struct iovec){ request->bytes, length };
		vector_init(&request->reply.payload, &buffers->only, length);
	}
	request->history.bulk = false; /* its bulk page goes too */
	admit_give_back(admission, request);
}

/* Gives a request that admit_shrink() has left without its small buffer a new one, if it may. */
static ALWAYS_INLINE bool admit_regrow(struct gyre_session *session, struct request *request,
				       struct need need)
{
	struct lane *lane = lane_of(&session->share, need);
	struct buffers *buffers = &request->buffers;

	if (unlikely(lane->buffers >= session->shard->server->config.lane_limit[TIER_SMALL]) ||
	    unlikely(!(buffers->small = reactor_get_small(session->reactor))))
		return false;
	lane->buffers++;
	buffers->need.count = 1;
	buffers->cleared = buffer_renew_for(buffers->small, session->mark);
	buffers->only.iov_base = buffers->small->data;
	return true;
}

static ALWAYS_INLINE void admit_release(struct admission *admission, struct request *request)
{
	request->next_free = request->set->free;
	request->set->free = request;
	request->session->share.requests[request->buffers.need.class_id]--;
	if (request->buffers.need.count > 0 || unlikely(admission->waiting > 0))
		admit_give_back(admission, request);
}
