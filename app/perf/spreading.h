/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection of --spread: a group of one server, with a channel on each of its rails. */
#ifndef PERF_SPREADING_H
#define PERF_SPREADING_H

#include <gyre/gyre.h>

/* What each rail has carried, in the order of the addresses. */
struct rail_loads {
	unsigned count; /* 0 without --spread */
	struct rail_load {
		char address[GYRE_ADDRESS_MAX];
		uint64_t calls;
		uint64_t bytes;
	} rails[GYRE_RAILS_MAX];
};

/* For the group's reactor. */

/* `opts` are for each channel, and `calls` may be unfinished on all of them together. */
int spreading_open(struct gyre_reactor *reactor, const char *addresses,
		   const struct gyre_channel_opts *opts, uint32_t calls, struct gyre_group **group);

/* Writes the group's channels, the first rail's first, and returns their number. */
unsigned spreading_channels(const struct gyre_group *group,
			    struct gyre_channel *channels[GYRE_RAILS_MAX]);

bool spreading_is_up(const struct gyre_group *group); /* whether all of its channels are */
void spreading_add_loads(const struct gyre_group *group, struct rail_loads *loads);

/* For any thread: adds what was carried between two readings. */
void rail_loads_add_growth(struct rail_loads *sum, const struct rail_loads *before,
			   const struct rail_loads *after);

#endif
