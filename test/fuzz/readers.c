/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The fuzzer of the real TCP and shm readers. An input is a script of test/property/script.h, and
 * GYRE_FUZZ_ADDRESS selects the transport.
 */
#include "fixture.h"
#include "script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__attribute__((constructor)) static void set_up(void)
{
	const char *address = getenv("GYRE_FUZZ_ADDRESS");

	test_address = address ? address : "tcp://127.0.0.1:0";
	failures_abort = true;
	poison_bypass_caches();
	log_capture();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	log_clear();
	script_run(data, size);
	world_clean_up();
	return 0;
}
