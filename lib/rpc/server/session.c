/* SPDX-License-Identifier: BSD-3-Clause */

/* A session's states, its links and its timers. */
#include <stdio.h>
#include <stdlib.h>

#include "env/log.h"
#include "env/random.h"
#include "rpc/server/server_send.h"

/* The session timeout is counted in ticks, and a stall of this reactor, however long, is one. */
#define TIMEOUT_TICKS 8U
#define PING_TICKS    2U
#define STUCK_TICKS   2U

/* How long a draining shard waits for the BYE of a client that has no requests. */
#define BYE_WAIT_NS GYRE_SEC

/* How long payloads travel as frames after a conduit has cost its link and moved nothing. */
#define SHUN_NS (60 * GYRE_SEC)

static const uint8_t session_moves[SESSION_STATES] = {
	[SESSION_OPENING] = STATES(SESSION_UP, SESSION_ENDING),
	[SESSION_UP] = STATES(SESSION_DOWN, SESSION_ENDING),
	[SESSION_DOWN] = STATES(SESSION_UP, SESSION_ENDING),
	[SESSION_ENDING] = STATES(SESSION_ENDED),
};

/* `link` is NULL for any state but SESSION_UP. */
static void session_move(struct gyre_session *session, enum session_state to, struct link *link)
{
	STATE_MOVE(session_state, session, session_moves, to);
	session->link = link;
}

void session_send_later(struct gyre_session *session, enum message_type type)
{
	session->pending |= WIRE_PENDING(type);
	link_schedule(session->link);
}

/* Nothing more is sent about any call until its REQUEST has come on the next link. */
static void detach_link(struct gyre_session *session, enum session_state to)
{
	if (session->link && conduit_is_suspect(&session->link->conduit))
		session->conduits_shunned_until = session->reactor->now + SHUN_NS;
	if (session->link && session->link->invalidation_failed)
		session->shuns_invalidations = true;
	session_move(session, to, NULL);
	session->pending = 0;
	streams_detach(&session->streams);
	for_each_server_slot(slot, session) {
		server_slot_drop_pending(slot);
		server_slot_reopen(slot);
		if (slot->request)
			request_detach(slot->request);
	}
}

static void restart_heartbeat(struct gyre_session *session)
{
	uint64_t tick = session->shard->server->config.opts.session_timeout_ns / TIMEOUT_TICKS;

	reactor_timer(session->reactor, &session->heartbeat, session->reactor->now + tick);
}

/* Its shard drains, and its client has nothing left here, or no way back. */
static bool awaits_only_bye(const struct gyre_session *session)
{
	return session->shard->state != SHARD_SERVING &&
	       (!admission_share_has_requests(&session->share) ||
		(!session->link && session->shard->server->shared.retiring));
}

/* Without a link it waits only if a handshake that is under way could bring one. */
static void await_bye(struct gyre_session *session)
{
	bool may_hear = session->link || (admission_share_has_requests(&session->share) &&
					  !LIST_EMPTY(&session->shard->responders));

	if (awaits_only_bye(session))
		reactor_timer(session->reactor, &session->heartbeat,
			      session->reactor->now + (may_hear ? BYE_WAIT_NS : 0));
}

static void on_link_lost(struct link *link, int error, const char *cause)
{
	struct gyre_session *session = link->owner;
	struct session_links *links = &session->links;

	detach_link(session, SESSION_DOWN);
	vacancy_update(session);
	await_bye(session);
	links->last_error = error;
	snprintf(links->last_cause, sizeof(links->last_cause), "%s", cause);
	if (log_due(&session->shard->link_logged_at, session->reactor->now))
		log_line(GYRE_LOG_NOTICE, "%s: the link is lost: %s", session_label(session).text,
			 cause);
}

static struct session_list *bucket_of(struct shard *shard, const struct secret *channel)
{
	uint64_t hash;

	/* The incarnation is no secret, but it keeps ids from colliding on every server alike. */
	memcpy(&hash, channel->bytes, sizeof(hash));
	hash = (hash ^ shard->server->config.incarnation) * 0x9e3779b97f4a7c15U;
	return &shard->buckets[(hash >> 32) % SESSION_BUCKETS];
}

