/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A server's methods by name. A channel fetches them for each run of the server, once any call has
 * named its method. That takes no slot and no room, so it cannot wait for other calls.
 */
#pragma once

#include <gyre/channel.h>

#include "env/names.h"
#include "rpc/wire.h"

struct call;

/* gyre_method_named() adds this to a name's index. */
#define NAME_BASE NAME_PLACES
/* In place of a name: the call is gyre_channel_methods(), and is done once the directory is here.
 */
#define NAME_OF_LISTING GYRE_METHODS

static_assert(NAME_BASE + NAME_PLACES - 1 <= UINT16_MAX, "a call keeps its name in 16 bits");

#define DIRECTORY_CACHE 256U

/* One run's methods. It is one allocation, with the names behind the array. */
struct listing {
	uint64_t incarnation;
	uint32_t count;
	struct {
		uint16_t name; /* or 0 */
		uint16_t index;
	} cache[DIRECTORY_CACHE];
	struct gyre_method_info methods[];
};

struct directory {
	bool wanted;
	bool asked;             /* on the link in use */
	struct listing *latest; /* outlasts its session, until the next has come; or NULL */
	char *arriving;         /* the bytes of NAMES so far */
	uint32_t received, total;
};

/* The method of that name, or NULL with `*error` as -ENOSYS or -ENOTUNIQ. */
const struct gyre_method_info *listing_search(struct listing *listing, uint32_t name, int *error);

static inline const struct gyre_method_info *listing_find(struct listing *listing, uint32_t name,
							  int *error)
{
	if (likely(listing->cache[name % DIRECTORY_CACHE].name == name))
		return &listing->methods[listing->cache[name % DIRECTORY_CACHE].index];
	return listing_search(listing, name, error);
}

/* What the latest server says of a name, or NULL. */
const struct gyre_method_info *directory_guess(const struct directory *directory, uint32_t name);

/* Gives a call that has a name the session's number for that. False if it has to wait or fail. */
bool directory_resolve(struct directory *directory, struct call *call);

/* A new session has begun: the calls that are queued under another run's numbers wait again. */
void directory_note_new_session(struct directory *directory);

/* In the channel's review: asks for the directory, and moves the calls that wait for it on. */
void directory_review(struct directory *directory);

void directory_take_names(struct directory *directory, const struct message *message);
void directory_fini(struct directory *directory);
