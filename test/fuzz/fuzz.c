/* SPDX-License-Identifier: BSD-3-Clause */

/* The fuzzer's script, and the decoders on their own. */
#include "fuzz.h"

#include <stdlib.h>

#include "rpc/handshake.h"

#define LATENCY_NS  (10 * GYRE_USEC)
#define ACTIONS_MAX 48U

enum action {
	ACTION_STEP,
	ACTION_SETTLE,
	ACTION_CALL,
	ACTION_READ,
	ACTION_LIST,
	ACTION_CANCEL,
	ACTION_BREAK,
	ACTION_DRAIN,
	ACTION_RAW,
	ACTION_HANDSHAKE,
	ACTION_TLS,
	ACTION_MESSAGE,
	ACTIONS
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_inside(const struct frame *frame, const void *part, size_t length)
{
	size_t offset = (size_t)((const uint8_t *)part - frame->head);

	check(offset <= frame->head_len && length <= frame->head_len - offset, "bounded",
	      "a message reaches outside its frame");
}

/* The head has no byte to spare, so ASan sees any read past it. */
static void decode(const uint8_t *data, size_t size)
{
	struct frame frame = { .head_len = (uint32_t)MIN(size, PACK_MAX) & ~7U };
	uint8_t *head = frame.head_len > 0 ? malloc(frame.head_len) : NULL;
	struct handshake handshake;
	struct message message;

	if (!head)
		return;
	frame.head = memcpy(head, data, frame.head_len);
	for (size_t offset = 0; wire_read(&frame, &offset, &message);) {
		check_inside(&frame, message.args, message.header->args_len);
		if (message.context)
			check_inside(&frame, message.context, sizeof(*message.context));
		if (message.payload)
			check_inside(&frame, message.payload, message.header->payload_len);
		handshake_read(&message, &handshake);
	}
	free(head);
}

static void call(struct input *input)
{
	uint32_t method = input_byte(input) % (FUZZ_METHODS + 1);
	uint32_t payload_len = input_size(input);
	uint32_t reply_len = input_size(input);

	peers_call(method, payload_len, reply_len, input_byte(input));
}

static void act(struct input *input)
{
	uint8_t byte = input_byte(input);
	enum direction direction = byte % DIRECTIONS;

	switch (byte / DIRECTIONS % ACTIONS) {
	case ACTION_STEP:
		sim_pass(GYRE_MSEC, input_byte(input) % 32);
		break;
	case ACTION_SETTLE:
		sim_pass(GYRE_MSEC, UINT8_MAX);
		break;
	case ACTION_CALL:
		call(input);
		break;
	case ACTION_READ:
		byte = input_byte(input);
		peers_read(byte, input_size(input));
		break;
	case ACTION_LIST:
		peers_list();
		break;
	case ACTION_CANCEL:
		peers_cancel();
		break;
	case ACTION_BREAK:
		net_break_path(net.paths, 1);
		break;
	case ACTION_DRAIN:
		peers_drain();
		break;
	case ACTION_RAW:
		forge_raw(input, direction);
		break;
	case ACTION_HANDSHAKE:
		forge_handshake(input, direction);
		break;
	case ACTION_TLS:
		forge_tls(input, direction);
		break;
	default:
		forge_message(input, direction);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	uint8_t setup = input_byte(&input);

	decode(data, size);

	sim.tracing = getenv("GYRE_FUZZ_TRACE") != NULL;
	sim_begin(setup);
	net_add_path(setup % FABRICS, LATENCY_NS);
	peers_start(setup & 0x10, setup & 0x20);
	/* Otherwise the script begins before the handshake. */
	if (setup & 0xc0)
		sim_pass(GYRE_MSEC, UINT64_MAX);
	for (unsigned i = 0; i < ACTIONS_MAX && input.left > 0; i++)
		act(&input);
	peers_stop();
	return 0;
}
