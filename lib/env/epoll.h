/* SPDX-License-Identifier: BSD-3-Clause */

/* Adding, changing and removing an epoll entry, as one operation. */
#pragma once

#include <sys/epoll.h>

#include "env/error.h"

/* Changes the events that `fd` is watched for from `before` to `events`. 0 means no entry. */
static inline int epoll_change(int epoll, int fd, void *tag, uint32_t before, uint32_t events)
{
	struct epoll_event event = { .events = events, .data.ptr = tag };
	int change = !events ? EPOLL_CTL_DEL : before ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;

	if (events == before || epoll_ctl(epoll, change, fd, &event) == 0)
		return 0;
	return fail_errno("cannot watch descriptor %d", fd);
}
