/* SPDX-License-Identifier: BSD-3-Clause */

/* inplace.c: a server whose payloads move straight into and out of its own memory. */
#include "objects.h"

static char space[64 << 20];
static size_t used;

/* A put whose handler has returned, and whose payload is on its way. */
struct arrival {
	struct object object;
	struct gyre_request *request;
	const char *name; /* lies in the request, so it is valid until the reply */
};

static void on_fetched(int error, void *arg)
{
	struct arrival *arrival = arg;

	if (!error && add(&arrival->object, arrival->name)) {
		gyre_reply(arrival->request, NULL);
		return;
	}
	/* A request is answered even if its caller has stopped waiting. */
	if (error)
		gyre_reply_error(arrival->request, error, "the payload has not arrived");
	else
		gyre_reply_error(arrival->request, -EEXIST, "%s exists already", arrival->name);
	free(arrival);
}

static void put(struct gyre_request *request, void *arg)
{
	size_t length = gyre_request_payload_len(request);
	const char *name = name_of(request);
	struct arrival *arrival;
	int error;

	if (!name)
		return;
	arrival = length <= sizeof(space) - used ? malloc(sizeof(*arrival)) : NULL;
	if (!arrival) {
		gyre_reply_error(request, -ENOSPC, "the store is full");
		return;
	}
	*arrival = (struct arrival){ { .data = { space + used, length } }, request, name };
	used += length;
	error = gyre_request_fetch(request, &arrival->object.data, 1, on_fetched, arrival);
	if (error)
		on_fetched(error, arrival);
}

static void on_released(int error, void *object)
{
	/* A store that can delete objects would keep this one pinned until now. */
}

static void get(struct gyre_request *request, void *arg)
{
	const char *name = name_of(request);
	struct object *object;

	if (!name)
		return;
	object = find(name);
	if (object)
		gyre_reply_lend(request, NULL, &object->data, 1, on_released, object);
	else
		gyre_reply_error(request, -ENOENT, "there is no object %s", name);
}

int main(int argc, char **argv)
{
	const uint32_t own = GYRE_METHOD_OWN_MEMORY;
	const struct gyre_method methods[] = {
		{ .number = PUT, .handler = put, .flags = own },
		{ .number = GET, .handler = get, .flags = own | GYRE_METHOD_IDEMPOTENT },
	};
	struct gyre *gyre = start();

	if (argc != 2)
		errx(2, "usage: inplace ADDRESS");
	must(gyre_memory_register(gyre, space, sizeof(space)));
	serve(gyre, argv[1], methods, 2);
}