static bool same_channel(const struct gyre_session *session, const struct secret *channel)
{
	return memcmp(&session->channel, channel, sizeof(*channel)) == 0;
}

int session_find(struct shard *shard, const struct transcript *transcript,
		 const struct digest *proof, struct gyre_session **found)
{
	const struct secret *channel = &transcript->request.channel;
	struct digest right;

	LIST_FOREACH(*found, bucket_of(shard, channel), bucket_entry) {
		if (!session_is_alive(*found) || !same_channel(*found, channel))
			continue;

		int error = proof_make(transcript, &(*found)->token, &right);

		if (error || crypto_is_equal(proof, &right, sizeof(right)))
			return error;
	}
	return 0;
}

struct session_label session_label(const struct gyre_session *session)
{
	const char *name = session->identity.name;
	struct session_label label;

	snprintf(label.text, sizeof(label.text), "%s%s%s", name, *name ? " at " : "",
		 session->links.peer);
	return label;
}

/* Whether an earlier session of the same channel has ended with requests that may still run. */
static bool has_orphans(struct gyre_session *session)
{
	struct gyre_session *other;

	LIST_FOREACH(other, bucket_of(session->shard, &session->channel), bucket_entry) {
		if (!session_is_alive(other) && same_channel(other, &session->channel))
			return true;
	}
	return false;
}

void session_attach(struct gyre_session *session, struct link *link, uint64_t epoch)
{
	static const struct link_events events = {
		.receive = server_receive,
		.place = server_receive_place,
		.progress = server_receive_progress,
		.landed = transfer_note_landed,
		.pump = server_send_pump,
		.lost = on_link_lost,
	};
	bool resumed = session->state != SESSION_OPENING;
	bool stragglers = session->shard->server->shared.succession.stragglers > 0;

	if (session->link) {
		link_close(session->link);
		detach_link(session, SESSION_DOWN);
	}
	link->events = &events;
	link->owner = session;
	/* A reply is repeated on this link, and must not end it as it did the last. */
	link->replies_invalidate &= !session->shuns_invalidations;
	session_move(session, SESSION_UP, link);
	vacancy_update(session);
	session->epoch = epoch;
	session->heard = HEARD_BY_ALL;
	progress_forget_link(&session->progress);
	session->links.transport = link->transport;
	session->links.reconnects += resumed;
	memcpy(session->links.peer, link->address.text, sizeof(session->links.peer));
	for_each_server_slot(slot, session)
		slot->prompted_at = session->reactor->now;
	session->welcome_flags =
		(resumed ? SESSION_RESUMED : 0) | (has_orphans(session) ? SESSION_ORPHANS : 0) |
		(stragglers ? SESSION_STRAGGLERS : 0) | (link->conduit.ops ? SESSION_CONDUIT : 0);
	session_send_later(session, MSG_WELCOME);
	if (session->shard->state != SHARD_SERVING)
		session_drain(session);
}

void session_drain(struct gyre_session *session)
{
	if (!session_is_alive(session))
		return;
	session->short_limit = 0;
	for_each_server_slot(slot, session) {
		server_slot_reopen(slot);
		if (slot->pending == MSG_INVITE)
			server_slot_send_later(slot, MSG_WAIT);
	}
	streams_drain(session);
	if (session->link)
		session_send_later(session, MSG_DRAINING);
	await_bye(session);
}

static void free_session(struct gyre_session *session)
{
	struct shard *shard = session->shard;
	const struct gyre_server_opts *opts = &shard->server->config.opts;
	struct gyre_session *successor;

	if (session->accepted && opts->on_close)
		opts->on_close(session, session->error, opts->arg);
	LIST_REMOVE(session, entry);
	LIST_REMOVE(session, bucket_entry);
	progress_unwatch(session);
	LIST_FOREACH(successor, bucket_of(shard, &session->channel), bucket_entry) {
		if (successor->link && same_channel(successor, &session->channel) &&
		    !has_orphans(successor))
			session_send_later(successor, MSG_SETTLED);
	}
	reactor_undefer(session->reactor, &session->ending);
	shard_review_drain(shard);
	if (shard->drain.abandoned)
		LIST_INSERT_HEAD(&shard->drain.sessions, session, entry);
	else
		free(session);
}

