/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * When preloaded, hides the drivers that Gyre does not use from DPDK. The EAL loads all that it
 * finds in its folder, some 160, and under a sanitizer that is most of the time of a short test.
 */
#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>

#define UNUSED_DRIVER "librte_!(mempool_ring|mempool_stack).so*"

struct dirent64 *readdir64(DIR *dirp)
{
	typeof(readdir64) *real = dlsym(RTLD_NEXT, __func__);
	struct dirent64 *entry;

	do
		entry = real(dirp);
	while (entry && fnmatch(UNUSED_DRIVER, entry->d_name, FNM_EXTMATCH) == 0);
	return entry;
}
