/* SPDX-License-Identifier: BSD-3-Clause */

/* A link from its connect request to the end of its handshake: the server's half. */
#include <stdlib.h>

#include <sodium/utils.h>

#include "env/clock.h"
#include "env/log.h"
#include "env/random.h"
#include "rpc/server/server.h"

enum responder_state {
	RESPONDER_AWAITING_HELLO, /* The link is new. */
	RESPONDER_AWAITING_PROOF, /* CHALLENGE is out. It answers PINGs meanwhile. */
	RESPONDER_REFUSING, /* It waits for the client to close, so that the refusal is not lost. */
};

struct responder {
	struct shard *shard;
	struct link *link;
	enum responder_state state;
	struct timer limit;
	struct transcript transcript;
	struct terms terms;
	struct keyring keys;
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
	sodium_memzero(&responder->keys, sizeof(responder->keys));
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
	if (log_due(&shard->link_logged_at, shard->reactor->now))
		log_line(GYRE_LOG_NOTICE, "refused %s: %s", responder->link->address.text, cause);
}

static void take_hello(struct responder *responder, const struct handshake *hello)
{
	const struct gyre_server *server = responder->shard->server;
	struct proof proofs[KEYS_MAX];
	struct terms ours = {
		.version_min = WIRE_VERSION_MIN,
		.version_max = WIRE_VERSION_MAX,
		.features = responder->keys.count > 0 ? FEATURE_KEY : 0,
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
	responder->state = RESPONDER_AWAITING_PROOF;
	responder->transcript.client_nonce = hello->nonce;
	responder->link->eager_bytes = responder->terms.eager_bytes;
	for (unsigned i = 0; i < responder->keys.count; i++)
		proofs[i] = proof_make(&responder->transcript, CLAIM_SERVER_KEY,
				       responder->keys.key[i], GYRE_KEY_BYTES);

	struct handshake *challenge = send_later(responder, MSG_CHALLENGE);

	HANDSHAKE_PUT(challenge, FIELD_TERMS, responder->terms);
	HANDSHAKE_PUT(challenge, FIELD_NONCE, responder->transcript.server_nonce);
	HANDSHAKE_PUT(challenge, FIELD_INCARNATION, server->config.incarnation);
	handshake_put(challenge, FIELD_KEY_PROOFS, proofs,
		      responder->keys.count * sizeof(proofs[0]));
}

static bool client_knows_key(const struct responder *responder, const struct handshake *proof)
{
	bool proved = responder->keys.count == 0;

	for (unsigned i = 0; i < responder->keys.count; i++)
		proved |= proof_holds(&proof->key_proofs[0], &responder->transcript,
				      CLAIM_CLIENT_KEY, responder->keys.key[i], GYRE_KEY_BYTES);
	return proved;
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
	*result = session;
	return 0;
}

static void take_proof(struct responder *responder, const struct handshake *proof)
{
	if (!client_knows_key(responder, proof)) {
		refuse(responder, fail(-EACCES, "the channel did not prove the key"), 0);
		return;
	}

	struct gyre_session *session =
		session_find(responder->shard, &responder->transcript, &proof->session_proof);
	bool resumed = session != NULL;
	int error = 0;

	if (!resumed)
		error = open_session(responder, proof, &session);
	else if (proof->epoch <= session->epoch)
		error = fail(-ESTALE, "a newer link has the session");
	else if (memcmp(&session->terms, &responder->terms, sizeof(responder->terms)) != 0)
		error = fail(-EPROTO, "the session was opened on other terms");
	if (error) {
		refuse(responder, error, resumed ? 0 : SESSION_GONE);
		return;
	}
	responder->link->welcomed = true;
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

	if (responder->state == RESPONDER_REFUSING)
		return;
	if (!wire_read(frame, &offset, &message) || !handshake_read(&message, &handshake))
		wire_violation(link, "a handshake message is malformed");
	else if (handshake.type == MSG_HELLO && !challenged)
		take_hello(responder, &handshake);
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
		 const char *peer, struct shard **shard)
{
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
	return shard_choose(server, request, shard);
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

	int error = judge(server, &request, link->address.text, &shard);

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
		.keys = server->control.keys,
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
