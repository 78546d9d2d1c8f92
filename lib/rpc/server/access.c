/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Who may use a server: its credentials, and the methods that are kept to certain identities.
 *
 * Each shard has its own hold on the credentials, and learns of new ones by a job. It then ends the
 * sessions that they do not admit, and judges every later PROOF by them. So a key that is removed
 * during a handshake gets no session either.
 */
#include <stdlib.h>

#include "env/log.h"
#include "rpc/server/server.h"

/* In a shard's `shared.credentials`, where NULL is a value like any other. */
static struct gyre_credentials unchanged;

static void release_unless_unchanged(struct gyre_credentials *credentials)
{
	if (credentials != &unchanged)
		gyre_credentials_release(credentials);
}

static void take_new_credentials(struct job *job)
{
	struct shard *shard = container_of(job, struct shard, shared.rekey);
	struct gyre_credentials *credentials =
		atomic_exchange(&shard->shared.credentials, &unchanged);
	struct gyre_session *session;

	if (credentials == &unchanged)
		return;
	gyre_credentials_release(shard->credentials);
	shard->credentials = credentials;
	LIST_FOREACH(session, &shard->sessions, entry) {
		if (!session_is_alive(session) ||
		    credentials_admit(credentials, &session->identity))
			continue;
		log_line(GYRE_LOG_NOTICE, "%s: the server's keys have changed, so its session ends",
			 session_label(session).text);
		session_end(session, -EKEYREVOKED);
	}
}

void access_init_shard(struct shard *shard)
{
	shard->credentials = gyre_credentials_hold(shard->server->control.credentials);
	shard->shared.credentials = &unchanged;
	shard->shared.rekey.run = take_new_credentials;
}

void access_fini_shard(struct shard *shard)
{
	gyre_credentials_release(shard->credentials);
	release_unless_unchanged(shard->shared.credentials);
}

struct replacement {
	struct gyre_server *server;
	struct gyre_credentials *credentials;
};

/* A shard is told of its unlisting by a later job, and so is still there for this one. */
static int replace_credentials(void *arg)
{
	const struct replacement *replacement = arg;
	struct server_control *control = &replacement->server->control;
	struct gyre_credentials *old = control->credentials;

	control->credentials = gyre_credentials_hold(replacement->credentials);
	gyre_credentials_release(old);
	for (unsigned i = 0; i < control->shard_limit; i++) {
		struct shard *shard = control->shards[i];

		if (!shard)
			continue;
		release_unless_unchanged(atomic_exchange(
			&shard->shared.credentials, gyre_credentials_hold(control->credentials)));
		reactor_post(shard->reactor, &shard->shared.rekey);
	}
	return 0;
}

void gyre_server_set_credentials(struct gyre_server *server, struct gyre_credentials *credentials)
{
	control_call(server->config.gyre->control, replace_credentials,
		     &(struct replacement){ server, credentials });
}

void gyre_server_set_keys(struct gyre_server *server, const void *first, const void *second)
{
	struct gyre_credentials *credentials;

	if (credentials_from_keys(first, second, &credentials) != 0) {
		log_line(GYRE_LOG_ERROR, "a server admits nobody until its keys are set again: %s",
			 gyre_last_error());
		credentials = credentials_for_nobody();
	}
	gyre_server_set_credentials(server, credentials);
	gyre_credentials_release(credentials);
}

int access_restrict(struct method *method, const char *const *identities)
{
	size_t count = 0;

	while (identities[count])
		count++;
	method->allowed = calloc(count + 1, sizeof(*method->allowed));
	if (!method->allowed)
		return fail_errno("cannot allocate a method's identities");
	for (; method->allowed_count < count; method->allowed_count++) {
		const char *name = identities[method->allowed_count];

		if (!identity_set_name(&method->allowed[method->allowed_count], name, strlen(name)))
			return fail(
				-EINVAL,
				"method %u is kept to \"%.140s\", but an identity has at most %u "
				"printable ASCII characters",
				method->number, name, GYRE_IDENTITY_MAX - 1);
	}
	return 0;
}

void access_grant(struct gyre_session *session)
{
	const struct server_config *config = &session->shard->server->config;
	const char *name = gyre_session_identity(session);

	for (size_t i = 0; name && i < config->opts.method_count; i++) {
		const struct method *method = &config->methods[i];

		for (size_t n = 0; n < method->allowed_count; n++) {
			if (strcmp(method->allowed[n].name, name) == 0)
				method_set_add(&session->granted, method->number);
		}
	}
}

const struct method *access_find_method(struct server_slot *slot, uint32_t number)
{
	const struct gyre_session *session = slot->session;
	const struct method *method =
		number < GYRE_METHODS ? session->shard->server->config.by_number[number] : NULL;

	if (method && method_set_has(&session->granted, number))
		return method;
	server_slot_cancel(slot, method ? -EACCES : -ENOSYS);
	return NULL;
}

const char *gyre_session_identity(const struct gyre_session *session)
{
	return session->identity.kind == PROVED_NOTHING ? NULL : session->identity.name;
}
