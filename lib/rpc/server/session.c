/* SPDX-License-Identifier: BSD-3-Clause */

/* A session: what a server keeps of one channel across its links. */
#include <stdio.h>
#include <stdlib.h>

#include "env/log.h"
#include "env/random.h"
#include "rpc/server/server.h"

/* The session timeout is counted in ticks, and a stall of this reactor, however long, is one. */
#define TIMEOUT_TICKS 8U
#define PING_TICKS    2U
#define STUCK_TICKS   2U

/* How long a draining shard waits for the goodbye of a client that has no requests. */
#define FAREWELL_NS GYRE_SEC

/* NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a name to declare */
#define for_each_server_slot(each, session)                                                        \
	for (struct server_slot *each = (session)->slots;                                          \
	     each < (session)->slots + (session)->terms.slots; each++)
/* NOLINTEND(bugprone-macro-parentheses) */

void session_owe(struct gyre_session *session, enum message_type type)
{
	session->words_owed |= 1U << type;
	session_schedule(session);
}

/* A later word replaces an earlier one. Without a link the client will have to ask again. */
void slot_owe(struct server_slot *slot, enum message_type type)
{
	struct gyre_session *session = slot->session;

	if (!session->link)
		return;
	if (!slot->owed)
		TAILQ_INSERT_TAIL(&session->owing, slot, owing);
	slot->owed = (uint8_t)type;
	if (type == MSG_INVITE)
		slot->prompted_at = session->reactor->now;
	link_schedule(session->link);
}

/* Ends the call of a slot that has no request. */
void slot_fail(struct server_slot *slot, int error)
{
	room_stop_waiting(slot);
	slot->state = SLOT_DONE;
	slot->error = error;
	slot_owe(slot, MSG_FAILURE);
}

void slot_cancel(struct server_slot *slot, int error)
{
	if (slot->request)
		request_cancel(slot->request, error);
	else
		slot_fail(slot, error);
}

/* Takes back a call that has not started, and any room that was set aside for it. */
static void reopen(struct server_slot *slot)
{
	if (slot->request && slot->request->state == REQUEST_INVITED)
		request_end(slot->request, 0);
	else if (slot->state == SLOT_WAITING)
		room_stop_waiting(slot);
	else
		return;
	slot->state = SLOT_OPEN;
}

/* Nothing more is sent about any call until the client has named it on its next link. */
static void let_go_of_link(struct gyre_session *session)
{
	session->link = NULL;
	session->words_owed = 0;
	for_each_server_slot(slot, session) {
		slot_owe_nothing(slot);
		reopen(slot);

		struct request *request = slot->request;

		if (!request)
			continue;
		request->is.known = request->is.wanted = false;
		request->is.resuming = request->is.to_let_go = false;
		if (request->queue != &session->shard->ready)
			request_dequeue(request);
	}
}

static void start_pulse(struct gyre_session *session)
{
	uint64_t tick = session->shard->server->opts.session_timeout_ns / TIMEOUT_TICKS;

	reactor_timer(session->reactor, &session->pulse, session->reactor->now + tick);
}

/* A draining shard does not wait long for a client that has nothing left here. */
static void await_farewell(struct gyre_session *session)
{
	if (session->shard->state != SHARD_SERVING && session->requests == 0)
		reactor_timer(session->reactor, &session->pulse,
			      session->reactor->now + (session->link ? FAREWELL_NS : 0));
}

static void lost(struct link *link, int error, const char *cause)
{
	struct gyre_session *session = link->owner;
	struct shard *shard = session->shard;

	let_go_of_link(session);
	await_farewell(session);
	session->link_error = error;
	snprintf(session->link_cause, sizeof(session->link_cause), "%s", cause);
	if (log_due(&shard->lost_logged_at, session->reactor->now))
		log_line(GYRE_LOG_NOTICE, "%s: the link is lost: %s", session->peer, cause);
}

static struct session_list *bucket_of(struct shard *shard, const struct secret *channel)
{
	uint64_t hash;

	/* The incarnation is no secret, but it keeps ids from colliding on every server alike. */
	memcpy(&hash, channel->bytes, sizeof(hash));
	hash = (hash ^ shard->server->incarnation) * 0x9e3779b97f4a7c15U;
	return &shard->buckets[(hash >> 32) % SESSION_BUCKETS];
}

static bool same_channel(const struct gyre_session *session, const struct secret *channel)
{
	return memcmp(&session->channel, channel, sizeof(*channel)) == 0;
}

