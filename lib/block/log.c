/* SPDX-License-Identifier: BSD-3-Clause */

#include "block/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

void block_say(const struct block_log *log, const char *format, ...)
{
	char line[2048];
	va_list values;

	va_start(values, format);
	vsnprintf(line, sizeof(line), format, values);
	va_end(values);
	log->write(line, log->arg);
}

bool block_throttle_passes(struct block_throttle *throttle)
{
	uint64_t now = gyre_now(), until = throttle->quiet_until;

	return now >= until &&
	       atomic_compare_exchange_strong(&throttle->quiet_until, &until, now + GYRE_SEC);
}

void block_say_failure(const struct block_log *log, struct block_throttle *throttle,
		       const struct block_failure *failure)
{
	static const char *const names[] = {
		[BLOCK_READ] = "read", [BLOCK_WRITE] = "write", [BLOCK_FLUSH] = "flush",
		[BLOCK_TRIM] = "trim", [BLOCK_ZERO] = "zero",   [BLOCK_SUM] = "comparison",
	};
	const char *name = failure->method <= BLOCK_SUM ? names[failure->method] : NULL;
	const char *cause = failure->cause ?: "";
	char range[64] = "";

	if (!block_throttle_passes(throttle))
		return;
	if (failure->length > 0)
		snprintf(range, sizeof(range), " of %" PRIu64 " bytes at %" PRIu64, failure->length,
			 failure->offset);
	block_say(log, "%s %s: a %s%s failed: %s%s%s", failure->kind, failure->name,
		  name ?: "request", range, strerror(-failure->error), *cause ? "; " : "", cause);
}
