/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The parts of the RDMA transport.
 *
 * On the control thread:
 *   cm.c        connecting and accepting
 *   listen.c    listeners, which outlast their device
 *   device.c    devices, their memory keys and their events
 *   link.c      making and destroying a queue pair
 * On a reactor:
 *   queue.c     completion queues
 *   send.c, receive.c   frames and credits
 *   remote.c    memory windows, READ and WRITE
 *   explain.c   failed completions, in words
 *
 * A frame is one SEND: the body, padding to 8 bytes, the head, and a trailer. The body goes first
 * so that it lands at the start of a receive buffer, where it is aligned. On a checked link the
 * check follows, and takes the trailer for a part of the head.
 */
#pragma once

#include <rdma/rdma_cma.h>

#include "transport/check.h"
#include "transport/rdma/rdma.h"

/* Ring sizes are powers of two. A queue holds one less, which is what drivers allocate for. */
#define SEND_RING    128U
#define RECEIVE_RING 64U
#define RECEIVES_MIN 4U
#define LINK_BUFFERS (RECEIVES_MIN + 1) /* and one to send from */
#define SGE_MAX      8U
#define WINDOWS_MAX  1024U /* of one link */
#define COUNTERS_MAX 16U

/* On an error a completion's opcode is not valid, so the kind of work is in its id. */
#define WR_SEND UINT64_C(1)

struct trailer {
	uint32_t body_len;
	uint8_t grant;     /* receives posted since the last trailer */
	uint8_t give_back; /* credits that the peer should spend on empty frames */
	uint8_t starved;   /* the sender has more to say than it has credits for */
	uint8_t unused;
};

static_assert(sizeof(struct trailer) == 8, "the trailer is part of the protocol");

/* What the control thread keeps for RDMA, once a runtime has used it. */
struct rdma_service {
	struct service service;
	struct gyre *gyre;
	struct rdma_event_channel *channel;
	struct watch watch;
	LIST_HEAD(, rdma_device) devices;
};

/* The context of a connection manager id. A device's anchor has none. */
struct cm_owner {
	void (*event)(struct cm_owner *owner, const struct rdma_cm_event *event);
};

struct rdma_device {
	struct rdma_service *service;
	struct ibv_context *context;
	/*
	 * Bound to the device, since only an id keeps librdmacm from closing the context, and hears
	 * of a removal. Without one, the device is closed with its last link.
	 */
	struct rdma_cm_id *anchor;
	struct ibv_pd *pd;
	struct ibv_device_attr limits;
	struct region_device memory;
	uint32_t pool_key;
	bool iwarp;
	bool has_windows;
	bool binds_fail;    /* so new links do without windows */
	bool checks_inline; /* it has refused an absurd inline size, so what it grants is real */
	bool registered;
	bool gone;
	uint32_t counters_absent;
	char name[IBV_SYSFS_NAME_MAX];
	struct watch events;
	unsigned next_vector;
	/* Kept back, so that a broken link can be replaced while the pool is empty. */
	struct buffer *spare[4 * LINK_BUFFERS];
	unsigned spare_count;
	unsigned spares_wanted;
	LIST_HEAD(, rdma_queue) queues;
	LIST_HEAD(, rdma_link) links;
	LIST_ENTRY(rdma_device) entry;
};

#define BATCH_MAX SEND_RING

/* The work requests of one link, until its doorbell. */
struct batch {
	const struct rdma_link *link; /* or NULL; one that fails in its pump posts nothing */
	unsigned count;
	struct ibv_send_wr wr[BATCH_MAX];
	struct ibv_sge sge[BATCH_MAX][SGE_MAX];
};

/* A completion queue, shared by as many of one reactor's links as can never overrun it. */
struct rdma_queue {
	struct source source;
	struct ibv_cq *cq;
	struct ibv_comp_channel *channel;
	struct gyre_reactor *reactor;
	LIST_HEAD(, rdma_link) started; /* the reactor's */
	bool armed;                     /* the reactor's */
	unsigned unacked;               /* events; the reactor's */
	bool broken;                    /* the control thread's */
	unsigned promised;              /* entries; the control thread's */
	LIST_ENTRY(rdma_queue) entry;
	struct batch batch;
};

