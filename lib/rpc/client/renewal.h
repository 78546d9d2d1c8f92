/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A channel's credentials, and replacing them while it runs.
 *
 * New ones for the same identity come into use at once: the dialer makes a link with them beside
 * the one in use, and the session moves over. A session cannot change its identity. So for another
 * one the channel first *parts* from its session, under the old credentials if a link has to be
 * made.
 */
#pragma once

#include "transport/secure/credentials.h"

struct renewal {
	struct gyre_credentials *in_use; /* for new attempts; or NULL */
	bool is_renaming;                /* `next` waits for the session to end */
	struct gyre_credentials *next;
	uint64_t stale_epoch; /* the last PROOF that was made under earlier credentials */
	bool link_is_stale;   /* the link in use came from such a PROOF */
};

/* For the channel's review, while it is renaming. */
void renewal_review(struct renewal *renewal);

void renewal_fini(struct renewal *renewal);
