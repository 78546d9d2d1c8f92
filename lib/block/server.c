/* SPDX-License-Identifier: BSD-3-Clause */

/* The server: it gives each session to the target that it names, and each request to a worker. */
#include "block/internal.h"

#include <stdlib.h>
#include <sys/param.h>

/* Reads have their own requests and buffers, and so go on while changes wait for a mirror. */
enum {
	CLASS_CHANGE,
	CLASS_READ,
};

/* Under the lock. */
static struct block_target *find(const struct block_server *server, const char *name)
{
	struct block_target *target;

	LIST_FOREACH(target, &server->targets, entry) {
		if (*name ? strcmp(name, target->opts.name) == 0 : target->opts.is_default)
			break;
	}
	return target;
}

int server_add(struct block_target *target)
{
	const struct block_target_opts *opts = &target->opts;
	struct block_server *server = target->server;

	if (strlen(opts->name) >= BLOCK_NAME_MAX || (!*opts->name && !opts->is_default)) {
		block_say(&opts->log, "an export's name must have from 1 to %u bytes",
			  BLOCK_NAME_MAX - 1);
		return -EINVAL;
	}
	pthread_mutex_lock(&server->lock);

	bool name_is_taken = *opts->name && find(server, opts->name);
	bool default_is_taken = opts->is_default && find(server, "");

	if (!name_is_taken && !default_is_taken)
		LIST_INSERT_HEAD(&server->targets, target, entry);
	pthread_mutex_unlock(&server->lock);
	if (name_is_taken)
		block_say(&opts->log, "there is an export named \"%s\" already", opts->name);
	else if (default_is_taken)
		block_say(&opts->log, "there is a default export already");
	return name_is_taken || default_is_taken ? -EEXIST : 0;
}

void server_remove(struct block_target *target)
{
	pthread_mutex_lock(&target->server->lock);
	LIST_REMOVE(target, entry);
	pthread_mutex_unlock(&target->server->lock);
}

static int decode_hello(const void *bytes, size_t length, struct block_hello *hello)
{
	*hello = (struct block_hello){ 0 };
	if (length == 0)
		return 0;
	memcpy(hello, bytes, MIN(length, sizeof(*hello)));
	return length < BLOCK_HELLO_SHORT || hello->magic != BLOCK_MAGIC ||
			       hello->name[BLOCK_NAME_MAX - 1] != '\0'
		       ? -EPROTO
		       : 0;
}

/* A target that is found lives on for this turn, since its closing must visit this reactor. */
static int find_worker(struct block_server *server, const char *name, int shard,
		       struct worker **worker)
{
	pthread_mutex_lock(&server->lock);

	struct block_target *target = find(server, name);
	int error = !target ? -ENOENT : !target->admits_sessions ? -EAGAIN : 0;

	pthread_mutex_unlock(&server->lock);
	if (!error)
		*worker = &target->workers[shard];
	return error;
}

static int on_open(struct gyre_session *handle, const void *greeting, size_t length, void *server)
{
	struct block_hello hello;
	struct worker *worker = NULL;
	int error = decode_hello(greeting, length, &hello)
			    ?: find_worker(server, hello.name, gyre_session_shard(handle), &worker);

	if (error)
		return error;
	if (hello.retired) {
		if (block_throttle_passes(&worker->target->refusals))
			block_say(&worker->target->opts.log,
				  "refused the primary at %s: it runs release 0.1 of Gyre; upgrade "
				  "it",
				  gyre_session_peer(handle));
		return -EPROTONOSUPPORT;
	}
	if (hello.size && hello.size != worker->view.info.size)
		return -ERANGE;

	struct session *session = malloc(sizeof(*session));

	if (!session)
		return -ENOMEM;
	*session = (struct session){ .worker = worker,
				     .handle = handle,
				     .greeting = worker->view.info };
	LIST_INSERT_HEAD(&worker->sessions, session, entry);
	gyre_session_set_user(handle, session);
	return gyre_session_greet(handle, &session->greeting, sizeof(session->greeting));
}

static void on_close(struct gyre_session *handle, int error, void *server)
{
	struct session *session = gyre_session_user(handle);

	if (session->worker)
		LIST_REMOVE(session, entry);
	free(session);
}

