/* SPDX-License-Identifier: BSD-3-Clause */

/* Stands in front of send(), sendmsg(), recv() and recvmsg(). */
#include "sockets.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <sys/socket.h>

/* The control thread connects and accepts, so it comes here too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct socket_plan plan;
static struct socket_counts counts;
static uint64_t dice;

/* A sanitizer's own versions, which check the memory. They are NULL without a sanitizer. */
__attribute__((weak)) typeof(sendmsg) __interceptor_sendmsg;
__attribute__((weak)) typeof(recvmsg) __interceptor_recvmsg;

static typeof(sendmsg) *real_sendmsg;
static typeof(recvmsg) *real_recvmsg;

__attribute__((constructor)) static void find_real_functions(void)
{
	real_sendmsg = __interceptor_sendmsg;
	real_recvmsg = __interceptor_recvmsg;
	if (!real_sendmsg || !real_recvmsg) {
		real_sendmsg = dlsym(RTLD_NEXT, "sendmsg");
		real_recvmsg = dlsym(RTLD_NEXT, "recvmsg");
	}
}

static void leave_alone(void *unused)
{
	pthread_mutex_lock(&lock);
	plan = (struct socket_plan){ 0 };
	pthread_mutex_unlock(&lock);
}

void sockets_mistreat(uint64_t *from, struct socket_plan new_plan)
{
	pthread_mutex_lock(&lock);
	plan = new_plan;
	counts = (struct socket_counts){ 0 };
	dice = random_next(from);
	pthread_mutex_unlock(&lock);
	defer(leave_alone, NULL);
}

struct socket_counts socket_counts(void)
{
	pthread_mutex_lock(&lock);

	struct socket_counts now = counts;

	pthread_mutex_unlock(&lock);
	return now;
}

static bool is_tcp(int fd)
{
	int domain = 0;

	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof(domain) });
	return domain == AF_INET || domain == AF_INET6;
}

static size_t length_of(const struct msghdr *message)
{
	size_t length = 0;

	for (size_t i = 0; i < message->msg_iovlen; i++)
		length += message->msg_iov[i].iov_len;
	return length;
}

/* Describes the first `length` bytes of a message, in `iov`. */
static struct msghdr first_bytes(const struct msghdr *message, size_t length, struct iovec *iov)
{
	struct msghdr part = { .msg_iov = iov };

	for (size_t i = 0; i < message->msg_iovlen && length > 0; i++) {
		iov[i] = message->msg_iov[i];
		iov[i].iov_len = MIN(iov[i].iov_len, length);
		length -= iov[i].iov_len;
		part.msg_iovlen++;
	}
	return part;
}

/* How many of `length` bytes a read or a write may move. */
static size_t roll_stop(size_t length)
{
	if (!plan.stop_odds || !one_in(&dice, plan.stop_odds))
		return length;
	counts.stops++;
	return one_in(&dice, 2) ? roll_magnitude(&dice, length) : roll_offset(&dice, length);
}

/* Which of the `length` bytes of a write has a fault. None has if it is `length` or more. */
static size_t roll_fault(size_t length)
{
	if (counts.faults == plan.faults)
		return length;
	if (!plan.fault_odds)
		return plan.fault_at - counts.written;
	return one_in(&dice, plan.fault_odds) ? roll_offset(&dice, length) : length;
}

static ssize_t fail_with(int error)
{
	errno = error;
	return -1;
}

/* The caller's memory is only to be read, so the bit flips in a copy. */
static ssize_t send_flipped(int fd, const struct msghdr *message, int flags, size_t at)
{
	struct iovec copy = { malloc(length_of(message) + 1), 0 };
	uint8_t *bytes = copy.iov_base;

	for (size_t i = 0; i < message->msg_iovlen; i++) {
		memcpy(bytes + copy.iov_len, message->msg_iov[i].iov_base,
		       message->msg_iov[i].iov_len);
		copy.iov_len += message->msg_iov[i].iov_len;
	}
	if (at < copy.iov_len)
		bytes[at] ^= (uint8_t)(1U << roll(&dice, 8));

	ssize_t sent =
		real_sendmsg(fd, &(struct msghdr){ .msg_iov = &copy, .msg_iovlen = 1 }, flags);

	counts.faults += sent > (ssize_t)at;
	free(bytes);
	return sent;
}

static ssize_t send_badly(int fd, const struct msghdr *message, int flags)
{
	/* The control thread writes only a socket's first bytes, for which there is always room. */
	size_t length = gettid() == getpid() ? roll_stop(length_of(message)) : length_of(message);
	size_t fault_at = length > 0 ? roll_fault(length) : 0;
	struct iovec iov[IOV_MAX];
	struct msghdr part = first_bytes(message, length, iov);

	if (length == 0)
		return fail_with(EAGAIN);
	if (fault_at >= length)
		return real_sendmsg(fd, &part, flags);
	if (plan.fault == SOCKET_FLIP)
		return send_flipped(fd, &part, flags, fault_at);
	part = first_bytes(message, fault_at, iov);

	ssize_t sent = real_sendmsg(fd, &part, flags);

	counts.faults++;
	shutdown(fd, SHUT_RDWR);
	return sent > 0 ? sent : fail_with(EPIPE);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	if (!is_tcp(fd))
		return real_sendmsg(fd, message, flags);
	pthread_mutex_lock(&lock);

	ssize_t sent = send_badly(fd, message, flags);

	counts.written += (size_t)MAX(sent, 0);
	pthread_mutex_unlock(&lock);
	return sent;
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	size_t room = length_of(message);
	struct iovec iov[IOV_MAX];

	if (!is_tcp(fd))
		return real_recvmsg(fd, message, flags);
	pthread_mutex_lock(&lock);

	size_t length = roll_stop(room);

	pthread_mutex_unlock(&lock);
	if (length == room)
		return real_recvmsg(fd, message, flags);

	struct msghdr part = first_bytes(message, length, iov);

	message->msg_controllen = 0;
	return length > 0 ? real_recvmsg(fd, &part, flags) : fail_with(EAGAIN);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
	struct iovec all = { (void *)buf, n };

	return sendmsg(fd, &(struct msghdr){ .msg_iov = &all, .msg_iovlen = 1 }, flags);
}

ssize_t recv(int fd, void *buf, size_t n, int flags)
{
	struct iovec all = { buf, n };

	return recvmsg(fd, &(struct msghdr){ .msg_iov = &all, .msg_iovlen = 1 }, flags);
}
