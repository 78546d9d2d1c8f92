/* SPDX-License-Identifier: BSD-3-Clause */

/* The bytes that steer a script: a fuzzer's input, and after its end random ones. */
#pragma once

#include "pattern.h"

/* All that the forger and its session send as payloads is one byte, and so is the bystander's. */
#define SENT_BYTE      0x53
#define BYSTANDER_BYTE 0xdd

#define SCRIPT_PAYLOAD_MAX (160U << 10)
#define SCRIPT_SLOTS       3U
#define SCRIPT_STREAM      8U /* the method that follows those of use_methods_by_flags() */

struct choices {
	const uint8_t *data;
	size_t left;
	uint64_t dice;
};

/* Never a byte whose arrival would be a fault, so that the forger cannot send one. */
static inline uint8_t choose_byte(struct choices *choices)
{
	uint8_t byte = (uint8_t)random_next(&choices->dice);

	if (choices->left > 0) {
		byte = *choices->data++;
		choices->left--;
	}
	return byte == POISON_BYTE || byte == GUARD_BYTE || byte == BYSTANDER_BYTE ? 0 : byte;
}

static inline unsigned choose(struct choices *choices, unsigned count)
{
	return choose_byte(choices) % count;
}

/* One of few lengths, so that a forged frame often matches a call. Each takes another path. */
static inline uint32_t choose_length(struct choices *choices)
{
	static const uint32_t lengths[] = {
		0, 21, 515, 4096, 5001, 70003, 70003, SCRIPT_PAYLOAD_MAX,
	};

	return lengths[choose(choices, sizeof(lengths) / sizeof(*lengths))];
}
