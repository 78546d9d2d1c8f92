/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * One run: clients call a server through a storm of faults, and when that is over, all must finish.
 *
 *   scenario.c   the course of a run
 *   client.c     the clients' application, with reader.c for streams
 *   handler.c    the server's handlers, with methods.c, and writer.c for streams
 *   promises.c   what the library may and may not do, judged by what both applications saw
 *
 * team.c and relay.c take the place of those in gyre-sim-team. Both scenarios use these:
 *
 *   plan.c       the plan that a seed yields
 *   server.c     the servers' lives, shards and sessions
 *   faults.c     the storm
 */
#pragma once

#include "loan.h"
#include "net.h"

#define CALLS_MAX   256U
#define CALLERS_MAX 3U /* at one time */

#define STREAM_BYTES (1U << 20)
#define MESSAGES_MAX 48U /* of one stream */

/* A method's kind. Each has that number, and a name whose number changes with the server's life. */
enum method_bit {
	METHOD_IDEMPOTENT = 1 << 0,
	METHOD_OWN_MEMORY = 1 << 1,
	METHOD_UPPER_CLASS = 1 << 2, /* which also declares that it fills what it sends */
	METHOD_STREAM = 1 << 3,
	METHOD_UNKNOWN = METHOD_STREAM | METHOD_UPPER_CLASS, /* and the number of the others */
};

enum feature {
	FEATURE_UNSIZED,
	FEATURE_RESERVE, /* also for a reply that needs none */
	FEATURE_STREAM,
	FEATURE_NAME,
	FEATURE_MOVE,
	FEATURE_RANGE,
	FEATURE_TRACE,
	FEATURE_CHAIN,
	FEATURES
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
/* Longer than any storm, with the time that a channel needs to notice and mend its damage. */
#define LONG_SESSION_NS (40 * GYRE_SEC)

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
	unsigned posts; /* servers: one that every path leads to, or one on each path */
	unsigned shards;
	unsigned classes;
	unsigned odds[FEATURES]; /* that a call has the feature; 0 if none does */
	bool floods;             /* streams or chains compete for what little room there is */
	bool hooks;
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
	uint32_t in_flight;       /* calls, fences and listings */
	uint32_t upper_in_flight; /* calls of the upper class, by number */
	uint32_t named_in_flight; /* calls by name, whose class the channel may not know */
	uint32_t opening; /* readers that have had no callback, and so may count towards `depth` */
	bool awaits_room;
	unsigned news; /* of classes, that may yet have on_room run: a WELCOME and a directory */
	bool closing;
	bool may_lose_session;
	bool turned_down; /* by on_open, before its channel had ever been up */
	/* What on_state has said. */
	bool up;
	bool saw_drain;
	bool was_up;
	uint64_t up_at;
	uint64_t down_at;        /* when it was last up until */
	uint64_t longest_outage; /* that has ended */
	unsigned path;
	uint64_t failed_at[PATHS_MAX];
	unsigned calm_links;
	enum site site;
	uint64_t incarnation;
	uint64_t heard_at; /* by its own clock: it has heard from that run then, or later */
	unsigned homes;    /* a bit for each path on which it has, whose name still leads there */
};

/* All that is known of a stream. */
struct flow {
	uint32_t lengths[MESSAGES_MAX];
	unsigned total;
	unsigned sent;
	unsigned received;
	bool endless; /* the server never ends it, so the reader does after the last message */
	/* The server's end. */
	bool accepted;
	bool finished;    /* by gyre_stream_end() */
	int writer_error; /* of its on_end, once that has run */
	/* The reader's end. */
	struct gyre_timer *timer;
	unsigned pause_odds;
	bool paused;
	bool has_paused;
	bool whole; /* its on_end had no error */
};

#define REPLY_LENGTHS 3U

