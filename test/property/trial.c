/* SPDX-License-Identifier: BSD-3-Clause */

/* Plans the calls of a trial, serves them, and checks what became of each. */
#include "trial.h"

#include "pieces.h"

#define SESSIONS    3U
#define TRANSFERS   24U
#define PAYLOAD_MAX (MIB + 256 * KIB)

enum reply_style {
	REPLY_IN_PLACE,
	REPLY_COPIED,
	REPLY_LENT,
	REPLY_STYLES
};

/* One call, and what its handler is to do. */
struct transfer {
	struct call *call;
	struct client *client;
	uint8_t args[GYRE_ARGS_MAX]; /* the call's order, and then a pattern */
	enum reply_style style;
	bool answers_late;            /* in a later step, and not inside the handler */
	struct pieces payload, reply; /* the caller's memory */
	struct pieces fetched, lent;  /* the handler's memory */

	struct gyre_request *request;
	bool is_held; /* the handler has left the request for a later step */
	unsigned runs;
	unsigned loans;   /* of `lent`, which Gyre has yet to release */
	const char *flaw; /* what the handler found wrong */
};

static bool has_flag(const struct transfer *transfer, uint32_t flag)
{
	return transfer->call->spec.method & flag;
}

static void on_released(int error, void *transfer)
{
	((struct transfer *)transfer)->loans--;
}

static void answer(struct transfer *transfer)
{
	const struct order *order = &transfer->call->order;
	struct gyre_reply reply = { .args = order, .args_len = sizeof(*order) };
	size_t count;
	const struct iovec *buffer = gyre_request_buffer(transfer->request, &count);
	bool fetched = has_flag(transfer, GYRE_METHOD_OWN_MEMORY);
	int error;

	if (!pattern_holds(fetched ? transfer->fetched.iov : buffer,
			   fetched ? transfer->fetched.count : count, order->write_bytes,
			   order->seed))
		transfer->flaw = "the handler got the wrong bytes";
	if (transfer->style == REPLY_LENT) {
		transfer->loans++;
		error = gyre_reply_lend(transfer->request, &reply, transfer->lent.iov,
					transfer->lent.count, on_released, transfer);
	} else {
		reply.payload_len = order->read_bytes;
		if (transfer->style == REPLY_COPIED) {
			reply.payload = scratch(order->read_bytes);
			pattern_fill_flat((void *)reply.payload, order->read_bytes, ~order->tag);
		} else {
			pattern_fill(buffer, count, order->read_bytes, ~order->tag);
		}
		error = gyre_reply(transfer->request, &reply);
	}
	if (error)
		transfer->flaw = "the reply was refused";
}

static void on_fetched(int error, void *arg)
{
	struct transfer *transfer = arg;

	answer(transfer);
	if (error)
		transfer->flaw = "the fetch failed";
}

static void serve(struct transfer *transfer)
{
	transfer->is_held = false;
	if (!has_flag(transfer, GYRE_METHOD_OWN_MEMORY)) {
		answer(transfer);
		return;
	}
	pieces_clear(&transfer->fetched);

	int error = gyre_request_fetch(transfer->request, transfer->fetched.iov,
				       transfer->fetched.count, on_fetched, transfer);

	if (error)
		on_fetched(error, transfer);
}

static void handle(struct gyre_request *request, void *arg)
{
	struct server *server = arg;
	struct transfer *transfers = server->user;
	uint32_t index = order_of(request).tag - transfers[0].call->order.tag;
	size_t args_len;
	const void *args = gyre_request_args(request, &args_len);

	if (index >= TRANSFERS) {
		gyre_reply(request, &(struct gyre_reply){ .status = VERDICT_WRONG_BYTES });
		server->faults++;
		return;
	}

	struct transfer *transfer = &transfers[index];
	const struct call *call = transfer->call;

	if (gyre_request_method(request) != call->spec.method ||
	    gyre_request_payload_len(request) != call->order.write_bytes ||
	    args_len != call->spec.args_len || memcmp(args, transfer->args, args_len) != 0)
		transfer->flaw = "the handler got another request than was sent";
	transfer->runs++;
	transfer->request = request;
	transfer->is_held = transfer->answers_late;
	if (!transfer->is_held)
		serve(transfer);
}

