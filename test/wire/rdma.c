/* SPDX-License-Identifier: BSD-3-Clause */

/* Version 1 on RDMA. */
#include "rdma.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>

#include "message.h"
#include "seals.h"
#include "sums.h"

#define BODY_MAX      4096U /* the eager size of all scenes */
#define TRAILER_BYTES 8U
#define BUFFER_BYTES  (BODY_MAX + HEAD_BYTES)
#define CREDITS       4U
#define PIECES        8U /* the receives of a conduit */
#define RESOLVE_MS    60000

/* Soft-RoCE reports an invalidation with the kernel's flag, which has another name in verbs. */
#define WITH_INV (IBV_WC_WITH_INV | IBV_WC_IP_CSUM_OK)

enum trailer_byte {
	GRANT = 4,
	GIVE_BACK,
	STARVED
};

struct rdma_peer {
	struct peer peer;
	struct rdma_event_channel *channel;
	struct rdma_cm_id *listener, *id;
	struct ibv_mr *regions[4];
	unsigned region_count;
	unsigned credits, ungranted;
	bool starved, recalled;
	bool is_conduit;
	uint32_t features; /* behind the connect request */
	struct ibv_mw *window;
	uint32_t key_to_invalidate;                /* with the next frame, or 0 */
	uint32_t invalidated_key;                  /* by the library's latest frame, or 0 */
	uint8_t buffers[PIECES + 1][BUFFER_BYTES]; /* the last is to send from */
};

static struct rdma_peer *rdma_peer_of(struct peer *peer)
{
	return (struct rdma_peer *)peer;
}

/* The first of them is the buffers'. */
static struct ibv_mr *add_region(struct rdma_peer *self, void *data, size_t length, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(self->id->pd, data, length, IBV_ACCESS_LOCAL_WRITE | access);

	CHECK(mr && self->region_count < COUNT_OF(self->regions));
	return self->regions[self->region_count++] = mr;
}

static void hang_up(struct peer *peer)
{
	struct rdma_peer *self = rdma_peer_of(peer);

	if (!self->id)
		return;
	rdma_disconnect(self->id);
	if (self->id->qp)
		rdma_destroy_qp(self->id);
	if (self->window)
		ibv_dealloc_mw(self->window);
	self->window = NULL;
	while (self->region_count > 0)
		ibv_dereg_mr(self->regions[--self->region_count]);
	rdma_destroy_id(self->id);
	self->id = NULL;
}

static void close_channel(void *peer)
{
	struct rdma_peer *self = peer;

	hang_up(peer);
	if (self->listener)
		rdma_destroy_id(self->listener);
	rdma_destroy_event_channel(self->channel);
}

static struct rdma_cm_id *id_new(struct rdma_peer *self)
{
	struct rdma_cm_id *id;

