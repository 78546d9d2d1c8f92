/* SPDX-License-Identifier: BSD-3-Clause */

/* The caller does not know how long an object is. The handler asks for room once it does. */
#include "example.h"

static struct object {
	const char *key;
	size_t length;
} objects[] = { { "note", 100 }, { "film", 1000000 } };

static void on_room(struct gyre_request *request, const struct iovec *room, size_t count, void *arg)
{
	const struct object *object = arg;

	if (!room) { /* the caller has gone */
		gyre_reply(request, NULL);
		return;
	}
	for (size_t i = 0; i < count; i++) /* stands for a read from a disk */
		memset(room[i].iov_base, 'x', room[i].iov_len);
	gyre_reply(request, &(struct gyre_reply){ .payload_len = object->length });
}

static void get(struct gyre_request *request, void *arg)
{
	size_t length;
	const char *key = gyre_request_args(request, &length);

	for (struct object *object = objects; object < objects + 2; object++) {
		if (length == strlen(object->key) && memcmp(key, object->key, length) == 0) {
			/* If the caller does not take so much, this fails the call. */
			gyre_request_reserve(request, object->length, on_room, object);
			return;
		}
	}
	gyre_reply_error(request, -ENOENT, "no such object");
}

static void show(struct gyre_channel *channel, const char *key)
{
	const struct gyre_call call = {
		.method = 1, .flags = GYRE_CALL_ANY_REPLY, .args = key, .args_len = strlen(key)
	};
	const struct gyre_buffers *object = ask(channel, &call).buffers;
	char last = '?';

	gyre_buffers_read(object, object->length - 1, &last, 1);
	printf("%s: %zu bytes in %zu piece(s), ending in %c\n", key, object->length, object->count,
	       last);
	gyre_buffers_free(object); /* a blocking call has kept them */
}

int main(void)
{
	const struct gyre_method method = {
		.number = 1,
		.flags = GYRE_METHOD_RESERVES,
		.handler = get,
	};
	struct gyre *gyre = start();
	struct gyre_channel *channel = serve(gyre, server_opts(&method, 1));

	show(channel, "note");
	show(channel, "film");
	must(gyre_stop(gyre, 10 * GYRE_SEC));
}
