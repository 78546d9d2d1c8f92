/* SPDX-License-Identifier: BSD-3-Clause */

/* Which copy of which volume a disk is. These functions block, and log why they fail. */
#pragma once

#include "block/log.h"
#include "block/record.h"

struct copy {
	const struct block_target_opts *opts;
	struct record record;    /* as the file has it */
	int fd;                  /* of that file, or -1 if the record lasts only for this run */
	uint64_t version;        /* see block_state */
	bool rebooted;           /* see struct standing */
	uint16_t earlier_losses; /* the record's `losses` when this run began */
	struct block_throttle complaints;
	_Atomic uint64_t latest_write; /* for the stamp; any thread sets it */
};

/* Reads the record, or makes one, and notes in it that the target runs. */
int copy_open(struct copy *copy, const struct block_target_opts *opts);

/* Replaces the record. If that fails, `copy` is as before, and its file has either record. */
int copy_update(struct copy *copy, struct record *next);

/* Records that a flush of this run has failed. A second call changes nothing. */
int copy_note_loss(struct copy *copy);

/* Once the disk is idle. `flushed` says that it has lost nothing in this run. */
int copy_close(struct copy *copy, uint64_t size, bool flushed);

bool copy_is_blank(const struct copy *copy);

/* What the record alone says of it. */
struct block_state copy_state(const struct copy *copy);
