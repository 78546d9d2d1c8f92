/* SPDX-License-Identifier: BSD-3-Clause */

/* A connection of --spread: a group of one server, with a channel on each of its rails. */
#include "spreading.h"

#include <stdio.h>
#include <string.h>

#define SERVER ((gyre_member_id)1)

int spreading_open(struct gyre_reactor *reactor, const char *addresses,
		   const struct gyre_channel_opts *opts, uint32_t calls, struct gyre_group **group)
{
	struct gyre_group_opts group_opts;

	gyre_group_opts_init(&group_opts, sizeof(group_opts));
	group_opts.calls = calls;
	group_opts.patience_ns = opts->timeout_ns; /* a call rides out an outage, as on a channel */
	group_opts.channel = opts;

	int error = gyre_group_open(reactor, &group_opts, group);

	if (error)
		return error;
	error = gyre_group_add_rails(*group, SERVER, addresses);
	if (error)
		gyre_group_close(*group, 0, NULL, NULL);
	return error;
}

static bool read_rail(const struct gyre_group *group, unsigned rail, struct gyre_rail_stats *stats)
{
	return gyre_group_rail_stats(group, SERVER, rail, stats, sizeof(*stats)) == 0;
}

unsigned spreading_channels(const struct gyre_group *group,
			    struct gyre_channel *channels[GYRE_RAILS_MAX])
{
	struct gyre_rail_stats stats;
	unsigned count = 0;

	for (unsigned rail = 0; read_rail(group, rail, &stats); rail++) {
		if (stats.channel)
			channels[count++] = stats.channel;
	}
	return count;
}

bool spreading_is_up(const struct gyre_group *group)
{
	struct gyre_channel *channels[GYRE_RAILS_MAX];
	struct gyre_channel_stats stats;

	for (unsigned left = spreading_channels(group, channels); left > 0; left--) {
		gyre_channel_stats(channels[left - 1], &stats, sizeof(stats));
		if (stats.state != GYRE_CHANNEL_UP)
			return false;
	}
	return true;
}

void spreading_add_loads(const struct gyre_group *group, struct rail_loads *loads)
{
	struct gyre_rail_stats stats;

	for (loads->count = 0; read_rail(group, loads->count, &stats); loads->count++) {
		struct rail_load *load = &loads->rails[loads->count];

		snprintf(load->address, sizeof(load->address), "%s", stats.address);
		load->calls += stats.calls;
		load->bytes += stats.bytes;
	}
}

void rail_loads_add_growth(struct rail_loads *sum, const struct rail_loads *before,
			   const struct rail_loads *after)
{
	sum->count = after->count;
	for (unsigned i = 0; i < after->count; i++) {
		memcpy(sum->rails[i].address, after->rails[i].address, GYRE_ADDRESS_MAX);
		sum->rails[i].calls += after->rails[i].calls - before->rails[i].calls;
		sum->rails[i].bytes += after->rails[i].bytes - before->rails[i].bytes;
	}
}
