/* SPDX-License-Identifier: BSD-3-Clause */

/* Shortcuts for a message that has set only single numbers, strings and bytes. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "util.h"

/* Checks and decodes such a message, if its strings are ASCII. Else it takes no memory: NULL. */
void *flat_decode(const ProtobufCMessageDescriptor *type, const void *bytes, size_t length,
		  struct bump *memory);

/* No less than its packed size. SIZE_MAX for any other message. */
size_t flat_size_bound(const ProtobufCMessage *message);
