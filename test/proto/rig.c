/* SPDX-License-Identifier: BSD-3-Clause */

#include "rig.h"

void hold_sample(struct gyre_request *request, const Trial__Sample *sample, void *arg)
{
	struct typed_server *server = arg;

	server->held_samples[server->held_count] = sample;
	server->held[server->held_count++] = request;
}

struct gyre *typed_runtime(void)
{
	struct gyre_opts opts = runtime_opts(48 * MIB);

	opts.small_percent = 10;
	return runtime_new(&opts);
}

struct gyre_proto_opts proto_opts(void)
{
	struct gyre_proto_opts opts;

	gyre_proto_opts_init(&opts, sizeof(opts));
	return opts;
}

void typed_server_close(struct typed_server *server)
{
	CHECK_OK(gyre_server_close(server->handle, NEVER, note_done, server->finished));
	server->handle = NULL;
}

static void typed_server_end(void *arg)
{
	struct typed_server *server = arg;

	for (unsigned i = 0; i < server->held_count; i++)
		gyre_reply(server->held[i], NULL);
	if (server->handle)
		typed_server_close(server);
	CHECK_OK(done_await(server->finished));
}

struct typed_server *typed_server_new(struct setting setting)
{
	struct typed_server *server = scratch(sizeof(*server));
	struct gyre_service services[] = {
		trial__trial__service(setting.handlers ?: &trial_handlers, server),
		trial__second__service(&second_handlers, NULL),
	};
	struct gyre_server_opts opts;

	services[0].identities = setting.identities;
	gyre_server_opts_init(&opts, sizeof(opts));
	if (setting.server_opts)
		opts = *setting.server_opts;
	opts.max_payload = opts.max_payload ?: TYPED_PAYLOAD_MAX;
	opts.workers = 2;
	server->reactor = reactor_in(setting.gyre);
	server->finished = done_new();
	CHECK_OK(gyre_proto_server_create(setting.gyre, services, COUNT_OF(services), setting.opts,
					  &opts, &server->handle));
	defer(typed_server_end, server);
	CHECK_OK(gyre_server_join(server->handle, server->reactor, NULL));
	CHECK_OK(gyre_server_listen(server->handle, setting.address ?: fresh_address(),
				    server->address));
	return server;
}

unsigned requests_of(struct typed_server *server)
{
	struct gyre_shard_stats stats;

	CHECK_OK(gyre_shard_stats(server->handle, server->reactor, &stats, sizeof(stats)));
	return stats.requests;
}

struct rig rig_new(struct setting setting)
{
	struct rig rig = { .gyre = setting.gyre ?: typed_runtime() };

	setting.gyre = rig.gyre;
	rig.server = typed_server_new(setting);
	rig.client = client_up(client_new(rig.server->address, NULL));
	rig.channel = rig.client->channel;
	return rig;
}

static void answer_end(void *answer)
{
	gyre_proto_free(((struct answer *)answer)->sample);
}

struct answer *answer_new(void)
{
	struct answer *answer = scratch(sizeof(*answer));

	defer(answer_end, answer);
	return answer;
}

void note_answer(const struct gyre_proto_result *result, const Trial__Sample *sample, void *arg)
{
	struct answer *answer = arg;

	answer->completions++;
	answer->result = *result;
	snprintf(answer->text, sizeof(answer->text), "%s", result->text);
	answer->keep_error = sample ? gyre_proto_keep(result, &answer->result) : 0;
	answer->sample = sample && !answer->keep_error ? answer->result.message : NULL;
}

struct answer *answer_await(struct answer *answer)
{
	AWAIT(answer->completions);
	CHECK_EQ(answer->completions, 1);
	CHECK_OK(answer->keep_error);
	return answer;
}

Trial__Sample *sample_of(size_t data_bytes)
{
	Trial__Sample *sample = scratch(sizeof(*sample));

	trial__sample__init(sample);
	sample->data = (ProtobufCBinaryData){ data_bytes, ordered_bytes() };
	return sample;
}

Trial__Order *order_for(size_t data_bytes, size_t attachment_bytes)
{
	Trial__Order *order = scratch(sizeof(*order));

	trial__order__init(order);
	order->data_bytes = (uint32_t)data_bytes;
	order->attachment_bytes = (uint32_t)attachment_bytes;
	return order;
}

struct gyre_proto_call *attaching(size_t bytes)
{
	struct gyre_proto_call *call = scratch(sizeof(*call));
	struct iovec *iov = scratch(2 * sizeof(*iov));

	iov[0] = (struct iovec){ ordered_bytes(), bytes / 3 };
	iov[1] = (struct iovec){ ordered_bytes() + bytes / 3, bytes - bytes / 3 };
	*call = (struct gyre_proto_call){ .attachment = iov, .attachment_count = 2 };
	return call;
}

bool is_as_ordered(const struct gyre_proto_result *result, size_t data_bytes,
		   size_t attachment_bytes)
{
	const Trial__Sample *sample = result->message;
	size_t offset = 0;

	if (!sample || sample->data.len != data_bytes ||
	    result->attachment_len != attachment_bytes ||
	    (data_bytes > 0 && memcmp(sample->data.data, ordered_bytes(), data_bytes) != 0))
		return false;
	for (size_t i = 0; i < result->attachment_count; i++) {
		const struct iovec *segment = &result->attachment[i];

		if (memcmp(segment->iov_base, ordered_bytes() + offset, segment->iov_len) != 0)
			return false;
		offset += segment->iov_len;
	}
	return offset == attachment_bytes;
}
