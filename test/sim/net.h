/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The simulated network. A path is one rail to the server; it behaves like one of the three real
 * transports, and takes every liberty that transport.h allows them.
 */
#pragma once

#include "process.h"
#include "transport/transport.h"

#define PATHS_MAX  3U
#define LAG_MAX_NS (2 * GYRE_SEC)

/* Each path leads to two endpoints, and its name to one of them or to both. */
enum site {
	SITE_MAIN,
	SITE_RIVAL,
	SITES
};

enum fabric {
	FABRIC_RDMA, /* holds memory until a completion, exchanges buffers, and has windows */
	FABRIC_TCP,  /* holds long bodies while the peer reads nothing, and places them in parts */
	FABRIC_SHM,  /* copies everything */
	FABRICS
};

struct path {
	enum fabric fabric;
	char address[16];
	uint64_t latency;
	uint64_t rate;        /* bytes a second, of all its links and both directions; or 0 */
	uint64_t busy_until;  /* when what it has been given will have passed, at that rate */
	unsigned credits;     /* frames that the receiver has not yet taken */
	unsigned queue_depth; /* operations that have not completed */
	unsigned windows;     /* of one link */
	bool has_remote[DIRECTIONS]; /* at the end that sends that way */
	unsigned conduit_entries;    /* of one piece; 0 if its links have no conduit */
	struct listener *listeners[SITES];
	uint64_t named_since[SITES]; /* NEVER while its name lacks that site */

	/* Faults. */
	uint64_t cut_at; /* or NEVER */
	bool narrow;     /* only short frames pass */
	bool slow;
};

struct net {
	struct path paths[PATHS_MAX];
	unsigned path_count;
	unsigned break_odds;   /* of a link, at each frame or transfer */
	unsigned corrupt_odds; /* of one bit, in whatever a checked link carries */
	unsigned lag_odds;     /* that a frame, and those behind it, arrive up to LAG_MAX_NS late */
	bool silent_breaks;    /* an end may never learn of one */
	bool forged;           /* frames were injected, so a wrong key is not the library's fault */
	uint64_t proof_held_until; /* the next PROOF of any handshake arrives no sooner */
	unsigned breaks;
	unsigned corruptions;
	unsigned pieces, void_pieces; /* that conduits have sent */
};

extern struct net net;

/* What has happened on the connection behind a link. */
struct link_history {
	unsigned path;
	enum site site;
	uint64_t dialled_at;
	unsigned round_trips; /* of full-size frames */
};

void net_begin(void);
void net_offer(void);
bool net_poll(struct worker *worker);
bool net_is_empty(void);

/* The other settings are left to chance. */
void net_add_path(enum fabric fabric, uint64_t latency);

/* Gives a path a rate. Its links then queue little, as transport.h demands. */
void net_limit_path(struct path *path, uint64_t rate);

/* Has a server listen at the main site of every path; or at one site of one. */
void net_listen(struct gyre_server *server);
void net_listen_at(struct gyre_server *server, unsigned path, enum site site);

/* A channel's list of the paths. */
const char *net_addresses(void);

/* Breaks each link of a path with the given odds, or every link of a process. */
void net_break_path(const struct path *path, unsigned odds);
void net_crash(struct process *process);

/* Hands a frame to that end of the newest connection which has one, as if its peer had sent it. */
void net_inject(enum direction direction, const struct frame *frame);

/* Whether a window or an operation under way could still touch any of this memory. */
bool net_reaches(const void *memory, size_t length);

/* Of the link that `owner` is using. */
struct link_history net_history(const void *owner);
