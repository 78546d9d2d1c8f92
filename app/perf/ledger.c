/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's record of the --verify calls that it has run. */
#include "ledger.h"

#include <endian.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Beyond this many runs, the one that has been quiet for longest is forgotten. */
#define ACCOUNTS_MAX  256U
#define HISTORY_CALLS 64U /* the bits in lane_history.seen */

/* A call that timed out may still run after its successor, so the newest alone would not do. */
struct lane_history {
	uint64_t newest;
	uint64_t seen; /* bit i: the call with sequence `newest - i` has run */
};

struct account {
	TAILQ_ENTRY(account) entry;
	uint64_t run;
	uint64_t repeats;
	uint32_t lane_count;
	struct lane_history lanes[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(account_list, account) accounts = TAILQ_HEAD_INITIALIZER(accounts);
static unsigned account_count;

/* Returns whether the call is new. One too old to be recorded is long past its deadline. */
static bool history_add(struct lane_history *history, uint64_t sequence)
{
	if (sequence > history->newest) {
		uint64_t step = sequence - history->newest;

		history->seen = step < HISTORY_CALLS ? history->seen << step : 0;
		history->newest = sequence;
	}
	uint64_t age = history->newest - sequence;

	if (age >= HISTORY_CALLS || history->seen >> age & 1)
		return false;
	history->seen |= UINT64_C(1) << age;
	return true;
}

static struct account *account_find(uint64_t run)
{
	struct account *account;

	TAILQ_FOREACH(account, &accounts, entry) {
		if (account->run == run)
			break;
	}
	return account;
}

static void account_close(struct account *account)
{
	TAILQ_REMOVE(&accounts, account, entry);
	account_count--;
	free(account);
}

/* Finds or opens the run's account, and puts it first. */
static struct account *account_use(uint64_t run, uint32_t lane_count)
{
	struct account *account = account_find(run);

	if (account) {
		TAILQ_REMOVE(&accounts, account, entry);
	} else {
		account = calloc(1, sizeof(*account) + lane_count * sizeof(*account->lanes));
		if (!account)
			return NULL;
		account->run = run;
		account->lane_count = lane_count;
		if (++account_count > ACCOUNTS_MAX)
			account_close(TAILQ_LAST(&accounts, account_list));
	}
	TAILQ_INSERT_HEAD(&accounts, account, entry);
	return account;
}

int ledger_enter(const struct perf_verify_args *call)
{
	uint32_t lane = le32toh(call->lane), lane_count = le32toh(call->lane_count);
	int error = 0;

	if (lane_count > PERF_LANES_MAX)
		return -EINVAL;
	pthread_mutex_lock(&lock);
	struct account *account = account_use(le64toh(call->run), lane_count);

	if (!account)
		error = -ENOMEM;
	else if (lane >= account->lane_count)
		error = -EINVAL;
	else if (!history_add(&account->lanes[lane], le64toh(call->sequence)))
		account->repeats++;
	pthread_mutex_unlock(&lock);
	return error;
}

uint64_t ledger_repeats(uint64_t run)
{
	pthread_mutex_lock(&lock);
	const struct account *account = account_find(run);
	uint64_t repeats = account ? account->repeats : 0;

	pthread_mutex_unlock(&lock);
	return repeats;
}

void ledger_clear(void)
{
	pthread_mutex_lock(&lock);
	for (struct account *next, *account = TAILQ_FIRST(&accounts); account; account = next) {
		next = TAILQ_NEXT(account, entry);
		account_close(account);
	}
	pthread_mutex_unlock(&lock);
}
