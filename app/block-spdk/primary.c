/* SPDX-License-Identifier: BSD-3-Clause */

/* A successor is kept out until its forerunner's changes are over. Its channel asks again. */
#include "primary.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t latest;  /* to ask for a session */
static uint64_t changer; /* whose changes are running */
static unsigned changes;

int primary_take_over(uint64_t primary)
{
	pthread_mutex_lock(&lock);
	latest = primary;

	int error = changes > 0 && changer != primary ? -EBUSY : 0;

	pthread_mutex_unlock(&lock);
	return error;
}

int primary_begin_change(uint64_t primary)
{
	pthread_mutex_lock(&lock);

	bool allowed = primary == latest && (changes == 0 || changer == primary);

	if (allowed) {
		changer = primary;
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
