/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * A block client that the test scripts steer. It reads a command on each line, and answers with a
 * line: "ok", the name of the target's errno, or "lost" and the name of Gyre's.
 *
 *   connect ADDRESS [SHARD [RETIRED]]    opens the next channel, numbered from 0, and uses it
 *   use CHANNEL
 *   timeout MILLISECONDS
 *   term NUMBER                          for later requests, as if from a primary; 0 for none
 *   volume, size                         answer with that of the target
 *   write|read|trim|zero|flush OFFSET LENGTH [SEED [FLAGS [PAYLOAD_LEN [ARGS_LEN]]]]
 *   holds FILE OFFSET LENGTH SEED        compares a file with what such a write leaves
 *   clean FILE                           "ok" if no page of it waits to be written
 *   storm ROUNDS                         on the last two channels
 *
 * Seed 0 stands for zeroes. A read that returns other bytes than its seed's is "wrong".
 */
#include "support.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#define CHANNELS_MAX  64U
#define WORDS_MAX     8U
#define STORM_THREADS 8U
#define STORM_BYTES   (16U << 10)
#define SYS_CACHESTAT 451

struct request {
	uint32_t method;
	uint64_t offset;
	uint64_t length;
	uint64_t seed;
	uint32_t flags;
	size_t payload_len;
	size_t args_len;
};

static struct gyre *gyre;
static struct gyre_channel *channels[CHANNELS_MAX];
static unsigned channel_count, current;
static uint64_t timeout_ns = 60 * GYRE_SEC, term;

static uint8_t *pattern(uint64_t offset, size_t length, uint64_t seed)
{
	uint8_t *bytes = calloc(1, length + 1);

	for (size_t i = 0; seed && i < length; i++)
		bytes[i] = (uint8_t)((offset + i) % 251 + (offset + i) / 4096 + seed);
	return bytes;
}

static const char *verdict(const uint8_t *bytes, uint64_t offset, size_t length, uint64_t seed)
{
	uint8_t *expected = pattern(offset, length, seed);
	bool same = memcmp(bytes, expected, length) == 0;

	free(expected);
	return same ? "ok" : "wrong";
}

static const char *perform(struct gyre_channel *channel, const struct request *request)
{
	static _Thread_local char lost[32];
	struct block_args args = { .offset = request->offset,
				   .length = request->length,
				   .flags = request->flags,
				   .term = term };
	bool reads = request->method == BLOCK_READ;
	size_t length = request->payload_len;
	struct iovec data = { pattern(request->offset, length, request->seed + reads), length };
	struct gyre_call call = {
		.method = request->method,
		.timeout_ns = timeout_ns,
		.args = &args,
		.args_len = term ? sizeof(args) : MIN(request->args_len, sizeof(args)),
		.payload = &data,
		.payload_count = !reads,
		.reply = &data,
		.reply_count = reads,
	};
	struct gyre_result result;
	const char *answer = "ok";

	if (gyre_call_blocking(channel, &call, &result, sizeof(result), NULL)) {
		snprintf(lost, sizeof(lost), "lost %s", strerrorname_np(-result.error));
		answer = lost;
	} else if (result.status) {
		answer = strerrorname_np(-result.status);
	} else if (reads) {
		answer = verdict(data.iov_base, request->offset, length, request->seed);
	}
	free(data.iov_base);
	return answer;
}

static uint64_t number(const char *word, uint64_t absent)
{
	return word ? strtoull(word, NULL, 0) : absent;
}

static const char *do_request(uint32_t method, char **words)
{
	bool has_data = method == BLOCK_READ || method == BLOCK_WRITE;
	struct request request = {
		.method = method,
		.offset = number(words[0], 0),
		.length = number(words[1], 0),
		.seed = number(words[2], 0),
		.flags = (uint32_t)number(words[3], 0),
		.payload_len = number(words[4], has_data ? number(words[1], 0) : 0),
		.args_len = number(words[5], BLOCK_ARGS_SHORT),
	};

	return perform(channels[current], &request);
}

static const char *do_connect(char **words)
{
	struct block_hello hello = { .magic = BLOCK_MAGIC, .retired = number(words[2], 0) };
	struct gyre_channel_opts opts;

	gyre_channel_opts_init(&opts, sizeof(opts));
	opts.shard = (int)number(words[1], 0);
	opts.greeting = &hello;
	opts.greeting_len = BLOCK_HELLO_SHORT;
	opts.backoff_max_ns = 20 * GYRE_MSEC;
	if (channel_count == CHANNELS_MAX)
		return "too many channels";
	current = channel_count++;
	must(gyre_channel_open(gyre_reactor_at(gyre, 0), words[0], &opts, &channels[current]));
	return perform(channels[current], &(struct request){ .method = BLOCK_INFO });
}

