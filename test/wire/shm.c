/* SPDX-License-Identifier: BSD-3-Clause */

/* Version 1 in shared memory. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "socket.h"
#include "sums.h"

#define BODY_MAX     (64U << 10)
#define RING_BYTES   (512U << 10)
#define RECORD_BYTES 16U
#define WRAP         UINT32_MAX
#define SEALS        (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct memory {
	uint64_t salt;
	struct signals {
		_Alignas(128) uint64_t consumed;
		_Alignas(128) uint32_t reader_asleep;
		uint32_t writer_blocked;
	} signals[2];
	_Alignas(4096) uint8_t ring[2][RING_BYTES];
};

/* The library's reactors turn only in step(), so nothing here needs to be atomic. */
struct shm_peer {
	struct socket_peer socket;
	struct memory *memory;
	uint64_t position[2];
};

static struct shm_peer *shm_peer_of(struct peer *peer)
{
	return (struct shm_peer *)peer;
}

static socklen_t name_of(const char *address, struct sockaddr_un *name)
{
	const char *path = text("gyre/%u/%s", geteuid(), address + strlen("shm://"));

	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(name->sun_path + 1, path, strlen(path));
	return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(path));
}

static const char *listen_on(struct peer *peer)
{
	const char *address = fresh_address();
	struct sockaddr_un name;

	socket_listen(peer, &name, name_of(address, &name));
	return address;
}

