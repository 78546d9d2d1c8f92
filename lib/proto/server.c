/* SPDX-License-Identifier: BSD-3-Clause */

#include "server.h"

#include <stdlib.h>

#define OPTS_BYTES_MAX      4096U
#define ARENAS_MAX          1024U
#define DEFAULT_MAX_PAYLOAD (16U << 20) /* as in struct gyre_server_opts */

/* Its arguments are a service's full name, and its reply's payload is a FileDescriptorSet. */
#define REFLECTION_METHOD "gyre.describe"

void gyre_proto_opts_init(struct gyre_proto_opts *opts, size_t size)
{
	struct gyre_proto_opts defaults = {
		.size = size,
		.max_message = GYRE_PROTO_MESSAGE_MAX,
		.arenas = 4,
		.reply_bytes = (size_t)256 << 20,
		.reflection = true,
	};

	memset(opts, 0, size);
	memcpy(opts, &defaults, MIN(size, sizeof(defaults)));
}

/* Copies an option struct, which starts with its size, over its defaults. */
static int import_opts(void *opts, size_t size, const void *given, const char *name)
{
	size_t given_size = given ? *(const size_t *)given : 0;

	if (!given)
		return 0;
	if (given_size < sizeof(size_t) || given_size > OPTS_BYTES_MAX)
		return fail(-EINVAL, "a struct %s must be filled by %s_init() first", name, name);
	for (size_t i = size; i < given_size; i++) {
		if (((const char *)given)[i])
			return fail(-EINVAL, "a struct %s has an option of a later Gyre", name);
	}
	memcpy(opts, given, MIN(size, given_size));
	*(size_t *)opts = size;
	return 0;
}

static int settle_limits(struct gyre_proto_opts *opts, struct gyre_server_opts *server_opts)
{
	if (opts->max_message == 0 || opts->max_message > GYRE_PAYLOAD_MAX)
		return fail(-EINVAL, "max_message is %zu, and must be from 1 to %u",
			    opts->max_message, GYRE_PAYLOAD_MAX);
	opts->arena_bytes = opts->arena_bytes ?: arena_bytes_for(opts->max_message);
	if (opts->arenas == 0 || opts->arenas > ARENAS_MAX || opts->arena_bytes < ARENA_BYTES_MIN)
		return fail(-EINVAL, "there must be 1 to %u arenas, of at least %zu bytes",
			    ARENAS_MAX, ARENA_BYTES_MIN);
	if (server_opts->max_payload == 0 && opts->max_message > DEFAULT_MAX_PAYLOAD)
		server_opts->max_payload = opts->max_message;
	return 0;
}

static void server_free(void *arg)
{
	struct typed_server *server = arg;

	for (unsigned i = 0; i < GYRE_CLASSES; i++)
		arenas_destroy(&server->arenas[i], server->opts.arena_bytes);
	free(server);
}

static void describe(struct gyre_request *request, void *arg)
{
	const struct typed_server *server = arg;
	size_t length;
	const char *name = gyre_request_args(request, &length);

	for (size_t i = 0; i < server->binding_count; i++) {
		const struct gyre_proto_schema *schema = server->bindings[i].schema;

		if (strlen(schema->name) == length && memcmp(schema->name, name, length) == 0) {
			gyre_reply_lend(request, NULL, &schema->files, 1, NULL, NULL);
			return;
		}
	}
	gyre_reply_error(request, GYRE_CODE_NOT_FOUND, "the server has no service %.*s",
			 (int)length, name);
}

static int bind_service(struct typed_server *server, const struct gyre_service *service, void *arg)
{
	for (size_t i = 0; i < service->schema->method_count; i++) {
		struct binding *binding = &server->bindings[server->binding_count];

		*binding = (struct binding){
			.server = server,
			.schema = service->schema,
			.method = &service->schema->methods[i],
			.arg = service->arg ?: arg,
			.identities = service->identities,
		};
		memcpy(&binding->handler,
		       (const char *)service->handlers + i * sizeof(binding->handler),
		       sizeof(binding->handler));
		if (!binding->handler)
			continue;
		server->binding_count++;
		if (arenas_create(&server->arenas[binding->method->class_id], server->opts.arenas,
				  server->opts.arena_bytes))
			return -ENOMEM;
	}
	return 0;
}

