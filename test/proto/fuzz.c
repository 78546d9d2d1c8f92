/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Feeds the decoding of typed messages from libFuzzer. Whatever the bytes are, it must stay within
 * its memory and name a cause; and what it accepts must come back the same from another round. The
 * shortcut for flat messages must give what protobuf-c does.
 */
#include <stdlib.h>

#include "decode.h"
#include "parcel.h"
#include "trial.gyre.h"

#define MEMORY_BYTES (1U << 20)

#define REQUIRE(condition) ((condition) ? (void)0 : abort())

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

/* Returns the message packed again, on the heap; or NULL with `error` set. */
static uint8_t *repack(const uint8_t *bytes, size_t *length, char *memory, size_t size, int *error)
{
	struct bump bump = { memory, memory + size };
	void *message;

	*error = decode(&trial__sample__descriptor, bytes, *length, &bump, &message);
	if (*error)
		return NULL;
	*length = protobuf_c_message_get_packed_size(message);

	REQUIRE(flat_size_bound(message) >= *length);

	uint8_t *packed = malloc(*length + 1);

	REQUIRE(packed && protobuf_c_message_pack(message, packed) == *length);
	return packed;
}

static void compare_flat(const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
			 size_t length, char *memory)
{
	struct bump bump = { memory, memory + MEMORY_BYTES };
	void *messages[2] = { flat_decode(type, bytes, length, &bump) };
	uint8_t *packed[2];

	if (!messages[0])
		return;
	REQUIRE(decode_any(type, bytes, length, &bump, &messages[1]) == 0);

	size_t size = protobuf_c_message_get_packed_size(messages[0]);

	REQUIRE(protobuf_c_message_get_packed_size(messages[1]) == size);
	REQUIRE(flat_size_bound(messages[0]) >= size);
	for (unsigned i = 0; i < 2; i++) {
		packed[i] = bump_take(&bump, size);
		protobuf_c_message_pack(messages[i], packed[i]);
	}
	REQUIRE(memcmp(packed[0], packed[1], size) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
	static alignas(8) char memory[MEMORY_BYTES];
	size_t tight_size = bump_size(length * 24 + 1), once_len = length, tight_len = length;
	char *tight = malloc(tight_size);
	struct layout layout;
	int error, tight_error;

	if (layout_read(&layout, bytes, MIN(length, 9), length, 100) == 0)
		REQUIRE(layout.attachment_len + (layout.message ? 0 : layout.message_len) ==
			length);

	compare_flat(&trial__sample__descriptor, bytes, length, memory);
	compare_flat(&legacy__record__descriptor, bytes, length, memory);
	compare_flat(&legacy__numbers__descriptor, bytes, length, memory);

	uint8_t *once = repack(bytes, &once_len, memory, sizeof(memory), &error);

	REQUIRE(error != -EBADMSG || !strstr(gyre_last_error(), "cannot be decoded"));
	free(repack(bytes, &tight_len, tight, tight_size, &tight_error));
	REQUIRE(tight_error == error || tight_error == -ENOBUFS);
	if (once) {
		size_t twice_len = once_len;
		uint8_t *twice = repack(once, &twice_len, memory, sizeof(memory), &error);

		REQUIRE(twice && twice_len == once_len && memcmp(once, twice, once_len) == 0);
		free(twice);
	}
	free(once);
	free(tight);
	return 0;
}
