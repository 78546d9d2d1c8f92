/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Times 4 KiB random writes to a block target, one at a time: alone, and then while another channel
 * keeps a write of 1 MiB in flight. Prints a Markdown row for each.
 * Usage: latency ADDRESS HALF_SIZE SECONDS LABEL
 */
#include "support.h"

#include "histogram.h"
#include "latch.h"

#define SMALL_BYTES (4U << 10)
#define LARGE_BYTES (1U << 20)
#define WARM_UP_NS  (200 * GYRE_MSEC)

/* Writes that follow each other, in a half of the target that no other stream uses. */
struct stream {
	struct gyre_channel *channel;
	struct iovec data;
	uint64_t base;
	uint64_t sent_at;
	struct histogram times;
	struct latch over;
};

static uint64_t half_size, from, until;

static void on_result(const struct gyre_result *result, void *arg);

static void send_next(void *arg)
{
	struct stream *stream = arg;
	size_t length = stream->data.iov_len;
	uint64_t offset = stream->base + (uint64_t)random() % (half_size / length) * length;
	struct block_args args = { .offset = offset, .length = length };
	struct gyre_call call = {
		.method = BLOCK_WRITE,
		.args = &args,
		.args_len = sizeof(args),
		.payload = &stream->data,
		.payload_count = 1,
	};

	stream->sent_at = gyre_now();
	must(gyre_call_start(stream->channel, &call, on_result, stream, NULL));
}

static void on_result(const struct gyre_result *result, void *arg)
{
	struct stream *stream = arg;
	int error = result->error ?: result->status;
	uint64_t now = gyre_now();

	if (stream->sent_at >= from)
		histogram_add(&stream->times, now - stream->sent_at);
	if (error || now >= until)
		latch_done(error, &stream->over);
	else
		send_next(stream);
}

static void measure(struct stream *streams, unsigned count, double seconds, const char *label)
{
	const struct histogram *small = &streams[0].times;

	from = gyre_now() + WARM_UP_NS;
	until = from + (uint64_t)(seconds * GYRE_SEC);
	for (struct stream *stream = streams; stream < streams + count; stream++) {
		stream->times = (struct histogram){ 0 };
		latch_init(&stream->over);
		gyre_reactor_post_wait(gyre_channel_reactor(stream->channel), send_next, stream);
	}
	for (struct stream *stream = streams; stream < streams + count; stream++) {
		int error = latch_wait(&stream->over);

		if (error)
			errx(EXIT_FAILURE, "a write failed: %s", strerror(-error));
	}
	printf("| %s | %s | %.0f | %.0f | %.0f | %.0f | %.0f |\n", label,
	       count == 1 ? "alone" : "beside 1 MiB writes", (double)small->count,
	       histogram_quantile(small, 0.5) / GYRE_USEC,
	       histogram_quantile(small, 0.99) / GYRE_USEC,
	       histogram_quantile(small, 0.999) / GYRE_USEC,
	       (double)streams[1].times.count / seconds);
}

int main(int argc, char **argv)
{
	static struct stream streams[2];
	static char bytes[LARGE_BYTES];

	if (argc != 5 || (half_size = strtoull(argv[2], NULL, 10)) < LARGE_BYTES)
		errx(2, "give ADDRESS, HALF_SIZE, SECONDS and LABEL");

	struct gyre *gyre = runtime_start();

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char)random();
	for (unsigned i = 0; i < 2; i++) {
		streams[i].data = (struct iovec){ bytes, i ? LARGE_BYTES : SMALL_BYTES };
		streams[i].base = i * half_size;
		must(gyre_channel_open(gyre_reactor_at(gyre, 0), argv[1], NULL,
				       &streams[i].channel));
	}
	for (unsigned count = 1; count <= 2; count++)
		measure(streams, count, strtod(argv[3], NULL), argv[4]);
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
