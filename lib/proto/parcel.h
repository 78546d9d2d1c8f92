/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * How a message and its attachment travel, the same way in requests, replies and streams.
 *
 * The payload starts with the attachment, which is therefore aligned. A message that fits is the
 * arguments. A *long* one follows the attachment, and the arguments are then a struct long_mark. No
 * message starts with a zero byte, since no field has the number 0.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "scratch.h"

struct long_mark {
	uint32_t zero;
	uint32_t message_len; /* little-endian */
};

/* A message on its way out. */
struct parcel {
	const ProtobufCMessage *message;
	size_t long_len; /* of a long message, or 0 */
	size_t args_len;
	const struct iovec *payload;
	size_t payload_count;
	uint8_t args[GYRE_ARGS_MAX];
};

/*
 * Writes the arguments; the parcel has no payload yet. -EBADMSG: the message is not of that type.
 * -EMSGSIZE: no payload could hold it.
 */
int parcel_begin(struct parcel *parcel, const ProtobufCMessageDescriptor *type,
		 const void *message);

/* Makes the payload in `scratch`. Without `copies`, it refers to the attachment's memory. -ENOMEM.
 */
int parcel_fill(struct parcel *parcel, struct scratch *scratch, const struct iovec *attachment,
		size_t count, bool copies);

/* Where the parts of a parcel lie that has arrived. */
struct layout {
	const void *message; /* NULL if it is long */
	size_t message_len;
	size_t attachment_len;
};

/* -EBADMSG: this is no parcel. -EMSGSIZE: the message is over `max_message`. */
int layout_read(struct layout *layout, const void *args, size_t args_len, size_t payload_len,
		size_t max_message);
