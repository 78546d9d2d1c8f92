/* SPDX-License-Identifier: BSD-3-Clause */

/* Links that stall and break, but change no byte. Each seed decides whether frames are checked. */
#include "sockets.h"
#include "trial.h"

#define CUTS_MAX 12U /* in one trial */

static unsigned stops, cuts; /* in all the trials of a test */
static unsigned cuts_left;   /* in this trial */

static void undisturbed(uint64_t *dice)
{
	struct trial_opts opts = trial_opts(dice);

	CHECK_EQ(trial_run(dice, &opts).damaged_frames, 0);
}

TEST(payloads_of_any_shape_arrive_whole)
{
	for_each_seed(60, undisturbed);
}

static void with_stops(uint64_t *dice)
{
	sockets_mistreat(dice, (struct socket_plan){ .stop_odds = 1 + roll(dice, 3) });
	undisturbed(dice);
	stops += socket_counts().stops;
}

TEST(reads_and_writes_may_stop_at_any_byte)
{
	if (!testing("tcp"))
		SKIP("only TCP is a stream of bytes");
	for_each_seed(60, with_stops);
	CHECK(stops > 0);
}

static void cut_between_steps(uint64_t *dice, const struct server *server)
{
	if (cuts_left > 0 && one_in(dice, 6) && cut_links(server->address) > 0) {
		cuts_left--;
		cuts++;
	}
}

static void with_cuts(uint64_t *dice)
{
	struct trial_opts opts = trial_opts(dice);
	struct socket_plan plan = { .fault = SOCKET_CUT, .faults = CUTS_MAX };

	plan.stop_odds = roll(dice, 4);
	plan.fault_odds = 2 + roll(dice, 16);
	sockets_mistreat(dice, plan);
	cuts_left = CUTS_MAX;
	opts.links_break = true;
	opts.meddle = testing("tcp") ? NULL : cut_between_steps;
	CHECK_EQ(trial_run(dice, &opts).damaged_frames, 0);
	cuts += socket_counts().faults;
}

/* TCP is cut at any byte. The other transports move whole frames, and are cut at any step. */
TEST(links_may_be_cut_anywhere)
{
	for_each_seed(60, with_cuts);
	CHECK(cuts > 0);
}
