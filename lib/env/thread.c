/* SPDX-License-Identifier: BSD-3-Clause */

/* Gyre's own threads. */
#include "env/thread.h"

#include <signal.h>

#include "env/error.h"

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
