/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The numbers and layouts of the block protocol and of the record, as release 0.2 has them. Targets
 * and clients share their headers, so no other test would notice a change that breaks an old peer.
 */
#include "block/record.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define VALUE(expression, frozen) compare(#expression, expression, frozen)
#define FIELD(type, member, offset, size)                                                          \
	(VALUE(offsetof(struct type, member), offset),                                             \
	 VALUE(sizeof((struct type){ 0 }.member), size))

static void compare(const char *what, uint64_t value, uint64_t frozen)
{
	if (value != frozen)
		errx(EXIT_FAILURE, "%s is %" PRIu64 ", and must stay %" PRIu64, what, value,
		     frozen);
}

static void check_numbers(void)
{
	VALUE(BLOCK_MAGIC, 0x314b4c4245525947);
	VALUE(BLOCK_INFO, 0);
	VALUE(BLOCK_READ, 1);
	VALUE(BLOCK_WRITE, 2);
	VALUE(BLOCK_FLUSH, 3);
	VALUE(BLOCK_TRIM, 4);
	VALUE(BLOCK_ZERO, 5);
	VALUE(BLOCK_SUM, 6);
	VALUE(BLOCK_STATE, 7);
	VALUE(BLOCK_JOIN, 8);

	VALUE(BLOCK_READ_ONLY, 1);
	VALUE(BLOCK_CAN_TRIM, 2);
	VALUE(BLOCK_CAN_ZERO, 4);
	VALUE(BLOCK_CAN_FUA, 8);
	VALUE(BLOCK_HAS_VOLUME, 32);
	VALUE(BLOCK_CAN_MIRROR, 64);
	VALUE(BLOCK_TRIM_ZEROES, 128);
	VALUE(BLOCK_STALE, 256);

	VALUE(BLOCK_FUA, 1);
	VALUE(BLOCK_MAY_TRIM, 2);

	VALUE(STATE_BEHIND, 1);
	VALUE(STATE_LOSSY, 2);
	VALUE(STATE_BLANK, 4);
	VALUE(STATE_LEADS, 8);
	VALUE(STATE_TAKEN, 16);
	VALUE(STATE_FOLLOWS, 32);
	VALUE(STATE_ON_TRIAL, 64);
	VALUE(STATE_UNPROVEN, 128);
	VALUE(STATE_CRASHED, 256);
}

static void check_messages_of_clients(void)
{
	FIELD(block_info, magic, 0, 8);
	FIELD(block_info, size, 8, 8);
	FIELD(block_info, features, 16, 4);
	FIELD(block_info, block_size, 20, 4);
	FIELD(block_info, best_size, 24, 4);
	FIELD(block_info, max_transfer, 28, 4);
	FIELD(block_info, max_extent, 32, 8);
	FIELD(block_info, boot, 40, 8);
	FIELD(block_info, volume, 48, 16);

	FIELD(block_hello, magic, 0, 8);
	FIELD(block_hello, size, 8, 8);
	FIELD(block_hello, retired, 16, 8);
	FIELD(block_hello, reserved, 24, 8);
	FIELD(block_hello, name, 32, 128);

	FIELD(block_args, offset, 0, 8);
	FIELD(block_args, length, 8, 8);
	FIELD(block_args, flags, 16, 4);
	FIELD(block_args, reserved, 20, 12);
	FIELD(block_args, volume, 32, 16);
	FIELD(block_args, term, 48, 8);
}

static void check_messages_of_primaries(void)
{
	FIELD(block_sum, bytes, 0, 32);

	FIELD(block_generation, number, 0, 8);
	FIELD(block_generation, marks, 8, 128);

	FIELD(block_caller, copy, 0, 16);
	FIELD(block_caller, term, 16, 8);
	FIELD(block_caller, trial, 24, 8);

	FIELD(block_state, volume, 0, 16);
	FIELD(block_state, copy, 16, 16);
	FIELD(block_state, generation, 32, 136);
	FIELD(block_state, size, 168, 8);
	FIELD(block_state, joins, 176, 8);
	FIELD(block_state, version, 184, 8);
	FIELD(block_state, flags, 192, 8);

	FIELD(block_join, caller, 0, 32);
	FIELD(block_join, version, 32, 8);
	FIELD(block_join, volume, 40, 16);
	FIELD(block_join, generation, 56, 136);
	FIELD(block_join, joins, 192, 8);
	FIELD(block_join, flags, 200, 8);
}

static void check_record(void)
{
	FIELD(record, magic, 0, 8);
	FIELD(record, version, 8, 4);
	FIELD(record, checksum, 12, 4);
	FIELD(record, volume, 16, 16);
	FIELD(record, copy, 32, 16);
	FIELD(record, primary, 48, 16);
	FIELD(record, generation, 64, 136);
	FIELD(record, size, 200, 8);
	FIELD(record, joins, 208, 8);
	FIELD(record, saved_at, 216, 8);
	FIELD(record, boot, 224, 8);
	FIELD(record, stamp_size, 232, 8);
	FIELD(record, stamp, 240, 248);
	FIELD(record, flags, 488, 4);
	FIELD(record, member_count, 492, 2);
	FIELD(record, losses, 494, 2);
	FIELD(record, members, 496, 2368);

	FIELD(block_stamp, identity, 0, 16);
	FIELD(block_stamp, modified, 16, 8);
	FIELD(block_stamp, changed, 24, 8);
	FIELD(block_stamp, latest_write, 32, 8);
	FIELD(block_stamp, samples, 40, 208);

	FIELD(member, copy, 0, 16);
	FIELD(member, joins_offered, 16, 8);
	FIELD(member, joins_confirmed, 24, 8);
	FIELD(member, level, 32, 8);
	FIELD(member, address, 40, 256);

	VALUE(RECORD_RUNNING, 1);
	VALUE(RECORD_BEHIND, 2);
	VALUE(RECORD_LOSSY, 4);
	VALUE(RECORD_UNPROVEN, 8);
	VALUE(RECORD_CRASHED, 16);
}

/* With another hash, an upgrade of a target would pass for a reboot of its host. It is FNV-1a. */
static void check_boot(void)
{
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	if (!file)
		err(EXIT_FAILURE, "cannot read the boot id");
	for (int byte = getc(file); byte != EOF; byte = getc(file))
		hash = (hash ^ (uint8_t)byte) * UINT64_C(0x100000001b3);
	fclose(file);
	VALUE(block_boot_of_host(), hash);
}

int main(void)
{
	check_numbers();
	check_messages_of_clients();
	check_messages_of_primaries();
	check_record();
	check_boot();
	return EXIT_SUCCESS;
}
