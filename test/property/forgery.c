/* SPDX-License-Identifier: BSD-3-Clause */

/* The fuzzer's scripts, from seeds, so that every build runs some. */
#include "dice.h"
#include "script.h"

static void random_script(uint64_t *dice)
{
	script_run((const uint8_t *)dice, sizeof(*dice));
}

TEST(forged_frames_deliver_no_byte_that_was_not_sent)
{
	if (testing("rdma"))
		SKIP("the forger writes to sockets and rings");
	for_each_seed(400, random_script);
}
