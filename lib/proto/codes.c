/* SPDX-License-Identifier: BSD-3-Clause */

#include "codes.h"

#include <errno.h>

#define NAME(code) [GYRE_CODE_##code] = #code

static const char *const names[] = {
	NAME(OK),
	NAME(CANCELLED),
	NAME(UNKNOWN),
	NAME(INVALID_ARGUMENT),
	NAME(DEADLINE_EXCEEDED),
	NAME(NOT_FOUND),
	NAME(ALREADY_EXISTS),
	NAME(PERMISSION_DENIED),
	NAME(RESOURCE_EXHAUSTED),
	NAME(FAILED_PRECONDITION),
	NAME(ABORTED),
	NAME(OUT_OF_RANGE),
	NAME(UNIMPLEMENTED),
	NAME(INTERNAL),
	NAME(UNAVAILABLE),
	NAME(DATA_LOSS),
	NAME(UNAUTHENTICATED),
};

static enum gyre_code code_of_status(int32_t status)
{
	return (uint32_t)status < sizeof(names) / sizeof(*names) ? (enum gyre_code)status
								 : GYRE_CODE_UNKNOWN;
}

const char *gyre_code_name(enum gyre_code code)
{
	return names[code_of_status((int32_t)code)];
}

enum gyre_code code_of(int error, int32_t status)
{
	switch (-error) {
	case 0:
		return code_of_status(status);
	case ECANCELED:
		return GYRE_CODE_CANCELLED;
	case ETIMEDOUT:
		return GYRE_CODE_DEADLINE_EXCEEDED;
	case ENOSYS:
	case EPROTOTYPE:
	case EPROTONOSUPPORT:
		return GYRE_CODE_UNIMPLEMENTED;
	case EAGAIN:
	case EMSGSIZE:
	case ENOBUFS:
	case ENOMEM:
	case ENOSPC:
		return GYRE_CODE_RESOURCE_EXHAUSTED;
	case EACCES:
		return GYRE_CODE_UNAUTHENTICATED;
	case EINVAL:
		return GYRE_CODE_INVALID_ARGUMENT;
	case EDEADLK:
	case ELOOP:
		return GYRE_CODE_FAILED_PRECONDITION;
	case EBADMSG:
	case ENODATA:
	case ENOTUNIQ:
		return GYRE_CODE_INTERNAL;
	default:
		return GYRE_CODE_UNAVAILABLE;
	}
}