static void handle(struct gyre_request *request, void *server)
{
	const struct session *session = gyre_session_user(gyre_request_session(request));
	struct worker *worker = session->worker;
	uint32_t method = gyre_request_method(request);

	if (!worker)
		gyre_reply(request, &(struct gyre_reply){ .status = -ESHUTDOWN });
	else if (method == BLOCK_INFO)
		gyre_reply(request, &(struct gyre_reply){ .args = &worker->view.info,
							  .args_len = sizeof(worker->view.info) });
	else if (method == BLOCK_STATE || method == BLOCK_JOIN)
		steward_take_errand(worker, request);
	else
		worker_take_io(worker, request, method);
}

static int create_transport(struct block_server *server)
{
	const uint32_t harmless = GYRE_METHOD_IDEMPOTENT;
	uint32_t fills = server->opts.reads_fill ? GYRE_METHOD_FILLS_REPLY : 0;
	const struct gyre_method methods[] = {
		{ BLOCK_INFO, harmless, "info", handle, .class_id = CLASS_READ },
		{ BLOCK_READ, harmless | fills, "read", handle, .class_id = CLASS_READ },
		{ BLOCK_WRITE, 0, "write", handle, .class_id = CLASS_CHANGE },
		{ BLOCK_FLUSH, harmless, "flush", handle, .class_id = CLASS_CHANGE },
		{ BLOCK_TRIM, 0, "trim", handle, .class_id = CLASS_CHANGE },
		{ BLOCK_ZERO, 0, "zero", handle, .class_id = CLASS_CHANGE },
		{ BLOCK_SUM, harmless, "sum", handle, .class_id = CLASS_READ },
		{ BLOCK_STATE, harmless, "state", handle, .class_id = CLASS_READ },
		/* Its version keeps it from taking effect twice. */
		{ BLOCK_JOIN, harmless, "join", handle, .class_id = CLASS_READ },
	};
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = sizeof(methods) / sizeof(*methods);
	opts.arg = server;
	opts.max_payload = BLOCK_TRANSFER_MAX;
	opts.depth = opts.max_requests = CLASS_REQUESTS;
	opts.credentials = server->opts.security.credentials;
	opts.link.unsealed = server->opts.security.unsealed;
	opts.manual_join = true;
	opts.on_open = on_open;
	opts.on_close = on_close;
	return gyre_server_create(server->opts.gyre, &opts, &server->transport);
}

int block_server_create(const struct block_server_opts *opts, struct block_server **result)
{
	size_t reactors_size = opts->reactor_count * sizeof(*opts->reactors);
	struct block_server *server = malloc(sizeof(*server) + reactors_size);

	if (!server)
		return -ENOMEM;
	*server = (struct block_server){ .opts = *opts, .lock = PTHREAD_MUTEX_INITIALIZER };
	server->opts.reactors = memcpy(server->reactors, opts->reactors, reactors_size);
	gyre_credentials_hold(opts->security.credentials);

	int error = create_transport(server);

	for (unsigned i = 0; i < opts->reactor_count && !error; i++)
		error = gyre_server_join(server->transport, server->reactors[i], NULL);
	if (error)
		block_server_close(server, 0);
	else
		*result = server;
	return error;
}

struct gyre_server *block_server_transport(const struct block_server *server)
{
	return server->transport;
}

void block_server_set_credentials(struct block_server *server, struct gyre_credentials *credentials)
{
	struct block_target *target;

	gyre_server_set_credentials(server->transport, gyre_credentials_hold(credentials));
	gyre_credentials_release(server->opts.security.credentials);
	server->opts.security.credentials = credentials;
	LIST_FOREACH(target, &server->targets, entry) {
		for_each_mirror(mirror, target) {
			block_client_set_credentials(mirror->control, credentials);
			for (unsigned i = 0; i < target->worker_count; i++)
				block_client_set_credentials(
					target->workers[i].clients[mirror - target->mirrors],
					credentials);
		}
	}
}

int block_server_close(struct block_server *server, uint64_t drain_ns)
{
	struct block_target *target;
	struct latch closed;
	int drain_error = 0, error = 0;

	latch_init(&closed);
	if (server->transport)
		drain_error = gyre_server_close(server->transport, drain_ns, latch_done, &closed)
				      ?: latch_wait(&closed);
	while ((target = LIST_FIRST(&server->targets)))
		error = block_target_close(target) ?: error;
	gyre_credentials_release(server->opts.security.credentials);
	free(server);
	return error ?: drain_error;
}
