/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Securing a link. A step of a handshake takes far longer than most jobs of the control thread, and
 * any stranger can ask for one. So the steps wait in a queue of their own, and other jobs pass
 * them.
 */
#include "transport/secure/securing.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/rand.h>

/* What a runtime's handshakes share. It is the control thread's. */
struct node {
	struct control *control; /* NULL until the rest is set up */
	uint8_t name[sizeof((struct tls_binding){ 0 }.node)];
	TAILQ_HEAD(, securing) waiting;
	struct job next_step; /* computes the first that waits, and goes to the back of the inbox */
};

static const uint8_t securing_moves[SECURING_STATES] = {
	[SECURING_RECEIVES] = STATES(SECURING_COMPUTES),
	[SECURING_COMPUTES] = STATES(SECURING_SENDS, SECURING_OVER),
	[SECURING_SENDS] = STATES(SECURING_RECEIVES, SECURING_OVER),
};

static void securing_move(struct securing *securing, enum securing_state to)
{
	STATE_MOVE(securing_state, securing, securing_moves, to);
	if (to == SECURING_COMPUTES)
		control_post(link_control(securing->link), &securing->enqueue);
}

static void name_server_end(struct link *link, bool is_server, struct tls_binding *binding)
{
	struct sockaddr_storage end = { 0 };
	const struct sockaddr_in6 *v6 = (const void *)&end;
	const struct sockaddr_in *v4 = (const void *)&end;

	if (link->transport->locate)
		link->transport->locate(link, is_server, &end);
	/* IPv4 and IPv6 keep the port at the same offset. */
	memcpy(binding->port, &v4->sin_port, sizeof(binding->port));
	if (end.ss_family == AF_INET6) {
		memcpy(binding->address, &v6->sin6_addr, sizeof(binding->address));
	} else if (end.ss_family == AF_INET) {
		binding->address[10] = binding->address[11] = UINT8_MAX;
		memcpy(binding->address + 12, &v4->sin_addr, sizeof(v4->sin_addr));
	}
}

void securing_dequeue(struct securing *securing)
{
	if (!securing || !securing->waits_at)
		return;
	TAILQ_REMOVE(&securing->waits_at->waiting, securing, entry);
	securing->waits_at = NULL;
}

static void hand_back(struct securing *securing, int error)
{
	securing->error = error;
	if (error)
		snprintf(securing->cause, sizeof(securing->cause), "%s", gyre_last_error());
	reactor_post(securing->link->reactor, &securing->computed);
}

static void compute_next_step(struct job *job)
{
	struct node *node = container_of(job, struct node, next_step);
	struct securing *securing = TAILQ_FIRST(&node->waiting);

	if (!securing)
		return;

	struct tls *tls = &securing->tls;

	securing_dequeue(securing);
	if (!tls->ssl) {
		name_server_end(securing->link, tls->is_server, &tls->binding);
		memcpy(tls->binding.node, node->name, sizeof(node->name));
	}
	hand_back(securing, tls_step(tls, securing->flight, &securing->length));
	if (!TAILQ_EMPTY(&node->waiting))
		control_post(node->control, job);
}

static struct node *node_of(struct gyre *gyre)
{
	static const struct attachment_key key = { sizeof(struct node) };
	struct node *node = attachment_get(&gyre->on_control.attachments, &key);

	if (!node || node->control)
		return node;
	if (RAND_bytes(node->name, sizeof(node->name)) != 1)
		return NULL;
	TAILQ_INIT(&node->waiting);
	node->next_step.run = compute_next_step;
	node->control = gyre->control;
	return node;
}

/* It was posted while the link was open, so it runs before the link is destroyed. */
static void enqueue(struct job *job)
{
	struct securing *securing = container_of(job, struct securing, enqueue);
	struct node *node = node_of(securing->link->reactor->gyre);

	if (!node) {
		hand_back(securing, crypto_fail(-ENOMEM, "cannot begin a TLS handshake"));
		return;
	}
	securing->waits_at = node;
	TAILQ_INSERT_TAIL(&node->waiting, securing, entry);
	control_post(node->control, &node->next_step);
}

static void end(struct securing *securing)
{
	struct link *link = securing->link;

	securing_move(securing, SECURING_OVER);
	link->securing = NULL;
	if (!securing->error && securing->tls.seal) {
		link->transport->flush(link); /* the last flight leaves as it is */
		link->seal = securing->tls.seal;
		securing->tls.seal = NULL;
		link->transport->seal(link);
	}
	if (link_is_open(link))
		securing->ended(link, securing->error, securing->cause, &securing->tls.client);
	securing_free(securing);
}

static void computed(struct job *job)
{
	struct securing *securing = container_of(job, struct securing, computed);

	if (!link_is_open(securing->link))
		return;
	if (securing->error || securing->length == 0) {
		end(securing);
		return;
	}
	securing->sent = 0;
	securing_move(securing, SECURING_SENDS);
	link_schedule(securing->link);
}

int securing_begin(struct link *link, const struct securing_opts *opts)
{
	struct securing *securing = malloc(sizeof(*securing));

	assert(link_is_open(link) && !link->securing && !link->seal);
	if (!securing)
		return fail(-ENOMEM, "cannot allocate a handshake");
	/* The flight's pages stay untouched until they are needed. */
	memset(securing, 0, offsetof(struct securing, flight));
	securing->link = link;
	securing->ended = opts->ended;
	securing->enqueue.run = enqueue;
	securing->computed.run = computed;
	securing->credentials = gyre_credentials_hold(opts->credentials);
	securing->tls = (struct tls){
		.is_server = opts->is_server,
		.credentials = opts->credentials,
		.host = link->address.host,
		.binding = { opts->transcript, .sealed = link->transport->seal && !opts->waived },
	};
	link->securing = securing;
	if (!opts->is_server)
		securing_move(securing, SECURING_COMPUTES);
	return 0;
}

bool securing_receive(struct link *link, const void *piece, uint32_t length, bool is_last)
{
	struct securing *securing = link->securing;

	if (!securing || securing->state != SECURING_RECEIVES ||
	    length > FLIGHT_BYTES_MAX - securing->length)
		return false;
	memcpy(securing->flight + securing->length, piece, length);
	securing->length += length;
	if (is_last)
		securing_move(securing, SECURING_COMPUTES);
	return true;
}

struct iovec securing_unsent(const struct link *link)
{
	struct securing *securing = link->securing;

	if (!securing || securing->state != SECURING_SENDS)
		return (struct iovec){ 0 };
	return (struct iovec){ securing->flight + securing->sent,
			       securing->length - securing->sent };
}

void securing_note_sent(struct link *link, uint32_t length)
{
	struct securing *securing = link->securing;

	securing->sent += length;
	if (securing->sent < securing->length || !link_is_open(link))
		return;
	securing->length = 0;
	if (securing->tls.done)
		end(securing);
	else
		securing_move(securing, SECURING_RECEIVES);
}

void securing_free(struct securing *securing)
{
	if (!securing)
		return;
	tls_end(&securing->tls);
	seal_free(securing->tls.seal);
	gyre_credentials_release(securing->credentials);
	free(securing);
}
