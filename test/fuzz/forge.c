/* SPDX-License-Identifier: BSD-3-Clause */

/* Frames that are nearly right, which get past the first checks far more often than raw bytes. */
#include "fuzz.h"
#include "loan.h"
#include "rpc/handshake.h"

/* A length at or beside one of the limits; or, seldom, any at all. */
uint32_t input_size(struct input *input)
{
	static const uint32_t limits[] = {
		1,         16,        GYRE_ARGS_MAX,   BODY_MIN,
		EAGER_MIN, EAGER_MAX, GYRE_BUFFER_MAX, FUZZ_PAYLOAD_MAX
	};
	uint8_t choice = input_byte(input);
	uint32_t any;

	if (choice < 0xf0)
		return limits[choice % RTE_DIM(limits)] + choice / RTE_DIM(limits) % 3 - 1;
	input_read(input, &any, sizeof(any));
	return any;
}

/* It keeps to what a transport lets through. */
static void inject(enum direction direction, const void *head, size_t head_len, uint32_t body_len)
{
	struct frame frame = {
		.head = head,
		.head_len = (uint32_t)head_len & ~7U,
		.body = pattern(0),
		.body_len = MIN(body_len, FUZZ_PAYLOAD_MAX),
	};

	if (frame.head_len > 0)
		net_inject(direction, &frame);
}

void forge_raw(struct input *input, enum direction direction)
{
	uint8_t head[UINT8_MAX];
	uint8_t head_len = input_byte(input);

	input_read(input, head, head_len);
	inject(direction, head, head_len, input_size(input));
}

static uint8_t *forge_extension(struct input *input, uint8_t *at)
{
	struct wire_extension *extension = (void *)at;

	extension->received = input_size(input);
	for (unsigned way = 0; way < DIRECTIONS; way++) {
		uint8_t choice = input_byte(input);

		extension->count[way] = choice % 3;
		extension->grain[way] = choice / 8;
	}

	unsigned count = extension->count[TO_SERVER] + extension->count[TO_CLIENT];

	for (unsigned i = 0; i < count; i++) {
		extension->segments[i].address = input_size(input);
		extension->segments[i].key = input_byte(input);
		extension->segments[i].length = input_size(input);
	}
	return at + wire_extension_len(count);
}

/* Mostly the latest reader's id. */
static uint64_t forge_reader(struct input *input)
{
	uint8_t choice = input_byte(input);

	return choice < 0xc0 ? peers_reader() : choice % 2 ? 0 : peers_reader() ^ choice;
}

static uint8_t *forge_context(struct input *input, uint8_t *at)
{
	struct wire_context *context = (void *)at;

	context->trace_id = input_byte(input);
	context->reader = forge_reader(input);
	context->class_min = input_byte(input);
	return at + sizeof(*context);
}

/* The fields that streams and directories use differently from calls. */
static void forge_part(struct input *input, struct wire_header *header)
{
	uint8_t choice = input_byte(input);

	header->reader = forge_reader(input);
	header->position = choice & 1 ? input_size(input) : 8U * input_byte(input);
	header->payload_len =
		MIN(header->payload_len, WIRE_PART_MAX - GYRE_ARGS_MAX - wire_extension_len(4));
	header->total = choice & 2 ? input_size(input) : header->payload_len;
	if (choice & 4)
		header->offset = 0;
	if (choice & 8)
		header->verdict = -(int32_t)input_byte(input);
}

/* A chunk's grain is near its bounds, and a READY is for a few pieces. */
static void forge_chunk(struct input *input, struct wire_header *header)
{
	header->grain = GRAIN_MIN - 1 + input_byte(input) % (GRAIN_MAX - GRAIN_MIN + 3);
	header->offset -= header->offset > 0;
	if (header->type == MSG_READY)
		header->pieces = input_byte(input) % 4;
	header->flags &= ~WIRE_INLINE;
}

void forge_message(struct input *input, enum direction direction)
{
	_Alignas(8) uint8_t head[HEAD_MAX] = { 0 };
	struct wire_header *header = (void *)head;
	uint8_t *end = head + sizeof(*header);

	header->type = input_byte(input) % (MSG_READY + 2);
	header->flags = input_byte(input);
	header->slot = input_byte(input) % 5;
	header->sequence = input_byte(input) % 4;
	header->method = input_byte(input) % (FUZZ_METHODS + 1);
	header->args_len = input_byte(input);
	header->payload_len = input_size(input);
	header->reply_max = input_size(input);
	header->time_left = input_size(input);
	if (header->type >= MSG_CONDUIT)
		forge_chunk(input, header);
	else if (header->type >= MSG_NAMES)
		forge_part(input, header);
	if (header->flags & WIRE_EXTENDED)
		end = forge_extension(input, end);
	if (header->type == MSG_REQUEST && (header->flags & WIRE_CONTEXT))
		end = forge_context(input, end);

	bool is_part = header->type == MSG_NAMES || header->type == MSG_ITEM;
	uint32_t inline_len = header->flags & WIRE_INLINE ? header->payload_len : 0;
	size_t rest = is_part ? align8(header->args_len) + align8(inline_len)
			      : wire_head_len(header->args_len, inline_len) - sizeof(*header);
	uint32_t body_len = is_part || header->type >= MSG_CONDUIT
				    ? 0
				    : wire_body_len(header->payload_len, EAGER_MIN);
	size_t given = input_byte(input) % 32U;

	/* The input starts an error text, or changes a directory that has one method. */
	if (header->type == MSG_NAMES && inline_len > sizeof(struct wire_method))
		memset(end + align8(header->args_len) + sizeof(struct wire_method), '0',
		       inline_len - sizeof(struct wire_method) - 1);
	input_read(input, end, MIN(rest, given));
	inject(direction, head, (size_t)(end - head) + rest,
	       header->type == MSG_DATA ? header->payload_len : body_len);
}

void forge_handshake(struct input *input, enum direction direction)
{
	_Alignas(8) uint8_t head[HEAD_MAX] = { 0 };
	struct wire_header *header = (void *)head;
	uint8_t *end = head + sizeof(*header);

	header->type = MSG_HELLO + input_byte(input) % MSG_PONG;
	header->flags = WIRE_INLINE;
	for (unsigned fields = input_byte(input) % 4; fields > 0; fields--) {
		uint16_t tag = input_byte(input) % (FIELDS + 1);
		uint16_t length = input_byte(input);

		end = mempcpy(mempcpy(end, &tag, sizeof(tag)), &length, sizeof(length));
		input_read(input, end, length);
		end += length;
	}
	header->payload_len = align8((uint32_t)(end - head)) - sizeof(*header);
	inject(direction, head, sizeof(*header) + header->payload_len,
	       input_byte(input) % 2 ? EAGER_MIN : 0);
}

/* One part of a flight, up to 31 times over: that is more than a flight may have. */
void forge_tls(struct input *input, enum direction direction)
{
	_Alignas(8) uint8_t head[HEAD_MAX] = { 0 };
	struct wire_header *header = (void *)head;
	uint32_t length = input_size(input);

	header->type = MSG_TLS;
	header->flags = WIRE_INLINE | (input_byte(input) % 2 ? WIRE_LAST : 0);
	header->payload_len = MIN(length, WIRE_PART_MAX);
	input_read(input, header + 1, input_byte(input));
	for (unsigned times = input_byte(input) % 32 ?: 1; times > 0; times--)
		inject(direction, head, wire_part_len(header), 0);
}
