/* SPDX-License-Identifier: BSD-3-Clause */

/* The soak test's calls. They come at a fixed rate, however the earlier ones fare. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "soak.h"

#define DEPTH        16U
#define CHANNELS_MAX (ADDRESSES_MAX + 1)
/* One more than the channels hold, so that it is always Gyre that refuses a call. */
#define SLOTS  (CHANNELS_MAX * DEPTH + 1)
#define POISON 0xa5

struct slot {
	bool busy;
	bool patient; /* it has a long deadline and is not cancelled, so it must succeed */
	uint32_t number;
	struct iovec payload, reply;
	uint8_t memory[PAYLOAD_MAX];
};

/* The main thread changes the channels only through gyre_reactor_post_wait(). */
static struct {
	struct ledger *ledger;
	struct gyre_reactor *reactor;
	struct gyre_timer *timer;
	struct gyre_channel *channels[CHANNELS_MAX];
	gyre_call_id doomed[CHANNELS_MAX]; /* to be cancelled when the channel is next used */
	unsigned channel_count;
	struct slot slots[SLOTS];
	uint8_t poison[PAYLOAD_MAX];
	_Atomic uint32_t started;
	_Atomic uint32_t excused_below;
	uint32_t succeeded, failed, refused;
} load;

static void check_failure(const struct slot *slot, int error)
{
	bool expected = error == -ETIMEDOUT || error == -ECANCELED || error == -ECONNRESET;

	if (!expected || (slot->patient && slot->number >= load.excused_below))
		FAIL("call %u of %zu bytes: %s", slot->number, slot->payload.iov_len,
		     strerror(-error));
	load.failed++;
}

static void check_reply(const struct slot *slot, const struct gyre_result *result)
{
	if (result->outcome != GYRE_RAN || result->payload_len != slot->payload.iov_len ||
	    memcmp(slot->memory, slot->payload.iov_base, result->payload_len) != 0)
		FAIL("call %u has a wrong reply", slot->number);
	load.succeeded++;
}

static void completed(const struct gyre_result *result, void *arg)
{
	struct slot *slot = arg;

	if (!slot->busy)
		FAIL("call %u completed twice", slot->number);
	if (result->error != 0)
		check_failure(slot, result->error);
	else
		check_reply(slot, result);
	load.ledger->calls[slot->number].outcome = (uint8_t)result->outcome;
	memset(slot->memory, POISON, slot->reply.iov_len);
	slot->busy = false;
}

static void check_untouched(const struct slot *slot)
{
	if (memcmp(slot->memory, load.poison, slot->reply.iov_len) != 0)
		FAIL("the memory of call %u changed after it had completed", slot->number);
}

/* Slots are taken in turn, which gives a late write time to show. */
static struct slot *next_slot(void)
{
	for (uint32_t i = 0; i < SLOTS; i++) {
		struct slot *slot = &load.slots[(load.started + i) % SLOTS];

		if (!slot->busy) {
			check_untouched(slot);
			return slot;
		}
	}
	FAIL("the channels took more calls than their depth");
}

static void start_call(struct gyre_channel *channel, gyre_call_id *doomed)
{
	const size_t size = random_below(random_below(16) ? 4097 : PAYLOAD_MAX + 1);
	const bool hasty = random_below(20) == 0, cancelled = random_below(20) == 0;
	const struct echo_args args = { load.started, random_below(10) ? 0 : random_below(50) };
	struct slot *slot = next_slot();
	const struct gyre_call call = {
		.method = METHOD_ECHO,
		.timeout_ns = hasty ? (1 + random_below(5000)) * GYRE_USEC : PATIENCE,
		.args = &args,
		.args_len = sizeof(args),
		.payload = &slot->payload,
		.payload_count = 1,
		.reply = &slot->reply,
		.reply_count = 1,
	};
	gyre_call_id id;
	int error;

	if (args.number == load.ledger->capacity)
		FAIL("the run has taken far longer than it should");
	slot->number = args.number;
	slot->patient = !hasty && !cancelled;
	slot->payload = (struct iovec){ payload_of(load.ledger, args.number), size };
	slot->reply = (struct iovec){ slot->memory, size };
	error = gyre_call_start(channel, &call, completed, slot, &id);
	if (error == -EAGAIN) {
		load.refused++;
		return;
	}
	MUST(error);
	slot->busy = true;
	load.started++;
	if (cancelled)
		*doomed = id;
}

static void tick(void *arg)
{
	const unsigned index = random_below(load.channel_count);

	if (load.channels[index] == NULL)
		return;
	if (load.doomed[index] != 0)
		gyre_call_cancel(load.channels[index], load.doomed[index]);
	load.doomed[index] = 0;
	start_call(load.channels[index], &load.doomed[index]);
}

