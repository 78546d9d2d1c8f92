/* SPDX-License-Identifier: BSD-3-Clause */

/* Splitting "HOST:PORT" and "[IPV6]:PORT" with GLib, for the tools that link it. */
#ifndef APP_HOST_PORT_H
#define APP_HOST_PORT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Writes the host, which may be empty, without brackets. It must fit in `size` bytes. */
static inline bool host_port_split(const char *text, char *host, size_t size, uint32_t *port)
{
	g_autofree char *escaped = g_uri_escape_string(text, ":[]", true);
	g_autofree char *uri = g_strconcat("//", escaped, NULL);
	g_autofree char *name = NULL;
	int number;

	if (!g_uri_split(uri, G_URI_FLAGS_NONE, NULL, NULL, &name, &number, NULL, NULL, NULL,
			 NULL) ||
	    number < 0)
		return false;
	*port = (uint32_t)number;
	return g_strlcpy(host, name, size) < size;
}

#endif