struct gyre_session *session_find(struct shard *shard, const struct transcript *transcript,
				  const struct proof *proof)
{
	const struct secret *channel = &transcript->request.channel;
	struct gyre_session *session;

	LIST_FOREACH(session, bucket_of(shard, channel), bucket) {
		if (session->state == SESSION_ALIVE && same_channel(session, channel) &&
		    proof_holds(proof, transcript, CLAIM_SESSION, &session->token, SECRET_BYTES))
			break;
	}
	return session;
}

/* Whether an earlier session of the same channel has ended with requests that may still run. */
static bool has_orphans(struct gyre_session *session)
{
	struct gyre_session *other;

	LIST_FOREACH(other, bucket_of(session->shard, &session->channel), bucket) {
		if (other->state != SESSION_ALIVE && same_channel(other, &session->channel))
			return true;
	}
	return false;
}

void session_attach(struct gyre_session *session, struct link *link, uint64_t epoch, bool resumed)
{
	static const struct link_events events = {
		.receive = server_receive,
		.place = server_place,
		.pump = server_pump,
		.lost = lost,
	};

	if (session->link) {
		link_close(session->link);
		let_go_of_link(session);
	}
	link->events = &events;
	link->owner = session;
	session->link = link;
	session->transport = link->transport;
	session->reconnects += resumed;
	session->epoch = epoch;
	session->heard = true;
	session->owes_welcome = true;
	for_each_server_slot(slot, session)
		slot->prompted_at = session->reactor->now;
	session->welcome_flags =
		(resumed ? SESSION_RESUMED : 0) | (has_orphans(session) ? SESSION_ORPHANS : 0) |
		(session->shard->server->succession.stragglers > 0 ? SESSION_STRAGGLERS : 0);
	memcpy(session->peer, link->address.text, sizeof(session->peer));
	link_schedule(link);
	if (session->shard->state != SHARD_SERVING)
		session_drain(session);
}

void session_drain(struct gyre_session *session)
{
	if (session->state != SESSION_ALIVE)
		return;
	session->usual_below = 0;
	for_each_server_slot(slot, session) {
		bool invited = slot->owed == MSG_INVITE;

		reopen(slot);
		if (invited)
			slot_owe(slot, MSG_WAIT);
	}
	if (session->link)
		session_owe(session, MSG_DRAINING);
	await_farewell(session);
}

static void tell_successors(struct shard *shard, const struct secret *channel)
{
	struct gyre_session *other;

	LIST_FOREACH(other, bucket_of(shard, channel), bucket) {
		if (other->link && same_channel(other, channel) && !has_orphans(other))
			session_owe(other, MSG_SETTLED);
	}
}

static void session_free(struct gyre_session *session)
{
	struct shard *shard = session->shard;
	const struct gyre_server_opts *opts = &shard->server->opts;

	if (session->opened && opts->on_close)
		opts->on_close(session, session->error, opts->arg);
	LIST_REMOVE(session, entry);
	LIST_REMOVE(session, bucket);
	tell_successors(shard, &session->channel);
	reactor_undefer(session->reactor, &session->ending);
	if (shard->state != SHARD_SERVING)
		shard_defer_chores(shard);
	free(session);
}

static void continue_ending(struct task *task)
{
	struct gyre_session *session = container_of(task, struct gyre_session, ending);

	if (session->state == SESSION_ENDING) {
		session->state = SESSION_ENDED;
		let_go_of_link(session);
		for_each_server_slot(slot, session)
			slot_cancel(slot, -ECONNRESET);
	}
	if (session->requests == 0)
		session_free(session);
}

/* The one end of a session. It calls no callback itself, so anything may call it. */
void session_end(struct gyre_session *session, int error)
{
	struct shard *shard = session->shard;

	if (session->state != SESSION_ALIVE)
		return;
	session->state = SESSION_ENDING;
	session->error = error;
	session->usual_below = 0;
	if (session->link)
		link_close(session->link);
	session->link = NULL;
	reactor_timer(session->reactor, &session->pulse, NEVER);
	reactor_timer(session->reactor, &session->expiry, NEVER);
	shard->counters.sessions--;
	shard->load--;
	shard->server->sessions--;
	reactor_defer(session->reactor, &session->ending);
}

/* Its last request has gone, and either it or its shard is waiting for that. */
void session_became_idle(struct gyre_session *session)
{
	if (session->state != SESSION_ALIVE)
		reactor_defer(session->reactor, &session->ending);
	else
		await_farewell(session);
}

