/* SPDX-License-Identifier: BSD-3-Clause */

/* gyre-perf's command line. */
#include "options.h"

#include "console.h"
#include "units.h"

#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array)    (sizeof(array) / sizeof(*(array)))
#define refuse(...)     exit(console_fail(EXIT_USAGE, __VA_ARGS__))
#define MEASURING       (COMMAND_MEASURE_OWN | COMMAND_MEASURE_AT)
#define SERVING         (COMMAND_MEASURE_OWN | COMMAND_SERVE)
#define ALWAYS          (MEASURING | SERVING)
#define CONNECTIONS_MAX 16384U
#define FIRST_RULE      (UCHAR_MAX + 1) /* getopt's value for rules[0], past every letter */

static const char usage[] =
	"Usage: gyre-perf [ADDRESS] [options]   measure; without ADDRESS, start a server\n"
	"       gyre-perf serve ADDRESS... [--mode M] [--cores LIST]\n"
	"\n"
	"An ADDRESS is rdma://HOST:PORT, tcp://HOST:PORT or shm://NAME. To fail over,\n"
	"give several of one server with commas between, best first. To leave through one\n"
	"port of this host, add @DEVICE or @IP to an address.\n"
	"\n"
	"What to measure (for each size, the modes take turns in short rounds):\n"
	"  --transport rdma|shm|tcp  of its own server (rdma if there is any, else shm)\n"
	"  --mode LIST               of both ends (poll,event,adaptive)\n"
	"  --size LIST               payload bytes, with k, m or g (64,4k)\n"
	"  --op echo|read|write      the payload goes both ways, comes, or goes (echo)\n"
	"  --op mix                  reads and writes, answered later as a disk's are\n"
	"  --reads PERCENT           the mix's share of reads (70)\n"
	"  --delay-us N              the mix's service time in microseconds (100)\n"
	"  --depth N                 calls in flight on each connection (1)\n"
	"  --connections N           connections that make calls (1)\n"
	"  --spread                  use the rails of ADDRESS all at once\n"
	"  --idle N                  further connections that make none (0)\n"
	"  --segments N              scatter each payload over N pieces of memory (1)\n"
	"  --rate CALLS_PER_S        call on a schedule, not back to back\n"
	"  --duration SECONDS        of each mode and size, all rounds together (1.5)\n"
	"  --timeout SECONDS         of each call (10)\n"
	"  --verify                  check every byte, and that no handler runs twice\n"
	"  --checksum                CRC32C on RDMA and shm too; TCP has it anyway\n"
	"  --unchecked-tcp           no CRC32C on TCP\n"
	"  --no-windows              move bulk on RDMA as adapters without windows do\n"
	"\n"
	"Output:\n"
	"  --histogram               draw the distribution of the round trips\n"
	"  --json                    print JSON in place of the table\n"
	"\n"
	"Resources:\n"
	"  --cores LIST              as in 0,2-3; its own server gets the first half\n"
	"  --pool SIZE               of each end's buffer pool, which RDMA locks (64m)\n"
	"  --strict-ordering         register RDMA memory without PCIe's relaxed ordering\n"
	"  --max-size SIZE           the largest payload that the server takes (16m)\n"
	"  --traffic-class N         the IP traffic class byte, on RDMA and TCP\n"
	"  --ack-timeout N           RDMA resends after 4.096 us * 2^N\n"
	"\n" KEYS_SERVER_USAGE "\n"
	"Exit status: 0; 1 if a call failed or it could not run; 2 for bad usage.\n";

static const char *const op_names[] = {
	[OP_ECHO] = "echo",
	[OP_READ] = "read",
	[OP_WRITE] = "write",
	[OP_MIX] = "mix",
};

enum key {
	KEY_TRANSPORT,
	KEY_MODE,
	KEY_SIZE,
	KEY_OP,
	KEY_READS,
	KEY_DELAY,
	KEY_DEPTH,
	KEY_CONNECTIONS,
	KEY_SPREAD,
	KEY_IDLE,
	KEY_SEGMENTS,
	KEY_RATE,
	KEY_DURATION,
	KEY_TIMEOUT,
	KEY_VERIFY,
	KEY_CHECKSUM,
	KEY_UNCHECKED_TCP,
	KEY_NO_WINDOWS,
	KEY_HISTOGRAM,
	KEY_JSON,
	KEY_CORES,
	KEY_POOL,
	KEY_STRICT_ORDERING,
	KEY_MAX_SIZE,
	KEY_TRAFFIC_CLASS,
	KEY_ACK_TIMEOUT,
	KEY_HELP,
	KEY_VERSION,
	KEY_COUNT,
};

