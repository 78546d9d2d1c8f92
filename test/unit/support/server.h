/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The server of most tests. A call's arguments are an order. The server checks the payload against
 * the order, notices an order that it has seen before, and replies with the bytes that were asked
 * for. It does so at once, or holds the request for the test to deal with.
 */
#pragma once

#include <gyre/gyre.h>

#include <stdatomic.h>

#include "check.h"

#define SERVER_PAYLOAD_MAX (2 * MIB)
#define HELD_MAX           1024U
#define TAGS               (1U << 22)

enum method {
	WORK,
	WORK_IDEMPOTENT,
	HOLD,
	HOLD_IDEMPOTENT,
	HOLD_OWN_MEMORY,
	CUSTOM, /* runs the server's `custom` */
};

struct order {
	uint32_t tag;  /* names the call. Its reply's payload has the pattern of ~tag. */
	uint32_t seed; /* of the call's payload */
	uint32_t write_bytes;
	uint32_t read_bytes;
};

/* The status of a reply. */
enum verdict {
	VERDICT_GOOD,
	VERDICT_WRONG_BYTES,
	VERDICT_RAN_TWICE,
};

struct server {
	struct gyre_server *handle; /* NULL once closed */
	struct gyre_reactor *reactor;
	char address[GYRE_ADDRESS_MAX];
	gyre_handler_fn custom;
	void *user;

	atomic_uint runs;   /* of any handler */
	atomic_uint faults; /* wrong bytes and second runs, which fail the test */
	atomic_uint opened;
	atomic_uint closed;
	atomic_int close_error;
	struct gyre_session *_Atomic session; /* the latest to open */

	atomic_bool refusing;       /* on_open refuses, with -EACCES */
	const char *_Atomic barred; /* admit refuses peers whose address starts with this */
	atomic_uint peers_barred;

	/* Requests of the HOLD methods, oldest first. Only for reactors that step() turns. */
	struct gyre_request *held[HELD_MAX];
	unsigned held_count;
	bool released; /* the HOLD methods no longer hold */

	struct done *finished;
	atomic_uchar seen[TAGS / 8];
};

/* The transport under test is "rdma", "tcp" or "shm". */
bool testing(const char *transport);

/* An address to listen on that nothing else uses: on the transport under test, or on another. */
const char *fresh_address(void);
const char *other_transport_address(void);

/* The start of an address, as in "tcp://". */
const char *scheme_of(const char *address);

/* The port of an address, or 0. */
uint16_t port_of(const char *address);

struct gyre_server_opts server_opts(void);

/* The same, where every method has these flags too; and this handler, unless it is NULL. */
struct gyre_server_opts server_opts_with(uint32_t flags, gyre_handler_fn handler);

/* Replaces the methods with one for each mix of GYRE_METHOD_* flags, which are also its number. */
#define FLAG_METHODS 8U
void use_methods_by_flags(struct gyre_server_opts *opts, gyre_handler_fn handler);

/* A server with `reactor` as shard 0. NULL stands for server_opts(), and for a fresh address. */
struct server *server_start(struct gyre_reactor *reactor, const struct gyre_server_opts *opts,
			    const char *address);

/* The same on a new reactor, at a fresh address. */
struct server *server_new(const struct gyre_server_opts *opts);

/* Listens on one more address, and returns it as bound. */
const char *server_listen(struct server *server, const char *address);

/* Starts to close it; `finished` notes the end. */
void server_close(struct server *server, uint64_t drain_ns);

/* An address that a server of this test has just left. */
const char *vacant_address(void);

/* Waits for a held request, and hands the oldest to the test, which must answer it. */
struct gyre_request *server_take(struct server *server);

/* Answers all that it holds, and holds no more. */
void server_release(struct server *server);

struct order order_of(const struct gyre_request *request);

/* Checks a request and answers its order. A reply that is longer than the buffer is reserved. */
void server_answer(struct server *server, struct gyre_request *request);

/* The handlers of WORK and HOLD, for tests with a table of their own. */
void handle_work(struct gyre_request *request, void *server);
void handle_hold(struct gyre_request *request, void *server);

/* Of shard 0. */
struct gyre_shard_stats server_stats(struct server *server);