struct window {
	struct ibv_mw *mw;
	uint32_t key;
	struct hold *hold;           /* while it is bound */
	_Atomic(struct ibv_mr *) mr; /* likewise; the control thread reads it */
	struct window *next;
};

/* What a work request in the send queue keeps from being reused. */
struct pending {
	struct buffer *buffer;
	struct hold *hold;
	struct window *window; /* that it invalidates */
	uint32_t moved;
	uint8_t places; /* in the send queue: its own, and those of the bare sends before it */
	bool signalled;
};

/* The port's counters of loss and congestion. */
struct port_counters {
	uint64_t value[COUNTERS_MAX];
};

struct rdma_link {
	struct link link;
	struct ibv_qp *qp;
	struct rdma_queue *queue;
	struct rdma_device *device;

	/* Sending. `link.credits` is how many receives the peer has posted for us. */
	struct buffer *staging; /* of the open frame */
	uint8_t *head;
	struct trailer *last_trailer; /* in the batch, if no check has fixed it */
	struct buffer *spare;
	uint32_t sent, retired; /* positions in `pending` */
	uint32_t send_depth;
	uint32_t places; /* that those entries stand for */
	uint32_t unsignalled;
	uint32_t bare;     /* sends since the last entry: see send_bare() */
	uint32_t bare_max; /* and how many there may be */
	uint32_t inline_max;
	uint32_t sge_max;
	uint32_t moving; /* bytes in READs and WRITEs that are under way */
	uint32_t to_give_back;
	bool batch_holds; /* something in the batch waits for its completion */
	bool blocked;     /* the owner is to be pumped when there is room */
	bool starved;
	bool short_of_buffers;

	/* Receiving. */
	uint32_t posted, arrived; /* positions in `receives` */
	uint32_t filled; /* those from `posted` to here have a buffer, and are to be posted */
	uint32_t ungranted;
	uint32_t window;      /* receive buffers that the link has */
	uint32_t window_goal; /* and that it should have */
	uint32_t window_max;
	uint32_t asking_back;
	struct buffer *delivering;

	/* The work requests of a bare send, and of the receive that is posted after it. */
	struct ibv_send_wr bare_wr;
	struct ibv_recv_wr lone_wr;
	struct ibv_sge bare_sge, lone_sge;

	/* The slow tick that notices lost completions and idle receives. */
	struct timer tick;
	uint32_t retired_at_tick;
	uint32_t stuck_ticks;
	uint32_t signalled; /* work requests whose completion is due */
	bool was_busy;
	bool suspects_queue; /* it ended because its completion queue may be dead */
	LIST_ENTRY(rdma_link) on_queue;

	/* Memory windows, which the control thread allocates as they are needed. */
	struct window *windows;
	struct window *free_windows;
	struct window *revoked;
	uint32_t window_count;
	uint32_t free_count;
	uint32_t allocated; /* the control thread's */
	bool growing;
	bool cannot_grow;
	struct job grow, grown;

	/* The control thread's. */
	struct cm_owner owner;
	struct rdma_cm_id *id;
	bool passive;
	bool connected;
	uint8_t port;
	uint8_t reads_max; /* that we may have under way */
	struct job accept, explain, catch_up;
	struct ibv_wc failure;
	struct port_counters counters;
	LIST_ENTRY(rdma_link) entry;

	struct pending pending[SEND_RING];
	struct buffer *receives[RECEIVE_RING];
};

static inline struct rdma_link *rdma_link_of(struct link *link)
{
	return container_of(link, struct rdma_link, link);
}

static inline struct control *rdma_control(const struct rdma_link *link)
{
	return link->link.reactor->gyre->control;
}

