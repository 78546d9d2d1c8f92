/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Block targets. A server has any number, each with a name. A target serves one disk, through a few
 * functions that its host supplies. With a record it can be a primary or a mirror.
 *
 * The functions here block, unless they say otherwise, and are for threads that are no reactors.
 */
#pragma once

#include "block/protocol.h"

#include <gyre/memory.h>
#include <gyre/reactor.h>
#include <gyre/server.h>

#include <sys/queue.h>

#define BLOCK_MIRRORS_MAX 8U

/* A request that has been checked. */
struct block_command {
	enum block_method method; /* a read, write, flush, trim or zero */
	uint32_t flags;
	uint64_t offset;
	uint64_t length; /* 0 only for a flush */
	/* Of a read or a write: exactly `length` bytes of pool memory. */
	struct iovec data[BLOCK_TRANSFER_MAX / GYRE_BUFFER_MAX];
	unsigned segments;
};

/* A command on its way through a disk. */
struct block_job {
	const struct block_command *command;
	/*
	 * For the disk to call, on the same reactor, when all of the command is done, its BLOCK_FUA
	 * included, or a part has failed. A trim that it cannot make cheaply gives -EOPNOTSUPP.
	 */
	gyre_done_fn done;
	void *arg;
	uint64_t scratch[10]; /* the disk's own */
};

#define BLOCK_SAMPLES 52U

/* What a record knows its disk by. Leave at zero what a disk cannot tell. */
struct block_stamp {
	struct block_id identity; /* the same after a reboot, and different for any other disk */
	uint64_t modified;        /* when its data was last written */
	uint64_t changed;         /* when that, or anything else about it, last changed */
	uint64_t latest_write;    /* its offset; this one is given to the disk, not asked of it */
	uint32_t samples[BLOCK_SAMPLES]; /* hashes of its bytes at block_sample_offset() */
};

/* The latest write is what an older image, or a blank one, is most sure to lack. */
static inline uint64_t block_sample_offset(const struct block_stamp *stamp, unsigned sample)
{
	if (sample == 0)
		return stamp->latest_write;
	return sample == 1 ? 0 : UINT64_C(1024) << sample;
}

struct block_disk_ops {
	/* These run on each reactor of the server. A queue is closed only when it has no jobs. */
	int (*open_queue)(void *disk, struct gyre_reactor *reactor, void **queue);
	void (*close_queue)(void *queue);
	void (*start)(void *queue, struct block_job *job);
	/*
	 * May be NULL. Returns 0 if the command can run beside any other. Else its range is rounded
	 * out to multiples of the result, and no other such command runs in that at the same time.
	 */
	uint64_t (*exclusion)(void *disk, const struct block_command *command);
	/*
	 * The rest run on ordinary threads. This may be NULL, and says whether the disk is all
	 * holes; or, if it is to `read`, whether it holds nothing but zeroes.
	 */
	bool (*is_blank)(void *disk, bool read);
	/* May be NULL. Whether to offer BLOCK_TRIM_ZEROES; it may touch the disk to find out. */
	bool (*trims_to_zeroes)(void *disk);
	/* Samples only the first `size` bytes. Returns 0 or a negative errno. */
	int (*stamp)(void *disk, uint64_t size, struct block_stamp *stamp);
};

struct block_target_opts {
	const char *name;  /* what clients put after the '#' */
	bool is_default;   /* it also gets the clients that name none */
	const char *label; /* the disk's name, for the log */
	const struct block_disk_ops *ops;
	void *disk;
	uint64_t size;
	uint32_t block_size;
	uint32_t best_size;
	uint32_t features; /* of BLOCK_READ_ONLY and BLOCK_CAN_TRIM */
	bool forgetful;    /* it loses its data whenever its process ends */
	/* A first record takes the stamp's identity as the volume's id, not a random one. */
	bool identity_is_id;

	const char *record;                         /* its path, or NULL for none */
	bool record_optional;                       /* if it cannot be created, serve without it */
	struct block_id id;                         /* if set, serve the disk as this volume */
	const char *mirrors[BLOCK_MIRRORS_MAX + 1]; /* addresses, up to a NULL */
	const char *dropped[BLOCK_MIRRORS_MAX + 1]; /* of recorded mirrors to forget */
	bool resync; /* overwrite mirrors whose data is not known to be older */
	/* May be NULL. It runs on any thread, if the mirrors turn out to be named wrongly. */
	void (*on_misconfigured)(void *arg);
	void *arg;
	struct block_log log;
};

struct block_server;
struct block_target;

struct block_server_opts {
	struct gyre *gyre;
	struct gyre_reactor *const *reactors; /* that serve it, for as long as it lasts */
	unsigned reactor_count;
	bool reads_fill; /* a disk's read that succeeds has written all of its memory */
	struct block_security security; /* for its clients, and towards its targets' mirrors */
};

/* Returns -ENOMEM, or an error whose text is in gyre_last_error(). */
int block_server_create(const struct block_server_opts *opts, struct block_server **server);

/* For gyre_server_listen() and gyre_server_vouch(). It does not block. */
struct gyre_server *block_server_transport(const struct block_server *server);

/*
 * Replaces the credentials for its clients, and towards its targets' mirrors. No target may be
 * opened or closed meanwhile.
 */
void block_server_set_credentials(struct block_server *server,
				  struct gyre_credentials *credentials);

/*
 * Gives the requests that have started `drain_ns`, closes the targets that are left, and frees the
 * server. Returns an error of block_target_close(), or else -ETIMEDOUT if requests were cut short.
 */
int block_server_close(struct block_server *server, uint64_t drain_ns);

/*
 * Opens a target, and lets clients in. The strings must outlive it. It waits briefly for its
 * mirrors, and fails if one is there but will not do. The log has the cause of any failure, in one
 * line. -EEXIST: the name is taken, or the default is. -EINVAL: a bad name or address.
 */
int block_target_open(struct block_server *server, const struct block_target_opts *opts,
		      struct block_target **target);

/*
 * Ends its sessions, waits for its jobs, flushes the disk, notes that in the record, and frees the
 * target. Returns the error of that flush, or of an earlier one, or of the record.
 */
int block_target_close(struct block_target *target);

/* The disk has another size; if a smaller, it has lost data. Any thread; it does not block. */
void block_target_resize(struct block_target *target, uint64_t size);

/* Any thread, and it does not block. */
struct block_info block_target_info(struct block_target *target);

/* Calls `visit` for each of its sessions, on the session's reactor, one reactor after another. */
void block_target_visit(struct block_target *target,
			void (*visit)(const struct gyre_session *session, void *arg), void *arg);