/* All that is known of a call. Its arguments start with its index. */
struct record {
	uint32_t index;
	struct caller *caller;
	uint64_t id; /* of the call, or of the reader */
	uint32_t method;
	uint32_t args_len;
	uint32_t payload_len;
	uint32_t reply_args_len;
	uint32_t reply_lens[REPLY_LENGTHS]; /* see reply_len_of() */
	uint32_t reply_max;
	uint64_t timeout;
	uint64_t deadline; /* by the caller's clock */
	struct loan *payload;
	struct loan *reply; /* or NULL */
	struct flow *flow;  /* NULL unless it opens a reader */
	uint64_t trace_id;
	int refusal; /* the error with which the library has refused its handler's answer, or 0 */
	bool fail_fast;
	bool named;
	bool unsized;
	bool has_memory_for;
	bool lacked_memory; /* its memory_for has given none */
	bool has_text; /* it is answered with gyre_reply_error(), also if it asks for a stream */
	bool by_hook;  /* before_handler answers it */
	bool has_reserved;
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
	uint64_t unsized, streams, messages, children, moves;
	uint64_t pieces, void_pieces;
};

struct run {
	struct plan plan;
	struct record records[CALLS_MAX];
	unsigned record_count;
	unsigned unfinished; /* calls and fences */
	bool calm;           /* the storm is over */
	uint64_t calm_at;    /* and so are the last of its effects */
	bool in_library;     /* a function that must run no callback has been called */
	bool stopping;       /* the servers close, and none has a successor */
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

static inline void judge_callback(void)
{
	check(!run.in_library, "one completion",
	      "a callback ran inside the application's own call");
}

static inline bool has_feature(enum feature feature)
{
	return one_in(run.plan.odds[feature]);
}

/* Each scenario has these. The storm calls all but the first. */
void scenario_run(uint64_t seed, struct tally *tally);
void client_cancel_one(void);
void client_restart(bool crash);
void clients_note_name(unsigned path);

/* plan.c */
void run_begin(uint64_t seed, struct tally *tally, unsigned posts);
void run_end(void);       /* stops the servers, and checks that nothing is left */
uint64_t some_time(void); /* from far less than a round trip to much of the storm */

/* client.c */
void clients_start(void);
void clients_close(void);
void client_act(struct caller *caller);
uint32_t pick_size(void);

/* reader.c: gives a record its flow; and as gyre_reader_open(). */
void reader_describe(struct record *record);
int reader_open(struct record *record, const struct gyre_call *call);

/* methods.c */
const char *method_name(uint32_t kind);

/* server.c */
void server_start(void);
struct process *server_restart(uint64_t drain_ns, bool crash); /* the one that ends, or NULL */
void server_cycle_shard(uint64_t drain_ns);
void server_evict_one(void);
void server_rotate_key(void);
bool server_has_requests(void);
bool server_has_sessions(void);
bool server_is_whole(void); /* each one runs, with all of its shards */
void server_stop(void);
extern const uint8_t *const shared_key;

/* handler.c */
bool server_is_working_on(const struct record *record);

/* faults.c: returns when the storm is over. */
void storm(void);

/* promises.c */
const uint8_t *args_of(const struct record *record); /* all but the index */
const uint8_t *payload_of(const struct record *record);
const uint8_t *reply_of(const struct record *record, unsigned nth_run);
uint32_t reply_len_of(const struct record *record, unsigned nth_run);
int reply_error_of(const struct record *record, unsigned nth_run);  /* which its reply must get */
const char *text_of(const struct record *record, unsigned nth_run); /* valid until the next call */
struct gyre_reply message_of(const struct record *record, unsigned nth);
void judge_start(const struct record *record, int error);
void judge_run(struct record *record, bool idempotent);
void judge_result(struct record *record, const struct gyre_result *result);
void judge_stream_end(struct record *record, const struct gyre_result *result);
void judge_fence(const struct fence *fence, int error);
void judge_state(struct caller *caller, const struct gyre_channel_event *event);