/* Half of the lengths lie within 8 bytes of one at which a payload changes its path. */
static size_t roll_length(uint64_t *dice, size_t eager_bytes)
{
	const size_t edges[] = {
		8, 512, eager_bytes, 64 * KIB, 128 * KIB, 132 * KIB, 256 * KIB, MIB
	};
	size_t edge = edges[roll(dice, COUNT_OF(edges))];

	if (one_in(dice, 2))
		return edge - 8 + roll(dice, 17);
	return one_in(dice, 3) ? roll(dice, 256 * KIB) : roll_magnitude(dice, PAYLOAD_MAX - KIB);
}

/* Memory that receives is sometimes longer than what comes. */
static size_t roll_excess(uint64_t *dice)
{
	return one_in(dice, 3) ? roll_magnitude(dice, KIB) : 0;
}

static void plan(uint64_t *dice, struct transfer *transfer, struct gyre *gyre, size_t eager_bytes)
{
	struct call *call = transfer->call = call_new(roll(dice, FLAG_METHODS), 0, 0);
	size_t write_bytes = roll_length(dice, eager_bytes);
	size_t read_bytes = roll_length(dice, eager_bytes);
	bool fetches = has_flag(transfer, GYRE_METHOD_OWN_MEMORY);

	transfer->answers_late = one_in(dice, 3);
	transfer->style = fetches ? REPLY_LENT : roll(dice, REPLY_STYLES);
	transfer->payload = pieces_new(dice, gyre, write_bytes);
	call_set_payload(call, transfer->payload.iov, transfer->payload.count);
	if (read_bytes > eager_bytes || !one_in(dice, 3)) {
		transfer->reply = pieces_new(dice, gyre, read_bytes + roll_excess(dice));
		call_set_reply(call, transfer->reply.iov, transfer->reply.count);
	}
	call->order.read_bytes = (uint32_t)read_bytes;
	if (fetches)
		transfer->fetched = pieces_new(dice, gyre, write_bytes + roll_excess(dice));
	if (transfer->style == REPLY_LENT) {
		transfer->lent = pieces_new(dice, gyre, read_bytes);
		pattern_fill(transfer->lent.iov, transfer->lent.count, read_bytes,
			     ~call->order.tag);
	}
	pattern_fill_flat(transfer->args, GYRE_ARGS_MAX, call->order.tag);
	call->spec.args = memcpy(transfer->args, &call->order, sizeof(call->order));
	call->spec.args_len += roll_magnitude(dice, GYRE_ARGS_MAX - sizeof(call->order));
}

/* Memory that Gyre was only to read. */
static bool is_unchanged(const struct pieces *pieces, uint64_t seed)
{
	return pattern_holds(pieces->iov, pieces->count, pieces->length, seed) &&
	       pieces_guards_hold(pieces, pieces->length);
}

static const char *flaw_of(const struct transfer *transfer, bool links_break)
{
	const struct order *order = &transfer->call->order;
	bool may_repeat = links_break && has_flag(transfer, GYRE_METHOD_IDEMPOTENT);

	if (transfer->flaw)
		return transfer->flaw;
	if (!call_succeeds(transfer->call))
		return "the caller did not get the right reply";
	if (transfer->runs == 0 || (transfer->runs > 1 && !may_repeat))
		return text("the handler ran %u times", transfer->runs);
	if (!is_unchanged(&transfer->payload, order->seed) ||
	    !is_unchanged(&transfer->lent, ~order->tag))
		return "memory that was lent for reading has changed";
	if (!pieces_guards_hold(&transfer->reply, MIN(order->read_bytes, transfer->reply.length)))
		return "bytes outside the reply have changed";
	if (!pieces_guards_hold(&transfer->fetched,
				MIN(order->write_bytes, transfer->fetched.length)))
		return "bytes outside the fetched payload have changed";
	return NULL;
}

