/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A client and a server whose peer may say anything. The bytes can then be wrong, but each call
 * still completes once, and all memory comes back clean.
 */
#include "fuzz.h"
#include "loan.h"

#define POOL_BYTES ((size_t)2 << 20)
#define DEPTH      4U
#define TIMEOUT_NS (20 * GYRE_MSEC)

struct pending {
	struct loan *payload;
	struct loan *reply;
};

struct held {
	struct gyre_request *request;
	struct loan *loan;
	struct gyre_timer *timer;
};

static struct process *client_process, *server_process;
static struct gyre_channel *channel;
static struct gyre_server *server;
static gyre_call_id latest_call;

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

	held->request = request;
	held->loan = loan_new(gyre_request_payload_len(request));
	must(gyre_timer_create(gyre_request_reactor(request), lend_reply, held, &held->timer));
	must(gyre_request_fetch(request, held->loan->iov, held->loan->count, fetched, held));
}

static void start_server(const void *key)
{
	static const struct gyre_method methods[] = {
		{ .number = 0, .handler = echo },
		{ .number = 1, .handler = echo, .flags = GYRE_METHOD_IDEMPOTENT },
		{ .number = 2, .handler = fetch_and_lend, .flags = GYRE_METHOD_OWN_MEMORY },
		{ .number = 3,
		  .handler = fetch_and_lend,
		  .flags = GYRE_METHOD_OWN_MEMORY | GYRE_METHOD_IDEMPOTENT },
	};
	struct gyre_server_opts opts;

	gyre_server_opts_init(&opts, sizeof(opts));
	opts.methods = methods;
	opts.method_count = RTE_DIM(methods);
	opts.max_payload = FUZZ_PAYLOAD_MAX;
	opts.max_requests = DEPTH / 2;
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
	latest_call = 0;
}

static void completed(const struct gyre_result *result, void *arg)
{
	struct pending *pending = arg;

	check(result->error <= 0 && result->args_len <= GYRE_ARGS_MAX &&
		      result->payload_len <= (pending->reply ? pending->reply->length : EAGER_MIN),
	      "bounded", "a result has error %d and %zu bytes", result->error, result->payload_len);
	loan_return(pending->payload);
	if (pending->reply)
		loan_return(pending->reply);
}

void peers_call(uint32_t method, uint32_t payload_len, uint32_t reply_len)
{
	struct pending *pending = sim_alloc(sizeof(*pending));
	struct gyre_call call = { .method = method };

	pending->payload = loan_new(MIN(payload_len, FUZZ_PAYLOAD_MAX + 1));
	call.payload = pending->payload->iov;
	call.payload_count = pending->payload->count;
	if (reply_len > 0) {
		pending->reply = loan_new(MIN(reply_len, FUZZ_PAYLOAD_MAX + 1));
		call.reply = pending->reply->iov;
		call.reply_count = pending->reply->count;
	}
	worker_enter(client_process->workers);
	if (gyre_call_start(channel, &call, completed, pending, &latest_call) != 0)
		completed(&(struct gyre_result){ 0 }, pending);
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
	peers_drain();
	process_end(server_process, TIMEOUT_NS);
	sim_until(processes_ended());
	loans_settle();
}
