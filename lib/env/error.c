/* SPDX-License-Identifier: BSD-3-Clause */

/* The text behind gyre_last_error(). */
#include "env/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

#include <gyre/base.h>

static _Thread_local char last_error[CAUSE_MAX];

const char *gyre_last_error(void)
{
	return last_error;
}

__attribute__((format(printf, 1, 0))) static void set_text(const char *format, va_list args)
{
	char text[CAUSE_MAX]; /* a copy, because an argument may be the last error itself */

	vsnprintf(text, sizeof(text), format, args);
	memcpy(last_error, text, sizeof(text));
}

void error_set(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_text(format, args);
	va_end(args);
}

int gyre_fail(int error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_text(format, args);
	va_end(args);
	return error;
}

static const char *remedy(int error)
{
	switch (error) {
	case EADDRINUSE:
		return "; stop the server that has it, or choose another";
	case EADDRNOTAVAIL:
		return "; name an address of this host (ip addr)";
	case ECONNREFUSED:
		return "; no server listens there, so start it or check the address";
	case ENETUNREACH:
	case EHOSTUNREACH:
		return "; check the cable, the address and the route (ip route get)";
	default:
		return "";
	}
}

int error_from_errno(const char *format, ...)
{
	int error = errno > 0 ? errno : EIO;
	char text[CAUSE_MAX];
	struct rlimit limit;
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (error == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0)
		error_set("%s: %s; raise the descriptor limit (ulimit -n) above %llu", text,
			  strerror(error), (unsigned long long)limit.rlim_cur);
	else
		error_set("%s: %s%s", text, strerror(error), remedy(error));
	return -error;
}

void error_copy_printable(char *to, size_t size, const void *from, size_t length)
{
	const char *text = from;
	size_t count = strnlen(text, MIN(length, size - 1));

	for (size_t i = 0; i < count; i++)
		to[i] = (char)(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
	to[count] = '\0';
}