	if (!self->channel) {
		self->channel = rdma_create_event_channel();
		CHECK(self->channel && fcntl(self->channel->fd, F_SETFL, O_NONBLOCK) == 0);
		defer(close_channel, self);
	}
	CHECK_OK(rdma_create_id(self->channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* Takes the next event, and up to `length` bytes of its private data. */
static enum rdma_cm_event_type take_event(struct rdma_peer *self, uint8_t *data, size_t length)
{
	struct rdma_cm_event *event;

	AWAIT(rdma_get_cm_event(self->channel, &event) == 0);

	enum rdma_cm_event_type type = event->event;

	if (data && event->param.conn.private_data)
		memcpy(data, event->param.conn.private_data,
		       MIN(length, event->param.conn.private_data_len));
	self->id = event->id;
	rdma_ack_cm_event(event);
	return type;
}

static void post_receive(struct rdma_peer *self, uint64_t index)
{
	struct ibv_sge sge = { (uintptr_t)self->buffers[index], BUFFER_BYTES,
			       self->regions[0]->lkey };
	struct ibv_recv_wr wr = { .wr_id = index, .sg_list = &sge, .num_sge = 1 }, *bad;

	CHECK_OK(ibv_post_recv(self->id->qp, &wr, &bad));
}

/* librdmacm makes its completion queues. */
static void make_queue_pair(struct rdma_peer *self)
{
	unsigned receives = self->is_conduit ? PIECES : CREDITS;
	struct ibv_qp_init_attr attributes = {
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = true,
		.cap = { 2, receives, 1, 1, 0 },
	};

	CHECK_OK(rdma_create_qp(self->id, NULL, &attributes));
	add_region(self, self->buffers, sizeof(self->buffers), 0);
	for (unsigned i = 0; i < receives; i++)
		post_receive(self, i);
	self->credits = CREDITS;
	self->ungranted = 0;
}

/* The address must be numeric and of IPv4. */
static struct sockaddr_in name_of(const char *address)
{
	const char *host = address + strlen("rdma://");
	struct sockaddr_in name = { .sin_family = AF_INET, .sin_port = htons(port_of(address)) };

	CHECK(inet_aton(text("%.*s", (int)strcspn(host, ":"), host), &name.sin_addr));
	return name;
}

static const char *listen_on(struct peer *peer)
{
	struct rdma_peer *self = rdma_peer_of(peer);
	struct sockaddr_in name = name_of(test_address);

	self->listener = id_new(self);
	CHECK_OK(rdma_bind_addr(self->listener, (struct sockaddr *)&name));
	CHECK_OK(rdma_listen(self->listener, 8));
	return text("rdma://%s:%u", inet_ntoa(name.sin_addr),
		    ntohs(rdma_get_src_port(self->listener)));
}

static void take_request(struct peer *peer, uint8_t *request)
{
	struct rdma_peer *self = rdma_peer_of(peer);
	uint8_t data[REQUEST_BYTES + 4];

	CHECK_EQ(take_event(self, data, sizeof(data)), RDMA_CM_EVENT_CONNECT_REQUEST);
	memcpy(request, data, REQUEST_BYTES);
	self->features = (uint32_t)get(data + REQUEST_BYTES, 4);
}

static void answer(struct peer *peer, const uint8_t *verdict)
{
	struct rdma_peer *self = rdma_peer_of(peer);
	struct rdma_conn_param param = { .initiator_depth = 1 };

	if (get(verdict, 4) != 0) {
		CHECK_OK(rdma_reject(self->id, verdict, VERDICT_BYTES));
		return;
	}
	/* A server that checks no frames may accept without a verdict. */
	if (peer->checked) {
		param.private_data = verdict;
		param.private_data_len = VERDICT_BYTES;
	}
	make_queue_pair(self);
	CHECK_OK(rdma_accept(self->id, &param));
	CHECK_EQ(take_event(self, NULL, 0), RDMA_CM_EVENT_ESTABLISHED);
}

static void dial(struct rdma_peer *self, const char *address, struct bytes data)
{
	struct sockaddr_in name = name_of(address);
	struct rdma_conn_param param = {
		.private_data = data.data,
		.private_data_len = (uint8_t)data.length,
		.responder_resources = 1,
		.retry_count = 6,
	};

	CHECK_OK(rdma_resolve_addr(id_new(self), NULL, (struct sockaddr *)&name, RESOLVE_MS));
	CHECK_EQ(take_event(self, NULL, 0), RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK_OK(rdma_resolve_route(self->id, RESOLVE_MS));
	CHECK_EQ(take_event(self, NULL, 0), RDMA_CM_EVENT_ROUTE_RESOLVED);
	make_queue_pair(self);
	CHECK_OK(rdma_connect(self->id, &param));
}

static void ask_server(struct peer *peer, const char *address, const uint8_t *request)
{
	struct rdma_peer *self = rdma_peer_of(peer);
	uint8_t data[REQUEST_BYTES + 4];

	put(mempcpy(data, request, REQUEST_BYTES), 4, self->features);
	dial(self, address, (struct bytes){ data, self->features ? sizeof(data) : REQUEST_BYTES });
}

static void take_answer(struct peer *peer, uint8_t *verdict)
{
	enum rdma_cm_event_type type = take_event(rdma_peer_of(peer), verdict, VERDICT_BYTES);

	CHECK_EQ(type, get(verdict, 4) ? RDMA_CM_EVENT_REJECTED : RDMA_CM_EVENT_ESTABLISHED);
}

static struct ibv_wc await_completion(struct ibv_cq *cq)
{
	struct ibv_wc completion;

	AWAIT(ibv_poll_cq(cq, 1, &completion) == 1);
	CHECK_EQ(completion.status, IBV_WC_SUCCESS);
	return completion;
}

static void perform(struct rdma_peer *self, struct ibv_send_wr wr, struct ibv_sge sge)
{
	struct ibv_send_wr *bad;

	wr.sg_list = &sge;
	wr.num_sge = sge.length > 0;
	CHECK_OK(ibv_post_send(self->id->qp, &wr, &bad));
	await_completion(self->id->send_cq);
}

/* A frame as its check sees it: the trailer, which follows the head in memory, is part of that. */
static struct frame with_trailer(uint8_t *start, uint32_t head_len, uint32_t body_len)
{
	return (struct frame){ { start + ALIGNED(body_len, 8), head_len + TRAILER_BYTES },
			       { start, body_len } };
}

/* A frame that only grants credits may be plain, until its direction has had a sealed one. */
static bool is_sealed(const struct peer *peer, enum direction way, bool is_empty)
{
	return peer->sealed && (!is_empty || peer->sealed_frames[way] > 0);
}

static void spend_credit(struct rdma_peer *self, struct frame frame)
{
	uint8_t *start = memset(self->buffers[PIECES], 0, BUFFER_BYTES);
	uint8_t *trailer = start + ALIGNED(frame.body.length, 8) + frame.head.length;
	uint8_t *check = trailer + TRAILER_BYTES;
	struct peer *peer = &self->peer;
	struct frame whole = with_trailer(start, frame.head.length, frame.body.length);
	bool sealed = is_sealed(peer, peer->outward, frame.head.length == 0);
	struct ibv_send_wr wr = {
		.opcode = self->key_to_invalidate ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND,
		.invalidate_rkey = self->key_to_invalidate,
	};

	memcpy(start, frame.body.data, frame.body.length);
	memcpy(trailer - frame.head.length, frame.head.data, frame.head.length);
	put(trailer, 4, frame.body.length);
	trailer[GRANT] = (uint8_t)self->ungranted;
	trailer[STARVED] = self->starved;
	(sealed ? frame_seal : frame_check)(peer, whole, check);
	self->credits--;
	self->ungranted = self->starved = 0;
	self->key_to_invalidate = 0;
	perform(self, wr,
		(struct ibv_sge){ (uintptr_t)start,
				  (uint32_t)(check - start) +
					  (sealed ? SEAL_BYTES : check_bytes_of(peer)),
				  self->regions[0]->lkey });
}

static void send_empty_frame(struct rdma_peer *self)
{
	spend_credit(self, (struct frame){ bytes_new(0), bytes_new(0) });
}

/* Verifies the check or the seal of a frame that has arrived. Its head ends with the trailer. */
static struct frame open_frame(struct peer *peer, uint8_t *start, uint32_t length)
{
	bool sealed =
		is_sealed(peer, !peer->outward, length == TRAILER_BYTES + check_bytes_of(peer));
	uint32_t tail = TRAILER_BYTES + (sealed ? SEAL_BYTES : check_bytes_of(peer));

	CHECK(length >= tail && length % 8 == 0);

	const uint8_t *trailer = start + length - tail;
	uint32_t body_len = (uint32_t)get(sealed ? trailer + TRAILER_BYTES + 4 : trailer, 4);

	CHECK_LE(body_len, sealed ? length - tail : MIN(length - tail, BODY_MAX));

	struct frame frame = with_trailer(start, length - tail - ALIGNED(body_len, 8), body_len);

	(sealed ? frame_unseal : frame_verify)(peer, frame, trailer + TRAILER_BYTES);
	CHECK_EQ(get(trailer, 4), body_len);
	return frame;
}

/* The next frame, which may be empty. Before it waits, it sees that the library can send one. */
static struct frame receive_any(struct rdma_peer *self)
{
	if (self->ungranted >= CREDITS - 1 && self->credits > 0)
		send_empty_frame(self);

	struct ibv_wc completion = await_completion(self->id->recv_cq);
	struct frame whole =
		open_frame(&self->peer, self->buffers[completion.wr_id], completion.byte_len);
	struct frame frame = { bytes_copy(whole.head.data, whole.head.length - TRAILER_BYTES),
			       bytes_copy(whole.body.data, whole.body.length) };
	const uint8_t *trailer = whole.head.data + frame.head.length;

	CHECK_LE(++self->ungranted, CREDITS);
	self->credits += trailer[GRANT];
	self->recalled |= trailer[GIVE_BACK] > 0;
	self->invalidated_key = completion.wc_flags & WITH_INV ? completion.invalidated_rkey : 0;
	post_receive(self, completion.wr_id);
	return frame;
}

/* Credits may ride on a message that no scene expects, but on no other. */
static void receive_credits(struct rdma_peer *self)
{
	struct frame frame = receive_any(self);

	while (frame.head.length > 0) {
		struct frame message = message_take(&frame);

		if (!message_depends_on_timing(message, self->listener ? TO_SERVER : TO_CLIENT))
			FAIL("%s came in place of credits", message_name(message));
	}
}

static void send_frame(struct peer *peer, struct frame frame)
{
	struct rdma_peer *self = rdma_peer_of(peer);

	while (self->credits <= 1)
		receive_credits(self);
	spend_credit(self, frame);
}

static struct frame receive_frame(struct peer *peer)
{
	struct frame frame;

	do
		frame = receive_any(rdma_peer_of(peer));
	while (frame.head.length == 0);
	return frame;
}

uint32_t rdma_peer_expose(struct peer *peer, struct bytes memory)
{
	int access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

	return add_region(rdma_peer_of(peer), memory.data, memory.length, access)->rkey;
}

uint32_t rdma_peer_bind_window(struct peer *peer, struct bytes memory)
{
	struct rdma_peer *self = rdma_peer_of(peer);
	struct ibv_mr *mr = add_region(self, memory.data, memory.length, IBV_ACCESS_MW_BIND);

	self->window = ibv_alloc_mw(self->id->pd, IBV_MW_TYPE_2);
	CHECK(self->window);

	struct ibv_send_wr wr = {
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { self->window,
			     ibv_inc_rkey(self->window->rkey),
			     { mr, (uintptr_t)memory.data, memory.length,
			       IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE } },
	};

	perform(self, wr, (struct ibv_sge){ 0 });
	return wr.bind_mw.rkey;
}

uint32_t *rdma_peer_features(struct peer *peer)
{
	return &rdma_peer_of(peer)->features;
}

void rdma_peer_invalidate(struct peer *peer, uint32_t key)
{
	rdma_peer_of(peer)->key_to_invalidate = key;
}

uint32_t rdma_peer_invalidated_key(struct peer *peer)
{
	return rdma_peer_of(peer)->invalidated_key;
}

void rdma_peer_move(struct peer *peer, enum direction way, struct bytes memory, uint64_t address,
		    uint32_t key)
{
	struct rdma_peer *self = rdma_peer_of(peer);
	struct ibv_send_wr wr = {
		.opcode = way == TO_SERVER ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
		.wr.rdma = { address, key },
	};

	perform(self, wr,
		(struct ibv_sge){ (uintptr_t)memory.data, memory.length,
				  add_region(self, memory.data, memory.length, 0)->lkey });
}

void rdma_peer_starve(struct peer *peer)
{
	struct rdma_peer *self = rdma_peer_of(peer);

	self->starved = true;
	send_frame(peer, (struct frame){ bytes_new(0), bytes_new(0) });
	while (self->credits <= CREDITS)
		receive_credits(self);
}

void rdma_peer_await_recall(struct peer *peer)
{
	while (!rdma_peer_of(peer)->recalled)
		receive_credits(rdma_peer_of(peer));
}

static struct rdma_peer *conduit_new(void)
{
	struct rdma_peer *self = scratch(sizeof(*self));

	self->is_conduit = true;
	return self;
}

struct peer *rdma_conduit_dial(const char *address, struct bytes request)
{
	struct rdma_peer *self = conduit_new();

	dial(self, address, request);
	CHECK_EQ(take_event(self, NULL, 0), RDMA_CM_EVENT_ESTABLISHED);
	return &self->peer;
}

static void end_conduit(void *peer)
{
	hang_up(peer);
}

struct peer *rdma_conduit_accept(struct peer *link, uint8_t *request)
{
	struct rdma_peer *self = conduit_new();

	self->channel = rdma_peer_of(link)->channel;
	defer(end_conduit, self);
	take_request(&self->peer, request);
	answer(&self->peer, scratch(VERDICT_BYTES));
	return &self->peer;
}

void rdma_conduit_send(struct peer *conduit, struct bytes piece)
{
	struct rdma_peer *self = rdma_peer_of(conduit);

	memcpy(self->buffers[PIECES], piece.data, piece.length);
	perform(self, (struct ibv_send_wr){ .opcode = IBV_WR_SEND },
		(struct ibv_sge){ (uintptr_t)self->buffers[PIECES], piece.length,
				  self->regions[0]->lkey });
}

struct bytes rdma_conduit_receive(struct peer *conduit)
{
	struct rdma_peer *self = rdma_peer_of(conduit);
	struct ibv_wc completion = await_completion(self->id->recv_cq);
	struct bytes piece = bytes_copy(self->buffers[completion.wr_id], completion.byte_len);

	post_receive(self, completion.wr_id);
	return piece;
}

const struct framing rdma_framing = {
	.peer_size = sizeof(struct rdma_peer),
	.body_max = BODY_MAX,
	.listen = listen_on,
	.take_request = take_request,
	.answer = answer,
	.ask = ask_server,
	.take_answer = take_answer,
	.send = send_frame,
	.receive = receive_frame,
	.hang_up = hang_up,
};
