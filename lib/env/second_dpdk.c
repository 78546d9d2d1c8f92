/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Only in the shared library, which loads DPDK's shared libraries. If the program has a static DPDK
 * too, the two copies register the same names, and DPDK panics before main() with a message about
 * a tailq. This runs just before that, and says what is wrong.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void refuse_second_dpdk(void)
{
	static const char name[] = "rte_eal_tailq_register";
	void *used = dlsym(RTLD_DEFAULT, name);
	void *loaded = dlsym(RTLD_NEXT, name);
	Dl_info first, second;

	if (used == loaded || !dladdr(used, &first) || !dladdr(loaded, &second))
		return;
	fprintf(stderr,
		"gyre: this process has two copies of DPDK, in %s and in %s. A program that links "
		"DPDK statically must link libgyre.a, and one that loads it must use Gyre's.\n",
		first.dli_fname, second.dli_fname);
	_exit(EXIT_FAILURE);
}