static const struct rule {
	const char *name;
	unsigned commands; /* that it applies to */
	const char *wants; /* NULL: it takes no value */
} rules[KEY_COUNT] = {
	[KEY_TRANSPORT] = { "transport", COMMAND_MEASURE_OWN, "rdma, shm or tcp" },
	[KEY_MODE] = { "mode", ALWAYS, "poll, event or adaptive, or a list of them" },
	[KEY_SIZE] = { "size", MEASURING, "up to 32 sizes from 0 to 1g, as in 64,4k,1m" },
	[KEY_OP] = { "op", MEASURING, "echo, read, write or mix" },
	[KEY_READS] = { "reads", MEASURING, "a percentage from 0 to 100" },
	[KEY_DELAY] = { "delay-us", MEASURING, "microseconds, from 0 to 1000000" },
	[KEY_DEPTH] = { "depth", MEASURING, "a number from 1 to 4096" },
	[KEY_CONNECTIONS] = { "connections", MEASURING, "a number from 1 to 16384" },
	[KEY_SPREAD] = { "spread", MEASURING, NULL },
	[KEY_IDLE] = { "idle", MEASURING, "a number from 0 to 16383" },
	[KEY_SEGMENTS] = { "segments", MEASURING, "a number from 1 to 1024" },
	[KEY_RATE] = { "rate", MEASURING, "calls a second, from 0.001 to 1e9" },
	[KEY_DURATION] = { "duration", MEASURING, "seconds, from 0.001 to 1e6" },
	[KEY_TIMEOUT] = { "timeout", MEASURING, "seconds, from 0.000001 to 3600" },
	[KEY_VERIFY] = { "verify", MEASURING, NULL },
	[KEY_CHECKSUM] = { "checksum", MEASURING, NULL },
	[KEY_UNCHECKED_TCP] = { "unchecked-tcp", MEASURING, NULL },
	[KEY_NO_WINDOWS] = { "no-windows", MEASURING, NULL },
	[KEY_HISTOGRAM] = { "histogram", MEASURING, NULL },
	[KEY_JSON] = { "json", MEASURING, NULL },
	[KEY_CORES] = { "cores", ALWAYS, "up to 1024 core numbers, as in 0,2-3" },
	[KEY_POOL] = { "pool", ALWAYS, "a size from 2m to 64g" },
	[KEY_STRICT_ORDERING] = { "strict-ordering", ALWAYS, NULL },
	[KEY_MAX_SIZE] = { "max-size", SERVING, "a size from 1 to 1g" },
	[KEY_TRAFFIC_CLASS] = { "traffic-class", ALWAYS, "a number from 0 to 255" },
	[KEY_ACK_TIMEOUT] = { "ack-timeout", ALWAYS, "a number from 1 to 31" },
	[KEY_HELP] = { "help", ALWAYS, NULL },
	[KEY_VERSION] = { "version", ALWAYS, NULL },
};

const char *options_op_name(const struct options *options)
{
	return op_names[options->op];
}

bool options_checked(const struct options *options, const char *transport)
{
	return options->checksum || (!options->unchecked_tcp && strcmp(transport, "tcp") == 0);
}

static bool add_mode(struct options *options, const char *name)
{
	for (enum gyre_mode mode = 0; gyre_mode_name(mode); mode++) {
		if (strcmp(name, gyre_mode_name(mode)) == 0 &&
		    options->mode_count < OPTIONS_LIST_MAX) {
			options->modes[options->mode_count++] = mode;
			return true;
		}
	}
	return false;
}

static bool add_size(struct options *options, const char *text)
{
	uint64_t size;

	if (!parse_size(text, 0, GYRE_PAYLOAD_MAX, &size) ||
	    options->size_count == OPTIONS_LIST_MAX)
		return false;
	options->sizes[options->size_count++] = (uint32_t)size;
	return true;
}

static bool parse_list(struct options *options, const char *list, unsigned *count,
		       bool (*add)(struct options *options, const char *item))
{
	*count = 0;
	do {
		size_t length = strcspn(list, ",");
		struct label item = label_printf("%.*s", (int)length, list);

		if (length >= sizeof(item.text) || !add(options, item.text))
			return false;
		list += length;
	} while (*list++);
	return true;
}

