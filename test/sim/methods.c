/* SPDX-License-Identifier: BSD-3-Clause */

/* The server's methods: each kind once with a fixed number, and once with a name. */
#include <stdio.h>

#include "server.h"

#define FIRST_NAMED (METHOD_UNKNOWN + 1U)
/* Methods that nobody calls, and that make the directory longer than one message. */
#define FILLERS_MAX 100U

const char *method_name(uint32_t kind)
{
	static char names[METHOD_UNKNOWN + FILLERS_MAX][GYRE_NAME_MAX];

	if (!names[kind][0])
		snprintf(names[kind], sizeof(names[kind]), "the method of kind %03u", kind);
	return names[kind];
}

static uint32_t flags_of(uint32_t kind, uint32_t idempotent_bit)
{
	return (kind & idempotent_bit ? GYRE_METHOD_IDEMPOTENT : 0) |
	       (kind & METHOD_OWN_MEMORY ? GYRE_METHOD_OWN_MEMORY : 0) |
	       (kind & METHOD_UPPER_CLASS ? GYRE_METHOD_FILLS_REPLY : 0) |
	       (kind & METHOD_STREAM ? GYRE_METHOD_STREAM : GYRE_METHOD_RESERVES);
}

void methods_declare(struct instance *instance, struct gyre_server_opts *opts)
{
	static struct gyre_method methods[2 * METHOD_UNKNOWN + FILLERS_MAX];
	static uint32_t kinds[METHOD_UNKNOWN];
	uint32_t shift = chance_below(METHOD_UNKNOWN);
	uint32_t fillers = one_in(8) ? FILLERS_MAX : 0;
	struct gyre_method *method = methods;

	instance->idempotent_bit = run.plan.methods_change && one_in(2) ? 0 : METHOD_IDEMPOTENT;
	for (uint32_t kind = 0; kind < METHOD_UNKNOWN; kind++, method += 2) {
		kinds[kind] = kind;
		method[0] = method[1] = (struct gyre_method){
			.number = kind,
			.flags = flags_of(kind, instance->idempotent_bit),
			.handler = handle,
			.class_id = kind & METHOD_UPPER_CLASS ? 1 : 0,
			.arg = &kinds[kind],
		};
		method[1].number = FIRST_NAMED + (kind + shift) % METHOD_UNKNOWN;
		method[1].name = method_name(kind);
	}
	for (uint32_t i = 1; i < fillers; i++, method++) {
		*method = methods[0];
		method->number = FIRST_NAMED + METHOD_UNKNOWN + i;
		method->name = method_name(METHOD_UNKNOWN + i);
	}
	opts->methods = methods;
	opts->method_count = (size_t)(method - methods);
	opts->before_handler = run.plan.hooks ? before_handler : NULL;
	opts->after_handler = run.plan.hooks ? after_handler : NULL;
}
