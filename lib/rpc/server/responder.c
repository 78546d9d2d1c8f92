/* SPDX-License-Identifier: BSD-3-Clause */

/* A link from its connect request to the end of its handshake: the server's half. */
#include <stdlib.h>

#include "env/clock.h"
#include "env/log.h"
#include "env/random.h"
#include "rpc/server/server.h"

enum responder_state {
	RESPONDER_AWAITING_HELLO, /* The link is new. */
	RESPONDER_SECURING,       /* CHALLENGE is out, and the TLS handshake follows. */
	RESPONDER_AWAITING_PROOF, /* The terms are agreed. It answers PINGs meanwhile. */
	RESPONDER_REFUSING, /* It waits for the client to close, so that the refusal is not lost. */
};

struct responder {
	struct shard *shard;
	struct link *link;
	enum responder_state state;
	struct timer limit;
	struct transcript transcript;
	struct terms terms;
	struct client_identity identity; /* that the client has proved */
	/* Made in advance on the control thread, and dropped if an old session is resumed. */
	struct gyre_session *session;
	uint32_t slots;
	struct handshake pending; /* none if its type is 0 */
	LIST_ENTRY(responder) entry;
};

/* The one end of a responder. The link has been closed, lost or handed to a session. */
static void end(struct responder *responder)
{
	struct shard *shard = responder->shard;

	if (responder->link->started)
		LIST_REMOVE(responder, entry);
	reactor_timer(shard->reactor, &responder->limit, NEVER);
	shard->shared.load--;
	shard->server->shared.handshakes--;
	shard_review_drain(shard);
	free(responder->session);
	free(responder);
}

static void dismiss(struct responder *responder)
{
	link_close(responder->link);
	end(responder);
}

void responder_dismiss_all(struct shard *shard)
{
	struct responder *next;

	for (struct responder *responder = LIST_FIRST(&shard->responders); responder;
	     responder = next) {
		next = LIST_NEXT(responder, entry);
		dismiss(responder);
	}
}

static struct handshake *send_later(struct responder *responder, enum message_type type)
{
	responder->pending = (struct handshake){ .type = type };
	link_schedule(responder->link);
	return &responder->pending;
}

/* With gyre_last_error() as the cause. */
static void refuse(struct responder *responder, int32_t error, uint32_t flags)
{
	struct shard *shard = responder->shard;
	struct handshake *refusal = send_later(responder, MSG_REFUSE);
	const char *cause = gyre_last_error();

	responder->state = RESPONDER_REFUSING;
	HANDSHAKE_PUT(refusal, FIELD_ERROR, error);
	HANDSHAKE_PUT(refusal, FIELD_FLAGS, flags);
	handshake_put(refusal, FIELD_TEXT, cause, strlen(cause));
	shard->refusals++;
	if (log_due(&shard->refusal_logged_at, shard->reactor->now))
		log_line(GYRE_LOG_NOTICE,
			 "refused %s: %s (refusal %lu on this reactor; one a second is logged)",
			 responder->link->address.text, cause, (unsigned long)shard->refusals);
}

static void on_secured(struct link *link, int error, const char *cause,
		       const struct client_identity *client)
{
	struct responder *responder = link->owner;

	if (!error) {
		responder->identity = *client;
		responder->state = RESPONDER_AWAITING_PROOF;
	} else if (error != -EBADMSG) {
		refuse(responder, fail(error, "%s", cause), 0);
	} else {
		/* A refusal would fail the client's calls, and its next attempt may get through. */
		if (log_due(&responder->shard->link_logged_at, link->reactor->now))
			log_line(GYRE_LOG_WARNING, "%s: %s", link->address.text, cause);
		link_fail(link, error, "%s", cause);
	}
}

/* The CHALLENGE is pending. */
static void secure(struct responder *responder, const struct frame *hello)
{
	uint8_t head[HEAD_MAX];
	struct iovec challenge = { head, handshake_write(&responder->pending, true, head) };
	struct securing_opts opts = {
		.is_server = true,
		.waived = responder->terms.features & FEATURE_UNSEALED,
		.credentials = responder->shard->credentials,
		.ended = on_secured,
	};

	responder->state = RESPONDER_SECURING;
	if (handshake_begin_tls(responder->link,
				(struct iovec){ (void *)hello->head, hello->head_len }, challenge,
				opts))
		refuse(responder, -EAGAIN, 0);
}

