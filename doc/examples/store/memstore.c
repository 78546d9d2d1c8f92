/* SPDX-License-Identifier: BSD-3-Clause */

/* memstore.c: a server that keeps objects in memory. */
#include "objects.h"

static void put(struct gyre_request *request, void *arg)
{
	size_t length = gyre_request_payload_len(request);
	const char *name = name_of(request);
	struct object *object;

	if (!name)
		return;
	object = malloc(sizeof(*object) + length);
	if (!object) {
		gyre_reply_error(request, -ENOMEM, "the store is full");
		return;
	}
	object->data = (struct iovec){ object + 1, length };
	gyre_request_read(request, 0, object->data.iov_base, length);
	if (add(object, name)) {
		gyre_reply(request, NULL);
	} else {
		free(object);
		gyre_reply_error(request, -EEXIST, "%s exists already", name);
	}
}

static void get(struct gyre_request *request, void *arg)
{
	const char *name = name_of(request);
	const struct object *object;

	if (!name)
		return;
	object = find(name);
	if (object)
		gyre_reply(request, &(struct gyre_reply){ .payload = object->data.iov_base,
							  .payload_len = object->data.iov_len });
	else
		gyre_reply_error(request, -ENOENT, "there is no object %s", name);
}

int main(int argc, char **argv)
{
	const struct gyre_method methods[] = {
		{ .number = PUT, .name = "put", .handler = put },
		{ .number = GET, .name = "get", .handler = get, .flags = GYRE_METHOD_IDEMPOTENT },
	};

	if (argc != 2)
		errx(2, "usage: memstore ADDRESS");
	serve(start(), argv[1], methods, 2);
}
