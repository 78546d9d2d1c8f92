/* SPDX-License-Identifier: BSD-3-Clause */

/* One attempt on one rail: the client's half of the handshake. */
#include <stdio.h>

#include "env/log.h"
#include "rpc/client/channel.h"

#define PROBE_INTERVAL_NS (100 * GYRE_MSEC)

static struct terms offer(const struct gyre_channel *channel)
{
	return (struct terms){
		.version_min = WIRE_VERSION_MIN,
		.version_max = WIRE_VERSION_MAX,
		.features = features_for(channel->renewal.in_use, &channel->config.opts.link),
		.slots = channel->config.opts.depth,
		.eager_bytes = channel->config.reactor->gyre->opts.eager_bytes,
		.max_payload = GYRE_PAYLOAD_MAX,
		.segments = SEGMENTS_MAX,
	};
}

static void end_attempt(struct rail *rail)
{
	if (rail->throttle)
		throttle_leave(rail);
	rail->state = RAIL_IDLE;
	rail->link = NULL;
	rail->pending = 0;
	reactor_timer(rail->channel->config.reactor, &rail->limit, NEVER);
	reactor_timer(rail->channel->config.reactor, &rail->probe, NEVER);
}

void rail_abort(struct rail *rail)
{
	if (rail->link)
		link_close(rail->link);
	end_attempt(rail);
}

/* `stated`: the error is the server's own. A server that is full or leaving may soon not be. */
static bool is_lasting_refusal(int error, bool stated)
{
	if (!stated)
		return error == -EACCES || error == -EPROTONOSUPPORT;
	return error != -EUSERS && error != -ESHUTDOWN && error != -EBUSY && error != -EAGAIN;
}

static void give_up(struct rail *rail, int error, const char *cause)
{
	rail->refused = is_lasting_refusal(error, rail->state == RAIL_REFUSED);
	end_attempt(rail);
	dialer_note_failed_attempt(&rail->channel->dialer, rail, error, cause);
}

static void set_limit(struct rail *rail, uint64_t from)
{
	reactor_timer(rail->channel->config.reactor, &rail->limit,
		      from + rail->channel->config.opts.connect_timeout_ns);
}

static void send_later(struct rail *rail, enum message_type type)
{
	rail->pending = type;
	link_schedule(rail->link);
}

static void write_hello(const struct rail *rail, struct handshake *message)
{
	struct terms terms = offer(rail->channel);

	HANDSHAKE_PUT(message, FIELD_TERMS, terms);
	HANDSHAKE_PUT(message, FIELD_NONCE, rail->transcript.client_nonce);
}

static void write_proof(struct rail *rail, struct handshake *message)
{
	struct gyre_channel *channel = rail->channel;
	uint32_t flags = SESSION_RANGES;
	struct digest proof;

	HANDSHAKE_PUT(message, FIELD_FLAGS, flags);
	if (rail->link->conduit.ops)
		handshake_put(message, FIELD_CONDUIT, &(uint8_t){ 1 }, 1);
	HANDSHAKE_PUT(message, FIELD_EPOCH, channel->dialer.epoch);
	handshake_put(message, FIELD_GREETING, channel->greeting, channel->greeting_len);
	if (!channel->session.exists)
		return;
	if (proof_make(&rail->transcript, &channel->session.token, &proof) == 0)
		HANDSHAKE_PUT(message, FIELD_SESSION_PROOF, proof);
	else
		link_fail(rail->link, -ENOMEM, "%s", gyre_last_error());
}

static void pump(struct link *link)
{
	struct rail *rail = link->owner;
	struct handshake message = { .type = rail->pending };

	if (rail->pending == MSG_HELLO)
		write_hello(rail, &message);
	else if (rail->pending == MSG_PROOF)
		write_proof(rail, &message);
	if (rail->pending &&
	    handshake_send(link, &message, rail->pending == MSG_HELLO ? 0 : link->eager_bytes))
		rail->pending = 0;
	handshake_send_tls(link);
}

static bool wants_checks(const struct rail *rail)
{
	const struct gyre_channel_opts *opts = &rail->channel->config.opts;

	return opts->checksum ||
	       (rail->address.transport->checked_by_default && !opts->unchecked_tcp);
}

/* The server has passed over the request for checks. Only `checksum` insists on them. */
static void note_lack_of_checks(struct rail *rail)
{
	if (rail->channel->config.opts.checksum) {
		link_fail(
			rail->link, -EPROTONOSUPPORT,
			"the server runs Gyre 0.1, which cannot check frames; upgrade it, or turn "
			"checksum off");
	} else if (!rail->warned) {
		rail->warned = true;
		log_line(GYRE_LOG_WARNING,
			 "%s: the server runs Gyre 0.1, so frames go unchecked; upgrade it",
			 rail->address.text);
	}
}

