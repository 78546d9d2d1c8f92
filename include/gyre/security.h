/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Credentials: the keys or the certificate with which a channel and a server prove themselves to
 * each other, in a TLS 1.3 handshake. Their traffic on TCP and RDMA is then sealed, which is to say
 * encrypted and authenticated. A client's identity is the name of its key or of its certificate.
 */
#ifndef GYRE_SECURITY_H
#define GYRE_SECURITY_H

#include <gyre/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The bytes of an identity, with its NUL. It consists of printable ASCII characters. */
#define GYRE_IDENTITY_MAX 128U

/* A pre-shared key. The struct never grows, since it comes in an array. */
struct gyre_key {
	/*
	 * The key's name, which is no secret, and must be the same at both ends. NULL means "",
	 * which is also the name of a key that is given as the option `key`.
	 */
	const char *name;
	/* Set one of these: GYRE_KEY_BYTES random bytes, or the path of a file with just those. */
	const void *bytes;
	const char *file;
};

struct gyre_credentials_opts {
	size_t size;
	/*
	 * A server admits a client that has any of these keys. Several may have the same name, as
	 * they do during a rotation. A channel uses the first key, unless it has a certificate.
	 */
	const struct gyre_key *keys;
	size_t key_count;
	/*
	 * PEM files, all three or none: this side's certificate, followed by any intermediate ones;
	 * its private key, without a passphrase; and the authorities that may have signed the
	 * peer's. A client's identity is its common name, or else its first DNS or URI name.
	 */
	const char *certificate_file;
	const char *private_key_file;
	const char *authority_file;
	/*
	 * For a channel: the DNS name or IP address that must be among the subject alternative
	 * names of the server's certificate. Default NULL: the host in the rail's address.
	 */
	const char *server_name;
};

void gyre_credentials_opts_init(struct gyre_credentials_opts *opts, size_t size);

/*
 * Reads the files, and makes credentials that never change. Any number of channels and servers may
 * share them. The log gets a warning for a secret in a file that other users can read. Any thread,
 * also without a runtime; it blocks.
 *
 * Credentials may have neither a key nor a certificate. A server with those admits nobody, and a
 * channel refuses them.
 *
 * -EINVAL: a bad name, or a file that does not hold what it should. -ENOENT and the like. -ENOMEM.
 */
int gyre_credentials_create(const struct gyre_credentials_opts *opts,
			    struct gyre_credentials **credentials);

/*
 * Credentials are reference-counted. Their creator has one reference, and each channel or server
 * that uses them takes its own. gyre_credentials_hold() takes a reference and returns its argument.
 * gyre_credentials_release() drops one, and the last release wipes and frees the credentials. Both
 * accept NULL. Any thread.
 */
struct gyre_credentials *gyre_credentials_hold(struct gyre_credentials *credentials);
void gyre_credentials_release(struct gyre_credentials *credentials);

/*
 * Replaces a server's keys and certificate. With NULL, the server admits only clients that have no
 * credentials. In its next turn, each shard ends the sessions whose key or authority has been
 * removed, with -EKEYREVOKED. Any thread; it blocks briefly.
 */
void gyre_server_set_credentials(struct gyre_server *server, struct gyre_credentials *credentials);

/*
 * Replaces a channel's key or certificate, without failing any call. The server must keep the old
 * key until on_state reports the channel up with a `renewal` of 0. Reactor only.
 *
 * If the identity stays the same, the channel makes a new link while the old one is still in use,
 * and the session goes on. If the server refuses the new link, `renewal` says so, and the channel
 * keeps the old link and goes on trying.
 *
 * If the identity changes, the calls that have been sent finish in the old session, and its streams
 * end with -ECONNRESET. All other calls wait for a new session, so no call that starts from now on
 * runs as the old identity. If the server refuses the new session, the channel is down.
 *
 * NULL stands for no credentials. -EINVAL: the credentials have no key and no certificate.
 */
int gyre_channel_set_credentials(struct gyre_channel *channel,
				 struct gyre_credentials *credentials);

/*
 * Replaces the channel's greeting. The server's on_open sees it when the channel next needs a new
 * session. Reactor only. -EINVAL: it has more than GYRE_GREETING_MAX bytes.
 */
int gyre_channel_set_greeting(struct gyre_channel *channel, const void *greeting,
			      size_t greeting_len);

/*
 * Says whether only this host could reach a server that listens on `address`, as on shm:// and on
 * loopback. Any thread; it blocks while a name is looked up. -EINVAL. -EHOSTUNREACH.
 */
int gyre_address_is_local(const char *address, bool *is_local);

/*
 * The name that a session's client has proved, or NULL if the server asked for no proof. It never
 * changes, and is valid as long as the session is.
 */
const char *gyre_session_identity(const struct gyre_session *session);

#ifdef __cplusplus
}
#endif
#endif
