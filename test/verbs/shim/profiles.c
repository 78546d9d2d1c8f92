/* SPDX-License-Identifier: BSD-3-Clause */

/* The devices that the shim can play. Real ones are as their providers in rdma-core have it. */
#include <limits.h>

#include "internal.h"

#define ANY INT_MAX

/* Inline bytes, entries of a work request and of a READ, completions, READs under way. */
static const struct profile profiles[] = {
	{ "plain", ANY, ANY, ANY, ANY, ANY, WINDOWS | THREAD_DOMAINS },
	{ "mlx5", 316, 30, 30, ANY, 16,
	  WINDOWS | GRANTS_ALL_INLINE | DISCARDS_COMPLETIONS | THREAD_DOMAINS | MELLANOX },
	{ "e810", 101, 13, 13, ANY, ANY, GRANTS_WINDOWS | DISCARDS_COMPLETIONS },
	{ "x722", 48, 3, 1, ANY, ANY, GRANTS_WINDOWS | DISCARDS_COMPLETIONS | IWARP },
	{ "bnxt_re", 96, 6, 6, ANY, ANY,
	  CLAIMS_WINDOWS | DISCARDS_COMPLETIONS | REFUSES_IN_ERROR | ARMS_IN_POLL |
		  REFUSES_INVALIDATIONS },
	{ "cxgb4", 280, 4, 1, ANY, ANY, GRANTS_ALL_INLINE | REFUSES_IN_ERROR | IWARP },
	{ "siw", 80, 6, 1, ANY, ANY, REFUSES_IN_ERROR | IWARP },
	{ "mana", ANY, ANY, ANY, ANY, ANY, SENDS_LATE },
	/* The least of everything, yet with windows, so that READ and WRITE meet the limits too. */
	{ "meagre", 0, 3, 1, 31, 1, WINDOWS | THREAD_DOMAINS | FEW_DOORBELLS },
	{ "small-cq", ANY, ANY, ANY, 511, ANY, WINDOWS },
	{ "iwarp", ANY, ANY, ANY, ANY, ANY, WINDOWS | IWARP },
	{ "no-binds", ANY, ANY, ANY, ANY, ANY, WINDOWS | BINDS_FAIL },
	{ "no-windows", ANY, ANY, ANY, ANY, ANY, THREAD_DOMAINS },
	{ "no-conduits", ANY, ANY, ANY, ANY, ANY, REFUSES_CONDUITS },
	{ "lost-conduits", ANY, ANY, ANY, ANY, ANY, LOSES_CONDUITS },
	{ "wrong-tokens", ANY, ANY, ANY, ANY, ANY, SPOILS_TOKENS },
	{ "broken-conduits", ANY, ANY, ANY, ANY, ANY, BREAKS_CONDUITS },
	{ "refuses-binds", ANY, ANY, ANY, ANY, ANY, WINDOWS | REFUSES_BINDS },
	{ "refuses-invalidations", ANY, ANY, ANY, ANY, ANY, WINDOWS | REFUSES_INVALIDATIONS },
	{ "fails-invalidations", ANY, ANY, ANY, ANY, ANY, WINDOWS | INVALIDATIONS_FAIL },
	{ "drops-invalidations", ANY, ANY, ANY, ANY, ANY, WINDOWS | DROPS_INVALIDATIONS },
	{ "refuses-relaxed", ANY, ANY, ANY, ANY, ANY, WINDOWS | REFUSES_RELAXED },
	{ "no-domain-queues", 96, ANY, ANY, ANY, ANY, WINDOWS | THREAD_DOMAINS | DOMAINS_FAIL },
};

const struct profile *profile_named(const char *name)
{
	for (size_t i = 0; i < sizeof(profiles) / sizeof(*profiles); i++) {
		if (strcmp(profiles[i].name, name) == 0)
			return &profiles[i];
	}
	breach("no profile is named %s", name);
}
