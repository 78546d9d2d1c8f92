/* SPDX-License-Identifier: BSD-3-Clause */

/* Cables as the tools print them: often twice, and by names that need not be unique. */
#ifndef FABRIC_CABLING_H
#define FABRIC_CABLING_H

#include "model.h"

struct end {
	enum node_kind kind;
	uint64_t guid;           /* of a switch, or of an adapter's port */
	const char *description; /* never NULL */
	unsigned lid;
	unsigned port;
	struct node *node; /* once it is known which switch this is */
};

/* One line about a port. Its far end means something only if it is not down. */
struct sighting {
	unsigned view;    /* the run of the tool: LIDs are unique in one of these at best */
	unsigned moment;  /* the line's number in all inputs together */
	unsigned listing; /* shared by the lines about one node */
	bool headless;    /* the line that names that node is missing */
	struct end near;
	struct end far;
	enum port_state state;
	const char *physical;
	struct link_quality quality;
};

/* Turns the sightings into switches and links, and ties them to the hosts' adapters. */
void cabling_build(struct fabric *fabric, GPtrArray *sightings);

/*
 * Splits an adapter's description, as "node7 mlx5_0" or "node7 HCA-1", into a host and a device.
 * The device is "" if the description is one word.
 */
struct fields;
bool description_split(const char *description, struct fields *fields);

/* Settles each end's kind, and which switch it is. That stays NULL if several fit. */
void switches_identify(struct fabric *fabric, GPtrArray *sightings);

/* By the name of a generation, or by the signalling rate of a lane. */
const struct speed *speed_find(const char *text);

#endif