static void map(struct shm_peer *self, int memfd)
{
	self->memory =
		mmap(NULL, sizeof(*self->memory), PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	CHECK(self->memory != MAP_FAILED);
	self->position[TO_SERVER] = self->position[TO_CLIENT] = 0;
}

static void answer(struct peer *peer, const uint8_t *verdict)
{
	struct shm_peer *self = shm_peer_of(peer);
	int memfd = memfd_create("peer", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	union {
		struct cmsghdr header;
		uint8_t space[CMSG_SPACE(sizeof(memfd))];
	} control = { .header = { CMSG_LEN(sizeof(memfd)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ (void *)verdict, VERDICT_BYTES },
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = get(verdict, 4) == 0 ? sizeof(control) : 0,
	};

	CHECK_OK(ftruncate(memfd, sizeof(*self->memory)));
	CHECK_OK(fcntl(memfd, F_ADD_SEALS, SEALS));
	map(self, memfd);
	self->memory->salt = UINT64_C(0x0123456789abcdef);
	memcpy(CMSG_DATA(&control.header), &memfd, sizeof(memfd));
	CHECK_EQ(sendmsg(self->socket.socket, &message, MSG_NOSIGNAL), VERDICT_BYTES);
	close(memfd);
}

static void ask_server(struct peer *peer, const char *address, const uint8_t *request)
{
	struct sockaddr_un name;

	socket_ask(peer, &name, name_of(address, &name), request);
}

static void take_answer(struct peer *peer, uint8_t *verdict)
{
	struct shm_peer *self = shm_peer_of(peer);
	struct stat status;

	socket_read(peer, verdict, VERDICT_BYTES);
	if (get(verdict, 4) != 0)
		return;
	CHECK_OK(fstat(self->socket.parcel, &status));
	CHECK_EQ(status.st_size, sizeof(*self->memory));
	CHECK_EQ(fcntl(self->socket.parcel, F_GET_SEALS) & SEALS, SEALS);
	map(self, self->socket.parcel);
	close(self->socket.parcel);
}

static uint32_t body_offset(uint32_t head_len)
{
	return ALIGNED(RECORD_BYTES + head_len, 64);
}

static uint32_t record_len(uint32_t head_len, uint32_t body_len)
{
	return ALIGNED(body_offset(head_len) + body_len, 128);
}

static uint8_t *record_at(struct shm_peer *self, enum direction way)
{
	return self->memory->ring[way] + self->position[way] % RING_BYTES;
}

static uint32_t bytes_to_end(const struct shm_peer *self, enum direction way)
{
	return RING_BYTES - (uint32_t)(self->position[way] % RING_BYTES);
}

static void wake(struct peer *peer)
{
	struct signals *signals = &shm_peer_of(peer)->memory->signals[peer->outward];

	if (signals->reader_asleep)
		socket_write(peer, "", 1);
	signals->reader_asleep = 0;
}

static uint8_t *await_room(struct peer *peer, uint32_t length)
{
	struct shm_peer *self = shm_peer_of(peer);
	const struct signals *signals = &self->memory->signals[peer->outward];

	AWAIT(self->position[peer->outward] + length - signals->consumed <= RING_BYTES);
	return record_at(self, peer->outward);
}

static void publish(struct peer *peer, uint32_t head_len, uint32_t body_len, uint32_t length)
{
	struct shm_peer *self = shm_peer_of(peer);
	uint8_t *record = await_room(peer, length);

	put(record + 8, 4, head_len);
	put(record + 12, 4, body_len);
	put(record, 8, self->position[peer->outward] + self->memory->salt);
	self->position[peer->outward] += length;
	wake(peer);
}

static void send_frame(struct peer *peer, struct frame frame)
{
	uint32_t head_len = frame.head.length + check_bytes_of(peer);
	uint32_t length = record_len(head_len, frame.body.length);
	uint32_t left = bytes_to_end(shm_peer_of(peer), peer->outward);

	if (length > left)
		publish(peer, WRAP, 0, left);

	uint8_t *record = await_room(peer, length);

	memcpy(record + RECORD_BYTES, frame.head.data, frame.head.length);
	frame_check(peer, frame, record + RECORD_BYTES + frame.head.length);
	memcpy(record + body_offset(head_len), frame.body.data, frame.body.length);
	publish(peer, head_len, frame.body.length, length);
}

/* It sleeps as a reactor would, so the library has to wake it. */
static const uint8_t *await_record(struct peer *peer)
{
	struct shm_peer *self = shm_peer_of(peer);
	enum direction way = !peer->outward;
	uint8_t bell;

	while (get(record_at(self, way), 8) != self->position[way] + self->memory->salt) {
		self->memory->signals[way].reader_asleep = 1;
		socket_read(peer, &bell, 1);
	}
	return record_at(self, way);
}

static void consume(struct peer *peer, uint32_t length)
{
	struct shm_peer *self = shm_peer_of(peer);
	struct signals *signals = &self->memory->signals[!peer->outward];

	signals->consumed = self->position[!peer->outward] += length;
	if (signals->writer_blocked)
		wake(peer);
	signals->writer_blocked = 0;
}

static struct frame receive_frame(struct peer *peer)
{
	const uint8_t *record;

	while (get((record = await_record(peer)) + 8, 4) == WRAP)
		consume(peer, bytes_to_end(shm_peer_of(peer), !peer->outward));

	uint32_t head_len = (uint32_t)get(record + 8, 4);
	uint32_t body_len = (uint32_t)get(record + 12, 4);

	CHECK_LE(head_len - check_bytes_of(peer), HEAD_BYTES);
	CHECK_LE(body_len, BODY_MAX);
	CHECK_LE(record_len(head_len, body_len), bytes_to_end(shm_peer_of(peer), !peer->outward));

	struct frame frame = { bytes_copy(record + RECORD_BYTES, head_len - check_bytes_of(peer)),
			       bytes_copy(record + body_offset(head_len), body_len) };

	frame_verify(peer, frame, record + RECORD_BYTES + frame.head.length);
	consume(peer, record_len(head_len, body_len));
	return frame;
}

static void hang_up(struct peer *peer)
{
	struct shm_peer *self = shm_peer_of(peer);

	if (self->memory)
		munmap(self->memory, sizeof(*self->memory));
	self->memory = NULL;
	socket_hang_up(peer);
}

const struct framing shm_framing = {
	.peer_size = sizeof(struct shm_peer),
	.body_max = BODY_MAX,
	.listen = listen_on,
	.take_request = socket_take_request,
	.answer = answer,
	.ask = ask_server,
	.take_answer = take_answer,
	.send = send_frame,
	.receive = receive_frame,
	.hang_up = hang_up,
};