static void opened(struct link *link)
{
	struct rail *rail = link->owner;

	identity_note_lookup(rail);
	rail->state = RAIL_GREETING;
	send_later(rail, MSG_HELLO);
	if (rail->transcript.request.checked && !link->checked)
		note_lack_of_checks(rail);
}

/* Whether this attempt was sent to the shard that has the session, if there is one. */
static bool aimed_at_session(const struct rail *rail)
{
	const struct client_session *session = &rail->channel->session;
	const struct connect_request *request = &rail->transcript.request;

	return request->home == session->shard && request->incarnation == session->run.incarnation;
}

/* A server that does not name its run in the CHALLENGE is judged by its WELCOME alone. */
static bool may_go_on(struct rail *rail)
{
	return rail->incarnation == 0 || identity_admits(rail, rail->incarnation);
}

void rail_prove(struct rail *rail)
{
	struct gyre_channel *channel = rail->channel;

	if (!aimed_at_session(rail)) {
		/* Another rail has opened or left a session since this one was dialled. */
		rail_abort(rail);
		dialer_review(&channel->dialer);
		return;
	}
	if (!may_go_on(rail))
		return;
	rail->state = RAIL_PROVING;
	channel->dialer.epoch++;
	reactor_timer(channel->config.reactor, &rail->probe, NEVER);
	set_limit(rail, channel->config.reactor->now);
	send_later(rail, MSG_PROOF);
}

static void send_probe(struct timer *timer)
{
	send_later(container_of(timer, struct rail, probe), MSG_PING);
}

static void await_dialer(struct rail *rail)
{
	struct gyre_reactor *reactor = rail->channel->config.reactor;

	if (rail->probes < PROBATION_PROBES) {
		reactor_timer(reactor, &rail->probe, reactor->now + PROBE_INTERVAL_NS);
		set_limit(rail, rail->probe.due);
	}
	dialer_review(&rail->channel->dialer);
}

/* Only now has a server with credentials been shown to have said what its CHALLENGE says. */
static void accept_challenge(struct rail *rail)
{
	if (!may_go_on(rail))
		return;
	identity_note_answer(rail, rail->link, rail->incarnation);
	rail->state = RAIL_CHALLENGED;
	await_dialer(rail);
}

static void on_secured(struct link *link, int error, const char *cause,
		       const struct client_identity *unused)
{
	if (error)
		link_fail(link, error, "%s", cause);
	else
		accept_challenge(link->owner);
}

static void secure(struct rail *rail, const struct frame *challenge)
{
	struct handshake hello = { .type = MSG_HELLO };
	uint8_t head[HEAD_MAX];
	struct securing_opts opts = {
		.waived = rail->terms.features & FEATURE_UNSEALED,
		.credentials = rail->channel->renewal.in_use,
		.ended = on_secured,
	};

	write_hello(rail, &hello);
	rail->state = RAIL_SECURING;
	if (handshake_begin_tls(
		    rail->link, (struct iovec){ head, handshake_write(&hello, false, head) },
		    (struct iovec){ (void *)challenge->head, challenge->head_len }, opts))
		link_fail(rail->link, -ENOMEM, "%s", gyre_last_error());
}

static void take_challenge(struct rail *rail, const struct handshake *challenge,
			   const struct frame *frame)
{
	struct terms offered = offer(rail->channel);

	rail->transcript.server_nonce = challenge->nonce;
	rail->terms = challenge->terms;
	rail->incarnation = challenge->incarnation;
	if ((offered.features & FEATURE_TLS) && rail->terms.features == FEATURE_KEY) {
		link_fail(rail->link, -EPROTONOSUPPORT,
			  "the server has a key and runs Gyre 0.1, whose handshake this client has "
			  "replaced with TLS; upgrade the server");
		return;
	}
	if (!terms_honour(&offered, &rail->terms) || frame->body_len != rail->terms.eager_bytes) {
		wire_violation(rail->link, "its terms are not those that were offered");
		return;
	}
	rail->link->eager_bytes = rail->terms.eager_bytes;
	if (offered.features & FEATURE_TLS)
		secure(rail, frame);
	else
		accept_challenge(rail);
}

