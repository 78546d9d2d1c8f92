/* SPDX-License-Identifier: BSD-3-Clause */

/* Looking a host's name up, without holding up the control thread. */
#pragma once

#include <stdatomic.h>

#include "env/inbox.h"
#include "transport/address.h"

#define ENDPOINTS_MAX 16U

struct link;
struct listener;

/* Some of the IP addresses behind one name, each hashed to a number. */
struct endpoints {
	unsigned count;
	uint64_t ids[ENDPOINTS_MAX];
};

/* Goes on connecting a link, to the address that was picked. It returns as connect() does. */
typedef int (*lookup_fn)(struct link *link, struct sockaddr_storage *peer);

/* One link's lookup. Where a transport looks nothing up, it stays all zeros. */
struct lookup {
	unsigned attempt;       /* input: picks one of the name's addresses, in rotation */
	uint64_t chosen;        /* the id of the address that was picked */
	struct endpoints found; /* the name's addresses, up to ENDPOINTS_MAX */
	atomic_bool complete;   /* `found` has been written, and lacks none */
	/* When the name server's answer came: NEVER while it is awaited, 0 if none was needed. */
	_Atomic uint64_t answered_at;

	/* Private to lookup.c. */
	struct query *query; /* whose answer the link waits for, or NULL */
	LIST_ENTRY(lookup) entry;
	struct job resume;
	lookup_fn connect;
};

/*
 * For a transport's connect(), which returns what this does. `connect` runs on the control thread:
 * at once for an IP address, and otherwise when the answer has come.
 */
int lookup_start(struct link *link, lookup_fn connect);

/* For a transport's destroy(): the link waits no longer, if it did. */
void lookup_cancel(struct link *link);

/*
 * For a transport's listen(), which must call this first and return its error: sets the listener's
 * `resolved`. A name is looked up by the thread that asked to listen, and listen() then runs again.
 */
int lookup_listener(struct listener *listener);
