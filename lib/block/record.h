/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The record that a copy keeps beside its data, and the file that holds it.
 *
 * The file has the same record twice, at 0 and at 4096. They are written in place, one after the
 * other, so a crash leaves one of them whole, and a full file system does not stop an update.
 */
#pragma once

#include "block/lineage.h"
#include "block/target.h"

/* Flags of a record. */
#define RECORD_RUNNING  (1U << 0) /* its target has not stopped in good order */
#define RECORD_BEHIND   (1U << 1) /* the copy lacks acknowledged writes */
#define RECORD_LOSSY    (1U << 2) /* it may have lost writes that were not flushed */
#define RECORD_UNPROVEN (1U << 3) /* its data may not be that of its generation */
#define RECORD_CRASHED  (1U << 4) /* its target has crashed since a primary last joined it */

/* A mirror, as its primary records it. */
struct member {
	struct block_id copy;
	uint64_t joins_offered;   /* the highest block_join.joins that may have been sent to it */
	uint64_t joins_confirmed; /* the highest that it has recorded; 0 if it has never joined */
	uint64_t level;           /* 1 if it was equal to the primary when that stopped */
	char address[256];        /* where it last answered; cut short if need be */
};

/* Numbers are little-endian. */
struct record {
	char magic[8];
	uint32_t version;
	uint32_t checksum; /* CRC32C of all that follows */
	struct block_id volume;
	struct block_id copy;
	struct block_id primary; /* the copy that this one is a mirror of, or none */
	struct block_generation generation;
	uint64_t size; /* of the volume, which at a primary may be less than its disk's */
	uint64_t joins;
	uint64_t saved_at;   /* by the clock of the file's own times */
	uint64_t boot;       /* of the host, when its target last started */
	uint64_t stamp_size; /* the disk's, when the stamp was taken */
	struct block_stamp stamp;
	uint32_t flags;
	uint16_t member_count;
	uint16_t losses; /* how many runs of its target have had a flush fail */
	struct member members[BLOCK_MIRRORS_MAX];
};

/* Returns the index, or -1. */
int record_find_member(const struct record *record, const struct block_id *copy);
bool member_has_address(const struct member *member, const char *address);

/*
 * Opens the file for writing, and locks it. Returns its descriptor, or a negative errno.
 * -EBUSY: another target has it.
 */
int record_open(const char *path, int creation_flags);

/* -ENODATA: it is empty. -EBADMSG: it is damaged, or no record. -EPROTO: its version is later. */
int record_load(int fd, struct record *record);

/* When this returns 0, the record survives a power cut. */
int record_save(int fd, struct record *record);

/* Whether anything but record_save() has touched the file since, as restoring a backup does. */
bool record_was_touched(int fd);
