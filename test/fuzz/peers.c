/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A client and a server whose peer may say anything. The bytes can then be wrong, but each call
 * still completes once, and all memory comes back clean.
 */
#include "fuzz.h"
#include "loan.h"
#include "mem/vector.h"

#define POOL_BYTES ((size_t)2 << 20)
#define DEPTH      4U
#define TIMEOUT_NS (20 * GYRE_MSEC)

#define STREAM_METHOD (FUZZ_METHODS - 1)

struct pending {
	struct loan *payload;
	struct loan *reply;
};

struct held {
	struct gyre_request *request;
	struct loan *loan;
	struct gyre_timer *timer;
};

struct feed {
	uint32_t length; /* of each message */
	unsigned left;
};

struct reading {
	bool has_ended;
};

static struct process *client_process, *server_process;
static struct gyre_channel *channel;
static struct gyre_server *server;
static gyre_call_id latest_call;
static gyre_reader_id latest_reader;
static unsigned open_readers;

static void return_loan(int error, void *arg)
{
	loan_return(arg);
}

static void echo(struct gyre_request *request, void *arg)
{
	struct gyre_reply reply = { .payload_len = gyre_request_reply_max(request) };

	gyre_request_buffer(request, NULL);
	reply.args = gyre_request_args(request, &reply.args_len);
	must(gyre_reply(request, &reply));
}

/* The length of the reply or the messages that a call asks for. */
static uint32_t asked_length(const struct gyre_request *request)
{
	uint32_t length;

	memcpy(&length, gyre_request_args(request, NULL), sizeof(length));
	return MIN(length, FUZZ_PAYLOAD_MAX);
}

static void reply_in_room(struct gyre_request *request, const struct iovec *room, size_t count,
			  void *arg)
{
	if (room)
		must(gyre_reply(request,
				&(struct gyre_reply){ .payload_len = iov_length(room, count) }));
	else
		must(gyre_reply_error(request, 1, "too late"));
}

static void reserve(struct gyre_request *request, void *arg)
{
	size_t length = MIN(asked_length(request), gyre_request_reply_limit(request));

	if (length == 1)
		must(gyre_reply_error(request, 1, "one byte is not worth it"));
	else
		must(gyre_request_reserve(request, length, reply_in_room, NULL));
}

static void send_messages(struct gyre_stream *stream, void *arg)
{
	struct feed *feed = arg;
	struct gyre_reply message = { .payload = pattern(0), .payload_len = feed->length };
	int error = 0;

	while (feed->left > 0 && (error = gyre_stream_send(stream, &message)) == 0)
		feed->left--;
	if (error != -EAGAIN && (error || feed->length % 2 == 0))
		must(gyre_stream_end(stream, error, "no more"));
}

static void accept_stream(struct gyre_request *request, void *arg)
{
	struct feed *feed = sim_alloc(sizeof(*feed));

	*feed = (struct feed){ asked_length(request), 3 };
	gyre_stream_accept(request, send_messages, NULL, feed, NULL);
}

static void lend_reply(void *arg)
{
	struct held *held = arg;
	struct loan *loan = loan_new(gyre_request_reply_max(held->request));

	must(gyre_timer_destroy(held->timer));
	must(gyre_reply_lend(held->request, NULL, loan->iov, loan->count, return_loan, loan));
}

static void fetched(int error, void *arg)
{
	struct held *held = arg;

	loan_return(held->loan);
	must(gyre_timer_start(held->timer, chance_spread(1, TIMEOUT_NS), 0));
}

static void fetch_and_lend(struct gyre_request *request, void *arg)
{
	struct held *held = sim_alloc(sizeof(*held));
	size_t length = gyre_request_payload_len(request);
	size_t skipped = MIN(asked_length(request), length) / 4; /* at each end */

	length -= 2 * skipped;
	held->request = request;
	held->loan = loan_new(length);
	must(gyre_timer_create(gyre_request_reactor(request), lend_reply, held, &held->timer));

	int error = gyre_request_fetch_range(request, skipped, held->loan->iov, held->loan->count,
					     fetched, held);

	/* A forged handshake may have passed for the last release's. */
	if (error == -EPROTONOSUPPORT)
		fetched(error, held);
	else
		must(error);
}

static void start_server(const void *key)
{
	static const struct gyre_method methods[] = {
		{ 0, 0, "0", .handler = echo },
		{ 1, GYRE_METHOD_IDEMPOTENT, "1", .handler = echo },
		{ 2, GYRE_METHOD_OWN_MEMORY, "2", .handler = fetch_and_lend },
		{ 3, GYRE_METHOD_OWN_MEMORY | GYRE_METHOD_IDEMPOTENT | GYRE_METHOD_CHAINED, "3",
		  .handler = fetch_and_lend },
		{ 4, GYRE_METHOD_RESERVES, "4", .handler = reserve },
		{ STREAM_METHOD, GYRE_METHOD_STREAM, "5", .handler = accept_stream },
	};
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = RTE_DIM(methods);
	opts.max_payload = FUZZ_PAYLOAD_MAX;
	opts.max_requests = opts.max_streams = DEPTH / 2;
	opts.stream_bytes = 1U << 20;
	opts.key = key;
	server_process = process_start("server", 1, POOL_BYTES, EAGER_MIN);
	must(gyre_server_create(server_process->gyre, &opts, &server));
	must(gyre_server_join(server, server_process->workers->reactor, NULL));
	net_listen(server);
}

