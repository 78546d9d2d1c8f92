/* SPDX-License-Identifier: BSD-3-Clause */

/* A typed server with a client, and calls that take notes. */
#pragma once

#include "fixture.h"
#include "service.h"

#define TYPED_PAYLOAD_MAX (6 * MIB)

struct typed_server {
	struct gyre_server *handle; /* NULL once closed */
	struct gyre_reactor *reactor;
	char address[GYRE_ADDRESS_MAX];
	struct done *finished;
	/* What hold_sample() has held, oldest first. */
	struct gyre_request *held[64];
	const Trial__Sample *held_samples[64];
	unsigned held_count;
};

/* A handler that leaves its request for the test to answer. */
void hold_sample(struct gyre_request *request, const Trial__Sample *sample, void *server);

/* Leave what you do not need at zero. */
struct setting {
	struct gyre *gyre; /* typed_runtime() */
	const struct trial__trial__handlers *handlers;
	const struct gyre_proto_opts *opts;
	const struct gyre_server_opts *server_opts;
	const char *address;
	const char *const *identities; /* of trial.Trial */
};

/* A runtime for one test, whose pool has room for long messages. */
struct gyre *typed_runtime(void);

struct gyre_proto_opts proto_opts(void);
struct typed_server *typed_server_new(struct setting setting);
void typed_server_close(struct typed_server *server);
unsigned requests_of(struct typed_server *server);

struct rig {
	struct gyre *gyre;
	struct typed_server *server;
	struct client *client;
	struct gyre_channel *channel;
};

struct rig rig_new(struct setting setting);

/* It has kept the reply, which lasts as long as the test. */
struct answer {
	unsigned completions;
	int keep_error;
	struct gyre_proto_result result;
	const Trial__Sample *sample;
	char text[512];
};

struct answer *answer_new(void);
void note_answer(const struct gyre_proto_result *result, const Trial__Sample *sample, void *answer);
struct answer *answer_await(struct answer *answer);

/* Both start a call of a method of trial.Trial; the second also waits for it. */
#define START(rig, method, message, call)                                                          \
	({                                                                                         \
		struct answer *answer_ = answer_new();                                             \
		CHECK_OK(trial__trial__##method##__start((rig).channel, message, call,             \
							 note_answer, answer_, NULL));             \
		answer_;                                                                           \
	})
#define CALL(rig, method, message, call) answer_await(START(rig, method, message, call))

#define CHECK_CODE(given, expected_code, words)                                                    \
	do {                                                                                       \
		const struct answer *checked = given;                                              \
		CHECK_SAYS(checked->text, words);                                                  \
		CHECK_EQ(checked->result.code, expected_code);                                     \
		CHECK_EQ(!checked->sample, (expected_code) != GYRE_CODE_OK);                       \
	} while (0)

/* A message whose `data` has that many ordered bytes. */
Trial__Sample *sample_of(size_t data_bytes);
Trial__Order *order_for(size_t data_bytes, size_t attachment_bytes);

/* A call whose attachment has that many ordered bytes, in two segments. */
struct gyre_proto_call *attaching(size_t bytes);

/* Whether a result's message and attachment are exactly so many ordered bytes. */
bool is_as_ordered(const struct gyre_proto_result *result, size_t data_bytes,
		   size_t attachment_bytes);