static const char *do_describe(bool by_size)
{
	static char text[64];
	struct gyre_call call = { .method = BLOCK_INFO, .timeout_ns = timeout_ns };
	struct gyre_result result;
	struct block_info info;
	char answer[GYRE_ARGS_MAX];

	must(gyre_call_blocking(channels[current], &call, &result, sizeof(result), answer));
	must(block_info_decode(answer, result.args_len, &info));
	if (by_size)
		snprintf(text, sizeof(text), "%" PRIu64, info.size);
	else
		snprintf(text, sizeof(text), "%s", block_id_format(&info.volume).text);
	return text;
}

static const char *do_holds(char **words)
{
	uint64_t offset = number(words[1], 0), length = number(words[2], 0);
	uint8_t *bytes = pattern(0, length, 0);
	int fd = open(words[0], O_RDONLY);
	const char *answer = "short";

	if (pread(fd, bytes, length, (off_t)offset) == (ssize_t)length)
		answer = verdict(bytes, offset, length, number(words[3], 0));
	close(fd);
	free(bytes);
	return answer;
}

static const char *do_clean(char **words)
{
	uint64_t whole[2] = { 0, 0 };
	struct {
		uint64_t cached, dirty, writeback, evicted, recently_evicted;
	} pages = { 0 };
	int fd = open(words[0], O_RDONLY);
	long failed = syscall(SYS_CACHESTAT, fd, whole, &pages, 0);

	close(fd);
	return failed ? "unknown" : pages.dirty || pages.writeback ? "dirty" : "ok";
}

static struct {
	pthread_barrier_t barrier;
	uint64_t rounds;
	_Atomic unsigned faults;
} storm;

/* Each round has a region of its own, so every race leaves its outcome in the files. */
static void *rage(void *arg)
{
	static const struct shape {
		uint32_t method, offset, length;
	} shapes[STORM_THREADS] = {
		{ BLOCK_WRITE, 0, 16384 },   { BLOCK_WRITE, 0, 4096 },
		{ BLOCK_WRITE, 4096, 8192 }, { BLOCK_TRIM, 0, 8192 },
		{ BLOCK_ZERO, 8192, 8192 },  { BLOCK_WRITE, 0, 16384 },
		{ BLOCK_WRITE, 4000, 5000 }, { BLOCK_WRITE, 8192, 4096 },
	};
	uintptr_t thread = (uintptr_t)arg;
	struct gyre_channel *channel = channels[channel_count - 1 - thread % 2];

	for (uint64_t round = 0; round < storm.rounds; round++) {
		const struct shape *shape = &shapes[(thread + round) % STORM_THREADS];
		struct request request = {
			.method = shape->method,
			.offset = round * STORM_BYTES + shape->offset,
			.length = shape->length,
			.seed = thread + 1,
			.payload_len = shape->method == BLOCK_WRITE ? shape->length : 0,
			.args_len = BLOCK_ARGS_SHORT,
		};

		pthread_barrier_wait(&storm.barrier);
		storm.faults += strcmp(perform(channel, &request), "ok") != 0;
	}
	return NULL;
}

static const char *do_storm(char **words)
{
	pthread_t threads[STORM_THREADS];

	storm.rounds = number(words[0], 0);
	pthread_barrier_init(&storm.barrier, NULL, STORM_THREADS);
	for (uintptr_t i = 0; i < STORM_THREADS; i++)
		pthread_create(&threads[i], NULL, rage, (void *)i);
	for (unsigned i = 0; i < STORM_THREADS; i++)
		pthread_join(threads[i], NULL);
	pthread_barrier_destroy(&storm.barrier);
	return storm.faults ? "some failed" : "ok";
}

static const char *obey(const char *verb, char **words)
{
	static const char *const methods[] = { "info", "read", "write", "flush", "trim", "zero" };

	for (uint32_t method = 0; method <= BLOCK_ZERO; method++) {
		if (strcmp(verb, methods[method]) == 0)
			return do_request(method, words);
	}
	if (strcmp(verb, "volume") == 0 || strcmp(verb, "size") == 0)
		return do_describe(*verb == 's');
	if (!words[0])
		return "too few words";
	if (strcmp(verb, "connect") == 0)
		return do_connect(words);
	if (strcmp(verb, "holds") == 0)
		return do_holds(words);
	if (strcmp(verb, "clean") == 0)
		return do_clean(words);
	if (strcmp(verb, "storm") == 0)
		return do_storm(words);
	if (strcmp(verb, "use") == 0)
		current = (unsigned)number(words[0], 0) % CHANNELS_MAX;
	else if (strcmp(verb, "timeout") == 0)
		timeout_ns = number(words[0], 0) * GYRE_MSEC;
	else if (strcmp(verb, "term") == 0)
		term = number(words[0], 0);
	else
		return "no such command";
	return "ok";
}

int main(void)
{
	char line[1024];

	gyre = runtime_start();
	while (fgets(line, sizeof(line), stdin)) {
		const char *verb = strtok(line, " \n");
		char *words[WORDS_MAX];

		for (unsigned i = 0; i < WORDS_MAX; i++)
			words[i] = strtok(NULL, " \n");
		puts(obey(verb ?: "", words));
	}
	gyre_stop(gyre, 0);
	return EXIT_SUCCESS;
}