static bool parse_op(const char *name, enum op *op)
{
	for (*op = 0; *op < COUNT(op_names); ++*op) {
		if (strcmp(name, op_names[*op]) == 0)
			return true;
	}
	return false;
}

static bool parse_seconds(const char *text, double min, double max, uint64_t *ns)
{
	double seconds;

	if (!parse_real(text, min, max, &seconds))
		return false;
	*ns = (uint64_t)(seconds * GYRE_SEC);
	return true;
}

static bool parse_int(const char *text, uint32_t min, uint32_t max, int *value)
{
	uint32_t count;

	if (!parse_count(text, min, max, &count))
		return false;
	*value = (int)count;
	return true;
}

static bool apply(struct options *options, enum key key, const char *text)
{
	switch (key) {
	case KEY_TRANSPORT:
		options->transport = text;
		return !strcmp(text, "rdma") || !strcmp(text, "shm") || !strcmp(text, "tcp");
	case KEY_MODE:
		return parse_list(options, text, &options->mode_count, add_mode);
	case KEY_SIZE:
		return parse_list(options, text, &options->size_count, add_size);
	case KEY_OP:
		return parse_op(text, &options->op);
	case KEY_READS:
		return parse_count(text, 0, 100, &options->read_percent);
	case KEY_DELAY:
		return parse_count(text, 0, PERF_DELAY_MAX_US, &options->delay_us);
	case KEY_DEPTH:
		return parse_count(text, 1, GYRE_DEPTH_MAX, &options->depth);
	case KEY_CONNECTIONS:
		return parse_count(text, 1, CONNECTIONS_MAX, &options->connections);
	case KEY_IDLE:
		return parse_count(text, 0, CONNECTIONS_MAX - 1, &options->idle);
	case KEY_SEGMENTS:
		return parse_count(text, 1, 1024, &options->segments);
	case KEY_RATE:
		return parse_real(text, 1e-3, 1e9, &options->rate);
	case KEY_DURATION:
		return parse_seconds(text, 1e-3, 1e6, &options->duration_ns);
	case KEY_TIMEOUT:
		return parse_seconds(text, 1e-6, 3600, &options->timeout_ns);
	case KEY_CORES:
		/* They wait in the client's list until the command is known. */
		return *text && core_list_parse(&options->client_cores, text) == 0;
	case KEY_POOL:
		return parse_size(text, 2 << 20, UINT64_C(64) << 30, &options->pool_bytes);
	case KEY_MAX_SIZE:
		return parse_size(text, 1, GYRE_PAYLOAD_MAX, &options->max_size);
	case KEY_TRAFFIC_CLASS:
		return parse_int(text, 0, 255, &options->link.traffic_class);
	case KEY_ACK_TIMEOUT:
		return parse_int(text, 1, 31, &options->link.ack_timeout);
	case KEY_HELP:
		fputs(usage, stdout);
		exit(EXIT_SUCCESS);
	case KEY_VERSION:
		printf("gyre-perf %s\n", gyre_version());
		exit(EXIT_SUCCESS);
	default:
		return true;
	}
}

/* Explains why getopt_long() refused `word`. */
_Noreturn static void refuse_word(const char *word)
{
	if (optopt == 0)
		refuse("unknown option '%s'; see gyre-perf --help", word);
	if (optopt < FIRST_RULE)
		refuse("unknown option '-%c'; see gyre-perf --help", optopt);
	if (optopt >= KEYS_KEY_FILE)
		refuse("cannot make sense of '%s'; see gyre-perf --help", word);

	const struct rule *rule = &rules[optopt - FIRST_RULE];

	if (rule->wants)
		refuse("--%s needs a value: give %s", rule->name, rule->wants);
	refuse("--%s takes no value; leave it out", rule->name);
}

static void read_options(struct options *options, int argc, char **argv, bool given[KEY_COUNT])
{
	struct option table[] = { [KEY_COUNT] = KEYS_SERVER_OPTIONS, { 0 } };
	int value;

	for (int key = 0; key < KEY_COUNT; key++) {
		table[key].name = rules[key].name;
		table[key].has_arg = rules[key].wants ? required_argument : no_argument;
		table[key].val = FIRST_RULE + key;
	}
	opterr = 0;
	while ((value = getopt_long(argc, argv, "h", table, NULL)) != -1) {
		if (value == '?')
			refuse_word(argv[optind - 1]);
		if (keys_take(&options->keys, value, optarg))
			continue;

		enum key key = value == 'h' ? KEY_HELP : value - FIRST_RULE;

		if (!apply(options, key, optarg))
			refuse("bad --%s '%s': give %s", rules[key].name, optarg, rules[key].wants);
		given[key] = true;
	}
}