/* The registration that `piece` starts in, or NULL. It shortens the piece to that one's end. */
static inline struct ibv_mr *region_of(struct rdma_link *link, struct iovec *piece)
{
	struct gyre_reactor *reactor = link->link.reactor;

	return regions_find(&reactor->gyre->regions, reactor->fixed.index, &link->device->memory,
			    piece);
}

/* cm.c */
int rdma_service_get(struct gyre *gyre, struct rdma_service **result);
int cm_create_id(struct rdma_service *service, struct cm_owner *owner, struct rdma_cm_id **id);
void cm_set_options(struct rdma_cm_id *id, const struct gyre_link_opts *opts);
void cm_connect(struct link *link);
void cm_take_request(struct listener *listener, const struct rdma_cm_event *event);

/* listen.c */
int cm_listen(struct listener *listener);
void cm_unlisten(struct listener *listener);

/* device.c */
int device_get(struct rdma_service *service, struct rdma_cm_id *id, struct rdma_device **device);
int device_try_any(struct rdma_service *service);
void device_note_removal(struct rdma_service *service, struct ibv_context *context);
void device_close_if_unused(struct rdma_device *device);
void device_close(struct rdma_device *device);
struct buffer *device_take_buffer(struct rdma_device *device);
void device_return_buffer(struct rdma_device *device, struct buffer *buffer);

/* link.c */
int rdma_link_build(struct rdma_link *link, struct rdma_service *service);
void rdma_link_watch(struct rdma_link *link); /* on the reactor: makes sure that it ticks */

/* queue.c: the first two on the control thread. */
int queue_promise(struct rdma_link *link, unsigned entries);
void queue_release(struct rdma_queue *queue, unsigned entries);
int queue_start_link(struct rdma_link *link);
void queue_catch_up(struct rdma_queue *queue); /* takes all the completions that it holds now */
void queue_forget_link(struct rdma_link *link);

/* send.c */
void send_init(struct rdma_link *link);
bool send_open(struct link *link, uint32_t head_len, uint32_t body_len);
uint32_t send_attach(struct link *link, struct vector *vector, uint32_t at, uint32_t length,
		     struct hold *hold);
void send_flush(struct link *link);
void send_open_ahead(struct rdma_link *link);
bool send_bare(struct rdma_link *link);
bool send_at_once(struct link *link, uint32_t head_len, struct iovec body, struct hold *hold);
void send_completed(struct rdma_link *link);
void send_abandon(struct rdma_link *link);
bool send_has_room(struct rdma_link *link, unsigned count);
struct ibv_send_wr *send_add(struct rdma_link *link, enum ibv_wr_opcode opcode,
			     struct pending pending);

/* receive.c */
void receive_init(struct rdma_link *link);
int receive_post(struct rdma_link *link);
void receive_completed(struct rdma_link *link, uint32_t length, bool alone);
void receive_completed_alone(struct rdma_link *link, uint32_t length);
struct buffer *receive_exchange(struct link *link, struct buffer *buffer);
void receive_shrink(struct rdma_link *link);

/* remote.c */
extern const struct remote_ops rdma_remote_ops;
unsigned remote_map(struct rdma_link *link, struct vector *vector, uint32_t at, uint32_t *length,
		    struct ibv_sge *sge, unsigned max);
void windows_init(struct rdma_link *link);
void windows_post_revoked(struct rdma_link *link);
void window_invalidated(struct rdma_link *link, struct window *window);
bool windows_expose(const struct rdma_link *link, const struct ibv_mr *mr); /* control thread */
void windows_destroy(struct rdma_link *link);                               /* control thread */
void windows_abandon(struct rdma_link *link);

/* explain.c */
void counters_read(const struct rdma_link *link, struct port_counters *counters);
void explain_failure(struct rdma_link *link, const struct ibv_wc *completion);
int explain_refusal(const struct rdma_link *link, const char *what, int error);
void fail_refused(struct rdma_link *link, const char *what, int result) __attribute__((cold));
int explain_registration(const char *device, size_t length);
