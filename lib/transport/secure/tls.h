/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One end of a TLS 1.3 handshake, from bytes to bytes. It is slow, and so for the control thread.
 *
 * The two ends take turns to send a *flight*. The client's Finished is followed by its *binding* as
 * application data, and the server answers with its own. That is the last use of TLS: frames are
 * sealed under keys that it exports.
 */
#pragma once

#include "env/crypto.h"
#include "transport/secure/credentials.h"
#include "transport/secure/seal.h"

#define FLIGHT_BYTES_MAX (32U << 10)

/* What each end has seen of the link outside TLS. It is part of the protocol. */
struct tls_binding {
	struct digest transcript; /* of all that the ends have said before */
	uint8_t sealed;           /* 1 if frames will be sealed, else 0 */
	uint8_t unused[13];
	/* The server's end of the connection, big-endian; zeros on shm://. IPv4 is mapped. */
	uint8_t port[2];
	uint8_t address[16];
	uint8_t node[16]; /* a random number that names the sender's runtime */
};

static_assert(sizeof(struct tls_binding) == 80, "the binding is part of the protocol");

struct tls {
	/* The caller sets these, and zeroes the rest. */
	bool is_server;
	const struct gyre_credentials *credentials;
	const char *host; /* on a client: that of the rail */
	struct tls_binding binding;

	/* Once it is done. */
	bool done;
	struct client_identity client; /* on a server */
	struct seal *seal;             /* the caller's to take; NULL if the binding says so */

	int refusal; /* the error of a callback that has ended the handshake, or 0 */
	SSL *ssl;
};

/*
 * Takes the peer's flight of `*length` bytes, which for a client's first step is 0, and puts its
 * own in their place. The buffer has FLIGHT_BYTES_MAX. A client that is done has nothing more to
 * send.
 *
 * -EACCES: the peer has not proved what it must. -EBADMSG: the handshake has been changed on its
 * way, or the peer speaks no TLS. -ENOMEM. -EMSGSIZE: the certificates are too long.
 */
int tls_step(struct tls *tls, uint8_t *flight, uint32_t *length);

/* Frees OpenSSL's state, and leaves the results. It may be repeated. */
void tls_end(struct tls *tls);