static void check(const struct transfer *transfer, bool links_break)
{
	const char *flaw = flaw_of(transfer, links_break);
	const struct call *call = transfer->call;

	if (flaw)
		FAIL("%s\n  method %u; payload of %u bytes from %zu pieces, fetched into %zu; "
		     "reply of %u bytes into %zu pieces, lent from %zu",
		     flaw, call->spec.method, call->order.write_bytes, transfer->payload.count,
		     transfer->fetched.count, call->order.read_bytes, transfer->reply.count,
		     transfer->lent.count);
	check_passed();
}

/* Starts some calls, and serves some that are held. Returns whether all are over. */
static bool advance(uint64_t *dice, const struct server *server, const struct trial_opts *opts)
{
	struct transfer *transfers = server->user;
	bool over = true;

	for (struct transfer *transfer = transfers; transfer < transfers + TRANSFERS; transfer++) {
		if (!transfer->call->client && one_in(dice, 8))
			call_start(transfer->client, transfer->call);
		else if (transfer->is_held && one_in(dice, 2))
			serve(transfer);
		if (!opts->links_break && transfer->client->ups > 1)
			FAIL("a link broke by itself");
		over &= transfer->call->completions > 0 && transfer->loans == 0;
	}
	if (!over && opts->meddle)
		opts->meddle(dice, server);
	return over;
}

static struct server *server_for(struct gyre *gyre, struct transfer *transfers)
{
	struct gyre_server_opts opts = server_opts();

	use_methods_by_flags(&opts, handle);
	opts.max_payload = PAYLOAD_MAX;

	struct server *server = server_start(reactor_in(gyre), &opts, NULL);

	server->user = transfers;
	return server;
}

struct trial_opts trial_opts(uint64_t *dice)
{
	struct gyre_opts own = runtime_opts(12 * MIB);
	struct trial_opts opts = { shared_runtime(), own.eager_bytes, channel_opts(), false, NULL };

	/* Some trials have another eager size, and a pool so small that calls wait for buffers. */
	if (one_in(dice, 4)) {
		opts.eager_bytes = own.eager_bytes = 4096 * (1 + roll(dice, 16));
		own.small_percent = 60;
		opts.gyre = runtime_new(&own);
	}
	opts.channel.checksum = one_in(dice, 2);
	opts.channel.unchecked_tcp = !opts.channel.checksum;
	poison_enable(!one_in(dice, 4));
	return opts;
}

struct trial_outcome trial_run(uint64_t *dice, const struct trial_opts *opts)
{
	struct transfer *transfers = scratch(TRANSFERS * sizeof(*transfers));
	struct trial_outcome outcome = { 0 };
	struct client *clients[SESSIONS];

	for (unsigned i = 0; i < TRANSFERS; i++)
		plan(dice, &transfers[i], opts->gyre, opts->eager_bytes);

	struct server *server = server_for(opts->gyre, transfers);
	struct gyre_reactor *reactor = reactor_in(opts->gyre);

	for (unsigned i = 0; i < SESSIONS; i++)
		clients[i] = client_open(reactor, server->address, &opts->channel);
	for (unsigned i = 0; i < TRANSFERS; i++)
		transfers[i].client = clients[i % SESSIONS];
	AWAIT(advance(dice, server, opts));
	for (unsigned i = 0; i < TRANSFERS; i++)
		check(&transfers[i], opts->links_break);

	for (unsigned i = 0; i < SESSIONS; i++)
		outcome.resumes += clients[i]->ups - clients[i]->sessions;
	outcome.damaged_frames = reactor_stats(reactor).damaged_frames +
				 reactor_stats(server->reactor).damaged_frames;
	return outcome;
}
