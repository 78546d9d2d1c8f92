/* SPDX-License-Identifier: BSD-3-Clause */

/* A listing as a stream. The server sends until the reader is behind, and goes on when told. */
#include "example.h"

#define KEYS 20000

static uint64_t received;
static sem_t finished;

static void send_more(struct gyre_stream *stream, void *arg)
{
	uint64_t *next = arg;

	for (; *next < KEYS; ++*next) {
		char key[32];
		int length = snprintf(key, sizeof(key), "key-%" PRIu64, *next);
		const struct gyre_reply message = { .payload = key, .payload_len = (size_t)length };

		if (gyre_stream_send(stream, &message) == -EAGAIN)
			return; /* this runs again when there is room */
	}
	gyre_stream_end(stream, 0, "that is all");
}

static void forget(int error, void *next)
{
	free(next);
}

/* The arguments say where to begin, so that a reader can go on at this server's successor. */
static void list(struct gyre_request *request, void *arg)
{
	uint64_t *next = allocate(sizeof(*next));

	*next = *(const uint64_t *)gyre_request_args(request, NULL);
	if (gyre_stream_accept(request, send_more, forget, next, NULL) != 0)
		free(next);
}

/* These messages are short. A long one's payload is only in `result->buffers`. */
static void on_message(const struct gyre_result *result, void *arg)
{
	if (received++ % 10000 == 0)
		printf("%.*s\n", (int)result->payload_len, (const char *)result->payload);
}

static void open_reader(void *channel);

static void on_end(const struct gyre_result *result, void *channel)
{
	if (result->error == -ESHUTDOWN || result->error == -ECONNRESET) {
		open_reader(channel); /* the server has drained, or restarted */
		return;
	}
	if (result->error || result->status)
		errx(1, "%s", result->error ? result->cause : result->text);
	printf("%" PRIu64 " keys: %s\n", received, result->text);
	sem_post(&finished);
}

static void open_reader(void *channel)
{
	struct gyre_call call = { .method = 1, .args = &received, .args_len = sizeof(received) };

	must(gyre_reader_open(channel, &call, on_message, on_end, channel, NULL));
}

int main(void)
{
	const struct gyre_method method = {
		.number = 1,
		.flags = GYRE_METHOD_STREAM,
		.handler = list,
	};
	struct gyre *gyre = start();
	struct gyre_channel *channel = serve(gyre, server_opts(&method, 1));

	sem_init(&finished, 0, 0);
	must(gyre_reactor_post(NULL, gyre_channel_reactor(channel), open_reader, channel));
	sem_wait(&finished);
	must(gyre_stop(gyre, 10 * GYRE_SEC));
}