void peers_start(bool keyed, bool checksum)
{
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = DEPTH;
	opts.timeout_ns = opts.grace_ns = TIMEOUT_NS;
	opts.checksum = checksum;
	opts.key = keyed ? pattern(0) : NULL;
	start_server(opts.key);
	client_process = process_start("client", 1, POOL_BYTES, EAGER_MIN);
	must(gyre_channel_open(client_process->workers->reactor, net_addresses(), &opts, &channel));
	latest_call = latest_reader = 0;
}

/* It touches both ends of all that the result points to, for ASan to judge. */
static void check_result(const struct gyre_result *result, size_t payload_max)
{
	const struct gyre_buffers *kept = gyre_buffers_keep(result->buffers);
	size_t length = result->payload_len;
	uint8_t byte;

	check(result->error <= 0 && result->args_len <= GYRE_ARGS_MAX &&
		      (!result->text || strlen(result->text) < GYRE_TEXT_MAX) &&
		      (kept ? kept->length == length : length <= payload_max),
	      "bounded", "a result has error %d and %zu bytes", result->error, length);
	check(!kept || gyre_buffers_read(kept, length - 1, &byte, 2) == (length > 0), "bounded",
	      "buffers do not end with their payload");
	gyre_buffers_free(kept);
}

static void completed(const struct gyre_result *result, void *arg)
{
	struct pending *pending = arg;

	check_result(result, pending->reply ? pending->reply->length : EAGER_MIN);
	loan_return(pending->payload);
	if (pending->reply)
		loan_return(pending->reply);
}

static const struct iovec *give_memory(size_t length, size_t *count, void *arg)
{
	struct pending *pending = arg;

	if (pending->reply)
		loan_return(pending->reply);
	pending->reply = loan_new(MIN(length, FUZZ_PAYLOAD_MAX));
	*count = pending->reply->count;
	return pending->reply->iov;
}

void peers_call(uint32_t method, uint32_t payload_len, uint32_t reply_len, unsigned traits)
{
	struct pending *pending = sim_alloc(sizeof(*pending));
	struct gyre_call call = { method, .args = &reply_len, .args_len = sizeof(reply_len) };

	if (traits & TRAIT_NAMED)
		call.method = gyre_method_named((char[]){ (char)('0' + method), '\0' });
	if (traits & TRAIT_TRACED)
		gyre_call_set_trace(&call, traits);
	pending->payload = loan_new(MIN(payload_len, FUZZ_PAYLOAD_MAX + 1));
	call.payload = pending->payload->iov;
	call.payload_count = pending->payload->count;
	if (traits & TRAIT_ANY_REPLY) {
		call.flags |= GYRE_CALL_ANY_REPLY;
		call.memory_for = traits & TRAIT_GIVES_MEMORY ? give_memory : NULL;
	} else if (reply_len > 0) {
		pending->reply = loan_new(MIN(reply_len, FUZZ_PAYLOAD_MAX + 1));
		call.reply = pending->reply->iov;
		call.reply_count = pending->reply->count;
	}
	worker_enter(client_process->workers);
	if (gyre_call_start(channel, &call, completed, pending, &latest_call) != 0)
		completed(&(struct gyre_result){ 0 }, pending);
}

static void listed(int error, const struct gyre_method_info *methods, size_t count, void *arg)
{
	for (size_t i = 0; i < count; i++)
		check(methods[i].number < GYRE_METHODS && methods[i].name[0] &&
			      strlen(methods[i].name) < GYRE_NAME_MAX,
		      "bounded", "method %u is listed as \"%s\"", methods[i].number,
		      methods[i].name);
}

void peers_list(void)
{
	worker_enter(client_process->workers);
	gyre_channel_methods(channel, 0, listed, NULL);
}

static void on_message(const struct gyre_result *result, void *arg)
{
	check(!((struct reading *)arg)->has_ended, "completes once",
	      "a reader goes on after its end");
	check_result(result, EAGER_MIN);
}

static void on_reader_end(const struct gyre_result *result, void *arg)
{
	on_message(result, arg);
	((struct reading *)arg)->has_ended = true;
	open_readers--;
}

void peers_read(uint8_t choice, uint32_t message_len)
{
	static int (*const controls[])(struct gyre_channel *,
				       gyre_reader_id) = { gyre_reader_pause, gyre_reader_resume,
							   gyre_reader_cancel };
	struct gyre_call call = { STREAM_METHOD, .args = &message_len,
				  .args_len = sizeof(message_len) };

	worker_enter(client_process->workers);
	if (choice % 2)
		controls[choice / 2 % RTE_DIM(controls)](channel, latest_reader);
	else
		open_readers +=
			gyre_reader_open(channel, &call, on_message, on_reader_end,
					 sim_alloc(sizeof(struct reading)), &latest_reader) == 0;
}

gyre_reader_id peers_reader(void)
{
	return latest_reader;
}

void peers_cancel(void)
{
	worker_enter(client_process->workers);
	gyre_call_cancel(channel, latest_call);
}

void peers_drain(void)
{
	process_enter(server_process);
	if (server)
		gyre_server_close(server, TIMEOUT_NS, NULL, NULL);
	server = NULL;
}

void peers_stop(void)
{
	process_end(client_process, TIMEOUT_NS);
	sim_until(!client_process->gyre);
	check(open_readers == 0, "completes once", "%u readers have not ended", open_readers);
	peers_drain();
	process_end(server_process, TIMEOUT_NS);
	sim_until(processes_ended());
	loans_settle();
}
