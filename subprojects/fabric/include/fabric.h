/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Finds cabling and addressing faults in what the usual RDMA and network tools print.
 *
 * Add the inputs, diagnose once, then write reports. A function that can fail returns a negative
 * errno and leaves the cause in fabric_error(). Running out of memory aborts, as in all of GLib.
 */
#ifndef FABRIC_H
#define FABRIC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

#define FABRIC_INPUT_MAX ((size_t)32 << 20) /* bytes, of all inputs together */

struct fabric;

struct fabric *fabric_new(void);
void fabric_free(struct fabric *fabric);

const char *fabric_error(const struct fabric *fabric);

/*
 * Adds one input: UTF-16 with a byte order mark, or else UTF-8, whose stray bytes become U+FFFD.
 * Notes call the input `name`. -EFBIG: past FABRIC_INPUT_MAX. -EILSEQ: UTF-8 with a NUL byte.
 * -EBADMSG: broken UTF-16.
 */
int fabric_add(struct fabric *fabric, const char *name, const void *bytes, size_t length);

/* The same for a file; "-" is standard input. It also returns the errors of open and read. */
int fabric_add_file(struct fabric *fabric, const char *path);

/* Returns the number of faults. -ENODATA: the inputs hold nothing that a reader knows. */
int fabric_diagnose(struct fabric *fabric);

/* Reports, after fabric_diagnose() has succeeded. */
void fabric_write_text(struct fabric *fabric, FILE *out);
void fabric_write_json(struct fabric *fabric, FILE *out);
void fabric_write_dot(struct fabric *fabric, FILE *out);

/* Whether a check looks at the counter that sysfs calls `name`. */
bool fabric_judges_counter(const char *name);

/*
 * Scans the InfiniBand fabric behind each local port, and writes the cabling, and the ports that
 * could not be scanned, in a form that fabric_add() takes. Returns the number of ports scanned.
 */
unsigned fabric_scan(FILE *out);

#endif
