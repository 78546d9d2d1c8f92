/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The fuzzer. An input is a frame for the decoders alone, and then a script for a live client and
 * server on the simulator's network: it makes calls, lets time pass, and forges frames to either.
 *
 *   fuzz.c    the script, and the decoders
 *   forge.c   frames that are nearly right
 *   peers.c   the client and the server
 */
#pragma once

#include "net.h"

struct input {
	const uint8_t *data;
	size_t left;
};

/* Zeros follow the input's end. */
static inline void input_read(struct input *input, void *to, size_t length)
{
	size_t have = MIN(length, input->left);

	copy_bytes(to, input->data, have);
	memset((uint8_t *)to + have, 0, length - have);
	input->data += have;
	input->left -= have;
}

static inline uint8_t input_byte(struct input *input)
{
	uint8_t byte;

	input_read(input, &byte, sizeof(byte));
	return byte;
}

/* forge.c */
uint32_t input_size(struct input *input);
void forge_raw(struct input *input, enum direction direction);
void forge_message(struct input *input, enum direction direction);
void forge_handshake(struct input *input, enum direction direction);
void forge_tls(struct input *input, enum direction direction);

/* peers.c */
#define FUZZ_PAYLOAD_MAX (160U << 10)
#define FUZZ_METHODS     6U /* each has its digit for a name */

/* What a call has besides its method and its sizes. */
enum call_trait {
	TRAIT_NAMED = 1 << 0,
	TRAIT_TRACED = 1 << 1,
	TRAIT_ANY_REPLY = 1 << 2,
	TRAIT_GIVES_MEMORY = 1 << 3, /* with TRAIT_ANY_REPLY */
};

void peers_start(bool keyed, bool checksum);
void peers_call(uint32_t method, uint32_t payload_len, uint32_t reply_len, unsigned traits);
void peers_list(void);

/* Opens a reader; or pauses, resumes or cancels the latest, whose id the second returns. */
void peers_read(uint8_t choice, uint32_t message_len);
gyre_reader_id peers_reader(void);

void peers_cancel(void);
void peers_drain(void);
void peers_stop(void);
