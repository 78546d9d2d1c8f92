/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The numbers of version 1 that no tape shows, because they take a limit or a race to appear. Only
 * this file of the folder sees the library's own headers.
 */
#include "check.h"
#include "rpc/handshake.h"
#include "transport/conduit.h"

TEST(the_rare_flags_keep_their_values)
{
	CHECK_EQ(WIRE_UNASKED, 4);
	CHECK_EQ(WIRE_ABRUPT, 64);
	CHECK_EQ(SESSION_STRAGGLERS, 8);
	CHECK_EQ(offsetof(struct wire_header, verdict), 16);
	/* In the directory of methods. */
	CHECK_EQ(GYRE_METHOD_IDEMPOTENT, 1);
	CHECK_EQ(GYRE_METHOD_CHAINED, 16);
}

TEST(the_limits_that_a_peer_relies_on_keep_their_values)
{
	CHECK_EQ(WIRE_PART_MAX, 2016);
	CHECK_EQ(SPARE_SLOTS, 3);
	CHECK_EQ(FLIGHT_BYTES_MAX, 32768);
	CHECK_EQ(GRAIN_MIN, 12);
	CHECK_EQ(GRAIN_MAX, 20);
	CHECK_EQ(CONDUIT_PIECES, 63);
	CHECK_EQ(SESSION_TIMEOUT_DEFAULT_NS, 60 * GYRE_SEC);
}
