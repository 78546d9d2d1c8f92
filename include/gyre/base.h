/* SPDX-License-Identifier: BSD-3-Clause */

/* Handles, limits, time, errors and the log. Every function here is safe on any thread. */
#ifndef GYRE_BASE_H
#define GYRE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * Each of these functions has the same name as a struct, and would hide that struct in C++. So in
 * C++ the function is declared as NAME_function, with the same symbol, and NAME(...) is a macro
 * that calls it. Use NAME_function to take the function's address.
 */
#ifdef __cplusplus
#define gyre_reply(...)         gyre_reply_function(__VA_ARGS__)
#define gyre_pool_stats(...)    gyre_pool_stats_function(__VA_ARGS__)
#define gyre_reactor_stats(...) gyre_reactor_stats_function(__VA_ARGS__)
#define gyre_channel_stats(...) gyre_channel_stats_function(__VA_ARGS__)
#define gyre_shard_stats(...)   gyre_shard_stats_function(__VA_ARGS__)
#define gyre_session_stats(...) gyre_session_stats_function(__VA_ARGS__)
#define gyre_method_stats(...)  gyre_method_stats_function(__VA_ARGS__)
#define gyre_group_stats(...)   gyre_group_stats_function(__VA_ARGS__)
#define gyre_cpu_stats(...)     gyre_cpu_stats_function(__VA_ARGS__)
#pragma redefine_extname gyre_reply_function gyre_reply
#pragma redefine_extname gyre_pool_stats_function gyre_pool_stats
#pragma redefine_extname gyre_reactor_stats_function gyre_reactor_stats
#pragma redefine_extname gyre_channel_stats_function gyre_channel_stats
#pragma redefine_extname gyre_shard_stats_function gyre_shard_stats
#pragma redefine_extname gyre_session_stats_function gyre_session_stats
#pragma redefine_extname gyre_method_stats_function gyre_method_stats
#pragma redefine_extname gyre_group_stats_function gyre_group_stats
#pragma redefine_extname gyre_cpu_stats_function gyre_cpu_stats
#endif

struct gyre;
struct gyre_reactor;
struct gyre_channel;
struct gyre_credentials;
struct gyre_server;
struct gyre_session;
struct gyre_request;

#define GYRE_USEC UINT64_C(1000)
#define GYRE_MSEC UINT64_C(1000000)
#define GYRE_SEC  UINT64_C(1000000000)

#define GYRE_ARGS_MAX     256U              /* bytes of arguments, each way */
#define GYRE_PAYLOAD_MAX  (1U << 30)        /* bytes of payload, each way */
#define GYRE_METHODS      1024U             /* method numbers lie below this */
#define GYRE_CLASSES      4U                /* method classes lie below this */
#define GYRE_DEPTH_MAX    4096U             /* calls in flight on one channel */
#define GYRE_RAILS_MAX    8U                /* addresses of one channel */
#define GYRE_ADDRESS_MAX  288U              /* bytes of one address, with its NUL */
#define GYRE_GREETING_MAX 256U              /* application bytes in a handshake, each way */
#define GYRE_KEY_BYTES    32U               /* a pre-shared key */
#define GYRE_NAME_MAX     256U              /* bytes of a method's name, with its NUL */
#define GYRE_TEXT_MAX     256U              /* bytes of a reply's error text, with its NUL */
#define GYRE_TIMEOUT_MAX  (3600 * GYRE_SEC) /* of one call */

/*
 * A method number that no server may use. Calling it is harmless, and its failure with -ENOSYS
 * shows that the path to the server works.
 */
#define GYRE_METHOD_PING (GYRE_METHODS - 1)

/* Reports that an operation has finished. `error` is 0, or a negative errno. */
typedef void (*gyre_done_fn)(int error, void *arg);

/* Settings of the network path, for channels and servers alike. */
struct gyre_link_opts {
	/*
	 * The IP traffic class byte (DSCP << 2 | ECN) on RDMA and TCP. On RoCE the channel's value
	 * applies in both directions. Default -1: the system's setting.
	 */
	int traffic_class;
	/*
	 * An RDMA adapter resends an unacknowledged packet after 4.096 us * 2^ack_timeout, up to
	 * six times. 1 to 31; default 15.
	 */
	int ack_timeout;
	/*
	 * On an encrypted link, this end replaces its key after so many frames. Default 0, which
	 * stands for the maximum of 2^23.
	 */
	uint32_t frames_per_key;
	/*
	 * For a trusted fabric: if both sides set this, credentials protect only the handshake. The
	 * frames are then neither encrypted nor authenticated, and RDMA moves bulk payloads without
	 * a copy.
	 */
	bool unsealed;
	uint64_t reserved[3]; /* zero; space for later members, since the size cannot change */
};

/* The library's version, as "major.minor.patch", in a static string. */
const char *gyre_version(void);

/* The monotonic clock that deadlines use. It runs once gyre_start() has succeeded. */
uint64_t gyre_now(void);

/* Why the calling thread's latest Gyre function failed. The next failure overwrites the text. */
const char *gyre_last_error(void);

/*
 * For a library on top of Gyre: sets the text of gyre_last_error(), and returns `error`. The
 * previous text may be one of the format's arguments.
 */
int gyre_fail(int error, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));

/* In order, from the most severe to the most verbose. */
enum gyre_log_level {
	GYRE_LOG_ERROR,
	GYRE_LOG_WARNING,
	GYRE_LOG_NOTICE,
	GYRE_LOG_DEBUG,
};

/* Receives one line without its newline, from any thread. It must not call into Gyre. */
typedef void (*gyre_log_fn)(enum gyre_log_level level, const char *line, void *arg);

/*
 * Sends the process's log lines up to `level` to `fn`. Until this is called, or if `fn` is NULL,
 * Gyre logs nothing. Call it while no runtime exists.
 */
void gyre_log_set(gyre_log_fn fn, void *arg, enum gyre_log_level level);

/* A gyre_log_fn that writes to standard error. `arg` is a prefix for each line, or NULL. */
void gyre_log_stderr(enum gyre_log_level level, const char *line, void *arg);

/*
 * Writes the address, without a port, of an active RDMA port of this host: "192.0.2.1" or
 * "[2001:db8::1]". It blocks. -ENODEV: there is none. -ENOSPC: `size` is too small.
 */
int gyre_rdma_host(char *host, size_t size);

#ifdef __cplusplus
}
#endif
#endif