static void take_hello(struct responder *responder, const struct handshake *hello,
		       const struct frame *frame)
{
	const struct gyre_server *server = responder->shard->server;
	struct terms ours = {
		.version_min = WIRE_VERSION_MIN,
		.version_max = WIRE_VERSION_MAX,
		.features = features_for(responder->shard->credentials, &server->config.opts.link),
		.slots = responder->slots,
		.eager_bytes = server->config.gyre->opts.eager_bytes,
		.max_payload = (uint32_t)server->config.opts.max_payload,
		.segments = SEGMENTS_MAX,
	};
	int error = terms_agree(&hello->terms, &ours, &responder->terms);

	if (error) {
		refuse(responder, error, 0);
		return;
	}
	responder->transcript.client_nonce = hello->nonce;
	responder->link->eager_bytes = responder->terms.eager_bytes;

	struct handshake *challenge = send_later(responder, MSG_CHALLENGE);

	HANDSHAKE_PUT(challenge, FIELD_TERMS, responder->terms);
	HANDSHAKE_PUT(challenge, FIELD_NONCE, responder->transcript.server_nonce);
	HANDSHAKE_PUT(challenge, FIELD_INCARNATION, server->config.incarnation);
	if (responder->shard->credentials)
		secure(responder, frame);
	else
		responder->state = RESPONDER_AWAITING_PROOF;
}

static int open_session(struct responder *responder, const struct handshake *proof,
			struct gyre_session **result)
{
	struct gyre_server *server = responder->shard->server;
	struct gyre_session *session = responder->session;

	if (!state_in(responder->shard->state, SHARD_SERVING, SHARD_DRAINING) ||
	    responder->shard->drain.overdue)
		return fail(-ESHUTDOWN, "it is shutting down");
	if (!vacancy_admit(server))
		return fail(-EUSERS,
			    "it has its limit of %u sessions in use; close some, or raise its "
			    "max_sessions above that",
			    server->config.opts.max_sessions);
	responder->session = NULL;
	session->identity = responder->identity;
	session->takes_ranges = proof->flags & SESSION_RANGES;
	memcpy(session->links.peer, responder->link->address.text, sizeof(session->links.peer));
	session_begin(session, responder->shard, &responder->terms,
		      &responder->transcript.request.channel);

	int error = server->config.opts.on_open
			    ? server->config.opts.on_open(session, proof->greeting,
							  proof->length[FIELD_GREETING],
							  server->config.opts.arg)
			    : 0;

	session->accepted = error >= 0;
	if (error < 0 || !session_is_alive(session)) {
		error = error < 0 ? wire_error(error) : -ECONNABORTED;
		session_end(session, error);
		return fail(error, "its application turned the session down: %s", strerror(-error));
	}
	if (*session->identity.name)
		log_line(GYRE_LOG_NOTICE, "%s: has a new session", session_label(session).text);
	*result = session;
	return 0;
}

/* Sets `*session` to the one that the link may resume, or to NULL if it needs a new one. */
static int find_session(struct responder *responder, const struct handshake *proof,
			struct gyre_session **session)
{
	if (!credentials_admit(responder->shard->credentials, &responder->identity))
		return fail(-EACCES, "its keys changed during the handshake");
	if (session_find(responder->shard, &responder->transcript, &proof->session_proof, session))
		return -EAGAIN;
	if (!*session)
		return 0;
	if (proof->epoch <= (*session)->epoch)
		return fail(-ESTALE, "a newer link has the session");
	if (!identity_is_same(&(*session)->identity, &responder->identity)) {
		/* Its channel has given it up. What still runs of it must count for the fences. */
		session_end(*session, -ECONNABORTED);
		*session = NULL;
	} else if (memcmp(&(*session)->terms, &responder->terms, sizeof(responder->terms)) != 0) {
		return fail(-EPROTO, "the session was opened on other terms");
	}
	return 0;
}

static void take_proof(struct responder *responder, const struct handshake *proof)
{
	struct gyre_session *session = NULL;
	int error = find_session(responder, proof, &session);
	bool is_new = !error && !session;

	if (is_new)
		error = open_session(responder, proof, &session);
	if (error) {
		refuse(responder, error, is_new ? SESSION_GONE : 0);
		return;
	}
	assert(session);
	session->identity.kind = responder->identity.kind;
	session->identity.warrant = responder->identity.warrant;
	responder->link->welcomed = true;
	if (!proof->conduit)
		responder->link->conduit.ops = NULL;
	session_attach(session, responder->link, proof->epoch);
	end(responder);
}

