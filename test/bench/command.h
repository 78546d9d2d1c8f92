/* SPDX-License-Identifier: BSD-3-Clause */

/* The messages that the typed benchmarks send. */
#pragma once

#include "disk.gyre.h"

#define DISK_VERSION 1234567

static inline Bench__Command command_new(bool is_read)
{
	static char volume[] = "volume-17";
	Bench__Command command = BENCH__COMMAND__INIT;

	command.volume = volume;
	command.offset = UINT64_C(1) << 30;
	command.length = 128 << 10;
	command.epoch = 7;
	command.is_read = is_read;
	return command;
}

static inline void answer_command(struct gyre_request *request, const Bench__Command *command,
				  const struct gyre_attachment *attachment)
{
	Bench__Status status = BENCH__STATUS__INIT;

	status.length = command->length;
	status.version = DISK_VERSION;
	bench__disk__access__reply(request, &status, attachment);
}
