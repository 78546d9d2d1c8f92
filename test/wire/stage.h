/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Where a scene is played. One side is the library, and a peer speaks the other's lines from the
 * tape. To record, both sides are the library, and two peers pass on what they say.
 */
#pragma once

#include "peer.h"

/* Who sends in that direction. */
struct side {
	struct peer *peer; /* that faces it; NULL if the tape plays this side */
	struct frame unread;
	const char *address;    /* of the server's end of that peer's link */
	struct bytes latest[2]; /* the last head on that link, in each direction */
};

struct stage {
	FILE *tape;
	struct bytes request; /* the latest connect request */
	struct side from[2];
	struct server *server; /* either may be NULL */
	struct client *client;
};

enum cast {
	REAL_SERVER = 1,
	REAL_CLIENT = 2,
	RECORDING = REAL_SERVER | REAL_CLIENT
};

/* A scene's options. They are spelt out where they show on the wire. */
struct setting {
	struct gyre_server_opts server;
	struct gyre_channel_opts channel;
};

struct setting setting_new(void);
struct stage *stage_new(const char *scene, enum cast cast, const struct setting *setting);

/* The connect request and its answer. */
void connects(struct stage *stage);

/* The handshake, which ends in a WELCOME or a REFUSE. */
void greets(struct stage *stage, const char *end);

/* Both of those. */
void shakes_hands(struct stage *stage, const char *end);

/* The next message in that direction has this name. */
void passes(struct stage *stage, enum direction way, const char *name);

/* Likewise for several, which a peer puts in one frame. */
void passes_packed(struct stage *stage, enum direction way, const char *name, unsigned count);

/* The two halves of passes(), between which a scene can lose or damage the message. */
struct frame intercepts(struct stage *stage, enum direction way, const char *name);
void delivers(struct stage *stage, enum direction way, struct frame frame);

/* DATA, in whatever chunks its sender likes. */
void passes_data(struct stage *stage, enum direction way, uint32_t length);

void hangs_up(struct stage *stage);

/* The library's next message in that direction. */
struct frame stage_receive(struct stage *stage, enum direction way);

/* A call, as far as each side is real. */
struct exchange {
	struct stage *stage;
	struct bytes payload, reply;
	struct call *call;
	struct gyre_request *request;
};

struct exchange *exchange_new(struct stage *stage, uint32_t method, uint32_t write_bytes,
			      uint32_t read_bytes);
struct exchange *calls(struct exchange *exchange);
void handles(struct exchange *exchange);
void replies(struct exchange *exchange);
void succeeds(struct exchange *exchange);
