/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One run: clients call a server through a storm of faults, and when that is over, all must finish.
 *
 *   scenario.c   the plan that a seed yields, and the course of a run
 *   client.c     the clients' application
 *   server.c     the server's application, with handler.c
 *   faults.c     the storm
 *   promises.c   what the library may and may not do, judged by what both applications saw
 */
#pragma once

#include "loan.h"
#include "net.h"

#define CALLS_MAX   256U
#define CALLERS_MAX 3U /* at one time */

/* A method's number says what kind it is. */
enum method_bit {
	METHOD_IDEMPOTENT = 1 << 0,
	METHOD_OWN_MEMORY = 1 << 1,
	METHOD_UPPER_CLASS = 1 << 2, /* which also declares that it fills what it sends */
	METHOD_UNKNOWN = 1 << 3,
};

enum fault {
	FAULT_BREAK,
	FAULT_CUT,
	FAULT_NARROW,
	FAULT_DELAY,
	FAULT_LATE_PROOF,
	FAULT_STALL,
	FAULT_SERVER_CRASH,
	FAULT_CLIENT_CRASH,
	FAULT_HASTY_DRAIN,
	FAULT_HASTY_LEAVE,
	FAULT_EVICT,
	FAULT_CORRUPT,
	FAULT_RIVAL, /* a second server runs, and names lead now to one and now to the other */
	/* These alone never cost a call that was not itself cancelled or closed. */
	FAULT_DRAIN,
	FAULT_PAUSED_DRAIN,
	FAULT_SHARD_LEAVES,
	FAULT_CLIENT_CLOSE,
	FAULT_STARVE,
	FAULT_CANCEL,
	FAULT_ROTATE_KEY,
	FAULTS
};

#define FIRST_GENTLE_FAULT FAULT_DRAIN

/* Long enough for anything that is not stuck. */
#define PATIENT_NS (600 * GYRE_SEC)

/* How a life of the server can know that the earlier ones have ended. */
enum succession_kind {
	SUCCESSION_SEEN,    /* all are at one place */
	SUCCESSION_VOUCHED, /* they move, and each vouches once the earlier ones have exited */
	SUCCESSION_BLIND,   /* they move, and nobody vouches */
	SUCCESSION_KINDS
};

struct plan {
	bool faults[FAULTS];
	bool gentle;         /* no link fails, and nobody is kept waiting past a time limit */
	bool short_sessions; /* the storm can outlast the session timeout */
	bool methods_change; /* some lives of the server declare no method idempotent */
	enum succession_kind succession;
	uint64_t latency;
	uint64_t storm_ns;
	unsigned calls;
	unsigned callers;
	unsigned shards;
	size_t pool_bytes;
	uint32_t eager_bytes[DIRECTIONS]; /* of the side that sends that way */
	uint32_t max_payload;
	unsigned bulk_odds;
	bool keyed;
	struct gyre_channel_opts channel;
	struct gyre_server_opts server;
};

/* A channel, in a process of its own. */
struct caller {
	struct process *process;
	struct gyre_channel *channel;
	struct gyre_timer *timer;
	unsigned brand; /* of all bytes that its calls carry */
	uint32_t depth;
	uint32_t in_flight; /* calls and fences */
	uint32_t upper_in_flight;
	bool awaits_room;
	bool refused_before_up; /* so the channel did not know the class */
	bool closing;
	bool may_lose_session;
	bool turned_down; /* by on_open, before its channel had ever been up */
	/* What on_state has said. */
	bool up;
	bool was_up;
	uint64_t up_at;
	unsigned path;
	uint64_t failed_at[PATHS_MAX];
	unsigned calm_links;
	enum site site;
	uint64_t incarnation;
	uint64_t heard_at; /* by its own clock: it has heard from that run then, or later */
	unsigned homes;    /* a bit for each path on which it has, whose name still leads there */
};

/* All that is known of a call. Its arguments start with its index. */
struct record {
	uint32_t index;
	struct caller *caller;
	gyre_call_id id;
	uint32_t method;
	uint32_t args_len;
	uint32_t payload_len;
	uint32_t reply_args_len;
	uint32_t reply_len;
	uint32_t reply_max;
	uint64_t timeout;
	uint64_t deadline; /* by the caller's clock */
	struct loan *payload;
	struct loan *reply; /* or NULL */
	bool fail_fast;
	bool blind;    /* its handler never asks for the request's buffer */
	bool unfilled; /* its handler replies in place, without having written there */
	bool cancelled;
	bool completed;
	bool never_runs; /* it completed as GYRE_NOT_RUN */
	bool fenced;
	bool ran_for_good; /* by a method that was not declared idempotent */
	unsigned runs;
};

struct fence {
	struct caller *caller;
	unsigned record_count; /* when it started */
	uint64_t timeout;
	uint64_t deadline; /* by the caller's clock */
};

/* Sums over runs, which show that the faults do bite. */
struct tally {
	uint64_t seed; /* being run */
	uint64_t steps, calls, replies, not_run, may_have_run, reruns, fences, breaks, links;
	uint64_t doubts, flips, site_changes;
};

struct run {
	struct plan plan;
	struct record records[CALLS_MAX];
	unsigned record_count;
	unsigned unfinished; /* calls and fences */
	bool calm;           /* the storm is over */
	uint64_t calm_at;    /* and so are the last of its effects */
	bool in_library;     /* a function that must run no callback has been called */
	bool sessions_lost;  /* a server has gone in a way that may cost any session */
	struct tally *tally;
};

extern struct run run;

static inline uint64_t caller_now(const struct caller *caller)
{
	return sim_clock_read(&caller->process->clock);
}

/* Calls a function of the library, from inside which no callback may come. */
#define submit(call)                                                                               \
	({                                                                                         \
		run.in_library = true;                                                             \
		int result_ = (call);                                                              \
		run.in_library = false;                                                            \
		result_;                                                                           \
	})

/* scenario.c */
void scenario_run(uint64_t seed, struct tally *tally);
uint64_t some_time(void); /* from far less than a round trip to much of the storm */

/* client.c */
void clients_start(void);
void client_cancel_one(void);
void client_restart(bool crash);
void clients_note_name(unsigned path);
void clients_close(void);

/* server.c */
void server_start(void);
struct process *server_restart(uint64_t drain_ns, bool crash); /* the one that ends, or NULL */
void server_cycle_shard(uint64_t drain_ns);
void server_evict_one(void);
void server_rotate_key(void);
bool server_is_working_on(const struct record *record);
bool server_has_requests(void);
bool server_is_idle(void);
void server_stop(void);
extern const uint8_t *const shared_key;

/* faults.c: returns when the storm is over. */
void storm(void);

/* promises.c */
const uint8_t *args_of(const struct record *record); /* all but the index */
const uint8_t *payload_of(const struct record *record);
const uint8_t *reply_of(const struct record *record, unsigned nth_run);
int reply_error_of(const struct record *record); /* which its handler's reply must get */
void judge_callback(void);
void judge_start(const struct record *record, int error);
void judge_run(struct record *record, bool idempotent);
void judge_result(struct record *record, const struct gyre_result *result);
void judge_fence(const struct fence *fence, int error);
void judge_state(struct caller *caller, const struct gyre_channel_event *event);
