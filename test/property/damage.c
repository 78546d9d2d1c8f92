/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Single bits flip on checked links. The link ends, the damage is counted, and the calls resume, so
 * that none fails and no byte is wrong. A flip may also do no harm, as in padding.
 */
#include "rings.h"
#include "sockets.h"
#include "trial.h"
#include "verbs.h"

#define FLIPS_MAX 8U /* in one trial */

static struct trial_outcome total; /* of all the trials of a test */
static unsigned ring_flips;        /* in this trial */
static enum ibv_wr_opcode opcode;  /* that this test damages */

static void flip_between_steps(uint64_t *dice, const struct server *server)
{
	if (ring_flips < 4 * FLIPS_MAX && one_in(dice, 2))
		ring_flips += rings_flip(dice);
}

static void with_flips(uint64_t *dice)
{
	struct trial_opts opts = trial_opts(dice);
	struct socket_plan plan = { .fault = SOCKET_FLIP, .faults = FLIPS_MAX };

	opts.links_break = true;
	opts.channel.checksum = !testing("tcp"); /* which is checked by default */
	opts.channel.unchecked_tcp = false;
	opts.meddle = testing("shm") ? flip_between_steps : NULL;
	ring_flips = 0;
	plan.stop_odds = roll(dice, 4);
	plan.fault_odds = 2 + roll(dice, 16);
	sockets_mistreat(dice, plan);
	verbs_mistreat(dice, opcode, 2 + roll(dice, opcode == IBV_WR_SEND ? 32 : 4), FLIPS_MAX);

	struct trial_outcome outcome = trial_run(dice, &opts);

	CHECK_LE(outcome.damaged_frames, socket_counts().faults + ring_flips + verbs_flips());
	total.damaged_frames += outcome.damaged_frames;
	total.resumes += outcome.resumes;
}

static void flip_bits(enum ibv_wr_opcode on_rdma)
{
	opcode = on_rdma;
	total = (struct trial_outcome){ 0 };
	for_each_seed(60, with_flips);
	CHECK(total.damaged_frames > 0 && total.resumes > 0);
}

TEST(a_bit_may_flip_in_any_frame)
{
	flip_bits(IBV_WR_SEND);
}

TEST(a_bit_may_flip_in_a_one_sided_read)
{
	if (!testing("rdma"))
		SKIP("only RDMA reads the peer's memory");
	flip_bits(IBV_WR_RDMA_READ);
}

TEST(a_bit_may_flip_in_a_one_sided_write)
{
	if (!testing("rdma"))
		SKIP("only RDMA writes the peer's memory");
	flip_bits(IBV_WR_RDMA_WRITE);
}

static uint64_t damaged_frames(const struct server *server, struct gyre_reactor *clients)
{
	return reactor_stats(server->reactor).damaged_frames +
	       reactor_stats(clients).damaged_frames;
}

/* Opens a channel, and makes a call. Returns how many bytes both sides wrote until it was up. */
static size_t shake_hands(const struct server *server, struct gyre_reactor *clients,
			  struct socket_plan plan)
{
	const void *mark = clean_up_mark();
	uint64_t dice = plan.fault_at;
	uint64_t expected = damaged_frames(server, clients) + plan.faults;

	log_clear();
	sockets_mistreat(&dice, plan);

	struct client *client = client_up(client_open(clients, server->address, NULL));
	size_t written = socket_counts().written;

	if (!round_trip(client, 64, 64) || damaged_frames(server, clients) != expected)
		FAIL("a flip in byte %zu was not caught exactly once", plan.fault_at);
	clean_up_to(mark);
	return written;
}

/* The sides take turns, so a count of both sides' bytes names one byte of one message. */
TEST(a_flip_at_any_byte_of_the_handshake_is_caught)
{
	if (!testing("tcp"))
		SKIP("only TCP is a stream of bytes");

	struct server *server = server_new(NULL);
	struct gyre_reactor *clients = reactor_new();
	size_t length = shake_hands(server, clients, (struct socket_plan){ 0 });
	struct socket_plan plan = { .fault = SOCKET_FLIP, .faults = 1 };

	/* Two full-size frames, mostly zeros, fill the middle. There a sample of the bytes will do.
	 */
	for (; plan.fault_at < length; plan.fault_at++) {
		if (plan.fault_at % 31 == 0 ||
		    (!SANITIZED && (plan.fault_at < 512 || plan.fault_at + 512 > length)))
			shake_hands(server, clients, plan);
	}
}
