/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Securing a link. Jobs keep their order, so one that is posted here while the link is open runs
 * before the link is destroyed, and its answer before the link is reclaimed.
 */
#include "transport/secure/securing.h"

#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include <openssl/rand.h>

static const uint8_t securing_moves[SECURING_STATES] = {
	[SECURING_RECEIVES] = STATES(SECURING_COMPUTES),
	[SECURING_COMPUTES] = STATES(SECURING_SENDS, SECURING_OVER),
	[SECURING_SENDS] = STATES(SECURING_RECEIVES, SECURING_OVER),
};

static void securing_move(struct securing *securing, enum securing_state to)
{
	STATE_MOVE(securing_state, securing, securing_moves, to);
	if (to == SECURING_COMPUTES)
		control_post(link_control(securing->link), &securing->compute);
}

static int name_node(struct gyre *gyre, struct tls_binding *binding)
{
	struct node {
		bool named;
		uint8_t name[sizeof(binding->node)];
	};
	static const struct attachment_key key = { sizeof(struct node) };
	struct node *node = attachment_get(&gyre->on_control.attachments, &key);

	if (!node || (!node->named && RAND_bytes(node->name, sizeof(node->name)) != 1))
		return crypto_fail(-ENOMEM, "cannot draw a random number");
	node->named = true;
	memcpy(binding->node, node->name, sizeof(node->name));
	return 0;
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

/* On the control thread. */
static void compute(struct job *job)
{
	struct securing *securing = container_of(job, struct securing, compute);
	struct link *link = securing->link;
	struct tls *tls = &securing->tls;

	if (!tls->ssl) {
		name_server_end(link, tls->is_server, &tls->binding);
		securing->error = name_node(link->reactor->gyre, &tls->binding);
	}
	if (!securing->error)
		securing->error = tls_step(tls, securing->flight, &securing->length);
	if (securing->error)
		snprintf(securing->cause, sizeof(securing->cause), "%s", gyre_last_error());
	reactor_post(link->reactor, &securing->computed);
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
	securing->compute.run = compute;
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
