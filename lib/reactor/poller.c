/* SPDX-License-Identifier: BSD-3-Clause */

/* The application's pollers. */
#include <stdlib.h>

#include "env/epoll.h"
#include "reactor/reactor.h"

int gyre_poller_create(struct gyre_reactor *reactor, gyre_poller_fn fn, void *arg, int fd,
		       struct gyre_poller **result)
{
	int error = reactor_check(reactor);

	if (error)
		return error;
	if (!fn)
		return fail(-EINVAL, "a poller needs a function");

	struct gyre_poller *poller = malloc(sizeof(*poller));

	if (!poller)
		return fail_errno("cannot allocate a poller");
	error = fd >= 0 ? epoll_change(reactor->sleep.epoll, fd, NULL, 0, EPOLLIN) : 0;
	if (error) {
		free(poller);
		return error;
	}
	*poller = (struct gyre_poller){ .reactor = reactor, .fn = fn, .arg = arg, .fd = fd };
	TAILQ_INSERT_TAIL(&reactor->pollers, poller, entry);
	reactor_keep_awake(reactor);
	/* Nothing would wake the reactor for this poller, whose author counted on poll mode. */
	if (fd < 0 && atomic_exchange(&reactor->shared.avoids_polling, false))
		reactor->shared.mode = GYRE_MODE_POLL;
	*result = poller;
	return 0;
}

int gyre_poller_destroy(struct gyre_poller *poller)
{
	struct gyre_reactor *reactor = poller->reactor;
	int error = reactor_check(reactor);

	if (error)
		return error;
	if (reactor->next_poller == poller)
		reactor->next_poller = TAILQ_NEXT(poller, entry);
	if (poller->fd >= 0)
		epoll_change(reactor->sleep.epoll, poller->fd, NULL, EPOLLIN, 0);
	TAILQ_REMOVE(&reactor->pollers, poller, entry);
	free(poller);
	return 0;
}

void pollers_free(struct gyre_reactor *reactor)
{
	struct gyre_poller *next;

	for (struct gyre_poller *poller = TAILQ_FIRST(&reactor->pollers); poller; poller = next) {
		next = TAILQ_NEXT(poller, entry);
		free(poller);
	}
}