static void read_command(struct options *options, char **operands, unsigned count)
{
	bool serve = count > 0 && strcmp(operands[0], "serve") == 0;

	options->addresses = operands + serve;
	options->address_count = count - serve;
	if (serve)
		options->command = COMMAND_SERVE;
	else
		options->command = count ? COMMAND_MEASURE_AT : COMMAND_MEASURE_OWN;

	if (serve && count == 1)
		refuse("serve needs an address to listen on, such as shm://perf");
	if (!serve && count > 1)
		refuse("'%s' is a second address; join the rails of one server with commas",
		       operands[1]);
}

static void check_together(const struct options *options, const bool given[KEY_COUNT])
{
	bool serve = options->command == COMMAND_SERVE;

	for (int key = 0; key < KEY_COUNT; key++) {
		if (given[key] && !(rules[key].commands & options->command))
			refuse("--%s does not apply %s; leave it out", rules[key].name,
			       serve ? "to serve" : "to a server that is given by its address");
	}
	if (!serve && options->keys.key_dir)
		refuse("--key-dir is for serve; give a client --key-file");
	if (options->spread && options->command != COMMAND_MEASURE_AT)
		refuse("--spread needs the addresses of a server, with commas between");
	if (serve && options->mode_count > 1)
		refuse("serve takes one --mode; without it, it follows each client's");
	if (options->op != OP_MIX && (given[KEY_READS] || given[KEY_DELAY]))
		refuse("--reads and --delay-us describe a mix; add --op mix");
	if (options->op == OP_MIX && options->delay_us * GYRE_USEC >= options->timeout_ns)
		refuse("every call would time out; lower --delay-us, or raise --timeout");
	if (options->json && options->histogram)
		refuse("--json prints nothing but JSON; leave out --histogram");
	if (options->checksum && options->unchecked_tcp)
		refuse("--checksum checks every transport; leave it out, or --unchecked-tcp");
	if (options->connections + options->idle > CONNECTIONS_MAX)
		refuse("a server takes %u connections; lower --connections or --idle",
		       CONNECTIONS_MAX);
	if (options->connections * options->depth > PERF_LANES_MAX)
		refuse("over %u calls in flight; lower --depth or --connections", PERF_LANES_MAX);
}

static void assign_cores(struct options *options)
{
	struct core_list cores = options->client_cores;

	if (cores.count == 0) {
		if (options->command & SERVING)
			cores_add_server_default(&cores);
		if (options->command & MEASURING)
			cores_add_client_default(&cores);
	}
	options->server_cores = options->client_cores = cores;
	if (options->command == COMMAND_MEASURE_OWN)
		cores_divide(&cores, &options->server_cores, &options->client_cores);
}

void options_parse(struct options *options, int argc, char **argv)
{
	struct gyre_channel_opts channel;
	bool given[KEY_COUNT] = { 0 };

	gyre_channel_opts_init(&channel, sizeof(channel));
	*options = (struct options){
		.op = OP_ECHO,
		.read_percent = 70,
		.delay_us = 100,
		.depth = 1,
		.connections = 1,
		.segments = 1,
		.duration_ns = 1500 * GYRE_MSEC,
		.timeout_ns = channel.timeout_ns,
		.link = channel.link,
	};
	read_options(options, argc, argv, given);
	read_command(options, argv + optind, (unsigned)(argc - optind));
	options->timeout_given = given[KEY_TIMEOUT];
	options->spread = given[KEY_SPREAD];
	options->verify = given[KEY_VERIFY];
	options->checksum = given[KEY_CHECKSUM];
	options->unchecked_tcp = given[KEY_UNCHECKED_TCP];
	options->no_windows = given[KEY_NO_WINDOWS];
	options->histogram = given[KEY_HISTOGRAM];
	options->json = given[KEY_JSON];
	options->strict_ordering = given[KEY_STRICT_ORDERING];
	options->link.unsealed = options->keys.unsealed;
	check_together(options, given);
	options->credentials = keys_load_or_exit(&options->keys);

	if (!given[KEY_MODE] && options->command != COMMAND_SERVE)
		apply(options, KEY_MODE, "poll,event,adaptive");
	if (!given[KEY_SIZE])
		apply(options, KEY_SIZE, "64,4k");
	assign_cores(options);
}
