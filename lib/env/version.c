/* SPDX-License-Identifier: BSD-3-Clause */

/* The version, which the build supplies. */
#include <gyre/base.h>

const char *gyre_version(void)
{
	return GYRE_VERSION;
}