static void receive(struct link *link, const struct frame *frame)
{
	struct responder *responder = link->owner;
	bool challenged = responder->state == RESPONDER_AWAITING_PROOF;
	struct handshake handshake;
	struct message message;
	size_t offset = 0;

	if (responder->state == RESPONDER_REFUSING || handshake_take_tls(link, frame))
		return;
	if (!wire_read(frame, &offset, &message) || !handshake_read(&message, &handshake))
		wire_violation(link, "a handshake message is malformed");
	else if (handshake.type == MSG_HELLO && responder->state == RESPONDER_AWAITING_HELLO)
		take_hello(responder, &handshake, frame);
	else if (handshake.type == MSG_PING && challenged)
		send_later(responder, MSG_PONG);
	else if (handshake.type == MSG_PROOF && challenged && frame->body_len == link->eager_bytes)
		take_proof(responder, &handshake);
	else
		wire_violation(link, "a handshake message is out of turn");
}

static void pump(struct link *link)
{
	struct responder *responder = link->owner;
	uint32_t filler = responder->pending.type == MSG_REFUSE ? 0 : link->eager_bytes;

	if (responder->pending.type && handshake_send(link, &responder->pending, filler))
		responder->pending.type = 0;
	if (!responder->pending.type)
		handshake_send_tls(link);
}

static void opened(struct link *link)
{
	struct responder *responder = link->owner;
	struct shard *shard = responder->shard;

	LIST_INSERT_HEAD(&shard->responders, responder, entry);
	reactor_timer(shard->reactor, &responder->limit,
		      shard->reactor->now + shard->server->config.opts.handshake_timeout_ns);
}

static void lost(struct link *link, int error, const char *cause)
{
	log_line(GYRE_LOG_DEBUG, "%s: lost during the handshake: %s", link->address.text, cause);
	end(link->owner);
}

static void time_out(struct timer *timer)
{
	dismiss(container_of(timer, struct responder, limit));
}

static int judge(struct gyre_server *server, const struct connect_request *request,
		 const struct link *link, struct shard **shard)
{
	const char *peer = link->address.text;
	int error = connect_request_verify(request);

	if (error == -EBADMSG && log_due(&server->control.damage_logged_at, clock_now()))
		log_line(GYRE_LOG_WARNING, "%s: %s", peer, gyre_last_error());
	if (error)
		return error;
	if (server->config.opts.admit && !server->config.opts.admit(peer, server->config.opts.arg))
		return fail(-EACCES, "it does not admit %.80s", peer);
	if (server->shared.handshakes >= server->config.opts.max_handshakes)
		return fail(-EBUSY, "it has its limit of %u unfinished handshakes (max_handshakes)",
			    server->config.opts.max_handshakes);
	return shard_choose(server, request, link->arrival_node, shard);
}

int responder_admit(struct listener *listener, struct link *link)
{
	static const struct link_events events = {
		.opened = opened,
		.receive = receive,
		.pump = pump,
		.lost = lost,
	};
	struct gyre_server *server = listener->owner;
	struct connect_request request;
	struct shard *shard;

	memcpy(&request, link->request, sizeof(request));
	link->checked = request.checked & 1;

	int error = judge(server, &request, link, &shard);

	if (error)
		return error;

	uint32_t slots = MIN(request.slots, server->config.opts.depth);
	struct responder *responder = malloc(sizeof(*responder));
	struct gyre_session *session = session_new(slots);

	if (!responder || !session) {
		free(responder);
		free(session);
		return fail(-ENOMEM, "it has no memory for a session");
	}
	*responder = (struct responder){
		.shard = shard,
		.link = link,
		.transcript.request = request,
		.session = session,
		.slots = slots,
	};
	timer_init(&responder->limit, time_out);
	random_fill(&responder->transcript.server_nonce, SECRET_BYTES);
	shard->shared.load++;
	server->shared.handshakes++;
	link->reactor = shard->reactor;
	link->events = &events;
	link->owner = responder;
	return 0;
}
