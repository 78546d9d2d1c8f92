/* SPDX-License-Identifier: BSD-3-Clause */

/* A new primary is refused until the old one's changes are over. Its channel then retries. */
#include "primary.h"

#include <errno.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t latest; /* the last primary to ask for a session */
static uint64_t current_term;
static uint64_t changing_term; /* whose changes are running */
static unsigned changes;

int primary_take_over(uint64_t primary, uint64_t *term, bool *ousted)
{
	pthread_mutex_lock(&lock);
	*ousted = latest && primary != latest;
	current_term += primary != latest;
	latest = primary;
	*term = current_term;

	int error = changes > 0 && changing_term != current_term ? -EBUSY : 0;

	pthread_mutex_unlock(&lock);
	return error;
}

int primary_begin_change(uint64_t term)
{
	pthread_mutex_lock(&lock);

	bool allowed = term == current_term;

	if (allowed) {
		changing_term = term;
		changes++;
	}
	pthread_mutex_unlock(&lock);
	return allowed ? 0 : -ESTALE;
}

void primary_end_change(void)
{
	pthread_mutex_lock(&lock);
	changes--;
	pthread_mutex_unlock(&lock);
}