static void continue_ending(struct task *task)
{
	struct gyre_session *session = container_of(task, struct gyre_session, ending);

	if (session->state == SESSION_ENDING) {
		detach_link(session, SESSION_ENDED);
		for_each_server_slot(slot, session)
			server_slot_cancel(slot, -ECONNRESET);
		streams_end(session);
	}
	if (!admission_share_has_requests(&session->share))
		free_session(session);
}

void session_end(struct gyre_session *session, int error)
{
	struct shard *shard = session->shard;

	if (!session_is_alive(session))
		return;
	if (session->link)
		link_close(session->link);
	session_move(session, SESSION_ENDING, NULL);
	session->error = error;
	reactor_timer(session->reactor, &session->heartbeat, NEVER);
	reactor_timer(session->reactor, &session->expiry, NEVER);
	shard->stats.sessions--;
	shard->shared.load--;
	vacancy_release(session);
	reactor_defer(session->reactor, &session->ending);
}

void session_on_request_freed(struct gyre_session *session)
{
	shard_review_drain(session->shard);
	vacancy_update(session);
	if (session_is_alive(session))
		await_bye(session);
	else if (!admission_share_has_requests(&session->share))
		reactor_defer(session->reactor, &session->ending);
}

/* However long its deadline, a request waits for the client no longer than a session would. */
static void check_patience(struct gyre_session *session, struct request *request)
{
	struct request_history *history = &request->history;

	if (REQUEST_SELF_PACED >> request->state & 1)
		return;
	if (session->progress.moved_lately && request->transfer.state != TRANSFER_IDLE &&
	    !history->error)
		history->stalled_ticks = 0; /* the transfers ahead of it move */
	if (history->stalled_ticks < UINT8_MAX)
		history->stalled_ticks++;
	if (history->stalled_ticks > TIMEOUT_TICKS && !history->error)
		request_cancel(request, -ETIMEDOUT);
	else if (history->error && history->stalled_ticks > STUCK_TICKS && session->link)
		link_fail(session->link, -ETIMEDOUT, "the client takes no data");
}

static void on_heartbeat(struct timer *timer)
{
	struct gyre_session *session = container_of(timer, struct gyre_session, heartbeat);
	uint64_t timeout = session->shard->server->config.opts.session_timeout_ns;

	session->quiet_ticks = session->heard & HEARD_BY_HEARTBEAT ? 0 : session->quiet_ticks + 1;
	session->heard &= ~HEARD_BY_HEARTBEAT;
	if (awaits_only_bye(session)) {
		if (session->link && session->quiet_ticks == 0)
			await_bye(session);
		else
			session_end(session, -ESHUTDOWN);
		return;
	}
	restart_heartbeat(session);
	if (session->quiet_ticks >= TIMEOUT_TICKS) {
		log_line(GYRE_LOG_NOTICE, "%s: silent for %lu ms, so its session ends",
			 session_label(session).text, (unsigned long)(timeout / GYRE_MSEC));
		session_end(session, -ETIMEDOUT);
		return;
	}
	if (session->quiet_ticks == PING_TICKS && session->link)
		session_send_later(session, MSG_PING);
	for_each_server_slot(slot, session) {
		if (slot->request && session_is_alive(session))
			check_patience(session, slot->request);
	}
	/* A request whose REPLY is out may have left its slot, while its pieces wait for READY. */
	if (session->link && conduit_count_stall(&session->link->conduit) > TIMEOUT_TICKS)
		link_fail(session->link, -ETIMEDOUT, "the client takes no data");
	session->progress.moved_lately = false;
}

