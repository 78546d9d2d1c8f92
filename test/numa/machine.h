/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The guest of these tests. It has four nodes in a row, and core i is on node i. Nodes 0 and 1 each
 * have a page of 1 GiB, which is the default size. Node 2 has little memory, and node 3 has none.
 * rxe1 is on node 1, and rxe0 names no node.
 *
 * What a function here changes is undone when the test ends.
 */
#pragma once

#include "fixture.h"

#define GIB   (KIB * MIB)
#define SMALL (4 * KIB)
#define LARGE GYRE_BUFFER_MAX

/* Writes a file of the kernel's now, and again with `afterwards`, unless that is NULL. */
void set_file(const char *path, const char *value, const char *afterwards);

/* Gives a node so many hugepages of 2 MiB. */
void offer_2m_pages(int node, unsigned count);
unsigned free_hugepages(int node, size_t page_bytes);

/* Puts the process into a cgroup that has this one setting. */
void enter_cgroup(const char *setting, const char *value);

/* Pins the test's thread. */
void run_on(int core);

/* Writes to a page, and asks the kernel which node it is on. */
int node_at(void *address);

struct gyre_opts opts_on(const char *cores, size_t pool_bytes, enum gyre_hugepages hugepages);
struct gyre *runtime_on(const char *cores, size_t pool_bytes, enum gyre_hugepages hugepages);

/*
 * The pool's parts as the statistics give them, in MiB: "0:8 1:24". It first checks that the pages
 * of all large buffers lie where the statistics say.
 */
const char *parts_of(struct gyre *gyre);

#define CHECK_PARTS(gyre, expected) CHECK_SAYS(text("<%s>", parts_of(gyre)), "<" expected ">")

/* Moves a payload of 1 MiB each way, between two reactors of the runtime. */
void check_serves(struct gyre *gyre, const char *address);
