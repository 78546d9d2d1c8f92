/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * An empty library that is initialised before all others, and so starts a preloaded sanitizer.
 * Left alone, that starts in the first malloc(). In nbdkit a library makes that call with the
 * locale locked, and the process then hangs as it exits.
 */
__attribute__((constructor)) static void start_the_sanitizer(void)
{
}
