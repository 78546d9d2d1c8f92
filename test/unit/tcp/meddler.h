/* SPDX-License-Identifier: BSD-3-Clause */

/* A relay that knows where frames begin. It records them, and can mistreat the sealed ones. */
#pragma once

#include "relay.h"

enum mischief {
	MISCHIEF_CHANGE, /* a bit of the frame flips */
	MISCHIEF_REPEAT,
	MISCHIEF_SWAP,   /* with the next one, if that has come already */
	MISCHIEF_DROP,   /* likewise only if another follows */
	MISCHIEF_RETURN, /* a copy goes back to its sender */
	MISCHIEFS,
};

struct meddler {
	const char *address;
	uint64_t dice;
	unsigned odds;            /* one sealed frame in so many is mistreated; 0: none */
	unsigned done[MISCHIEFS]; /* how often */
	bool spoils_bodies;       /* the last bit of every sealed body flips */
	/* Optional: may rewrite the request, the verdict or an unsealed frame, or add to its end.
	 */
	void (*edit)(struct meddler *meddler, enum direction way, uint8_t *bytes, size_t *length);

	uint8_t *tape; /* the first bytes that have passed, both ways */
	size_t taped;
	struct lane *lanes;
};

struct meddler *meddler_new(const struct server *server);

/* Whether the tape has any 8 bytes in a row of these. */
bool meddler_saw(const struct meddler *meddler, const void *bytes, size_t length);
