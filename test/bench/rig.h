/* SPDX-License-Identifier: BSD-3-Clause */

/* What the benchmark's programs on Gyre share. Each function ends the program if it fails. */
#ifndef BENCH_RIG_H
#define BENCH_RIG_H

#include <gyre/gyre.h>

/* Takes what a Gyre function has returned. */
void must(int error);

/* The `key` of the servers, and of the channels. It is NULL unless `word` has been "sealed". */
extern const char *rig_key;
void rig_seal_if(const char *word);

/* Starts a runtime with a reactor on each of `cores`. `links` is how many its pool must bear. */
struct gyre *rig_start(const char *cores, enum gyre_mode mode, const char *address, uint32_t links);

/* Serves on the first reactor. `bound` has GYRE_ADDRESS_MAX bytes. */
void rig_serve_methods(struct gyre *gyre, const struct gyre_method *methods, size_t count,
		       const char *address, char *bound);

/* The same, with only method 0. */
void rig_serve(struct gyre *gyre, gyre_handler_fn handler, const char *address, char *bound);

/* The main thread sleeps in rig_await() until a callback has called rig_wake(). */
void rig_await(void);
void rig_wake(void);

#endif
