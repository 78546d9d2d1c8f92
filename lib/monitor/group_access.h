/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How the monitor reads a group. Groups lie in a layer above the monitor, so it cannot call their
 * functions by name, and finds these in the type of a group's component.
 */
#pragma once

#include <gyre/group.h>

struct component;

/* Both run on the group's reactor. `index` is below the `members` of the statistics. */
struct group_access {
	struct gyre_group_stats (*stats)(const struct component *group);
	struct gyre_member_info (*member)(const struct component *group, uint32_t index);
};
