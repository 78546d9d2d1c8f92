/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Accepted sockets that have not finished their handshake, and so may have to make way.
 *
 * Descriptors belong to the process, and so does this list, whatever listener or runtime accepted a
 * socket. A socket makes way by being shut down, which any thread can do. Its owner sees that as
 * the peer's close, and frees it in the usual way.
 */
#include "transport/socket/newcomer.h"

#include "env/clock.h"
#include "transport/verdict.h"

/* A younger socket does not count as silent. Else real clients would push each other out. */
#define SILENCE_NS (250 * GYRE_MSEC)
/* So many make way at a time, which clears a full backlog in well under a second. */
#define BATCH 16U

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Oldest first. A link that has been welcomed stays until it ends, or is next in line. */
static TAILQ_HEAD(, newcomer) newcomers = TAILQ_HEAD_INITIALIZER(newcomers);

void newcomer_add(struct newcomer *newcomer, int socket, const struct link *link)
{
	pthread_mutex_lock(&lock);
	*newcomer = (struct newcomer){ socket, link, clock_now(), .listed = true };
	TAILQ_INSERT_TAIL(&newcomers, newcomer, entry);
	pthread_mutex_unlock(&lock);
}

static void unlist(struct newcomer *newcomer)
{
	TAILQ_REMOVE(&newcomers, newcomer, entry);
	newcomer->listed = false;
}

void newcomer_remove(struct newcomer *newcomer)
{
	pthread_mutex_lock(&lock);
	if (newcomer->listed)
		unlist(newcomer);
	pthread_mutex_unlock(&lock);
}

void newcomer_refuse(int socket, int error)
{
	struct verdict verdict = verdict_make(NULL, error);

	send(socket, &verdict, sizeof(verdict), MSG_NOSIGNAL);
}

bool newcomers_explain_shortage(int error)
{
	if (error != -EMFILE && error != -ENFILE)
		return false;
	errno = -error;
	error_from_errno("it has no descriptor to spare");
	return true;
}

bool newcomers_make_way(int error)
{
	struct newcomer *oldest;
	unsigned count = 0;

	if (!newcomers_explain_shortage(error))
		return false;
	pthread_mutex_lock(&lock);
	while (count < BATCH && (oldest = TAILQ_FIRST(&newcomers)) &&
	       oldest->since + SILENCE_NS <= clock_now()) {
		unlist(oldest);
		if (!oldest->link)
			newcomer_refuse(oldest->socket, error);
		else if (oldest->link->welcomed)
			continue;
		shutdown(oldest->socket, SHUT_RDWR);
		count++;
	}
	pthread_mutex_unlock(&lock);
	return count > 0;
}