/* However long its deadline, a request waits for the client no longer than a session would. */
static void check_progress(struct gyre_session *session, struct request *request)
{
	if (request->state == REQUEST_RUNNING)
		return;
	if (request->is.stalled_ticks < UINT8_MAX)
		request->is.stalled_ticks++;
	if (request->is.stalled_ticks > TIMEOUT_TICKS && !request->is.cancelled)
		request_cancel(request, -ETIMEDOUT);
	else if (request->is.cancelled && request->is.stalled_ticks > STUCK_TICKS && session->link)
		link_fail(session->link, -ETIMEDOUT, "the client takes no data");
}

static void beat(struct timer *timer)
{
	struct gyre_session *session = container_of(timer, struct gyre_session, pulse);
	uint64_t timeout = session->shard->server->opts.session_timeout_ns;

	session->quiet_ticks = session->heard ? 0 : session->quiet_ticks + 1;
	session->heard = false;
	if (session->shard->state != SHARD_SERVING && session->requests == 0) {
		if (session->link && session->quiet_ticks == 0)
			await_farewell(session);
		else
			session_end(session, -ESHUTDOWN);
		return;
	}
	start_pulse(session);
	if (session->quiet_ticks >= TIMEOUT_TICKS) {
		log_line(GYRE_LOG_NOTICE, "%s: silent for %lu ms, so its session ends",
			 session->peer, (unsigned long)(timeout / GYRE_MSEC));
		session_end(session, -ETIMEDOUT);
		return;
	}
	if (session->quiet_ticks == PING_TICKS && session->link)
		session_owe(session, MSG_PING);
	for_each_server_slot(slot, session) {
		if (slot->request && session->state == SESSION_ALIVE)
			check_progress(session, slot->request);
	}
}

/* One timer serves all slots. It is only ever moved earlier, so a call that succeeds costs none. */
static void expire(struct timer *timer)
{
	struct gyre_session *session = container_of(timer, struct gyre_session, expiry);

	for_each_server_slot(slot, session) {
		if (session->state != SESSION_ALIVE)
			return;
		if (slot->state != SLOT_BUSY && slot->state != SLOT_WAITING)
			continue;
		if (slot->expires <= session->reactor->now)
			slot_cancel(slot, -ETIMEDOUT);
		else
			reactor_timer_by(session->reactor, timer, slot->expires);
	}
}

struct gyre_session *session_new(uint32_t slots)
{
	struct gyre_session *session =
		calloc(1, sizeof(*session) + slots * sizeof(session->slots[0]));

	if (!session)
		return NULL;
	random_fill(&session->token, sizeof(session->token));
	random_fill(&session->mark, sizeof(session->mark));
	session->clock = CLIENT_CLOCK_UNKNOWN;
	TAILQ_INIT(&session->owing);
	TAILQ_INIT(&session->replies);
	TAILQ_INIT(&session->transfers);
	for (unsigned i = 0; i < LANES; i++)
		TAILQ_INIT(&session->lanes[i].waiting);
	for (uint32_t i = 0; i < slots; i++)
		session->slots[i] =
			(struct server_slot){ .session = session, .index = (uint16_t)i };
	timer_init(&session->pulse, beat);
	timer_init(&session->expiry, expire);
	session->ending.run = continue_ending;
	return session;
}

void session_begin(struct gyre_session *session, struct shard *shard, const struct terms *terms,
		   const struct secret *channel)
{
	session->shard = shard;
	session->reactor = shard->reactor;
	session->terms = *terms;
	session->usual_below = MIN(terms->eager_bytes, terms->max_payload) + 1;
	session->channel = *channel;
	LIST_INSERT_HEAD(&shard->sessions, session, entry);
	LIST_INSERT_HEAD(bucket_of(shard, channel), session, bucket);
	shard->counters.sessions++;
	shard->load++;
	start_pulse(session);
}

int gyre_session_evict(struct gyre_session *session)
{
	int error = reactor_check(session->reactor);

	if (!error)
		session_end(session, -ECONNABORTED);
	return error;
}

void gyre_session_set_user(struct gyre_session *session, void *user)
{
	session->user = user;
}

void *gyre_session_user(const struct gyre_session *session)
{
	return session->user;
}

struct gyre_reactor *gyre_session_reactor(const struct gyre_session *session)
{
	return session->reactor;
}

int gyre_session_shard(const struct gyre_session *session)
{
	return session->shard->number;
}

const char *gyre_session_peer(const struct gyre_session *session)
{
	return session->peer;
}
