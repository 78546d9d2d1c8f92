/* SPDX-License-Identifier: BSD-3-Clause */

/* A steady stream of checked calls. */
#include "fixture.h"

struct lane {
	struct load *load;
	struct order order;
	struct iovec out;
	struct iovec in;
};

static void lane_call(struct lane *lane);

static bool is_as_ordered(const struct lane *lane, const struct gyre_result *result)
{
	const struct order *order = &lane->order;

	return result->status == VERDICT_GOOD && result->args_len == sizeof(*order) &&
	       !memcmp(result->args, order, sizeof(*order)) &&
	       result->payload_len == order->read_bytes &&
	       pattern_holds(&lane->in, 1, order->read_bytes, ~order->tag);
}

static void lane_completed(const struct gyre_result *result, void *arg)
{
	struct lane *lane = arg;
	struct load *load = lane->load;

	if (!result->error && is_as_ordered(lane, result))
		load->succeeded++;
	else if (result->error && result->outcome == GYRE_NOT_RUN)
		load->not_run++;
	else if (result->error && result->outcome == GYRE_MAY_HAVE_RUN)
		load->may_have_run++;
	else
		load->wrong++;
	if (load->stopping)
		load->in_flight--;
	else
		lane_call(lane);
}

static void lane_call(struct lane *lane)
{
	struct load *load = lane->load;
	struct gyre_call call = {
		.method = load->opts.method,
		.args = &lane->order,
		.args_len = sizeof(lane->order),
		.payload = &lane->out,
		.payload_count = 1,
		.reply = &lane->in,
		.reply_count = 1,
	};

	lane->order = order_new(load->opts.write_bytes, load->opts.read_bytes);
	pattern_fill(&lane->out, 1, load->opts.write_bytes, lane->order.seed);
	if (!load->client->channel ||
	    gyre_call_start(load->client->channel, &call, lane_completed, lane, NULL) != 0) {
		load->not_run++;
		load->in_flight--;
	}
}

static void start_lanes(void *arg)
{
	struct load *load = arg;

	load->in_flight = load->opts.depth;
	for (unsigned i = 0; i < load->opts.depth; i++)
		lane_call(&load->lanes[i]);
}

static void load_end(void *arg)
{
	((struct load *)arg)->stopping = true;
}

struct load *load_start(struct client *client, struct load_opts opts)
{
	struct load *load = scratch(sizeof(*load));
	size_t lane_bytes = opts.write_bytes + opts.read_bytes;
	uint8_t *memory = scratch(opts.depth * lane_bytes);

	load->opts = opts;
	load->client = client;
	load->lanes = scratch(opts.depth * sizeof(*load->lanes));
	for (unsigned i = 0; i < opts.depth; i++) {
		uint8_t *own = memory + i * lane_bytes;

		load->lanes[i] = (struct lane){ .load = load,
						.out = { own, opts.write_bytes },
						.in = { own + opts.write_bytes, opts.read_bytes } };
	}
	/* On RDMA, half of the calls then move in place and half through a copy. */
	register_for_test(gyre_reactor_runtime(client->reactor), memory,
			  (opts.depth + 1) / 2 * lane_bytes);
	defer(load_end, load);
	gyre_reactor_post_wait(client->reactor, start_lanes, load);
	return load;
}

void load_advance(struct load *load, unsigned calls)
{
	unsigned target = load->succeeded + calls;

	AWAIT(load->succeeded >= target || load->wrong);
	CHECK_EQ(load->wrong, 0);
}

unsigned load_stop(struct load *load)
{
	load->stopping = true;
	AWAIT(!load->in_flight);
	CHECK_EQ(load->wrong, 0);
	return load->not_run + load->may_have_run;
}
