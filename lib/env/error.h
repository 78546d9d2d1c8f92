/* SPDX-License-Identifier: BSD-3-Clause */

/* The text behind gyre_last_error(). */
#pragma once

#include "env/util.h"

#define CAUSE_MAX 512
#define ERRNO_MAX 4095

void error_set(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

/* Records a cause and yields `error`, as in: return fail(-EINVAL, "depth is %u", depth). */
#define fail(error, ...)                                                                           \
	({                                                                                         \
		int failure_ = (error);                                                            \
		error_set(__VA_ARGS__);                                                            \
		failure_;                                                                          \
	})

/* The same for a failed system call. The text of errno and its remedy follow the caller's text. */
int error_from_errno(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));
#define fail_errno(...)                                                                            \
	({                                                                                         \
		int errno_ = error_from_errno(__VA_ARGS__);                                        \
		assume(errno_ < 0);                                                                \
		errno_;                                                                            \
	})

/* Copies text that a peer sent, which may lack its NUL, so that it is safe on a terminal. */
void error_copy_printable(char *to, size_t size, const void *from, size_t length);