/* The application's raw methods, and behind them ours. */
struct table {
	struct gyre_method *methods;
	size_t count;
	uint32_t last_number; /* that one of ours has got */
};

static bool has_number(const struct table *table, uint32_t number)
{
	for (size_t i = 0; i < table->count; i++) {
		if (table->methods[i].number == number)
			return true;
	}
	return false;
}

static int table_add(struct table *table, struct gyre_method method)
{
	for (size_t i = 0; i < table->count; i++) {
		if (table->methods[i].name && strcmp(table->methods[i].name, method.name) == 0)
			return fail(-EINVAL, "the server would have %s twice", method.name);
	}
	do {
		if (table->last_number == 0)
			return fail(-EINVAL, "a server can have at most %u methods",
				    GYRE_METHOD_PING);
	} while (has_number(table, --table->last_number));
	method.number = table->last_number;
	table->methods[table->count++] = method;
	return 0;
}

static int add_methods(struct table *table, struct typed_server *server)
{
	uint32_t lowest_class = GYRE_CLASSES - 1;
	int error = 0;

	for (size_t i = 0; i < server->binding_count && !error; i++) {
		struct binding *binding = &server->bindings[i];
		const struct gyre_proto_method *method = binding->method;

		lowest_class = MIN(lowest_class, method->class_id);
		error = table_add(table, (struct gyre_method){ .flags = method->flags,
							       .name = method->name,
							       .handler = request_dispatch,
							       .class_id = method->class_id,
							       .arg = binding,
							       .identities = binding->identities });
	}
	if (error || !server->opts.reflection || server->binding_count == 0)
		return error;
	/* With these flags and this class it needs no reserve of its own. */
	return table_add(table, (struct gyre_method){
					.flags = GYRE_METHOD_IDEMPOTENT | GYRE_METHOD_OWN_MEMORY,
					.name = REFLECTION_METHOD,
					.handler = describe,
					.class_id = lowest_class,
					.arg = server,
				});
}

static int create(struct typed_server *typed, struct gyre_server_opts *opts,
		  struct gyre_server **server)
{
	struct table table = {
		.methods = calloc(opts->method_count + typed->binding_count + 1,
				  sizeof(*table.methods)),
		.count = opts->method_count,
		.last_number = GYRE_METHOD_PING,
	};

	if (!table.methods)
		return fail(-ENOMEM, "there is no memory for a server's methods");
	if (table.count > 0)
		memcpy(table.methods, opts->methods, table.count * sizeof(*table.methods));

	int error = add_methods(&table, typed);

	opts->methods = table.methods;
	opts->method_count = table.count;
	error = error ?: gyre_server_create(typed->gyre, opts, server);
	free(table.methods);
	return error;
}

int gyre_proto_server_create(struct gyre *gyre, const struct gyre_service *services, size_t count,
			     const struct gyre_proto_opts *given_proto_opts,
			     const struct gyre_server_opts *given_opts, struct gyre_server **server)
{
	struct gyre_proto_opts proto_opts;
	struct gyre_server_opts opts;
	size_t methods = 0;

	gyre_proto_opts_init(&proto_opts, sizeof(proto_opts));
	gyre_server_opts_init(&opts, sizeof(opts));

	int error = import_opts(&proto_opts, sizeof(proto_opts), given_proto_opts, "gyre_proto_opts")
			    ?: import_opts(&opts, sizeof(opts), given_opts, "gyre_server_opts")
			    ?: settle_limits(&proto_opts, &opts);

	if (error)
		return error;
	if (opts.method_count > 0 && !opts.methods)
		return fail(-EINVAL, "the options have a method_count, but no methods");
	for (size_t i = 0; i < count; i++) {
		if (!services || !services[i].schema || !services[i].handlers)
			return fail(-EINVAL, "service %zu lacks its schema or its handlers", i);
		methods += services[i].schema->method_count;
	}

	struct typed_server *typed = calloc(1, sizeof(*typed) + methods * sizeof(struct binding));

	if (!typed)
		return fail(-ENOMEM, "there is no memory for a typed server");
	typed->gyre = gyre;
	typed->opts = proto_opts;
	for (size_t i = 0; i < count && !error; i++)
		error = bind_service(typed, &services[i], opts.arg);
	error = error ?: create(typed, &opts, server);
	if (error)
		server_free(typed);
	else
		gyre_server_on_free(*server, server_free, typed);
	return error;
}
