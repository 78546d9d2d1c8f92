/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A request on other threads. Only its home touches its state, its session and its link, so
 * whatever needs those travels there as a job, and its callback travels back. The job lies in the
 * request, and so never lacks room.
 */
#pragma once

#include <gyre/request.h>

#include "env/inbox.h"

struct request;

typedef void (*travel_step)(struct request *request);

/* But for `busy`, it belongs to the thread that has the request. */
struct travel {
	atomic_bool busy; /* a move, a fetch or a reserve has begun, and its callback has not */
	struct job job;
	struct gyre_request *handle; /* as it was when the job was posted */
	travel_step step;            /* what the job does */
	struct gyre_reactor *place;  /* with EXTRA_MOVED: where callbacks run; NULL for workers */
	gyre_handler_fn on_moved;
	void *moved_arg;
};

/* From any thread: runs a step at home, and at once if that is here. travel_back() must follow. */
void travel_home(struct gyre_request *handle, travel_step step);

/* At home: runs a step, which calls the application back, where the request has been moved to. */
void travel_back(struct request *request, travel_step step);

/* The `handler` of a method that is blocking, or whose server has hooks. */
void travel_to_handler(struct gyre_request *handle, void *arg);
