/* SPDX-License-Identifier: BSD-3-Clause */

/* How the client's main thread sleeps while the reactors work. */
#include "wakeup.h"

#include <gyre/base.h>

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

static sem_t semaphore;
static atomic_int stop_signal;
static atomic_uint wind_up_seconds;

static void on_stop(int number)
{
	int saved = errno;

	if (atomic_exchange(&stop_signal, number) == 0)
		alarm(wind_up_seconds);
	sem_post(&semaphore);
	errno = saved;
}

static void die_by(int number)
{
	signal(number, SIG_DFL);
	raise(number);
}

static void on_alarm(int number)
{
	die_by(stop_signal ?: number);
}

void wakeup_init(uint64_t wind_up_ns)
{
	struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };

	sem_init(&semaphore, 0, 0);
	wind_up_seconds = (unsigned)howmany(wind_up_ns, GYRE_SEC);
	sigaction(SIGALRM, &action, NULL);
	action.sa_handler = on_stop;
	sigaction(SIGTERM, &action, NULL);
	action.sa_flags |= SA_RESETHAND;
	sigaction(SIGINT, &action, NULL);
}

void wakeup_send(void)
{
	sem_post(&semaphore);
}

void wakeup_wait(uint64_t timeout_ns)
{
	struct timespec until;

	clock_gettime(CLOCK_MONOTONIC, &until);
	timeout_ns += (uint64_t)until.tv_nsec;
	until.tv_sec += (time_t)(timeout_ns / GYRE_SEC);
	until.tv_nsec = (long)(timeout_ns % GYRE_SEC);
	sem_clockwait(&semaphore, CLOCK_MONOTONIC, &until);
}

int wakeup_signal(void)
{
	return stop_signal;
}

void wakeup_raise_signal(void)
{
	if (stop_signal)
		die_by(stop_signal);
}
