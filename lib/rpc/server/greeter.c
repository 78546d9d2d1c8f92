/* SPDX-License-Identifier: BSD-3-Clause */

/* A link from its connect request to the end of its handshake: the server's half. */
#include <stdlib.h>

#include <sodium/utils.h>

#include "env/clock.h"
#include "env/log.h"
#include "env/random.h"
#include "rpc/server/server.h"

enum greeter_state {
	GREETER_AWAITING_HELLO,
	GREETER_AWAITING_PROOF,
	GREETER_REFUSING, /* it waits for the client to close, so that the refusal is not lost */
};

struct greeter {
	struct shard *shard;
	struct link *link;
	enum greeter_state state;
	bool listed;
	struct timer limit;
	struct transcript transcript;
	struct terms terms;
	struct keyring keys;
	/* Made in advance on the control thread, and dropped if an old session is resumed. */
	struct gyre_session *session;
	uint32_t slots;
	struct handshake owed; /* none if its type is 0 */
	LIST_ENTRY(greeter) entry;
};

/* The one end of a greeter. The link has been closed, lost or handed to a session. */
static void greeter_end(struct greeter *greeter)
{
	struct shard *shard = greeter->shard;

	if (greeter->listed)
		LIST_REMOVE(greeter, entry);
	reactor_timer(shard->reactor, &greeter->limit, NEVER);
	shard->load--;
	shard->server->handshakes--;
	if (shard->state != SHARD_SERVING)
		shard_defer_chores(shard);
	sodium_memzero(&greeter->keys, sizeof(greeter->keys));
	free(greeter->session);
	free(greeter);
}

static void dismiss(struct greeter *greeter)
{
	link_close(greeter->link);
	greeter_end(greeter);
}

void greeters_dismiss(struct shard *shard)
{
	struct greeter *next;

	for (struct greeter *greeter = LIST_FIRST(&shard->greeters); greeter; greeter = next) {
		next = LIST_NEXT(greeter, entry);
		dismiss(greeter);
	}
}

static struct handshake *owe(struct greeter *greeter, enum message_type type)
{
	greeter->owed = (struct handshake){ .type = type };
	link_schedule(greeter->link);
	return &greeter->owed;
}

/* With gyre_last_error() as the cause. */
static void refuse(struct greeter *greeter, int32_t error, uint32_t flags)
{
	struct shard *shard = greeter->shard;
	struct handshake *refusal = owe(greeter, MSG_REFUSE);
	const char *cause = gyre_last_error();

	greeter->state = GREETER_REFUSING;
	handshake_put(refusal, FIELD_ERROR, &error, sizeof(error));
	handshake_put(refusal, FIELD_FLAGS, &flags, sizeof(flags));
	handshake_put(refusal, FIELD_TEXT, cause, strlen(cause));
	if (log_due(&shard->lost_logged_at, shard->reactor->now))
		log_line(GYRE_LOG_NOTICE, "refused %s: %s", greeter->link->address.text, cause);
}

static void take_hello(struct greeter *greeter, const struct handshake *hello)
{
	const struct gyre_server *server = greeter->shard->server;
	struct proof proofs[KEYS_MAX];
	struct terms ours = {
		.version_min = WIRE_VERSION_MIN,
		.version_max = WIRE_VERSION_MAX,
		.features = greeter->keys.count > 0 ? FEATURE_KEY : 0,
		.slots = greeter->slots,
		.eager_bytes = server->gyre->opts.eager_bytes,
		.max_payload = (uint32_t)server->opts.max_payload,
		.segments = SEGMENTS_MAX,
	};
	int error = terms_agree(&hello->terms, &ours, &greeter->terms);

	if (error) {
		refuse(greeter, error, 0);
		return;
	}
	greeter->state = GREETER_AWAITING_PROOF;
	greeter->transcript.client_nonce = hello->nonce;
	greeter->link->eager_bytes = greeter->terms.eager_bytes;
	for (unsigned i = 0; i < greeter->keys.count; i++)
		proofs[i] = proof_make(&greeter->transcript, CLAIM_SERVER_KEY, greeter->keys.key[i],
				       GYRE_KEY_BYTES);

	struct handshake *challenge = owe(greeter, MSG_CHALLENGE);

	handshake_put(challenge, FIELD_TERMS, &greeter->terms, sizeof(greeter->terms));
	handshake_put(challenge, FIELD_NONCE, &greeter->transcript.server_nonce, SECRET_BYTES);
	handshake_put(challenge, FIELD_INCARNATION, &server->incarnation,
		      sizeof(server->incarnation));
	handshake_put(challenge, FIELD_KEY_PROOFS, proofs, greeter->keys.count * sizeof(proofs[0]));
}

static bool client_knows_key(const struct greeter *greeter, const struct handshake *proof)
{
	bool proved = greeter->keys.count == 0;

	for (unsigned i = 0; i < greeter->keys.count; i++)
		proved |= proof_holds(&proof->key_proofs[0], &greeter->transcript, CLAIM_CLIENT_KEY,
				      greeter->keys.key[i], GYRE_KEY_BYTES);
	return proved;
}

static int open_session(struct greeter *greeter, const struct handshake *proof,
			struct gyre_session **result)
{
	struct gyre_server *server = greeter->shard->server;
	struct gyre_session *session = greeter->session;

