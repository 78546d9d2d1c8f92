/* SPDX-License-Identifier: BSD-3-Clause */

/* Winding a reactor down, stage by stage, without knowing what runs on it. */
#pragma once

#include <gyre/base.h>

#include "env/inbox.h"
#include "env/thread.h"
#include "reactor/task.h"

/* Servers go first, because their handlers may still need the channels. */
enum drain_stage {
	DRAIN_NOT,
	DRAIN_SERVERS,
	DRAIN_CHANNELS,
	DRAIN_ABANDON,  /* requests that handlers have kept past the time limit */
	DRAIN_MESSAGES, /* last, since all the others may still need them */
	DRAIN_STAGES,
};

/* Something that lives on a reactor: a shard or a channel. */
struct tenant {
	enum drain_stage stage; /* which waits for it to leave */
	/* Its stage has come. It must not leave, or change its stage, inside this call. */
	void (*drain)(struct tenant *tenant, uint64_t deadline);
	LIST_ENTRY(tenant) entry;
};

struct drain {
	_Atomic enum drain_stage stage;
	enum drain_stage last; /* the stage after which to report */
	uint64_t deadline;
	int error;
	gyre_done_fn done;
	void *arg;
	atomic_uint tenants[DRAIN_STAGES];
	atomic_uint links;
	atomic_uint senders; /* threads in the middle of posting a message */
	LIST_HEAD(, tenant) residents;
	struct task check;
	/* For gyre_stop(), from another thread. */
	struct job order;
	enum drain_stage ordered;
	uint64_t ordered_deadline;
	struct latch finished;
	int reported;
};

void drain_init(struct gyre_reactor *reactor);

/* Any thread: books a place, unless the tenant's stage has begun (-ESHUTDOWN). */
int tenant_book(struct gyre_reactor *reactor, struct tenant *tenant);

/* On the reactor. `error` says whether the tenant had to cut work short. */
void tenant_enter(struct gyre_reactor *reactor, struct tenant *tenant);
void tenant_linger(struct gyre_reactor *reactor, struct tenant *tenant); /* until DRAIN_ABANDON */
void tenant_leave(struct gyre_reactor *reactor, struct tenant *tenant, int error);

/* Links outlive their owners, so they are counted apart. Any thread may add one. */
void drain_add_link(struct gyre_reactor *reactor);
void drain_remove_link(struct gyre_reactor *reactor);

/* Whether everything up to `stage` has left. */
bool drain_reached(struct gyre_reactor *reactor, enum drain_stage stage);

/* From another thread: starts a stage, and then waits for its end. */
void drain_order(struct gyre_reactor *reactor, enum drain_stage stage, uint64_t deadline);
int drain_await(struct gyre_reactor *reactor);
