/* SPDX-License-Identifier: BSD-3-Clause */

/* A runtime of one test's own, on a device with the limits of one of the shim's profiles. */
#pragma once

#include "fixture.h"
#include "shim/shim.h"

struct rig {
	struct gyre *gyre;
	struct server *server;
	struct client *client;
};

/* Defaults that a slow guest does not trip over. */
struct gyre_opts rig_opts(void);
struct gyre_server_opts rig_server_opts(void);
struct gyre_channel_opts rig_channel_opts(void);

/* A server with no client yet; NULL stands for rig_opts(). No verbs object may outlast it. */
struct rig rig_serve(const char *profile, const struct gyre_opts *opts);

/* A client that is up, on a new reactor; NULL stands for rig_channel_opts(). */
struct client *rig_connect(struct rig rig, const struct gyre_channel_opts *opts);

/* Both, with the defaults. */
struct rig rig_new(const char *profile);

/* Memory that is registered with the rig's runtime. */
struct iovec *rig_memory(struct rig rig, size_t length);

/* So many pages of 4 KiB, an even number: every other one of two registrations, in turn. */
struct iovec *rig_pages(struct rig rig, unsigned count);

/* Makes calls until the client's link has its conduit. It returns the rig. */
struct rig rig_open_conduit(struct rig rig);

/* Makes a call with that memory as its payload, and then one with it for the reply. */
bool moves_both_ways(struct rig rig, const struct iovec *memory, size_t count);

/* Starts a call whose payload and reply memory, either of which may be NULL, are one segment. */
struct call *ask_with(struct client *client, uint32_t method, const struct iovec *payload,
		      const struct iovec *reply);

/* Waits until the client has replaced its link so many times in all, and makes a call. */
bool works_after_reconnects(struct client *client, unsigned reconnects);
