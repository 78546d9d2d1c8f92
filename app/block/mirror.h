/* SPDX-License-Identifier: BSD-3-Clause */

/* One reactor's channel to a mirror, and the copies of commands that it carries. */
#ifndef BLOCK_MIRROR_H
#define BLOCK_MIRROR_H

#include "boot.h"
#include "command.h"
#include "latch.h"

#include <gyre/channel.h>
#include <gyre/reactor.h>

#define MIRRORS_MAX 8U
#define TROUBLE_MAX 512U

struct mirror {
	const char *address;
	struct gyre_channel *channel; /* NULL once it is closed */
	bool wrong_service;           /* the server is no block target, whatever it answers */
	char trouble[TROUBLE_MAX];    /* why it cannot take copies, or "" */
	uint64_t quiet_until;         /* for the log */
	struct block_info info;       /* from its latest greeting; see mirror_is_known() */
	struct boot_watch *watch;     /* shared with the other reactors */
	gyre_fn greeted;
	void *arg;

	/* How the first attempt to reach it ended. */
	struct {
		bool over;
		char trouble[TROUBLE_MAX];
		struct latch unfit;
	} first;
};

struct copy {
	const struct command *command;
	uint64_t deadline;
	/* The result. From now on the command's data is not needed. */
	gyre_done_fn answered;
	/* Follows `answered`, when the copy can no longer take effect. That may be much later. */
	gyre_fn settled;
	void *arg;

	struct mirror *mirror;
	uint64_t mark; /* of its boot watch */
};

/*
 * For up to `copies` that are not settled. `greeted` runs on the reactor whenever the mirror has
 * told its limits. Returns an error of gyre_channel_open().
 */
int mirror_open(struct mirror *mirror, struct gyre_reactor *reactor, const char *address,
		const struct block_hello *hello, struct boot_watch *watch, uint32_t copies,
		gyre_fn greeted, void *arg);

/*
 * Blocks until the first attempt is over, and says what is amiss. Returns false if the mirror is
 * there but will not do; one that is away may yet come.
 */
bool mirror_await(struct mirror *mirror);

/* Whether it has ever told its limits. Reactor only. */
static inline bool mirror_is_known(const struct mirror *mirror)
{
	return mirror->info.magic != 0;
}

/*
 * Returns 0 if a change is within its limits. If not, it logs that and returns what the mirror
 * would, or -ETIMEDOUT for one that is still not known. Reactor only.
 */
int mirror_check(struct mirror *mirror, const struct command *command);

/* Ends all copies soon. Reactor only. */
void mirror_close(struct mirror *mirror);

/* The callbacks may run before this returns. Reactor only. */
void mirror_send(struct mirror *mirror, struct copy *copy);

#endif
