/* SPDX-License-Identifier: BSD-3-Clause */

/* What the soak test's two processes share: a client, and its child the server. */
#ifndef SOAK_H
#define SOAK_H

#include <err.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/types.h>

#include <gyre/gyre.h>

#define PAYLOAD_MAX   (320U << 10)
#define PATTERNS      4093U
#define ADDRESSES_MAX 3U
#define PATIENCE      (30 * GYRE_SEC)

#define FAIL(...) errx(EXIT_FAILURE, "FAILED: " __VA_ARGS__)

/* For the Gyre functions that have no reason to fail. */
#define MUST(call)                                                                                 \
	do {                                                                                       \
		if ((call) != 0)                                                                   \
			FAIL("%s: %s", #call, gyre_last_error());                                  \
	} while (0)

enum method {
	METHOD_ECHO,
	METHOD_PROBE,
	METHOD_EVICT,
};

struct echo_args {
	uint32_t number;
	uint32_t delay_ms;
};

/* Memory that both processes map, so that each call can be checked against what really ran. */
struct ledger {
	char addresses[ADDRESSES_MAX][GYRE_ADDRESS_MAX];
	unsigned address_count;
	uint8_t noise[PAYLOAD_MAX + PATTERNS];
	uint32_t capacity;
	struct {
		_Atomic uint8_t runs;
		uint8_t outcome; /* enum gyre_outcome */
	} calls[];
};

static inline uint8_t *payload_of(struct ledger *ledger, uint32_t number)
{
	return ledger->noise + number % PATTERNS;
}

static inline uint32_t random_below(uint32_t limit)
{
	return (uint32_t)random() % limit;
}

/* process.c: what either process can do to itself. */

struct usage {
	long resident_kib;
	unsigned descriptors;
	unsigned free_buffers;
	unsigned connections; /* links and sessions */
};

enum action {
	ACTION_NONE,
	ACTION_CUT,
	ACTION_STARVE,
	ACTION_SWITCH_MODE,
	ACTION_RESTART, /* the server only */
};

void sleep_ms(unsigned ms);
/* The first is a gyre_done_fn that posts a semaphore; the second awaits and destroys it. */
void post_drained(int error, void *arg);
void await_drained(sem_t *drained);
struct gyre *process_start(const char *name, const struct ledger *ledger);
void process_act(struct gyre *gyre, enum action action);
struct usage process_usage(struct gyre *gyre);

/* server.c */

/* Forks the server, which replaces the ledger's addresses with those that it has bound. */
pid_t server_spawn(struct ledger *ledger);
/* Returns what the server uses after the action. */
struct usage server_act(enum action action);
void server_finish(pid_t pid);

/* load.c: open-loop calls on one channel for each address, and on one with all as rails. */

#define CALLS_PER_SECOND 500U

void load_init(struct gyre *gyre, struct ledger *ledger);
void load_start(void);
void load_stop(void);
void load_reopen_channel(void);
void load_evict_session(void);
/* Lets even the patient calls fail, until the next load_await_recovery(). */
void load_excuse_failures(void);
void load_await_recovery(void);
void load_audit(void);

#endif
