/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-perf's command line. */
#ifndef PERF_OPTIONS_H
#define PERF_OPTIONS_H

#include "cores.h"
#include "keys.h"
#include "protocol.h"

#include <gyre/gyre.h>

#define OPTIONS_LIST_MAX 32U

enum command {
	COMMAND_MEASURE_OWN = 1 << 0, /* against a server that it starts */
	COMMAND_MEASURE_AT = 1 << 1,  /* against the one at an address */
	COMMAND_SERVE = 1 << 2,
};

enum op {
	OP_ECHO = PERF_ECHO,
	OP_READ = PERF_READ,
	OP_WRITE = PERF_WRITE,
	OP_MIX, /* PERF_DISK_READ and PERF_DISK_WRITE */
};

struct options {
	enum command command;
	char **addresses;
	unsigned address_count;
	const char *transport; /* NULL: the best there is */

	enum gyre_mode modes[OPTIONS_LIST_MAX];
	unsigned mode_count; /* 0 for a server that follows its clients */
	uint32_t sizes[OPTIONS_LIST_MAX];
	unsigned size_count;

	enum op op;
	uint32_t read_percent; /* of the calls of OP_MIX */
	uint32_t delay_us;     /* before the server answers a call of OP_MIX */
	uint32_t depth;
	uint32_t connections;
	uint32_t idle;
	uint32_t segments;
	double rate; /* 0: each call starts when the one before it ends */
	uint64_t duration_ns;
	uint64_t timeout_ns;
	bool timeout_given;
	bool spread;
	bool verify;
	bool checksum;
	bool unchecked_tcp;
	bool no_windows;
	bool strict_ordering;
	bool json;
	bool histogram;

	struct core_list server_cores;
	struct core_list client_cores;
	uint64_t pool_bytes; /* 0: the default */
	uint64_t max_size;   /* 0: the default */
	struct gyre_link_opts link;
	struct keys keys;
	struct gyre_credentials *credentials; /* of both ends, for the life of the process */
};

/* Exits on --help and --version, and with one line and EXIT_USAGE on a mistake. */
void options_parse(struct options *options, int argc, char **argv);

const char *options_op_name(const struct options *options);

/* Whether frames on this transport have a CRC32C, unless they are sealed. */
bool options_checked(const struct options *options, const char *transport);

#endif
