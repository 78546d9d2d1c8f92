/* SPDX-License-Identifier: BSD-3-Clause */

/* The messages of version 1. */
#include "message.h"

#include "tape.h"

#define ARGS_LEN_AT  10U
#define TIME_LEFT_AT 24U
#define CLOCK_AT     28U

#define INLINE   1U
#define EXTENDED 2U
#define CONTEXT  4U

#define CONTEXT_BYTES 24U
#define GRAINS_AT     (HEADER_BYTES + 10)

#define LAST_OF_HANDSHAKE 5U
#define FULL_HEAD_BYTES   2048U
#define SOME_PLACE        0x0706050403020100U

const char *message_name(struct frame message)
{
	static const char *const names[] = {
		"none",   "HELLO",    "CHALLENGE", "PROOF",   "WELCOME", "REFUSE",
		"PING",   "PONG",     "DATA",      "REQUEST", "CANCEL",  "ACK",
		"BYE",    "REPLY",    "FAILURE",   "WAIT",    "INVITE",  "WANT",
		"LET_GO", "DRAINING", "SETTLED",   "INQUIRY", "ENDED",   "SIZE",
		"LIST",   "NAMES",    "ITEM",      "END",     "READ",    "CLOSE",
		"CLOSED", "TLS",      "CONDUIT",   "PULL",    "PUSH",    "READY",
	};

	return names[message.head.data[0] < COUNT_OF(names) ? message.head.data[0] : 0];
}

bool message_depends_on_timing(struct frame message, enum direction way)
{
	if (strcmp(message_name(message), "PING") == 0)
		return way == TO_CLIENT;
	return strcmp(message_name(message), "PONG") == 0 && message.head.data[FLAGS_AT] != 0;
}

static bool is_request(struct frame message)
{
	return strcmp(message_name(message), "REQUEST") == 0;
}

struct frame message_take(struct frame *frame)
{
	const uint8_t *head = frame->head.data;

	CHECK_GE(frame->head.length, HEADER_BYTES);

	uint64_t length = HEADER_BYTES + ALIGNED(get(head + ARGS_LEN_AT, 2), 8);

	if (head[FLAGS_AT] & EXTENDED)
		length += EXTENSION_BYTES + SEGMENT_BYTES * (head[COUNTS_AT] + head[COUNTS_AT + 1]);
	if (is_request(*frame) && (head[FLAGS_AT] & CONTEXT))
		length += CONTEXT_BYTES;
	if (head[FLAGS_AT] & INLINE)
		length += ALIGNED(get(head + PAYLOAD_LEN_AT, 4), 8);
	CHECK(frame->body.length ? length == frame->head.length : length <= frame->head.length);

	struct frame message = { { frame->head.data, (uint32_t)length }, frame->body };

	frame->head.data += length;
	frame->head.length -= message.head.length;
	return message;
}

struct bytes field_of(struct bytes head, unsigned tag)
{
	uint64_t end = HEADER_BYTES + get(head.data + PAYLOAD_LEN_AT, 4);

	for (uint64_t at = HEADER_BYTES; at + 4 <= end;) {
		struct bytes value = { head.data + at + 4, (uint32_t)get(head.data + at + 2, 2) };

		CHECK_LE(at + 4 + value.length, end);
		if (get(head.data + at, 2) == tag)
			return value;
		at += 4 + value.length;
	}
	return (struct bytes){ 0 };
}

/*
 * A server's place differs with each boot, and a client's grain with its device. The time left is
 * rounded down to units of 17 s.
 */
void message_settle(struct frame message)
{
	if (strcmp(message_name(message), "WELCOME") == 0) {
		struct bytes place = field_of(message.head, TAG_PLACE);

		if (place.length == 8)
			put(place.data, 8, SOME_PLACE);
	}
	if (!is_request(message))
		return;
	put(message.head.data + TIME_LEFT_AT, 3, 0);
	put(message.head.data + CLOCK_AT, 4, 0);
	for (unsigned way = 0; way < 2 && (message.head.data[FLAGS_AT] & EXTENDED); way++) {
		uint8_t *grain = message.head.data + GRAINS_AT + way;

		if (*grain > GRAIN_MIN && *grain <= GRAIN_MAX)
			*grain = GRAIN_MIN;
	}
}

static bool same(struct bytes a, struct bytes b)
{
	return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

/* A later library may add fields, and word a refusal otherwise. */
static bool has_fields_of(struct bytes recorded, struct bytes head)
{
	for (unsigned tag = 1; tag <= TAG_LAST; tag++) {
		struct bytes wanted = field_of(recorded, tag);
		struct bytes found = field_of(head, tag);

		if (wanted.data && (!found.data || (tag != TAG_TEXT && !same(wanted, found))))
			return false;
	}
	return memcmp(recorded.data, head.data, PAYLOAD_LEN_AT) == 0 &&
	       (recorded.length == FULL_HEAD_BYTES) == (head.length == FULL_HEAD_BYTES);
}

/* A slow machine may take a little off the time left. */
static void allow_for_delay(struct frame recorded, struct frame message)
{
	uint8_t *coarse = message.head.data + TIME_LEFT_AT + 3;

	if (is_request(message) && *coarse + 1 == recorded.head.data[TIME_LEFT_AT + 3])
		++*coarse;
}

void message_check(struct frame recorded, struct frame message)
{
	bool of_handshake = recorded.head.data[0] <= LAST_OF_HANDSHAKE;

	message_settle(message);
	allow_for_delay(recorded, message);
	if (!same(recorded.body, message.body) ||
	    !(of_handshake ? has_fields_of : same)(recorded.head, message.head))
		FAIL("this is no longer version 1\nrecorded:%.400s\n    sent:%.400s",
		     tape_spell(recorded), tape_spell(message));
	check_passed();
}
