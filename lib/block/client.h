/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The client of a block target. It keeps to one volume, carries requests over the target's
 * restarts, keeps a change that has failed behind later ones, and fails flushes once the target
 * may have lost changes that were not flushed.
 *
 * A remote stands for the target, and has a client on each reactor that sends it requests.
 */
#pragma once

#include "block/protocol.h"
#include "support/latch.h"

#include <gyre/channel.h>
#include <gyre/reactor.h>

#include <sys/queue.h>

struct block_remote;
struct block_client;

struct block_remote_opts {
	const char *address; /* as for gyre_channel_open(), and then "#NAME" to name an export */
	/*
	 * What the target is known to be, or zeroes. A `volume` in it is the only one that is
	 * accepted; without one, the first that is seen. With a `magic`, it is from an earlier
	 * block_remote_info(), and a target that has no id must keep that size.
	 */
	struct block_info known;
	bool is_mirror; /* for a primary, whose requests carry a term: no id or boot is watched */
	bool checksum;  /* these two are the channel's */
	bool unchecked_tcp;
	struct block_security security;
	const char *remedy; /* how to start afresh, for the log: "restart nbdkit" */
	struct block_log log;
};

/* Any thread. The strings are copied. -ENOMEM. -ENAMETOOLONG: the export's name. */
int block_remote_create(const struct block_remote_opts *opts, struct block_remote **remote);

/* Any thread. It is freed once its clients have closed. */
void block_remote_release(struct block_remote *remote);

/*
 * What the volume was when it last greeted, or answered BLOCK_INFO; send that to notice growth. Any
 * thread. Returns false while nothing is known.
 */
bool block_remote_info(struct block_remote *remote, struct block_info *info);

#define BLOCK_CAUSE_MAX 512U

/* How a client stands with its target. */
struct block_link {
	enum gyre_channel_state state;
	/*
	 * 0 if it is usable, or still connecting. Else the channel's error, or when that is up:
	 * -EPROTO (no block target), -EMEDIUMTYPE (another volume), or -ESTALE (BLOCK_STALE).
	 */
	int error;
	bool refused; /* the server was reached, and one side has turned the other down */
	char cause[BLOCK_CAUSE_MAX];
	char address[GYRE_ADDRESS_MAX]; /* of the rail */
};

struct block_client_opts {
	uint32_t depth; /* calls in flight; further requests wait their turn */
	/* The link has changed. It may be NULL, and may close the client. */
	void (*on_link)(const struct block_link *link, void *arg);
	void *arg;
};

/*
 * On that reactor, or on a thread that is none. It connects in the background. Returns -ENOMEM, or
 * an error of gyre_channel_open(), and logs the cause.
 */
int block_client_open(struct block_remote *remote, struct gyre_reactor *reactor,
		      const struct block_client_opts *opts, struct block_client **client);

/*
 * Ends all requests, if need be with -ESHUTDOWN, and frees the client. Reactor only. `done`, which
 * may be NULL, runs on the reactor after that.
 */
void block_client_close(struct block_client *client, uint64_t drain_ns, gyre_done_fn done,
			void *arg);

/* Ends all requests, present and future, but leaves the client to be closed. Reactor only. */
void block_client_abort(struct block_client *client);

/* As gyre_channel_set_credentials(), on its reactor or on a thread that is none. It logs errors. */
void block_client_set_credentials(struct block_client *client,
				  struct gyre_credentials *credentials);

/* Any thread. */
struct gyre_reactor *block_client_reactor(const struct block_client *client);

/* Reactor only. */
const struct block_link *block_client_link(const struct block_client *client);

/* Never sent. It succeeds once this client is idle, and no failed change can take effect. */
#define BLOCK_SETTLE ((enum block_method)GYRE_METHODS)

struct block_request {
	enum block_method method;
	uint32_t flags;
	uint64_t offset;
	uint64_t length;
	const struct iovec *data; /* of a read or a write: exactly `length` bytes */
	size_t data_count;
	uint64_t deadline; /* by gyre_now() */
	/*
	 * The result: 0, the target's status, an error of the link, or of the call. -ENOLINK: the
	 * target's earlier run may still carry out a change. The log gets the cause of a failure,
	 * at most once a second. From now on `data` is not touched.
	 */
	gyre_done_fn done;
	/*
	 * Usually NULL: a change that fails and may yet take effect then holds back all later
	 * changes to the remote, until it no longer can. Else the caller keeps that order itself,
	 * and this runs after `done`, when the request can no longer take effect or the client
	 * closes. The request is lent until the last of the two.
	 */
	gyre_fn settled;
	void *arg;

	/* For a primary. */
	uint64_t term;
	const void *args; /* sent in place of block_args, unless NULL */
	size_t args_len;
	void *answer; /* takes the reply's arguments, which must have `answer_len` bytes */
	size_t answer_len;

	/* The client's own. */
	struct block_client *client;
	uint64_t doubt; /* it may take effect until the client has fenced this many doubts */
	uint64_t mark;  /* how many changes had been acknowledged when it was sent */
	TAILQ_ENTRY(block_request) entry;
};

/* Reactor only. The callbacks may run before this returns. */
void block_client_submit(struct block_client *client, struct block_request *request);

/* A request of a thread that is no reactor. */
struct block_call {
	struct block_request request;
	int error;
	struct latch latch;
};

/* Submits it, with callbacks of its own. One that has a term ends only when it has settled. */
void block_call_begin(struct block_client *client, struct block_call *call);

/* Blocks, and returns the result. */
int block_call_end(struct block_call *call);

/* Both at once. */
int block_client_call(struct block_client *client, const struct block_request *request);
