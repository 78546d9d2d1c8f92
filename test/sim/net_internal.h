/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The simulated network's parts.
 *
 *   net.c          connections: making, breaking and ending them
 *   net_send.c     what a link posts, and when that takes effect
 *   net_receive.c  what a reactor finds when it polls
 *   net_remote.c   windows, READ and WRITE
 *   net_conduit.c  the second connection, for bulk payloads without windows
 */
#pragma once

#include "net.h"
#include "transport/check.h"
#include "transport/secure/seal.h"
#include "transport/verdict.h"

#define PIECES_MAX    4U
#define LIMITED_CHUNK (8U << 10) /* the most that one operation moves on a path with a rate */

/* Memory of such a length stands for memory that was never registered. */
#define UNREGISTERED_MULTIPLE 7U

struct packet {
	STAILQ_ENTRY(packet) entry;
	uint64_t posted; /* at which step */
	uint64_t arrives;
	uint32_t head_len;
	uint32_t body_len;
	uint32_t taken;  /* of a long body */
	uint32_t placed; /* of those bytes */
	uint32_t sum;    /* of those bytes, as they lie where they went */
	/* What a checked link sends ahead of the head, and may damage. */
	struct {
		uint32_t head_len;
		uint32_t body_len;
		struct frame_check check;
	} preamble;
	struct frame_seal seal; /* in its place, if `sealed` */
	bool sealed;
	bool forged; /* so it has neither */
	bool damaged;
	bool has_credit;
	uint32_t closes;             /* the key of the window that its arrival closes, or 0 */
	_Alignas(8) uint8_t bytes[]; /* the head, the body and its padding */
};

struct window {
	struct hold *hold; /* NULL while it is free */
	struct iovec memory;
	uint32_t key;
	enum direction direction;
	bool revoked; /* and it still works until that has taken effect */
	bool open;
};

enum op_kind {
	OP_SEND,
	OP_READ,
	OP_WRITE,
	OP_INVALIDATE
};

/* Operations take effect in order, at any time up to the link's destroy(), and complete later. */
struct op {
	STAILQ_ENTRY(op) entry;
	enum op_kind kind;
	uint64_t due; /* to take effect, and then to complete */
	struct hold *hold;
	struct iovec pieces[PIECES_MAX]; /* the local memory that it touches */
	unsigned piece_count;
	struct packet *packet;
	struct remote_segment remote;
	struct window *window;
};

STAILQ_HEAD(op_queue, op);

/* What a link's next poll may learn of its conduit. */
enum conduit_news {
	NEWS_NONE,
	NEWS_CONNECTED,
	NEWS_REFUSED
};

struct sim_conduit {
	struct piece_queue queues[CONDUIT_WAYS];
	/* Positions in those: of the next pieces to be posted, to be sent, and to be filled. */
	uint32_t posted[CONDUIT_WAYS], left, landed;
	uint32_t lengths[CONDUIT_RING]; /* of the pieces that have landed */
	STAILQ_HEAD(, packet) arriving;
	uint64_t leaves_at;             /* the next piece, on a path with a rate */
	uint64_t done_at[CONDUIT_WAYS]; /* when the completions that are owed can be polled */
	enum conduit_news news;
	uint64_t news_at;
};

struct sim_link {
	struct link link;
	struct end *end;
	struct op_queue posted;
	struct op_queue done;
	unsigned op_count;
	bool blocked; /* it is to be pumped when there is room */
	bool wants_windows;
	struct buffer *landing; /* on RDMA, where the next frame arrives */
	struct window windows[SEGMENTS_MAX];
	uint32_t last_key;
	struct sim_conduit conduit;
	_Alignas(8) uint8_t head[PACK_MAX];
};

/* One side of a connection. It outlives its link. */
struct end {
	struct connection *connection;
	struct end *peer;
	struct path *path;
	struct sim_link *link; /* NULL before it is accepted, and from destroy() on */
	struct worker *worker;
	STAILQ_HEAD(, packet) arriving;
	unsigned credits;
	unsigned full_frames; /* received */
	uint64_t learns_at;   /* that the connection is over */
	uint64_t claimed;     /* when the frame was posted that gave a server's link its session */
};

enum connection_state {
	CONNECTION_REQUESTED,
	CONNECTION_ANSWERED,
	CONNECTION_SETTLED
};

struct connection {
	TAILQ_ENTRY(connection) entry;
	unsigned number;
	enum connection_state state;
	enum site site;
	bool damaged; /* its request or its answer */
	uint64_t dialled_at;
	uint64_t due;       /* the request's arrival, and then the answer's */
	uint64_t broken_at; /* or NEVER */
	struct verdict verdict;
	struct end ends[DIRECTIONS]; /* each sends in the direction of its index */
};

static inline struct sim_link *sim_link_of(struct link *link)
{
	return container_of(link, struct sim_link, link);
}

/* `due`, or NEVER if nothing gets through by then. */
static inline uint64_t if_it_passes(const struct end *end, uint64_t due)
{
	return due < MIN(end->connection->broken_at, end->path->cut_at) ? due : NEVER;
}

static inline bool overlaps(struct iovec piece, const void *memory, size_t length)
{
	return (uintptr_t)piece.iov_base < (uintptr_t)memory + length &&
	       (uintptr_t)memory < (uintptr_t)piece.iov_base + piece.iov_len;
}

/* net.c */
uint64_t path_delay(const struct path *path);
void connection_break(struct connection *connection);
void connection_tempt(struct connection *connection);
uint64_t end_learns_at(const struct end *end);
void end_note_claim(struct end *end, const struct packet *proof);

/* net_send.c */
struct packet *packet_new(const void *head, uint32_t head_len, uint32_t body_len);
struct op *op_post(struct sim_link *link, enum op_kind kind, struct hold *hold);
void op_occupy(struct op *op, struct path *path, uint32_t bytes);
void op_gather(const struct op *op, uint8_t *to);
void hold_take(struct hold *hold, struct sim_link *link);
bool maybe_corrupt(bool checked, void *bytes, size_t length);
bool send_has_room(struct sim_link *link);
bool send_open(struct link *base, uint32_t head_len, uint32_t body_len);
uint32_t send_attach(struct link *base, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold);
void send_with_invalidation(struct link *base, uint32_t key);
void send_flush(struct link *base);
void send_offer(struct sim_link *link);
uint64_t send_completion_due(const struct sim_link *link);
void send_complete(struct sim_link *link);
void send_linger(struct sim_link *link);
void send_abandon(struct sim_link *link);

/* net_receive.c */
struct buffer *receive_exchange(struct link *base, struct buffer *buffer);
uint64_t receive_due(const struct end *end);
bool receive_poll(struct end *end);

/* net_conduit.c */
extern const struct conduit_ops sim_conduit_ops;
void conduit_offer(struct end *end);
uint64_t conduit_due(const struct end *end);
void conduit_poll(struct end *end);
void conduit_destroy(struct end *end);
bool conduit_reaches(struct sim_conduit *conduit, const void *memory, size_t length);

/* net_remote.c */
extern const struct remote_ops sim_remote_ops;
/* Closes the window that an arriving frame names. NULL if there is none, which costs the link. */
struct window *window_close(struct sim_link *link, uint32_t key);
bool remote_transfer(struct end *end, const struct op *op);
void window_free(struct sim_link *link, struct window *window);
