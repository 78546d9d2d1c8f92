/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Securing a link: the way of a TLS handshake between the link's owner, who carries its flights in
 * frames, and the control thread, which computes them. The functions are for the link's reactor.
 */
#pragma once

#include "transport/secure/tls.h"

/* Who has the flight's buffer. */
enum securing_state {
	SECURING_RECEIVES, /* The peer's flight is gathering in it. */
	SECURING_COMPUTES, /* The control thread has it, and `tls` too. */
	SECURING_SENDS,    /* The owner sends this end's flight from it. */
	SECURING_OVER,     /* The handshake has failed, or the link is secure. */
	SECURING_STATES,
};

/* A link's, from securing_begin() until the link is secure or is freed. */
struct securing {
	enum securing_state state;
	struct link *link;
	/*
	 * The handshake is over. Without an error, `client` is who a server's peer is, and the
	 * link's next frame in each direction is sealed, unless that was waived.
	 */
	void (*ended)(struct link *link, int error, const char *cause,
		      const struct client_identity *client);
	struct job enqueue, computed;
	struct node *waits_at; /* the control thread's: whose queue of steps it is in, or NULL */
	TAILQ_ENTRY(securing) entry;
	struct gyre_credentials *credentials;
	struct tls tls;
	int error; /* of the latest step */
	char cause[CAUSE_MAX];
	uint32_t length; /* of the flight */
	uint32_t sent;   /* of those bytes */
	uint8_t flight[FLIGHT_BYTES_MAX];
};

struct securing_opts {
	bool is_server;
	bool waived; /* both ends have asked for no sealing */
	struct gyre_credentials *credentials;
	struct digest transcript;
	void (*ended)(struct link *link, int error, const char *cause,
		      const struct client_identity *client);
};

/* For an open link. It is pumped whenever there is a flight to send. Fails only with -ENOMEM. */
int securing_begin(struct link *link, const struct securing_opts *opts);

/* Takes the next piece of the peer's flight. False if none is due, or the flight is too long. */
bool securing_receive(struct link *link, const void *piece, uint32_t length, bool is_last);

/* Inside pump(): what is left to send of this end's flight. It is empty if nothing is due. */
struct iovec securing_unsent(const struct link *link);

/* Inside pump(), once so many more bytes have been written. `ended` may run in this. */
void securing_note_sent(struct link *link, uint32_t length);

/* On the control thread, as the link is destroyed: drops a step that waits. It accepts NULL. */
void securing_dequeue(struct securing *securing);

/* Any thread that owns it. It accepts NULL. */
void securing_free(struct securing *securing);
