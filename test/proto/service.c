/* SPDX-License-Identifier: BSD-3-Clause */

#include "service.h"

#include <stdlib.h>
#include <unistd.h>

_Atomic int loans_out, streams_open;
_Atomic uint64_t messages_sent;

static uint8_t bytes[ORDER_BYTES_MAX];

__attribute__((constructor)) static void fill_bytes(void)
{
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i % 251);
}

uint8_t *ordered_bytes(void)
{
	return bytes;
}

static void echo(struct gyre_request *request, const Trial__Sample *sample, void *arg)
{
	struct gyre_attachment attachment = { 0 };

	attachment.iov = gyre_proto_attachment(request, &attachment.count);
	trial__trial__echo__reply(request, sample, &attachment);
}

struct fetch {
	struct gyre_request *request;
	const Trial__Sample *sample;
	struct iovec memory;
	char bytes[];
};

static void free_fetch(int error, void *fetch)
{
	free(fetch);
}

static void on_fetched(int error, void *arg)
{
	struct fetch *fetch = arg;
	struct gyre_attachment attachment = { &fetch->memory, 1, free_fetch, fetch };

	fetch->memory.iov_len = gyre_proto_attachment_len(fetch->request);
	if (error)
		gyre_reply_error(fetch->request, GYRE_CODE_CANCELLED, "the fetch has failed");
	if (error || trial__trial__echo_own__reply(fetch->request, fetch->sample, &attachment))
		free(fetch);
}

/* Its memory is longer than the attachment, as a disk's block may be. */
static void echo_own(struct gyre_request *request, const Trial__Sample *sample, void *arg)
{
	size_t size = gyre_proto_attachment_len(request) + 100;
	struct fetch *fetch = malloc(sizeof(*fetch) + size);

	*fetch = (struct fetch){ request, sample, { fetch->bytes, size } };

	int error = gyre_proto_fetch(request, &fetch->memory, 1, on_fetched, fetch);

	if (error)
		on_fetched(error, fetch);
}

static void count_return(int error, void *arg)
{
	loans_out--;
}

static void make(struct gyre_request *request, const Trial__Order *order, void *arg)
{
	struct iovec memory = { bytes, order->attachment_bytes };
	struct gyre_attachment attachment = { &memory, 1, order->lends ? count_return : NULL,
					      NULL };
	Trial__Sample sample = TRIAL__SAMPLE__INIT;
	bool lends = order->lends;

	if (order->code) {
		gyre_reply_error(request, (int32_t)order->code, "%s", order->text);
		return;
	}
	sample.text = order->text;
	sample.data = (ProtobufCBinaryData){ order->data_bytes, bytes };
	loans_out += lends;
	if (trial__trial__make__reply(request, &sample, &attachment))
		loans_out -= lends;
}

static void sleep_and_make(struct gyre_request *request, const Trial__Order *order, void *arg)
{
	for (uint32_t i = 0; i < order->sleep_ms && !gyre_request_cancelled(request); i++)
		usleep(1000);
	make(request, order, arg);
}

struct counter {
	Trial__Order order;
	uint32_t next;
};

static void send_more(struct gyre_stream *stream, void *arg)
{
	struct counter *counter = arg;
	struct iovec attachment = { bytes, counter->order.attachment_bytes };
	Trial__Sample sample = TRIAL__SAMPLE__INIT;

	sample.data = (ProtobufCBinaryData){ counter->order.data_bytes, bytes };
	for (; counter->next < counter->order.count; counter->next++, messages_sent++) {
		sample.number = counter->next;
		if (trial__trial__count__send(stream, &sample, &attachment, 1))
			return;
	}
	if (!counter->order.stays)
		gyre_stream_end(stream, (int32_t)counter->order.code,
				counter->order.code ? "that was all" : NULL);
}

static void free_counter(int error, void *counter)
{
	free(counter);
	streams_open--;
}

static void count(struct gyre_request *request, const Trial__Order *order, void *arg)
{
	struct counter *counter = malloc(sizeof(*counter));

	*counter = (struct counter){ .order = *order };
	streams_open++;
	if (gyre_stream_accept(request, send_more, free_counter, counter, NULL))
		free_counter(0, counter);
}

static void tell_time(struct gyre_request *request, const Google__Protobuf__Empty *none, void *arg)
{
	Google__Protobuf__Timestamp time = GOOGLE__PROTOBUF__TIMESTAMP__INIT;

	time.seconds = 86400;
	trial__second__delete__reply(request, &time, NULL);
}

const struct trial__trial__handlers trial_handlers = {
	.echo = echo,
	.echo_again = echo,
	.echo_own = echo_own,
	.echo_blocking = echo,
	.echo_high = echo,
	.make = make,
	.sleep = sleep_and_make,
	.count = count,
};

const struct trial__second__handlers second_handlers = { .delete_ = tell_time };