	if (greeter->shard->state > SHARD_DRAINING || greeter->shard->overdue)
		return fail(-ESHUTDOWN, "it is shutting down");
	if (atomic_fetch_add(&server->sessions, 1) >= server->opts.max_sessions) {
		server->sessions--;
		return fail(-EUSERS,
			    "it has its limit of %u sessions; close some, or raise its "
			    "max_sessions",
			    server->opts.max_sessions);
	}
	greeter->session = NULL;
	memcpy(session->peer, greeter->link->address.text, sizeof(session->peer));
	session_begin(session, greeter->shard, &greeter->terms,
		      &greeter->transcript.request.channel);

	int error = server->opts.on_open
			    ? server->opts.on_open(session, proof->greeting,
						   proof->length[FIELD_GREETING], server->opts.arg)
			    : 0;

	session->opened = error >= 0;
	if (error < 0 || session->state != SESSION_ALIVE) {
		error = error < 0 ? wire_error(error) : -ECONNABORTED;
		session_end(session, error);
		return fail(error, "its application turned the session down: %s", strerror(-error));
	}
	*result = session;
	return 0;
}

static void take_proof(struct greeter *greeter, const struct handshake *proof)
{
	if (!client_knows_key(greeter, proof)) {
		refuse(greeter, fail(-EACCES, "the channel did not prove the key"), 0);
		return;
	}

	struct gyre_session *session =
		session_find(greeter->shard, &greeter->transcript, &proof->session_proof);
	bool resumed = session != NULL;
	int error = 0;

	if (!resumed)
		error = open_session(greeter, proof, &session);
	else if (proof->epoch <= session->epoch)
		error = fail(-ESTALE, "a newer link has the session");
	else if (memcmp(&session->terms, &greeter->terms, sizeof(greeter->terms)) != 0)
		error = fail(-EPROTO, "the session was opened on other terms");
	if (error) {
		refuse(greeter, error, resumed ? 0 : SESSION_GONE);
		return;
	}
	session_attach(session, greeter->link, proof->epoch, resumed);
	greeter_end(greeter);
}

static void receive(struct link *link, const struct frame *frame)
{
	struct greeter *greeter = link->owner;
	bool challenged = greeter->state == GREETER_AWAITING_PROOF;
	struct handshake handshake;
	struct message message;
	uint32_t offset = 0;

	if (greeter->state == GREETER_REFUSING)
		return;
	if (!wire_read(frame, &offset, &message) || !handshake_read(&message, &handshake))
		wire_violation(link, "a handshake message is malformed");
	else if (handshake.type == MSG_HELLO && !challenged)
		take_hello(greeter, &handshake);
	else if (handshake.type == MSG_PING && challenged)
		owe(greeter, MSG_PONG);
	else if (handshake.type == MSG_PROOF && challenged && frame->body_len == link->eager_bytes)
		take_proof(greeter, &handshake);
	else
		wire_violation(link, "a handshake message is out of turn");
}

static void pump(struct link *link)
{
	struct greeter *greeter = link->owner;
	uint32_t filler = greeter->owed.type == MSG_REFUSE ? 0 : link->eager_bytes;

	if (greeter->owed.type && handshake_send(link, &greeter->owed, filler))
		greeter->owed.type = 0;
}

static void opened(struct link *link)
{
	struct greeter *greeter = link->owner;
	struct shard *shard = greeter->shard;

	greeter->listed = true;
	LIST_INSERT_HEAD(&shard->greeters, greeter, entry);
	reactor_timer(shard->reactor, &greeter->limit,
		      shard->reactor->now + shard->server->opts.handshake_timeout_ns);
}

static void lost(struct link *link, int error, const char *cause)
{
	log_line(GYRE_LOG_DEBUG, "%s: lost during the handshake: %s", link->address.text, cause);
	greeter_end(link->owner);
}

static void time_out(struct timer *timer)
{
	dismiss(container_of(timer, struct greeter, limit));
}

static int judge(struct gyre_server *server, const struct connect_request *request,
		 const char *peer, struct shard **shard)
{
	int error = connect_request_verify(request);

	if (error == -EBADMSG && log_due(&server->damage_logged_at, clock_now()))
		log_line(GYRE_LOG_WARNING, "%s: %s", peer, gyre_last_error());
	if (error)
		return error;
	if (server->opts.admit && !server->opts.admit(peer, server->opts.arg))
		return fail(-EACCES, "it does not admit %.80s", peer);
	if (server->handshakes >= server->opts.max_handshakes)
		return fail(-EBUSY, "it has its limit of %u unfinished handshakes (max_handshakes)",
			    server->opts.max_handshakes);
	return shard_choose(server, request, shard);
}

int greeter_admit(struct gyre_server *server, struct link *link)
{
	static const struct link_events events = {
		.opened = opened,
		.receive = receive,
		.pump = pump,
		.lost = lost,
	};
	struct connect_request request;
	struct shard *shard;

	memcpy(&request, link->request, sizeof(request));
	link->checked = request.checked & 1;

	int error = judge(server, &request, link->address.text, &shard);

	if (error)
		return error;

	uint32_t slots = MIN(request.slots, server->opts.depth);
	struct greeter *greeter = malloc(sizeof(*greeter));
	struct gyre_session *session = session_new(slots);

	if (!greeter || !session) {
		free(greeter);
		free(session);
		return fail(-ENOMEM, "it has no memory for a session");
	}
	*greeter = (struct greeter){
		.shard = shard,
		.link = link,
		.transcript.request = request,
		.keys = server->keys,
		.session = session,
		.slots = slots,
	};
	timer_init(&greeter->limit, time_out);
	random_fill(&greeter->transcript.server_nonce, SECRET_BYTES);
	shard->load++;
	server->handshakes++;
	link->reactor = shard->reactor;
	link->events = &events;
	link->owner = greeter;
	return 0;
}
