/* SPDX-License-Identifier: BSD-3-Clause */

/* Gyre's own threads, and what it keeps for any thread. */
#include "env/thread.h"

#include <signal.h>
#include <stdlib.h>

#include "env/error.h"

static pthread_key_t scratch_key;
static bool has_scratch_key;

static void make_scratch_key(void)
{
	has_scratch_key = pthread_key_create(&scratch_key, free) == 0;
}

void *thread_scratch(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_scratch_key);
	if (!has_scratch_key)
		return NULL;

	void *scratch = pthread_getspecific(scratch_key);

	if (!scratch && pthread_setspecific(scratch_key, scratch = malloc(THREAD_SCRATCH_BYTES))) {
		free(scratch);
		return NULL;
	}
	return scratch;
}

int thread_start(pthread_t *thread, const char *name, const cpu_set_t *cores,
		 void *(*body)(void *arg), void *arg)
{
	pthread_attr_t attributes;
	sigset_t blocked;

	/* The application's signals are for its own threads, but a fault must still be seen. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	sigdelset(&blocked, SIGFPE);
	sigdelset(&blocked, SIGILL);
	sigdelset(&blocked, SIGPROF);

	pthread_attr_init(&attributes);
	pthread_attr_setsigmask_np(&attributes, &blocked);
	pthread_attr_setaffinity_np(&attributes, sizeof(*cores), cores);
	errno = pthread_create(thread, &attributes, body, arg);

	int error = errno ? fail_errno("cannot start thread %s", name) : 0;

	pthread_attr_destroy(&attributes);
	if (!error)
		pthread_setname_np(*thread, name);
	return error;
}