static void take_refusal(struct rail *rail, const struct handshake *refusal)
{
	struct gyre_channel *channel = rail->channel;
	char text[sizeof(refusal->text) + 1];

	if (rail->state == RAIL_PROVING && (refusal->flags & SESSION_GONE) && !channel->link &&
	    channel->session.exists && identity_admits(rail, rail->incarnation)) {
		fences_note_lost_session(&channel->fences, rail->incarnation);
		client_session_forget(&channel->session, &channel->session.idempotent);
	}
	error_copy_printable(text, sizeof(text), refusal->text, sizeof(refusal->text));
	rail->state = RAIL_REFUSED;
	link_fail(rail->link, wire_error(refusal->error), "the server refused: %s", text);
}

static void take_welcome(struct rail *rail, const struct handshake *welcome)
{
	struct gyre_channel *channel = rail->channel;
	struct link *link = rail->link;

	if (welcome->shard >= REACTORS_MAX ||
	    ((welcome->flags & SESSION_RESUMED) &&
	     (!channel->session.exists ||
	      memcmp(&channel->session.terms, &rail->terms, sizeof(rail->terms)) != 0))) {
		wire_violation(link, "it resumed a session that the channel does not have");
		return;
	}
	if (!(welcome->flags & SESSION_RESUMED) && !identity_admits(rail, welcome->incarnation))
		return;
	rail->throttle->answered_at = link->reactor->now;
	end_attempt(rail);
	rail->last_error = rail->earlier_error = 0;
	channel_adopt_link(channel, rail, link, welcome);
}

static void receive(struct link *link, const struct frame *frame)
{
	struct rail *rail = link->owner;
	struct handshake handshake;
	struct message message;
	size_t offset = 0;

	if (handshake_take_tls(link, frame))
		return;
	if (!wire_read(frame, &offset, &message) || !handshake_read(&message, &handshake)) {
		wire_violation(link, "a handshake message is malformed");
	} else if (handshake.type == MSG_REFUSE) {
		take_refusal(rail, &handshake);
	} else if (handshake.type == MSG_CHALLENGE && rail->state == RAIL_GREETING) {
		take_challenge(rail, &handshake, frame);
	} else if (handshake.type == MSG_PONG && rail->state == RAIL_CHALLENGED) {
		rail->probes++;
		await_dialer(rail);
	} else if (handshake.type == MSG_WELCOME && rail->state == RAIL_PROVING) {
		struct frame rest = { .head = frame->head + offset,
				      .head_len = frame->head_len - offset };

		take_welcome(rail, &handshake);
		if (link->state == LINK_OPEN && rest.head_len > 0)
			client_receive(link, &rest);
	} else if (handshake.type != MSG_PONG) {
		wire_violation(link, "a handshake message is out of turn");
	}
}

static bool has_connected(const struct rail *rail, const struct link *link)
{
	return rail->state != RAIL_CONNECTING || link->reached;
}

static void lost(struct link *link, int error, const char *cause)
{
	struct rail *rail = link->owner;
	char hinted[CAUSE_MAX];

	/*
	 * An RDMA peer that cannot take a full-size frame has no way to say so but to end the link.
	 * A socket, which alone sets `reached`, ends for other reasons.
	 */
	if (state_in(rail->state, RAIL_GREETING, RAIL_SECURING, RAIL_CHALLENGED) &&
	    (error == -ECONNRESET || error == -EIO)) {
		snprintf(hinted, sizeof(hinted),
			 "%s, during the handshake; if that goes on, see the server's log%s", cause,
			 link->reached ? "" : ", and check that both sides have the same MTU");
		cause = hinted;
	}
	if (error != -ETIMEDOUT)
		rail->throttle->answered_at = link->reactor->now;
	identity_note_lookup(rail);
	rail->connected = has_connected(rail, link);
	give_up(rail, error, cause);
}

/* An attempt that has a link goes on, so that the answer is used however late it comes. */
static void report_slow_lookup(struct rail *rail)
{
	char cause[CAUSE_MAX];

	snprintf(cause, sizeof(cause),
		 "the lookup of host \"%s\" got no answer in %lu ms; check the name server, or "
		 "give an IP address",
		 rail->address.host,
		 (unsigned long)(rail->channel->config.opts.connect_timeout_ns / GYRE_MSEC));
	rail->refused = false;
	if (rail->link)
		set_limit(rail, rail->channel->config.reactor->now);
	else
		end_attempt(rail);
	dialer_note_failed_attempt(&rail->channel->dialer, rail, -EHOSTUNREACH, cause);
}