struct swap {
	unsigned index;
	struct gyre_channel *channel;
};

static void swap_channel(void *arg)
{
	struct swap *swap = arg;
	struct gyre_channel *old = load.channels[swap->index];

	load.channels[swap->index] = swap->channel;
	load.doomed[swap->index] = 0;
	swap->channel = old;
}

static void open_channel(unsigned index)
{
	const struct ledger *ledger = load.ledger;
	char rails[sizeof(ledger->addresses)] = "";
	struct swap swap = { .index = index };
	struct gyre_channel_opts opts;
	int length = 0;

	for (unsigned i = 0; i < ledger->address_count; i++)
		if (index == i || index == ledger->address_count)
			length += snprintf(rails + length, sizeof(rails) - (size_t)length, "%s%s",
					   length > 0 ? "," : "", ledger->addresses[i]);
	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.depth = DEPTH;
	opts.timeout_ns = PATIENCE;
	opts.checksum = random_below(2);
	MUST(gyre_channel_open(load.reactor, rails, &opts, &swap.channel));
	gyre_reactor_post_wait(load.reactor, swap_channel, &swap);
}

static void close_channel(unsigned index)
{
	struct swap swap = { .index = index };
	sem_t drained;

	gyre_reactor_post_wait(load.reactor, swap_channel, &swap);
	sem_init(&drained, 0, 0);
	MUST(gyre_channel_close(swap.channel, PATIENCE, post_drained, &drained));
	await_drained(&drained);
}

static void start_timer(void *arg)
{
	MUST(gyre_timer_create(load.reactor, tick, NULL, &load.timer));
	MUST(gyre_timer_start(load.timer, 0, GYRE_SEC / CALLS_PER_SECOND));
}

void load_init(struct gyre *gyre, struct ledger *ledger)
{
	load.ledger = ledger;
	load.reactor = gyre_reactor_at(gyre, 0);
	load.channel_count = ledger->address_count + 1;
	memset(load.poison, POISON, sizeof(load.poison));
	for (unsigned i = 0; i < SLOTS; i++)
		memset(load.slots[i].memory, POISON, PAYLOAD_MAX);
	gyre_reactor_post_wait(load.reactor, start_timer, NULL);
}

void load_start(void)
{
	for (unsigned i = 0; i < load.channel_count; i++)
		open_channel(i);
	load_await_recovery();
}

void load_stop(void)
{
	for (unsigned i = 0; i < load.channel_count; i++)
		close_channel(i);
}

void load_reopen_channel(void)
{
	unsigned index = random_below(load.channel_count);

	close_channel(index);
	open_channel(index);
}

static int call_blocking(unsigned index, enum method method)
{
	struct gyre_result result;

	return gyre_call_blocking(load.channels[index], &(struct gyre_call){ .method = method },
				  &result, sizeof(result), NULL);
}

void load_evict_session(void)
{
	int error;

	load_excuse_failures();
	error = call_blocking(random_below(load.channel_count), METHOD_EVICT);
	if (error != -ECONNRESET)
		FAIL("the call that evicted its session ended with: %s", strerror(-error));
}

void load_excuse_failures(void)
{
	load.excused_below = UINT32_MAX;
}

void load_await_recovery(void)
{
	const bool excused = load.excused_below == UINT32_MAX;

	for (unsigned i = 0; i < load.channel_count; i++) {
		int error = call_blocking(i, METHOD_PROBE);

		if (error == -ECONNRESET && excused)
			error = call_blocking(i, METHOD_PROBE);
		if (error != 0)
			FAIL("channel %u has not recovered: %s", i, gyre_last_error());
	}
	if (excused)
		load.excused_below = load.started;
}

static void audit(void *arg)
{
	if (load.succeeded + load.failed != load.started)
		FAIL("%u calls never completed", load.started - load.succeeded - load.failed);
	if (load.succeeded == 0 || load.failed == 0)
		FAIL("the calls were not a mix of successes and failures");
	for (unsigned i = 0; i < SLOTS; i++)
		check_untouched(&load.slots[i]);
	for (uint32_t i = 0; i < load.started; i++) {
		const unsigned runs = load.ledger->calls[i].runs;
		const enum gyre_outcome outcome = load.ledger->calls[i].outcome;

		if (outcome != GYRE_MAY_HAVE_RUN && runs != (outcome == GYRE_RAN))
			FAIL("call %u ran %u times, against its outcome", i, runs);
	}
	printf("%u calls: %u succeeded, %u were cancelled, timed out or lost their session; "
	       "%u more got -EAGAIN\n",
	       load.started, load.succeeded, load.failed, load.refused);
}

void load_audit(void)
{
	gyre_reactor_post_wait(load.reactor, audit, NULL);
}