/* One timer serves all slots. It is only ever moved earlier, so a call that succeeds costs none. */
static void expire(struct timer *timer)
{
	struct gyre_session *session = container_of(timer, struct gyre_session, expiry);

	for_each_server_slot(slot, session) {
		if (!session_is_alive(session))
			return;
		if (!state_in(slot->state, SERVER_SLOT_BUSY, SERVER_SLOT_WAITING))
			continue;
		if (slot->expires <= session->reactor->now)
			server_slot_cancel(slot, -ETIMEDOUT);
		else
			reactor_timer_by(session->reactor, timer, slot->expires);
	}
}

struct gyre_session *session_new(uint32_t slots)
{
	struct gyre_session *session =
		calloc(1, sizeof(*session) + (slots + SPARE_SLOTS) * sizeof(session->slots[0]));

	if (!session)
		return NULL;
	random_fill(&session->token, sizeof(session->token));
	random_fill(&session->mark, sizeof(session->mark));
	session->clock = CLIENT_CLOCK_UNKNOWN;
	TAILQ_INIT(&session->pending_slots);
	TAILQ_INIT(&session->transfers.moving);
	TAILQ_INIT(&session->transfers.replying);
	TAILQ_INIT(&session->transfers.arriving);
	TAILQ_INIT(&session->streams.sending);
	TAILQ_INIT(&session->streams.waiting);
	admission_share_init(&session->share);
	session->slots = (struct server_slot *)(session + 1);
	for (uint32_t i = 0; i < slots + SPARE_SLOTS; i++)
		session->slots[i] =
			(struct server_slot){ .session = session, .index = (uint16_t)i };
	timer_init(&session->heartbeat, on_heartbeat);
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
	session->short_limit = MIN(terms->eager_bytes, terms->max_payload) + 1;
	session->slot_count = terms->slots + (shard->server->config.has_classes ? SPARE_SLOTS : 0);
	session->channel = *channel;
	access_grant(session);
	LIST_INSERT_HEAD(&shard->sessions, session, entry);
	LIST_INSERT_HEAD(bucket_of(shard, channel), session, bucket_entry);
	shard->stats.sessions++;
	shard->shared.load++;
	restart_heartbeat(session);
}

uint32_t session_verify(const struct gyre_session *session)
{
	uint32_t waiting = 0, pending = 0, queued = 0;
	const struct server_slot *listed;

	assert((session->state == SESSION_UP) == (session->link != NULL));
	assert(session->short_limit == 0 || session->shard->state == SHARD_SERVING ||
	       !session->link);
	assert(session->vacancy.listed ==
	       (session->state == SESSION_DOWN && !admission_share_has_requests(&session->share)));
	if (session->link)
		link_verify(session->link);
	for_each_server_slot(slot, session) {
		const struct request *request = slot->request;

		assert((slot->state == SERVER_SLOT_BUSY) == (request != NULL));
		assert(!request || (request->slot == slot && request->session == session));
		assert(!request || request->history.error || !session_is_alive(session) ||
		       session->expiry.due <= slot->expires);
		waiting += slot->state == SERVER_SLOT_WAITING;
		pending += slot->pending != 0;
		queued += request &&
			  !state_in(request->transfer.state, TRANSFER_IDLE, TRANSFER_PARKED);
	}
	TAILQ_FOREACH(listed, &session->pending_slots, pending_entry)
		pending--;

	uint32_t in_queues = transfer_verify_queues(&session->transfers);
	uint32_t in_lanes = admission_verify_share(&session->shard->admission, session);

	assert(pending == 0 && queued == in_queues && waiting == in_lanes);
	return waiting;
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

int gyre_session_greet(struct gyre_session *session, const void *greeting, size_t greeting_len)
{
	if (!greeting || greeting_len > GYRE_GREETING_MAX)
		return fail(-EINVAL, "a greeting needs a pointer, and at most %u bytes",
			    GYRE_GREETING_MAX);
	if (session->accepted)
		return fail(-EALREADY, "a session can be greeted only by on_open");
	session->greeting = greeting;
	session->greeting_len = (uint32_t)greeting_len;
	return 0;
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
	return session->links.peer;
}