/* It may wait in the throttle for as long as the attempts ahead of it get answers. */
static void time_out_in_throttle(struct rail *rail)
{
	const struct gyre_channel *channel = rail->channel;
	const struct link *ahead = TAILQ_FIRST(&rail->throttle->cleared)->link;
	char cause[CAUSE_MAX];

	if (rail->throttle->answered_at + channel->config.opts.connect_timeout_ns >
	    channel->config.reactor->now) {
		set_limit(rail, rail->throttle->answered_at);
		return;
	}
	if (ahead && ahead->lookup.answered_at == NEVER) {
		report_slow_lookup(rail);
		return;
	}
	snprintf(cause, sizeof(cause),
		 "the connects ahead of this one got no answer in %lu ms; check the address, the "
		 "cable, the firewall, and that the server runs",
		 (unsigned long)(channel->config.opts.connect_timeout_ns / GYRE_MSEC));
	give_up(rail, -ETIMEDOUT, cause);
}

static void time_out(struct timer *timer)
{
	struct rail *rail = container_of(timer, struct rail, limit);
	const struct channel_config *config = &rail->channel->config;
	unsigned long ms = config->opts.connect_timeout_ns / GYRE_MSEC;
	uint64_t looked_up_at = rail->link ? rail->link->lookup.answered_at : 0;

	if (!rail->link)
		time_out_in_throttle(rail);
	else if (looked_up_at == NEVER)
		report_slow_lookup(rail);
	else if (looked_up_at + config->opts.connect_timeout_ns > config->reactor->now)
		set_limit(rail, looked_up_at); /* the lookup's time does not count */
	else if (!has_connected(rail, rail->link))
		link_fail(rail->link, -ETIMEDOUT,
			  "the connect got no answer in %lu ms; check the address, the cable, the "
			  "firewall, and that the server runs",
			  ms);
	else if (rail->state == RAIL_CONNECTING)
		link_fail(rail->link, -ETIMEDOUT,
			  "the peer's kernel took the connection, but the server did not accept it "
			  "in "
			  "%lu ms; check that it is not stopped, and see its log",
			  ms);
	else if (rail->state == RAIL_SECURING)
		link_fail(rail->link, -ETIMEDOUT,
			  "the TLS handshake did not end in %lu ms; check that neither side is "
			  "stopped, or flooded with connects",
			  ms);
	else
		link_fail(
			rail->link, -ETIMEDOUT,
			"the peer accepts connections, but no full-size frame came back in %lu ms; "
			"check that the MTU is the same along the path, and that the server's "
			"reactor runs",
			ms);
}

void rail_init(struct rail *rail, struct gyre_channel *channel)
{
	rail->channel = channel;
	timer_init(&rail->limit, time_out);
	timer_init(&rail->probe, send_probe);
}

void rail_dial(struct rail *rail)
{
	rail->connected = false;
	if (!throttle_enter(rail))
		give_up(rail, -ENOMEM, "cannot allocate a link");
	else if (rail->state == RAIL_CLEARED)
		rail_connect(rail);
	else
		set_limit(rail, rail->channel->config.reactor->now);
}

void rail_connect(struct rail *rail)
{
	static const struct link_events events = {
		.opened = opened,
		.receive = receive,
		.pump = pump,
		.lost = lost,
	};
	struct gyre_channel *channel = rail->channel;
	struct secret nonce;
	int error = nonce_derive(&channel->dialer.nonce_seed, ++channel->dialer.dials, &nonce);
	struct link *link = error ? NULL : link_new(rail->address.transport);

	if (!link) {
		give_up(rail, -ENOMEM, "cannot allocate a link");
		return;
	}
	rail->transcript = (struct transcript){
		.request = {
			.magic = CONNECT_MAGIC,
			.slots = (uint16_t)channel->config.opts.depth,
			.shard = (int16_t)channel->config.opts.shard,
			.home = (int16_t)channel->session.shard,
			.incarnation = channel->session.run.incarnation,
			.channel = channel->config.id,
		},
		.client_nonce = nonce,
	};
	if (wants_checks(rail))
		connect_request_ask_for_checks(&rail->transcript.request);
	link->reactor = channel->config.reactor;
	link->events = &events;
	link->owner = rail;
	link->address = rail->address;
	link->opts = channel->config.opts.link;
	link->replies_invalidate = !channel->shuns_invalidations;
	link->lookup.attempt = rail->failures;
	memcpy(link->request, &rail->transcript.request, CONNECT_BYTES);

	rail->link = link;
	rail->state = RAIL_CONNECTING;
	rail->probes = 0;
	set_limit(rail, channel->config.reactor->now);
	link_connect(link);
}
